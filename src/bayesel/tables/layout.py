"""From the rows of a text file or a sheet to a table: its header and its columns."""

import re
import warnings
from collections import Counter
from itertools import zip_longest
from statistics import mode

import pandas as pd

from bayesel.tables.cells import NUMBER, YEAR, Dialect, column_values
from bayesel.tables.footers import before_notes, before_totals
from bayesel.tables.rows import HEAD, Row


def table_from(rows: list[Row], dialect: Dialect, header_row: int | None, *, find_end: bool) -> pd.DataFrame:
    """Return the table among the rows, and name those below it that are left out."""
    rows = [row for row in rows if any(map(str.strip, row.cells))]
    if not rows or header_row not in (None, rows[0].line):
        raise ValueError(f"line {header_row} has no column names" if header_row else "the file is empty")
    header, *body = rows if header_row else rows[_header_position(rows[:HEAD]) :]
    if not body:
        raise ValueError(f"there are no data below the column names on {header}")
    data = body[: before_notes(header, body)] if find_end else body
    # The file shows a decimal mark if some cells can be read only with it, and none only with the other.
    cells = {cell.strip() for row in data[:HEAD] for cell in row.cells[:HEAD]}
    marks = {"".join(m for m in NUMBER if NUMBER[m].fullmatch(cell)) for cell in cells} & {".", ","}
    assumed = "" if dialect.delimiter == ";" else "."
    dialect = dialect._replace(usual_mark=dialect.decimal or "".join(marks) or assumed)
    frame = _frame(header, data, dialect)
    if find_end and (end := before_totals(frame, data)) < len(data):
        frame = _frame(header, data[:end], dialect)
    if left_out := ", ".join(map(str, body[len(frame) :])):
        warnings.warn(f"Left out {left_out}. If that is data, pass last_row= (--last-row).", stacklevel=3)
    return frame


def _header_position(rows: list[Row]) -> int:
    """Return the position of the fullest row of names above the first row of numbers."""
    numbers, words = [row.numbers() for row in rows], [row.words() for row in rows]
    width = sum(2 * count > len(rows) for count in Counter(i for row in rows for i in row.filled()).values())
    # Titles and names put words into a numeric column, so only the lower half of the rows speaks against it.
    late_words = Counter(i for named in words[(len(rows) + 1) // 2 :] for i in named)
    numeric = set(Counter(i for found in numbers for i in found) - late_words)
    if not numeric:
        return next((k for k, named in enumerate(words) if 2 * len(named) > width), 0)
    scores: list[tuple[int, int]] = []
    for k, (found, named) in enumerate(zip(numbers, words, strict=True)):
        corner = {0} if 1 in found | named else set()  # A column of row labels often has no name.
        is_detail = len(rows[k].filled()) <= 2 < width and len(found) <= 1  # Such as "Rows, 50".
        if len(found & numeric) > len(named & numeric) and not is_detail:
            # Years are names if no row above is as full, and the next row holds other numbers.
            is_fullest = all(len(found | named | corner) > count for _, count in scores)
            if is_fullest and found == rows[k].numbers(YEAR) > rows[min(k + 1, len(rows) - 1)].numbers(YEAR):
                return k
            break
        scores.append((len(named & numeric), len(named | corner)))
    if not scores or 2 * max(scores)[1] <= width:
        raise ValueError(f"found no column names above {rows[k]}; see header_row= (--header-row)")
    *rivals, best = (k for k, score in enumerate(scores) if score == max(scores))
    if rivals and rows[best].line == rows[best - 1].line + 1:
        raise ValueError(
            f"{rows[rivals[-1]]} and {rows[best]} both look like column names. Choose one with header_row= "
            "(--header-row), and delete any row of units"
        )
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
                f"{row} has {len(row.cells)} fields, where {width} are expected. Give each column one field, "
                "and quote any that holds the delimiter. If the layout is mistaken, pass delimiter=, "
                "decimal=, header_row= or last_row= (--delimiter, --decimal, --header-row, --last-row)"
            )
    names = {i: re.sub(r"\s", " ", name) for i, name in header.filled().items()}
    uses, values = Counter(names.values()), {}
    for i, cells in enumerate(columns):
        if (name := names.get(i, "")) or any(map(str.strip, cells)):
            values[name if uses[name] == 1 else f"{name} (column {i + 1})".lstrip()] = cells
    return pd.DataFrame({name: column_values(cells, dialect) for name, cells in values.items()}, copy=False)
