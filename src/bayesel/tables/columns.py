"""Checks of the tables and columns that models are built from."""

import re
from collections.abc import Hashable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayesel.arguments import suggestion

_PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[+-]?(?i:inf|infinity)")
# Digits as people write them: 1.5, 1,5, 1 234,5, 1'234.5, 1,23,456, 1.5D3. Dates and ranges do not match.
_DIGITS = r"(?:\d{1,3}(?:[,.'\u2019\s]\d{2,3})*[,.'\u2019\s]\d{3}|\d*)[.,]?\d+[.,]?(?:[eEdD][+-]?\d+)?"
_SIGNS = r"[-+\u2212\u2013\s$\u00a2-\u00a5\u20a0-\u20bf%\u2030()'\"=*]*"
_WRITTEN_NUMBER = re.compile(rf"{_SIGNS}{_DIGITS}{_SIGNS}")
_MEASUREMENT = re.compile(rf"(?:[<>~\u2264\u2265]|[A-Z]{{3}}\s|R\$)?{_WRITTEN_NUMBER.pattern}\D{{0,8}}")
_LONGEST_NUMBER = 40
# A few values such as "5 mg", "1st" or "<50" are labels; more than this many are measurements.
_MOST_LABELS = 12
_SAMPLE_ROWS = 5000


def as_pandas(table: Any) -> pd.DataFrame:
    """Return a pandas frame as it is, or convert a dict of columns or another library's frame."""
    frame = table if isinstance(table, pd.DataFrame) else _converted(table)
    if not frame.columns.is_unique:
        name = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"the table has more than one column named {name!r}; rename or drop one")
    return frame


def _converted(table: Any) -> pd.DataFrame:
    if isinstance(table, Mapping):
        return _from_columns(table)
    if isinstance(table, np.ndarray) and table.dtype.names:
        return pd.DataFrame(table)

    import narwhals

    frame = narwhals.from_native(table, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        hint = "; bayesel.read_table reads a file" if isinstance(table, str | PathLike) else ""
        raise TypeError(f"table must be a data frame or a dict of columns, not {type(table).__name__}{hint}")
    return frame.to_pandas()


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    for name, values in columns.items():
        if not pd.api.types.is_list_like(values, allow_sets=False) or getattr(values, "ndim", 1) != 1:
            raise ValueError(f"column {name!r} must be one-dimensional, with one value for each row")
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the table's columns must be equally long, but their lengths are {lengths}")
    return pd.DataFrame(dict(columns))


def require_column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return the column called ``name``, or suggest the one that was meant."""
    if name not in frame.columns:
        raise ValueError(f"the table has no column {name!r}. {suggestion(name, frame.columns)}")
    return frame[name]


def is_text(column: pd.Series) -> bool:
    """Say whether a column holds strings or Python objects. A pandas categorical does not."""
    return not isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.kind in "OUS"


def looks_like_number(text: str) -> bool:
    """Say whether a person would read ``text`` as a number, such as ``1,5``, ``$5`` or ``12%``."""
    return len(text) <= _LONGEST_NUMBER and _WRITTEN_NUMBER.fullmatch(text) is not None


def mostly_numbers(column: pd.Series) -> bool:
    """Say whether numbers make up half of a text column's entries, or half of its distinct values."""
    entries = column.dropna()
    if len(entries) > _SAMPLE_ROWS:
        entries = entries.iloc[np.random.default_rng(0).integers(len(entries), size=_SAMPLE_ROWS)]
    counts = entries.astype(str).str.strip().value_counts()
    numeric = np.array([looks_like_number(text) for text in counts.index], dtype=bool)
    if len(counts) > _MOST_LABELS:
        numeric |= [
            len(text) <= _LONGEST_NUMBER and bool(_MEASUREMENT.fullmatch(text)) for text in counts.index
        ]
    return bool(numeric.any() and max(numeric.mean(), np.average(numeric, weights=counts)) >= 0.5)


def refuse_numbers_as_text(name: Hashable, column: pd.Series) -> None:
    """Raise a ValueError for a numeric column that is held as text, and so would become a factor."""
    if not is_text(column) or not mostly_numbers(column):
        return
    entries = column.dropna()
    factor = f"If it is a factor, write C({name if str(name).isidentifier() else f'`{name}`'})."
    strays = (value for value in entries.unique() if not _PLAIN_NUMBER.fullmatch(str(value).strip()))
    stray = next(strays, None)
    if stray is None:
        raise ValueError(
            f"column {name!r} holds numbers as text or objects, such as {_entry(entries, entries.iloc[0])}. "
            f"Convert it with pandas.to_numeric. {factor}"
        )
    raise ValueError(
        f"column {name!r} looks numeric, but has {_entry(entries, stray)}. {_remedy(stray)} {factor}"
    )


def _entry(entries: pd.Series, value: Any) -> str:
    row = entries.index[np.argmax((entries == value).to_numpy(dtype=bool))]
    return f"{value!r} in row {row}"


def _remedy(stray: Any) -> str:
    if re.fullmatch(r"[+-]?[\d.]*,[\d.,]+", str(stray).strip()):
        return (
            "Clean the entry, or read the file with decimal=',' (--decimal ,) if the comma is a decimal mark "
            "and decimal='.' (--decimal .) if it separates thousands."
        )
    if looks_like_number(str(stray)):
        return "Clean the entry, so that it is a plain number."
    return (
        f"Clean the entry, or read the file with missing={stray!r} (--missing) if it marks a missing value."
    )
