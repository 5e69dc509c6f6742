"""Delimited text. The first lines show the layout; pandas reads the rest."""

import io
import re
import warnings
from dataclasses import replace
from itertools import islice
from typing import Any, TextIO

import pandas as pd

from bayesel.tables import layout
from bayesel.tables.cells import MISSING_AMONG_NUMBERS, Spelling, column_values
from bayesel.tables.footers import without_footer
from bayesel.tables.layout import Row
from bayesel.tables.numerals import LONG_INTEGER, PLAIN, proven_marks

_HEAD_LINES = 1000
_HEAD_CHARACTERS = 200_000
_COMMENT = re.compile(r"^#(?: .*)?$", re.MULTILINE)
_NUMERIC_GAPS = {form for word in MISSING_AMONG_NUMBERS for form in (word, word.upper(), word.title())} | {
    "NaN"
}
# From 3.1, pandas always reads floats exactly and deprecates the option that asks for it.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip"}


def read_delimited(
    source: TextIO, delimiter: str | None, header_row: int | None, spelling: Spelling
) -> pd.DataFrame:
    """Return the table in a seekable text stream."""
    if header_row is None:
        source = _without_comments(source)
    lines = _head(source, (header_row or 1) - 1)
    delimiter = delimiter or layout.find_delimiter(lines, spelling.decimal)
    header, rows = _header_and_rows(lines, delimiter, header_row)
    width = layout.table_width(header, rows)
    layout.check_rows(rows, width, delimiter)
    spelling = _observed(spelling, header, rows, lines, delimiter)

    # pandas takes spare fields in its first row for an index, so it starts at a row that has been checked.
    body = _Body(source, rows[0].line - 1 if rows else header.last_line, delimiter, width)
    frame = body.read(_plain_columns(rows, width, spelling), spelling)
    unnamed = [i for i in frame if not "".join(header.cells[i : i + 1]).strip() and frame[i].isna().all()]
    names = layout.column_names(header, width)
    frame = _converted(frame.drop(columns=unnamed).rename(columns=dict(enumerate(names))), spelling)
    if not frame.notna().any().any():
        raise ValueError(f"there are no data below the column names on {header.shown()}")
    if frame.iloc[:, 0].hasnans:
        frame = frame.dropna(how="all")
    data = without_footer(frame)
    if len(data) < len(frame):
        data = _converted(data, spelling)
    return pd.DataFrame({name: _whole(data[name]) for name in data}, copy=False).reset_index(drop=True)


def _without_comments(source: TextIO) -> TextIO:
    """Blank the comments of a file that opens with some, as Stan's tables of draws do."""
    commented = all(_COMMENT.match(source.readline()) for _ in range(2))
    source.seek(0)
    return io.StringIO(_COMMENT.sub("", source.read())) if commented else source


def _head(source: TextIO, skip: int) -> list[str]:
    """Return enough of the lines after the first ``skip`` to show the layout."""
    lines = list(islice(source, skip, skip + 50))
    lines += source.readlines(_HEAD_CHARACTERS)[:_HEAD_LINES]
    if not any(map(str.strip, lines)):
        raise ValueError(f"there is nothing from line {skip + 1} on" if skip else "the file is empty")
    if "\0" in lines[0]:
        raise ValueError("the file is not text. If it is UTF-16, pass encoding='utf-16' (--encoding utf-16)")
    return lines


def _header_and_rows(lines: list[str], delimiter: str, header_row: int | None) -> tuple[Row, list[Row]]:
    rows = list(layout.split_rows(lines, delimiter, header_row or 1))
    if len(lines) > 50 and rows and rows[-1].last_line == (header_row or 1) + len(lines) - 1:
        rows.pop()  # The head may end inside a quoted cell.
    if rows and header_row is None and rows[0].cells[0].startswith("sep="):
        rows.pop(0)
    if not rows or header_row not in (None, rows[0].line):
        raise ValueError(f"line {header_row or 1} has no column names; see header_row= (--header-row)")
    header = rows[0] if header_row else layout.find_header(rows)
    return header, [row for row in rows if row.line > header.line]


def _observed(spelling: Spelling, header: Row, rows: list[Row], lines: list[str], delimiter: str) -> Spelling:
    """Add what the first rows show of how the file writes its values."""
    marks = set(spelling.decimal or proven_marks(cell.strip() for row in rows for cell in row.cells))
    if not marks and delimiter != ";":
        marks = {"."}
    text = "".join(lines)
    edge = re.escape(delimiter) + "\n"
    written_by_r = (
        f'"{header.cells[-1]}"' in text and re.search(f"[{edge}]NA[{edge}]", text) and '"NA"' not in text
    )
    return replace(spelling, usual_marks=frozenset(marks), na_may_be_code=not written_by_r)


def _plain_columns(rows: list[Row], width: int, spelling: Spelling) -> set[int]:
    """Return the columns that start with plain numbers, which pandas can be left to convert."""
    if len(spelling.usual_marks) != 1:
        return set()
    (mark,) = spelling.usual_marks
    plain = re.compile(f"(?!{LONG_INTEGER}$){PLAIN[mark]}")
    gaps = {*_NUMERIC_GAPS, *spelling.missing}
    columns = zip(*(row.cells for row in rows if len(row.cells) == width), strict=True)
    entries = ({cell.strip() for cell in cells} - gaps for cells in columns)
    return {i for i, found in enumerate(entries) if found and all(map(plain.fullmatch, found))}


class _Body:
    """The lines below the header, which can be read more than once."""

    def __init__(self, source: TextIO, lines_above: int, delimiter: str, width: int) -> None:
        self.source, self.lines_above, self.delimiter, self.width = source, lines_above, delimiter, width

    def read(self, plain: set[int], spelling: Spelling) -> pd.DataFrame:
        """Return those ``plain`` columns that are numeric throughout as numbers, and the rest as text."""
        try:
            frame = self._parse(plain, spelling)
        except pd.errors.ParserError as error:
            self._check_rows()
            if "EOF inside string" in str(error):
                raise ValueError("a quotation mark near the end of the file is never closed") from None
            # What is left are blank rows with too many delimiters.
            frame = self._parse(plain, spelling, on_bad_lines="skip")
        else:
            if not self._is_rectangular(frame):
                self._check_rows()
        if mixed := sorted(i for i in plain if frame[i].dtype.kind not in "if"):
            frame[mixed] = self._parse(set(), spelling, on_bad_lines="skip")[mixed]
        return frame

    def _rewound(self) -> TextIO:
        self.source.seek(0)
        for _ in range(self.lines_above):
            self.source.readline()
        return self.source

    def _parse(self, plain: set[int], spelling: Spelling, **options: Any) -> pd.DataFrame:
        columns = range(self.width)
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                self._rewound(),
                sep=self.delimiter,
                names=columns,
                skipinitialspace=True,
                decimal=min(spelling.usual_marks, default="."),
                dtype={i: str for i in columns if i not in plain},
                keep_default_na=False,
                na_values={i: [*_NUMERIC_GAPS, *spelling.missing] if i in plain else [""] for i in columns},
                **_EXACT_FLOATS,
                **options,
            )

    def _is_rectangular(self, frame: pd.DataFrame) -> bool:
        """Prove by counting that no row is short or long: pandas pads short rows without a word."""
        delimiters, quoted, source = 0, False, self._rewound()
        while chunk := source.read(1 << 20):
            if "\0" in chunk:
                # pandas would end the cell there, and read 1<NUL>5 as 1.
                raise ValueError("the file holds NUL characters, so it is damaged or is not text")
            delimiters += chunk.count(self.delimiter)
            quoted = quoted or '"' in chunk
        # A delimiter inside quotes could make up for one that a short row lacks.
        return delimiters == len(frame) * (self.width - 1) and not (quoted and frame.iloc[:, -1].hasnans)

    def _check_rows(self) -> None:
        rows = layout.split_rows(self._rewound(), self.delimiter, self.lines_above + 1)
        layout.check_rows(rows, self.width, self.delimiter)


def _converted(frame: pd.DataFrame, spelling: Spelling) -> pd.DataFrame:
    return pd.DataFrame({name: column_values(frame[name], spelling) for name in frame}, copy=False)


def _whole(column: pd.Series) -> pd.Series:
    """Return whole numbers as integers, so that a factor's levels do not depend on how they were written."""
    if column.dtype.kind != "f":
        return column
    is_whole = all(
        ((part.abs() < 2**53) & (part == part.round())).all() for part in (column.head(100), column)
    )
    return column.astype("int64") if is_whole else column
