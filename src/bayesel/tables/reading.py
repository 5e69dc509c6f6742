"""Reading a table from a file of any supported format."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import pandas as pd

from bayesel.arguments import one_of, whole_number
from bayesel.tables.cells import Spelling
from bayesel.tables.delimited import read_delimited
from bayesel.tables.typed import read_parquet, read_stata

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_TYPED = {".parquet": read_parquet, ".pq": read_parquet, ".dta": read_stata}
_UNSUPPORTED = {
    ".sav",
    ".sas7bdat",
    ".rds",
    ".rda",
    ".rdata",
    ".feather",
    ".json",
    ".jsonl",
    ".zip",
    ".pkl",
    ".npy",
}
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def read_table(
    path: str | PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    sheet: str | int | None = None,
    encoding: str = "utf-8-sig",
    missing: str | float | Iterable[str | float] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet or Stata file.

    Titles, blank rows, closing notes and totals are left out. A column becomes numeric only if each entry
    has one possible reading. Otherwise it stays text, and a formula that uses it names the entry at fault.

    Parameters
    ----------
    path : str or path
        The extension gives the format. An unknown one means delimited text.
    delimiter : str, optional
        One character, or ``"tab"``. By default a comma, semicolon, tab or bar, whichever fits.
    decimal : {".", ","}, optional
        The decimal mark; the other then separates thousands. By default the numbers must show which it is.
    header_row : int, optional
        The line or spreadsheet row that holds the column names, counted from 1.
    sheet : str or int, optional
        A sheet's name, or its position counted from 1. Needed when several sheets hold data.
    encoding : str, default "utf-8-sig"
        The encoding of a text file.
    missing : str, number or list of them, optional
        Entries that mark a missing value, besides the usual ones. Include ``""`` to keep every other
        entry of a text column, such as a category called ``NA``.

    Returns
    -------
    pandas.DataFrame

    Raises
    ------
    ValueError
        If the file is damaged or its layout is ambiguous. The message names the option that settles it.
    OSError
        If the file cannot be opened.
    """
    if not isinstance(path, str | PathLike):
        raise TypeError(f"path must be the name of a file, not {type(path).__name__}")
    path = Path(path).expanduser()
    spelling = Spelling(decimal and one_of("decimal", decimal, (".", ",")), _markers(missing))
    header_row = None if header_row is None else whole_number("header_row", header_row)
    try:
        return _read(path, _delimiter(delimiter), header_row, sheet, encoding, spelling)
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _read(
    path: Path,
    delimiter: str | None,
    header_row: int | None,
    sheet: str | int | None,
    encoding: str,
    spelling: Spelling,
) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise ValueError(f"{suffix} files cannot be read; save the table as CSV, Excel, Parquet or Stata")
    if suffix in _TYPED:
        _refuse_options(delimiter=delimiter, header_row=header_row, sheet=sheet)
        path.stat()  # A missing file is not a damaged one.
        return _TYPED[suffix](path, spelling)
    if suffix in _WORKBOOKS:
        from bayesel.tables.workbooks import sheet_as_text

        _refuse_options(delimiter=delimiter)
        return read_delimited(sheet_as_text(path, sheet, spelling.decimal), "\t", header_row, spelling)
    _refuse_options(sheet=sheet)
    return _read_text(path, delimiter, header_row, encoding, spelling)


def _read_text(
    path: Path, delimiter: str | None, header_row: int | None, encoding: str, spelling: Spelling
) -> pd.DataFrame:
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise ValueError(
            f"there is no encoding {encoding!r}; common ones are utf-8, cp1252 and utf-16"
        ) from None
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            source = file if file.seekable() else io.StringIO(file.read())
            return read_delimited(source, delimiter, header_row, spelling)
    except UnicodeError as error:
        raise ValueError(
            f"the file is not {encoding.removesuffix('-sig')} text ({getattr(error, 'reason', error)}). "
            "Name its encoding: encoding='cp1252' (--encoding cp1252) for Excel on Windows in Western "
            "languages, or 'utf-16' for Excel's Unicode text"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"the compressed file is damaged: {error}") from None


def _delimiter(delimiter: str | None) -> str | None:
    if delimiter is None:
        return None
    character = _DELIMITER_NAMES.get(delimiter, delimiter)
    if (
        not isinstance(character, str)
        or len(character) != 1
        or not character.isascii()
        or character in '"\r\n'
    ):
        raise ValueError(f"delimiter must be one character, such as ',' or ';', or 'tab', not {delimiter!r}")
    return character


def _markers(missing: str | float | Iterable[str | float] | None) -> tuple[str, ...]:
    if missing is None:
        return ()
    markers = missing if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    return tuple(str(marker).strip() for marker in markers)


def _refuse_options(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{name} (--{name.replace('_', '-')}) does not apply to this kind of file")
