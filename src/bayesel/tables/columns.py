"""Checks of the tables and columns that models are built from."""

import re
import shlex
import unicodedata
from collections.abc import Hashable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayesel.arguments import suggestion
from bayesel.tables.dates import looks_like_date
from bayesel.tables.numerals import PLAIN, looks_like_measurement, looks_like_number

# A few values such as "5 mg", "1st" or "<50" are labels; more than this many are measurements.
_MOST_LABELS = 12
_SAMPLE_ROWS = 5000
_DIGITS_AND_MARKS = rf"(?:[+-]?[0-9.,]*[0-9]|{PLAIN['.']})"
# In AA, Aa and aa, the case is the meaning.
_GENOTYPE = re.compile(r"(?:(\w)\1)+")
_DECIMAL_OPTIONS = "decimal=',' (--decimal ,) or decimal='.' (--decimal .)"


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


def mostly_numbers(column: pd.Series) -> bool:
    """Say whether numbers make up half of a text column's entries, or half of its distinct values."""
    entries = column.dropna()
    if len(entries) > _SAMPLE_ROWS:
        entries = entries.iloc[np.random.default_rng(0).integers(len(entries), size=_SAMPLE_ROWS)]
    counts = entries.astype(str).str.strip().value_counts()
    is_number = looks_like_measurement if len(counts) > _MOST_LABELS else looks_like_number
    numeric = np.array([is_number(text) for text in counts.index], dtype=bool)
    return bool(numeric.any() and max(numeric.mean(), np.average(numeric, weights=counts)) >= 0.5)


def refuse_doubtful_factor(name: Hashable, column: pd.Series) -> None:
    """Raise a ValueError for a text column that would make a factor nobody meant."""
    refuse_numbers_as_text(name, column)
    _refuse_respelt_labels(name, column)


def refuse_dates(name: Hashable, column: pd.Series) -> None:
    """Raise a ValueError for a text column of dates or times, which may be meant as a trend."""
    if not is_text(column):
        return
    labels = [str(label).strip() for label in column.dropna().unique()[:_SAMPLE_ROWS]]
    dates = [label for label in labels if looks_like_date(label)]
    if dates and 2 * len(dates) >= len(labels):
        raise ValueError(
            f"column {name!r} holds dates or times, such as {dates[0]!r}. For a trend, convert them to "
            f"numbers such as days since the start. For a level for each, write {_as_factor(name)}."
        )


def refuse_numbers_as_text(name: Hashable, column: pd.Series) -> None:
    """Raise a ValueError for a numeric column that is held as text, and so would become a factor."""
    if not is_text(column) or not mostly_numbers(column):
        return
    entries = column.dropna()
    texts = entries.astype(str).str.strip()
    # The entry to show is the one that is furthest from being a number.
    oddness = sum(~texts.str.fullmatch(pattern).to_numpy(bool) for pattern in (PLAIN["."], _DIGITS_AND_MARKS))
    position = int(np.argmax(oddness))
    text = texts.iloc[position]
    entry = f"{text!r} in row {entries.index[position]}"
    if column.index.equals(pd.RangeIndex(len(column))):
        entry += " (counting from 0)"
    factor = f"If it is a factor, write {_as_factor(name)}."
    if re.fullmatch(PLAIN["."], text):
        raise ValueError(
            f"column {name!r} holds numbers as text, such as {entry}. Convert it with pandas.to_numeric, "
            f"or state the file's decimal mark: {_DECIMAL_OPTIONS}. {factor}"
        )
    raise ValueError(f"column {name!r} looks numeric, but has {entry}. {_remedy(text)} {factor}")


def _refuse_respelt_labels(name: Hashable, column: pd.Series) -> None:
    if not is_text(column):
        return
    seen: dict[str, str] = {}
    for label in map(str, column.dropna().unique()[:_SAMPLE_ROWS]):
        key = unicodedata.normalize("NFKC", label).casefold().strip().rstrip(".")
        if seen.setdefault(key, label) != label and not _GENOTYPE.fullmatch(key):
            raise ValueError(
                f"column {name!r} has both {seen[key]!r} and {label!r}. Spell them alike or, "
                f"if they are different categories, write {_as_factor(name)}."
            )


def _as_factor(name: Hashable) -> str:
    return f"C({name})" if str(name).isidentifier() else f"C(`{name}`)"


def _remedy(stray: str) -> str:
    if not looks_like_measurement(stray):
        option = f"missing={stray!r} (--missing {shlex.quote(stray)})"
        return f"Clean the entry or, if it marks a missing value, read the file with {option}."
    if "," in stray and re.fullmatch(_DIGITS_AND_MARKS, stray):
        return f"Clean the entry, or state the file's decimal mark: {_DECIMAL_OPTIONS}."
    return "Clean the entry, so that it is a plain number."
