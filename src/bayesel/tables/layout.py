"""Where the table lies among the rows of a text file or a sheet. No row of data is left out on a guess."""

import re
import warnings
from collections import Counter
from itertools import takewhile, zip_longest
from statistics import mode

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesel.tables.cells import NUMBER, NUMERAL, Dialect, column_values, tidy
from bayesel.tables.rows import HEAD, Row

_TAIL = 30  # the rows in which totals are looked for
_NOTE = re.compile(r"(?i)(source|note)s?( ?:.*)?|[*`\u2020].*")
_PROSE = re.compile(r"\w+: .*|(\S+ ){5,}.*|(\S+ ){2,}\S+\.")
_TOTAL = re.compile(r"(?i)((grand |sub-?)?total[se]?|sum(me)?|(ins)?gesamt|totaal)( ?[^\w ].*| (all|of) .*)?")
_YEAR = re.compile(r" *(1[89]|20)\d\d *")
_MEAN = re.compile(r"(?i)(mean|average|avg|mittelwert|moyenne)\W*")


def table_from(rows: list[Row], dialect: Dialect, header_row: int | None, *, find_end: bool) -> pd.DataFrame:
    """Return the table among the rows, and name those below it that are left out."""
    rows = [row for row in rows if any(map(tidy, row.cells))]
    if not rows or header_row not in (None, rows[0].line):
        raise ValueError(f"line {header_row} has no column names" if header_row else "the file is empty")
    header, *body = rows if header_row else rows[_header_position(rows[:HEAD]) :]
    if not body:
        raise ValueError(f"there are no data below the column names on {header}")
    data = body[: _before_notes(header, body)] if find_end else body
    # The file shows a decimal mark if some cells can be read only with it, and none only with the other.
    cells = {cell.strip() for row in data[:HEAD] for cell in row.cells[:HEAD]}
    marks = {"".join(m for m in NUMBER if NUMBER[m].fullmatch(cell)) for cell in cells} & {".", ","}
    assumed = "" if dialect.delimiter == ";" else "."
    dialect = dialect._replace(usual_mark=dialect.decimal or "".join(marks) or assumed)
    frame = _frame(header, data, dialect)
    end = _before_totals(frame, data) if find_end else len(data)
    if left_out := ", ".join(map(str, body[end:])):
        warnings.warn(f"Left out {left_out}. If that is data, pass last_row= (--last-row).", stacklevel=3)
    return frame if end == len(data) else _frame(header, data[:end], dialect)


def _header_position(rows: list[Row]) -> int:
    """Return the position of the fullest row of names above the first row of numbers."""
    numbers, words = [row.numbers() for row in rows], [row.words() for row in rows]
    width = sum(2 * count > len(rows) for count in Counter(i for row in rows for i in row.filled()).values())
    # Titles and names put words into a numeric column, so only the lower half of the rows speaks against it.
    late_words = Counter(i for named in words[(len(rows) + 1) // 2 :] for i in named)
    numeric = set(Counter(i for found in numbers for i in found) - late_words)
    if not numeric:
        return next((k for k, named in enumerate(words) if 2 * len(named) > width), 0)
    years = [*(row.numbers(_YEAR) for row in rows), set()]
    scores: list[tuple[int, int]] = []
    for k, (found, named) in enumerate(zip(numbers, words, strict=True)):
        corner = {0} if 1 in found | named else set()  # A column of row labels often has no name.
        is_detail = len(rows[k].filled()) <= 2 < width and len(found) <= 1  # Such as "Rows, 50".
        if len(found & numeric) > len(named & numeric) and not is_detail:
            # Years are names if no row above is as full, and the next row holds other numbers.
            is_fullest = all(len(found | named | corner) > count for _, count in scores)
            if is_fullest and found == years[k] > years[k + 1]:
                return k
            break
        scores.append((len(named & numeric), len(named | corner)))
    if not scores or 2 * max(scores)[1] < width:
        raise ValueError(f"found no column names above {rows[k]}; see header_row= (--header-row)")
    *ties, best = (k for k, score in enumerate(scores) if score == max(scores))
    tables = [k for k in range(best - 2) if len(words[k]) > 1 and all(numbers[k + 1 : k + 3])]
    if rivals := tables[:1] or (ties if rows[best].line == rows[best - 1].line + 1 else []):
        remedy = "Choose one with header_row= (--header-row), and delete any row of units"
        raise ValueError(f"{rows[rivals[-1]]} and {rows[best]} both look like column names. {remedy}")
    return best


def _frame(header: Row, rows: list[Row], dialect: Dialect) -> pd.DataFrame:
    """Return the columns. Those that share a name are all renamed, so that none is used by mistake."""
    columns = list(zip_longest(*(row.cells for row in rows), fillvalue=""))
    named, width = len(header.cells), mode(len(row.cells) for row in rows)
    # R gives row names no heading. Without its quotes, the spare field could be half of 1,5 or of 1 234.
    may_have_row_names = dialect.quotes_text or (dialect.delimiter != "," and named > 1)
    if may_have_row_names and width == named + 1 and any(columns[named]) and len({*columns[0]}) == len(rows):
        header = Row(header.line, ["", *header.cells])
    elif any(map(any, columns[named:])) or max(header.filled()) >= width:
        width = named  # Only a delimiter at the end of a line may make it differ from the header.
    for row in rows:
        if len(row.cells) != width and (len(row.cells) > 1 or row.numbers()):
            raise ValueError(
                f"{row} has {len(row.cells)} fields, where {width} are expected. Correct it, or state the "
                "layout: --delimiter, --decimal, --header-row or --last-row (header_row= and so on in Python)"
            )
    names = {i: re.sub(r"\s", " ", name) for i, name in header.filled().items()}
    uses, values = Counter(names.values()), {}
    k, bulk = next(((k, row.bulk) for k, row in enumerate(rows, 1) if row.bulk), (0, None))
    for i, cells in enumerate(columns):
        parts = [cells[:k], *(bulk[i].chunks if bulk else []), cells[k:]]
        name, column = names.get(i, ""), column_values(pa.chunked_array(parts, pa.string()), dialect)
        if name or column.notna().any():
            values[name if uses[name] == 1 else f"{name} (column {i + 1})".lstrip()] = column
    return pd.DataFrame(values, copy=False)


def _doubt(row: Row, resemblance: str) -> ValueError:
    remedy = f"Give the last line of data: last_row={row.line - 1} (--last-row) ends the table above it"
    return ValueError(f"{row} looks like {resemblance}. {remedy}, and a later line keeps it")


def _before_notes(header: Row, rows: list[Row]) -> int:
    """Return how many rows come before any closing notes, and refuse a second table."""
    tail = takewhile(lambda k: _is_note(rows[k], rows[0], is_apart=True), range(len(rows) - 1, 0, -1))
    openings = [k for k in tail if _is_note(rows[k], rows[0], is_apart=rows[k].line > rows[k - 1].line + 1)]
    end = min(openings, default=len(rows))
    for above, row, below in zip(rows, rows[1:], rows[2:end], strict=False):
        is_apart = row.line > above.line + 1 or len(above.cells) - above.cells.count("") == 1 < len(row.cells)
        repeats = row.cells == header.cells or (
            is_apart and len(row.numbers(_YEAR) - below.numbers(_YEAR)) > 1
        )
        if repeats or not any(map(NUMERAL.fullmatch, row.cells)):
            names = {row.cells[i] for i in row.words() & below.numbers()}
            if repeats or len(names) > 1 or (names and is_apart and len(row.filled()) > 1):
                raise _doubt(row, "the header of a second table, which header_row= (--header-row) selects")
            if _NOTE.fullmatch(row.cells[0]) and len(row.filled()) <= 2:
                raise _doubt(row, "a closing note, but data seem to follow it")
    return end


def _is_note(row: Row, first: Row, *, is_apart: bool) -> bool:
    """Tell a note from a case whose measurements are missing, by comparing it with the first case."""
    texts = list(row.filled().values())
    is_caption = texts[0].endswith((":", "=")) and not first.cells[0].endswith((":", "="))
    if len(texts) > 2 or len(row.words()) < len(texts):
        return is_caption and (len(texts) <= 2 or bool(_NOTE.fullmatch(texts[0])))
    is_odd = is_apart or row.words() <= first.numbers() or any(map(_PROSE.fullmatch, texts))
    is_unlike = len(texts) < len(first.filled()) or (len(texts) == 2 and bool(row.words() & first.numbers()))
    return (is_odd and is_unlike) or is_caption or bool(_NOTE.fullmatch(texts[0]))


@np.errstate(all="ignore")
def _before_totals(frame: pd.DataFrame, rows: list[Row]) -> int:
    """Return how many rows come before a labelled total that adds up. Refuse what only may be a summary."""
    numbers = frame.select_dtypes("number").to_numpy(float)
    if _is_labelled(rows[0], rows, _TOTAL) and _is_sum(numbers[0], numbers[1:], 1e-4).all():
        raise ValueError(f"{rows[0]} is a total. Delete it or, if it is data, pass last_row= (--last-row)")
    for k in range(-min(len(rows) - 1, _TAIL), 0):
        row, above = numbers[k], numbers[:k]
        if _is_labelled(rows[k], rows, _TOTAL):
            closes = all(_is_labelled(below, rows, _TOTAL, _MEAN) for below in rows[k:])
            if closes and _is_sum(row, above, 1e-4).all():
                return len(rows) + k
            # A firm called Total has numbers where the others have them.
            if _is_sum(row, above, 0.01).any() or (closes and rows[k].numbers() < rows[k - 1].numbers()):
                raise _doubt(rows[k], "a total, but is not the closing sum of every column")
            if closes and (row > np.fmax.reduce(above)).any():
                warnings.warn(f"Kept {rows[k]}. If it is a total, pass last_row= (--last-row).", stacklevel=5)
        if _is_labelled(rows[k], rows, _MEAN) and _is_sum(row * np.isfinite(above).sum(0), above, 0.01).any():
            raise _doubt(rows[k], "the mean of the rows above, which may be chance")
    # Without a label, a sum must agree to several digits: 1, 2, 1, 3 and 2 make 9 by chance.
    digits = sum(len(re.sub(r"\D", "", cell).strip("0")) for cell in rows[-1].cells)
    is_telling = digits > 2 or rows[-1].words() < rows[-2:][0].words()
    if len(rows) > 3 and is_telling and _is_sum(numbers[-1], numbers[:-1], 1e-6).all():
        raise _doubt(rows[-1], "a total of the rows above")
    return len(rows)


def _is_labelled(row: Row, rows: list[Row], *patterns: re.Pattern[str]) -> bool:
    """Say whether a row has such a word, other than as a category that other rows share."""
    found = [cell for cell in row.cells for pattern in patterns if pattern.fullmatch(cell.strip())]
    return any(word.lower().startswith("sub") or sum(word in r.cells for r in rows) == 1 for word in found)


def _is_sum(row: np.ndarray, others: np.ndarray, tolerance: float) -> np.ndarray:
    """Say, for each number in a row but zeros, whether it is the sum of the others in its column."""
    matches = np.isclose(others.sum(axis=0, where=~np.isnan(others)), row, rtol=tolerance, atol=0)
    return matches[stated] if (stated := np.isfinite(row) & (row != 0)).any() else np.array([False])
