"""Excel and OpenDocument workbooks. A sheet becomes delimited text, to be read by the same rules."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from bayesel.arguments import suggestion
from bayesel.tables.numerals import AMBIGUOUS, looks_like_number


def sheet_as_text(path: Path, sheet: str | int | None, decimal: str | None) -> io.StringIO:
    """Return a sheet as tab-separated text, with one line for each row."""
    reports_merges = path.suffix.lower() != ".ods"
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            name = _only_sheet(book) if sheet is None else _named_sheet(book, sheet)
            chosen = book.get_sheet_by_name(name, load_merged_cells=reports_merges)
            rows: list[list[Any]] = chosen.to_python(skip_empty_area=False, preserve_errors=True)
            merged = (reports_merges and chosen.merged_cell_ranges) or []
    except CalamineError as error:
        raise ValueError(f"the workbook is damaged, protected or of another format: {error}") from None
    # A value merged down a column belongs to each of its rows, but is stored in the first alone.
    for (top, left), (bottom, right) in merged:
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows([_cell_text(cell, decimal or ".") for cell in row] for row in rows)
    text.seek(0)
    return text


def _only_sheet(book: CalamineWorkbook) -> str:
    names = [
        entry.name
        for entry in book.sheets_metadata
        if entry.typ == SheetTypeEnum.WorkSheet and entry.visible == SheetVisibleEnum.Visible
    ]
    if len(names) > 1:
        # Sheets of notes have no numbers.
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        filled = [sheet for sheet in sheets if sheet.height]
        names = [sheet.name for sheet in list(filter(_has_numbers, filled)) or filled]
    if not names:
        raise ValueError("no visible sheet holds any data")
    if len(names) > 1:
        shown = ", ".join(map(repr, names))
        raise ValueError(f"several sheets hold data: {shown}. Choose one with sheet=NAME (--sheet NAME)")
    return names[0]


def _has_numbers(sheet: CalamineSheet) -> bool:
    return any(looks_like_number(str(cell)) for row in sheet.to_python(nrows=200) for cell in row)


def _named_sheet(book: CalamineWorkbook, sheet: str | int) -> str:
    by_number = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
    name = sheet if sheet in book.sheet_names else by_number.get(str(sheet))
    if name is None:
        raise ValueError(
            f"there is no sheet {sheet!r} (they count from 1). {suggestion(sheet, book.sheet_names)}"
        )
    return str(name)


def _cell_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A fourth decimal shows that the mark does not separate thousands.
        return (text + "0" if re.fullmatch(AMBIGUOUS, text) else text).replace(".", decimal)
    if isinstance(cell, CellError):
        return cell.value
    return " ".join(str(cell).splitlines())
