"""Checks of the tables and columns that models are built from."""

import re
import shlex
import unicodedata
from collections.abc import Hashable, Mapping
from typing import Any

import narwhals
import numpy as np
import pandas as pd

from bayesel.arguments import suggestion
from bayesel.tables.cells import INEXACT, MEASUREMENT, NUMERAL

_MOST_LABELS = 12  # A few values such as "5 mg", "1st" or "<50" are labels; more are measurements.
_SAMPLE = 5000
_MONTH = r"(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|o?ber)?"
_IN_WORDS = rf"(?=.*\d)([a-z]+,? )?(\d+(st|nd|rd|th)?[-/. ]*)?{_MONTH}[-/., \d]*((st|nd|rd|th)[, \d]*)?"
_IN_DIGITS = r"(\d{4}|\d\d?)[-/.] ?\d\d?[-/.] ?(\d{4}|\d\d?)|\d{4}[-/m](0?[1-9]|1[0-2])|\d\d?/\d{4}"
_DATE = re.compile(rf"(?i){_IN_WORDS}|{_IN_DIGITS}|(.*[t ])?[0-2]?\d:[0-5]\d([:.+-]\d+| ?[ap]m| ?utc|z)*")


def as_pandas(table: Any) -> pd.DataFrame:
    """Return a pandas frame as it is, or convert a dict of columns or another library's frame."""
    frame = table if isinstance(table, pd.DataFrame) else _converted(table)
    if repeated := list(frame.columns[frame.columns.duplicated()]):
        raise ValueError(f"the table has more than one column named {repeated[0]!r}; rename or drop one")
    return frame


def with_sorted_labels(table: Any, text: str) -> pd.DataFrame:
    """Like `as_pandas`, but sort levels that Polars or Arrow hold merely in order of appearance.

    That is done to the columns named in ``text``, whose order decides a sign, as a response's does.
    """
    frame = as_pandas(table)
    if not isinstance(table, pd.DataFrame | Mapping):
        for name, column in frame.select_dtypes("category").items():
            if not column.cat.ordered and str(name) in text:
                frame[name] = column.cat.reorder_categories(column.cat.categories.sort_values())
    return frame


def _converted(table: Any) -> pd.DataFrame:
    if isinstance(table, np.ndarray) and table.dtype.names:
        return pd.DataFrame(table)
    source = narwhals.from_native(table, pass_through=True)
    source = source.collect() if isinstance(source, narwhals.LazyFrame) else source
    if not isinstance(source, Mapping | narwhals.DataFrame):
        hint = "; bayesel.read_table reads a file" if isinstance(table, str) else ""
        raise TypeError(f"table must be a data frame or a dict of columns, not {type(table).__name__}{hint}")
    shapes = {name: np.shape(source[name]) for name in source} if isinstance(source, Mapping) else {}
    if len(set(shapes.values())) > 1 or any(len(shape) != 1 for shape in shapes.values()):
        raise ValueError(f"the columns must be one-dimensional and equally long, not of shapes {shapes}")
    frame = pd.DataFrame(dict(source)) if isinstance(source, Mapping) else source.to_pandas()
    # One gap turns integers into floats, which would round long identifiers and so merge clusters.
    for name, column in frame.select_dtypes("float").items():
        if column.abs().max() >= INEXACT and not isinstance(values := source[name], pd.Series):
            frame[name] = pd.array(values.to_list() if hasattr(values, "to_list") else values)
    return frame


def require_column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return the column called ``name``, or suggest the one that was meant."""
    if name not in frame.columns:
        raise ValueError(f"the table has no column {name!r}. {suggestion(name, frame.columns)}")
    return frame[name]


def is_text(column: pd.Series) -> bool:
    """Say whether a column holds strings or Python objects. A pandas categorical does not."""
    return not isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.kind in "OUS"


def refuse_doubtful_factor(name: Hashable, column: pd.Series, *, allow_dates: bool = False) -> None:
    """Raise a ValueError for a text column that would make a factor nobody meant."""
    labels = _texts(column).unique()[:_SAMPLE]
    dates = [label for label in labels if _DATE.fullmatch(label.strip())]
    if dates and 2 * len(dates) >= len(labels) and not allow_dates:
        raise _doubt(name, f"holds dates or times, such as {dates[0]!r}. For a trend, convert it to numbers")
    refuse_numbers_as_text(name, column)
    seen: dict[str, str] = {}
    for label in labels:
        key = unicodedata.normalize("NFKC", label).casefold().replace("\u2019", "'").strip().rstrip(".")
        if seen.setdefault(key, label) != label and not re.fullmatch(r"((\w)\2)+", key):  # Aa is a genotype.
            raise _doubt(name, f"has both {seen[key]!r} and {label!r}. Spell them alike")


def refuse_numbers_as_text(name: Hashable, column: pd.Series) -> None:
    """Raise a ValueError if numbers make up half of a text column's entries, or of its distinct values."""
    texts = _texts(column).str.strip()
    counts = texts.value_counts().head(_SAMPLE)
    pattern = MEASUREMENT if len(counts) > _MOST_LABELS else NUMERAL
    numeric = [bool(pattern.fullmatch(text)) for text in counts.index]
    if not any(numeric) or max(np.mean(numeric), np.average(numeric, weights=counts)) < 0.5:
        return
    # The entry to show is the one that is furthest from being a number.
    is_plain = pd.to_numeric(texts, errors="coerce").notna().to_numpy()
    k = int(np.argmin(2 * is_plain + texts.str.fullmatch("[-+0-9.,]*[0-9]").to_numpy(bool)))
    text, origin = texts.iloc[k], " (counting from 0)" if isinstance(column.index, pd.RangeIndex) else ""
    entry = f"{text!r} in row {texts.index[k]}{origin}"
    marks = "state the file's decimal mark: decimal=',' (--decimal ,) or decimal='.' (--decimal .)"
    if is_plain[k]:
        raise _doubt(name, f"holds numbers as text, such as {entry}. Use pandas.to_numeric, or {marks}")
    gap = f"if it marks a missing value, pass missing={text!r} (--missing {shlex.quote(text)})"
    remedy = marks if NUMERAL.fullmatch(text) and "," in text else gap
    raise _doubt(name, f"looks numeric, but has {entry}. Make it a plain number, or {remedy}")


def _texts(column: pd.Series) -> pd.Series:
    return (column.dropna() if is_text(column) else column.iloc[:0]).astype(str)


def _doubt(name: Hashable, finding: str) -> ValueError:
    term = name if str(name).isidentifier() else f"`{name}`"
    return ValueError(f"column {name!r} {finding}. If it is a factor as it stands, write C({term}).")
