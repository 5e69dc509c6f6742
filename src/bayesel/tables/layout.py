"""Where the table is in a text file: its delimiter, its header, and rows that do not fit."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bayesel.tables.cells import MISSING_AMONG_NUMBERS, tidy
from bayesel.tables.numerals import looks_like_number

# Rarest in ordinary text first, so that a tie between semicolons and decimal commas goes to the semicolon.
_DELIMITERS = "\t;|,"
_ROWS_FOR_HEADER = 200
_NO_NAME = re.compile(r"[+-]?inf(inity)?|#\S+[!?]")


class Row(NamedTuple):
    """The cells of one record, with the first and last of its lines, counted from 1."""

    line: int
    last_line: int
    cells: list[str]

    def shown(self) -> str:
        text = ", ".join(repr(cell[:30]) for cell in self.cells[:6])
        return f"line {self.line} ({text}{', ...' if len(self.cells) > 6 else ''})"


def split_rows(lines: Iterable[str], delimiter: str, first_line: int = 1) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            last_line = first_line + reader.line_num - 1
            if any(map(str.strip, cells)):
                yield Row(line, last_line, cells)
            line = last_line + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line} has a quotation mark that is never closed, or a huge cell: {error}"
        ) from None


def find_delimiter(lines: list[str], decimal: str | None) -> str:
    """Return the delimiter that best splits the lines into a table."""
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        return declared[1]
    commas_are_decimal = decimal == "," and not any('"' in line for line in lines)
    candidates = _DELIMITERS.replace(",", "") if commas_are_decimal else _DELIMITERS
    fits = {delimiter: _fit(lines, delimiter) for delimiter in candidates}
    if any(fits.values()):
        return max(fits, key=fits.__getitem__)
    filled = [line.split() for line in lines if line.strip()]
    if (
        len(filled) > 1
        and all(len(words) > 1 for words in filled)
        and any(map(looks_like_number, filled[-1]))
    ):
        raise ValueError(
            "no commas, semicolons or tabs separate the fields. Pass delimiter=' ' (--delimiter ' ') "
            "if spaces do, or delimiter=',' (--delimiter ,) if there is a single column"
        )
    return candidates[-1]


def _fit(lines: list[str], delimiter: str) -> float:
    """Return the share of rows that are equally wide, plus the share of the text that is numbers."""
    try:
        rows = list(split_rows(lines, delimiter))
    except ValueError:
        return 0
    # Titles and notes have one field, and in a short file they may outnumber the rest.
    split = [row.cells for row in rows if len(row.cells) > 1]
    if not split or 3 * len(split) < len(rows):
        return 0
    cells = [cell for row in rows[-20:] for cell in row.cells]
    numeric = sum(len(cell) for cell in cells if looks_like_number(cell)) / sum(
        len(cell) + 1 for cell in cells
    )
    return max(Counter(map(len, split)).values()) / len(split) + numeric


def find_header(rows: list[Row]) -> Row:
    """Return the row that best names the columns, among those above the first row of numbers."""
    rows = rows[:_ROWS_FOR_HEADER]
    numbers = [{i for i, cell in enumerate(row.cells) if looks_like_number(cell)} for row in rows]
    words = [_filled(row) - found for row, found in zip(rows, numbers, strict=True)]
    number_counts, word_counts = (Counter(i for found in kind for i in found) for kind in (numbers, words))
    # Titles and names put words into a numeric column, so only the lower half of the rows speaks against it.
    late_words = Counter(i for found in words[(len(rows) + 1) // 2 :] for i in found)
    numeric = {i for i, count in number_counts.items() if count > late_words[i]}
    used = {i for i, count in (number_counts + word_counts).items() if 2 * count > len(rows)}
    if not numeric:
        return next((row for row in rows if 2 * len(_filled(row)) > len(used)), rows[0])

    start = _first_data_row(numbers, words, numeric, len(used))
    # A column of row labels often has no name.
    names = [named | {0} if 1 in named else named for named in words[:start]]
    scores = [(len(named & numeric), len(named)) for named in names]
    if not scores or 2 * max(scores)[1] < len(used):
        raise ValueError(
            f"found no column names above {rows[min(start, len(rows) - 1)].shown()}. "
            "Add a row of names, or give its line with header_row=N (--header-row N)"
        )
    return _only_header(rows, [i for i, score in enumerate(scores) if score == max(scores)])


def _first_data_row(numbers: list[set[int]], words: list[set[int]], numeric: set[int], width: int) -> int:
    for i, (found, named) in enumerate(zip(numbers, words, strict=True)):
        is_detail = width > 2 and named == {0} and found == {1}  # Such as "Rows exported, 50".
        if len(found & numeric) > len(named & numeric) and not is_detail:
            return i
    return len(numbers)


def _filled(row: Row) -> set[int]:
    texts = (tidy(cell).lower() for cell in row.cells)
    return {
        i
        for i, text in enumerate(texts)
        if text not in MISSING_AMONG_NUMBERS and not _NO_NAME.fullmatch(text)
    }


def _only_header(rows: list[Row], candidates: list[int]) -> Row:
    last = candidates[-1]
    if len(candidates) == 1 or rows[last].line > rows[last - 1].last_line + 1:
        return rows[last]
    first, second = rows[candidates[-2]], rows[last]
    raise ValueError(
        f"{first.shown()} and {second.shown()} both look like column names. Pass header_row={first.line} "
        f"or {second.line} (--header-row), and delete any row of units"
    )


def column_names(header: Row, width: int) -> list[str]:
    """Return distinct names. Columns that share one are all renamed, so that none is used by mistake."""
    names = [re.sub(r"\s", " ", tidy(cell)) for cell in header.cells[:width]]
    names += [""] * (width - len(names))
    counts = Counter(names)
    return [
        name if name and counts[name] == 1 else f"{name} (column {i})".lstrip()
        for i, name in enumerate(names, 1)
    ]


def table_width(header: Row, rows: list[Row]) -> int:
    """Return how many fields a row has: the header's number, but for delimiters at the ends of lines."""
    width = Counter([len(header.cells), *(len(row.cells) for row in rows)]).most_common(1)[0][0]
    spare = (cell for row in (header, *rows) for cell in row.cells[min(width, len(header.cells)) :])
    return len(header.cells) if any(map(str.strip, spare)) else width


def check_rows(rows: Iterable[Row], width: int, delimiter: str) -> None:
    """Refuse a row whose values may have slipped into the wrong columns, or that has swallowed others."""
    for row in rows:
        if row.last_line > row.line and any(_holds_rows(cell, width, delimiter) for cell in row.cells):
            raise ValueError(
                f"a quotation mark on line {row.line} is not closed on that line; remove or close it"
            )
        is_note = len(row.cells) == 1 and not looks_like_number(row.cells[0])
        if len(row.cells) == width or is_note:
            continue
        if len(row.cells) < width:
            remedy = "Give it an empty field for each missing value"
        elif width == 1 and delimiter == ",":
            remedy = "If the comma is a decimal mark, pass decimal=',' (--decimal ,)"
        else:
            remedy = f"Put quotation marks around any value that contains {delimiter!r}"
        raise ValueError(
            f"{row.shown()} has {len(row.cells)} fields, where {width} are expected. {remedy}. If the file "
            "is laid out otherwise, pass delimiter= (--delimiter) or header_row= (--header-row)"
        )


def _holds_rows(cell: str, width: int, delimiter: str) -> bool:
    if "\n" not in cell or cell.count(delimiter) < (width - 1) * cell.count("\n"):
        return False
    return any(looks_like_number(piece) for piece in cell.replace("\n", delimiter).split(delimiter))
