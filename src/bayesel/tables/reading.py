"""Reading a table from a file, with the library for its format."""

import gzip
import warnings
import zlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pyarrow import ArrowException
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from bayesel.arguments import one_of, whole_number
from bayesel.signals import relayed_signals
from bayesel.tables.cells import AMBIGUOUS, NUMERAL, Dialect, tidy, typed_values
from bayesel.tables.columns import as_pandas
from bayesel.tables.layout import table_from
from bayesel.tables.rows import HEAD, Row, split

_READSTAT = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
_R = {".rds", ".rda", ".rdata"}
_TYPED = {".parquet", ".pq", *_READSTAT, *_R}
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_DAMAGE = CalamineError, ArrowException, EOFError, IndexError, RuntimeError, gzip.BadGzipFile, zlib.error
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@relayed_signals()
def read_table(
    path: str | PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    last_row: int | None = None,
    sheet: str | int | None = None,
    encoding: str = "utf-8-sig",
    missing: str | float | Iterable[str | float] | None = None,
) -> pd.DataFrame:
    """Read a data frame from delimited text, or from an Excel, Parquet, Stata, SPSS, SAS or R file.

    Titles, blank rows, closing notes and totals that add up are left out; a warning names those below the
    header. A damaged or ambiguous file raises a ``ValueError``, which names the option that settles it.

    Parameters
    ----------
    path : str or path
        The extension gives the format. An unknown one means delimited text.
    delimiter, decimal : str, optional
        The delimiter is one character or ``"tab"``, and the decimal mark is ``"."`` or ``","``. By default
        the file must show which they are.
    header_row, last_row : int, optional
        The lines or spreadsheet rows of the column names and of the last data, counted from 1.
    sheet : str or int, optional
        The name of a sheet or of a data frame in an R workspace, or its position counted from 1.
    encoding : str, default "utf-8-sig"
        The encoding of a text file, or of a Stata, SPSS, SAS or R file that does not record its own.
    missing : str, number or list of them, optional
        Further entries that mark a missing value. Include ``""`` to keep a category such as ``NA``.
    """
    path = Path(path).expanduser()
    path.stat()  # A missing file is not a damaged one.
    suffix, character = path.suffix.lower(), delimiter and _DELIMITERS.get(delimiter, delimiter)
    if character is not None and (len(character) != 1 or character in '"\r\n'):
        raise ValueError(f"delimiter must be one character, such as ',' or ';', or 'tab', not {delimiter!r}")
    listed = missing if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    markers = tuple(str(marker).strip() for marker in listed if marker is not None)
    dialect = Dialect(character, decimal and one_of("decimal", decimal, (".", ",")), markers)
    first = 1 if header_row is None else whole_number("header_row", header_row)
    last = None if last_row is None else whole_number("last_row", last_row, first + 1)
    unused: dict[str, object] = {"header_row": header_row, "last_row": last_row} if suffix in _TYPED else {}
    unused |= {"delimiter": delimiter} if suffix in _TYPED | _WORKBOOKS else {"sheet": sheet}
    if given := [name for name, value in unused.items() if value is not None]:
        raise ValueError(f"{given[0]} (--{given[0].replace('_', '-')}) does not apply to this kind of file")
    try:
        if suffix in _TYPED:
            columns = _read_typed(path, sheet, None if encoding == "utf-8-sig" else encoding)
            values = {name: typed_values(name, column, dialect) for name, column in columns.items()}
            return as_pandas(pd.DataFrame(values).rename(columns=lambda name: tidy(str(name))))
        if suffix in _WORKBOOKS:
            rows = _read_sheet(path, sheet, decimal or ".")[first - 1 : last]
        else:
            rows, dialect = split(_read_text(path, encoding), dialect, first, last)
        return table_from(rows, dialect, header_row, find_end=last is None)
    except _DAMAGE as error:
        raise ValueError(f"{path.name}: the file is damaged, protected or of another kind: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _read_text(path: Path, encoding: str) -> str:
    if path.suffix.lower() in (".feather", ".json", ".jsonl", ".zip", ".pkl", ".npy"):
        raise ValueError(f"{path.suffix} files cannot be read; save the table as CSV, Excel or Parquet")
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding) as file:
            return file.read()
    except (UnicodeError, LookupError) as error:
        remedy = "Excel on Windows writes encoding='cp1252' (--encoding cp1252) or 'utf-16'"
        raise ValueError(f"the file is not {encoding.removesuffix('-sig')} text: {error}. {remedy}") from None


def _chosen(sheet: str | int | None, names: list[str]) -> str:
    if sheet is None and len(names) != 1:
        raise ValueError(f"choose one of {names} with sheet= (--sheet)" if names else "there is no table")
    by_number = {str(number): name for number, name in enumerate(names, 1) if str(number) not in names}
    return names[0] if sheet is None else one_of("sheet", by_number.get(str(sheet), str(sheet)), names)


def _read_sheet(path: Path, sheet: str | int | None, decimal: str) -> list[Row]:
    has_merges, shown = path.suffix.lower() != ".ods", (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        names = [entry.name for entry in book.sheets_metadata if (entry.typ, entry.visible) == shown]
        if sheet is None and len(names) > 1:  # Sheets of notes have no numbers.
            top = {n: book.get_sheet_by_name(n, load_merged_cells=False).to_python(nrows=HEAD) for n in names}
            numeric = [n for n in names if any(NUMERAL.fullmatch(str(c)) for row in top[n] for c in row)]
            names = numeric or [name for name in names if top[name]]
        name = _chosen(sheet, names if sheet is None else book.sheet_names)
        found = book.get_sheet_by_name(name, load_merged_cells=has_merges)
        rows: list[list[Any]] = found.to_python(skip_empty_area=False, preserve_errors=True)
    # A value merged down a column belongs to each of its rows, but is stored in the first alone.
    for (upper, left), (lower, right) in (has_merges and found.merged_cell_ranges) or []:
        for row in rows[upper + 1 : lower + 1] if left == right else []:
            row[left : left + 1] = rows[upper][left : left + 1]
    return [Row(line, [_cell_text(cell, decimal) for cell in row]) for line, row in enumerate(rows, 1)]


def _cell_text(cell: Any, decimal: str) -> str:
    if not isinstance(cell, float):
        return cell.value if isinstance(cell, CellError) else " ".join(str(cell).splitlines())
    text = repr(cell).removesuffix(".0")
    # A fourth decimal shows that the mark does not separate thousands.
    return (text + "0" if AMBIGUOUS.fullmatch(text) else text).replace(".", decimal)


def _read_typed(path: Path, sheet: str | int | None, encoding: str | None) -> dict[str, pd.Series]:
    """Return the columns by name, with the labels of any codes in their ``attrs``."""
    if path.suffix.lower() in _R:
        return _read_r(path, sheet, encoding)
    if kind := _READSTAT.get(path.suffix.lower()):
        return _read_stat(path, kind, encoding)
    frame = pd.read_parquet(path.resolve(), dtype_backend="numpy_nullable")
    return dict(frame.reset_index([name for name in frame.index.names if name and name not in frame]))


def _read_stat(path: Path, kind: str, encoding: str | None) -> dict[str, pd.Series]:
    import pyreadstat

    # A transport file does not count its rows, so a short one, or a second table, would go unnoticed.
    if kind == "xport" and (path.stat().st_size % 80 or path.read_bytes().count(b"RECORD*******MEMB") > 1):
        raise ValueError("the file is damaged, or holds several tables; export each to a file of its own")
    read = getattr(pyreadstat, f"read_{kind}")
    try:
        frame, about = read(path, encoding=encoding, dates_as_pandas_datetime=True)
        if kind == "sas7bdat" and (catalog := path.with_suffix(".sas7bcat")).exists():
            about.value_labels = pyreadstat.read_sas7bcat(catalog, encoding=encoding)[1].value_labels
    except pyreadstat.ReadstatError as error:
        raise EOFError(error) from None
    singles = [name for name, stored in about.readstat_variable_types.items() if stored == "float"]
    columns = dict(frame.astype(dict.fromkeys(singles, "float32")))
    for name, key in about.variable_to_label.items():
        columns[name].attrs = about.value_labels.get(key, {})
    return columns


def _read_r(path: Path, sheet: str | int | None, encoding: str | None) -> dict[str, pd.Series]:
    import rdata

    classes = rdata.conversion.DEFAULT_CLASS_MAP | {
        "data.frame": lambda columns, about: dict(zip(about["names"], columns.values(), strict=True)),
        "Date": lambda days, about: pd.to_datetime(pd.Series(days), unit="D"),
        "POSIXct": lambda seconds, about: pd.to_datetime(pd.Series(seconds), unit="s"),
        "integer64": lambda bits, about: pd.arrays.IntegerArray(bits.view("i8"), bits.view("i8") == -(2**63)),
        "haven_labelled": _r_labelled,
    }
    with warnings.catch_warnings(action="ignore"):  # of each class that is read as its parent
        parsed = rdata.parser.parse_file(path)
        encoding = encoding or parsed.extra.encoding or "utf-8"
        convert = rdata.conversion.SimpleConverter(classes, default_encoding=encoding).convert
        # A workspace is a linked list. Only one data frame is converted, since rdata fails on functions.
        objects, link = {path.stem: parsed.object}, parsed.object
        while link.tag is not None:
            objects[str(convert(link.tag))], link = link.value
        lists = {n: o.attributes for n, o in objects.items() if o.info.type.name == "VEC" and o.attributes}
        frames = [name for name, about in lists.items() if "data.frame" in convert(about).get("class", ())]
        columns = convert(objects[_chosen(sheet, frames)])
    # scale() leaves a matrix of one column.
    flat = {name: v.squeeze(1) if getattr(v, "ndim", 1) > 1 else v for name, v in columns.items()}
    return {name: v if isinstance(v, pd.Series) else pd.Series(v) for name, v in flat.items()}


def _r_labelled(codes: Any, about: Any) -> pd.Series:
    column = pd.Series(codes).mask(lambda column: column.isin(about.get("na_values", [])))
    column = column.mask(column.between(*about["na_range"])) if "na_range" in about else column
    column.attrs = {code.item(): str(code.dim_0.item()) for code in about.get("labels", [])}
    return column
