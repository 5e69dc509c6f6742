"""From delimited text to rows of cells."""

import csv
import re
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from bayesel.tables.cells import MISSING_AMONG_NUMBERS, NUMERAL, Dialect, tidy

HEAD = 200  # the lines that show a file's layout
_GAP = "|".join(map(re.escape, MISSING_AMONG_NUMBERS))
_NO_WORD = re.compile(rf"(?i)[<>]?{NUMERAL.pattern}|{_GAP}|[+-]?inf(inity)?|#\S+[!?]")


class Row(NamedTuple):
    line: int  # counted from 1
    cells: list[str]
    bulk: pa.Table | None = None  # the plain rows that follow it in a long file

    def filled(self) -> dict[int, str]:
        return {i: text for i, text in enumerate(map(tidy, self.cells)) if text}

    def numbers(self, pattern: re.Pattern[str] = NUMERAL) -> set[int]:
        return {i for i, cell in enumerate(self.cells) if pattern.fullmatch(cell)}

    def words(self) -> set[int]:
        return {i for i, text in self.filled().items() if not _NO_WORD.fullmatch(text)}

    def __str__(self) -> str:
        return f"line {self.line} ({', '.join(repr(text[:30]) for text in [*self.filled().values()][:6])})"


def split(text: str, dialect: Dialect, first: int, last: int | None) -> tuple[list[Row], Dialect]:
    """Return the rows on these lines, and the dialect with what the text shows of it."""
    if "\0" in text:
        raise ValueError("the file holds NUL characters. If it is UTF-16, pass encoding= (--encoding utf-16)")
    if re.match(r"(#( .*)?\n){2}", text) and first == 1:  # Comments, as in Stan's tables of draws.
        text = re.sub(r"(?m)^#( .*)?$", "", text)
    lines = text.split("\n")[first - 1 : last]
    head = [line.strip(" ") for line in lines[:HEAD] if line.strip()]
    delimiter = dialect.delimiter or _delimiter(head, dialect.decimal)
    if delimiter == " ":
        # Where single spaces part a label such as New York, longer runs may still part the columns.
        runs, words = {len(re.findall("  +", s)) for s in head}, {len(s.split()) for s in head[1:]}
        delimiter = "\t" if len(runs) == 1 < len(words) and 0 not in runs else " "
        lines = [re.sub("  +|\t", delimiter, line.strip()) for line in lines]
    is_quoted = re.match('".*"\n', text) is not None and '"NA"' not in text
    return _rows(lines, delimiter, first), dialect._replace(delimiter=delimiter, quotes_text=is_quoted)


def _rows(lines: list[str], delimiter: str, first: int) -> list[Row]:
    """Leave the middle of a long file to Arrow, which is many times faster, if it is all rows of data."""
    middle = "\n".join(lines[HEAD : 1 - HEAD])  # with a line of each end, in case a cell spans the cut
    with suppress(ValueError):
        *head, last = _each_row(lines[: HEAD + 1], delimiter, first)
        types = {str(i): pa.string() for i in range(len(last.cells))}
        options = ReadOptions(column_names=types), ParseOptions(delimiter=delimiter)
        bulk = read_csv(pa.py_buffer(middle.encode()), *options, ConvertOptions(column_types=types))
        # There is no header, note or blank row where one column is numeric throughout.
        is_data = any(pc.match_substring_regex(c, "^ *-?[0-9][0-9.,e-]*$").to_numpy().all() for c in bulk)
        if is_data and 1 < len(bulk) == len(lines) - 2 * HEAD + 1 and f'{delimiter} "' not in middle:
            tail = _each_row(lines[-HEAD:], delimiter, first + len(lines) - HEAD)
            return [*head, last._replace(bulk=bulk[1:-1]), *tail]
    return _each_row(lines, delimiter, first)


def _each_row(lines: list[str], delimiter: str, first: int) -> list[Row]:
    reader = csv.reader((line + "\n" for line in [*lines, ""]), delimiter=delimiter, skipinitialspace=True)
    rows, line, width = list[Row](), first, 2
    with suppress(csv.Error):  # raised once a cell has taken in very many rows
        for cells in reader:
            if line == first + len(lines):
                return rows
            inner = [part.split(delimiter) for cell in cells if "\n" in cell for part in cell.split("\n")]
            if reader.line_num > len(lines) or any(len(f) >= width and Row(0, f).numbers() for f in inner):
                break
            rows.append(Row(line, cells))
            line, width = first + reader.line_num, max(width, len(cells))
    raise ValueError(f"a quotation mark on line {line} is not closed; remove or close it")


def _delimiter(head: list[str], decimal: str | None) -> str:
    sample = re.sub(" +", " ", "\n".join(head))
    # Rarest in ordinary text first. Where commas are decimal, they part fields only beside quotes.
    candidates = [d for d in "\t;|," if d in sample and (d != decimal or '"' in sample)]
    for delimiter in candidates:
        # A tidy file leaves nothing to detect, and is spared a tenth of a second for the import.
        widths = {len(cells) for cells in csv.reader(head, delimiter=delimiter)}
        if len(widths) == 1 and widths != {1}:
            return delimiter
    # In a single column of labels or of numbers, spaces part only words.
    if any(map(NUMERAL.fullmatch, sample.split())) and not any(map(NUMERAL.fullmatch, head)):
        candidates.append(" ")
    from clevercsv import Detector

    if (dialect := Detector().detect(sample, delimiters=candidates)) is None:
        raise ValueError("it is unclear what separates the fields; pass delimiter= (--delimiter)")
    return dialect.delimiter or "\t"
