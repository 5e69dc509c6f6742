"""Parquet and Stata files, which record the type of each column."""

import re
import struct
from pathlib import Path

import pandas as pd

from bayesel.tables.cells import Spelling, column_values, tidy
from bayesel.tables.columns import as_pandas

_NON_ANSWER = re.compile(r"missing|refus|know|applicable|no answer|^(dk|na|n/a)$", re.IGNORECASE)


def read_parquet(path: Path, spelling: Spelling) -> pd.DataFrame:
    """Return a Parquet file's table, with any named index as columns."""
    import pyarrow

    try:
        frame = pd.read_parquet(path.resolve())
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"the file is damaged or is not Parquet: {error}") from None
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return _cleaned((frame.reset_index(named) if named else frame).reset_index(drop=True), spelling)


def read_stata(path: Path, spelling: Spelling) -> pd.DataFrame:
    """Return a Stata file's table. A variable is a factor only if each of its values has a label."""
    try:
        frame = pd.read_stata(path, convert_categoricals=False)
    except (ValueError, struct.error, EOFError, LookupError, StopIteration) as error:
        raise ValueError(f"the file is damaged or is not from Stata: {error}") from None
    for name, labels in _stata_labels(path, list(frame.columns)).items():
        frame[name] = _labelled(frame[name], labels, spelling)
    return _cleaned(frame, spelling)


def _stata_labels(path: Path, names: list[str]) -> dict[str, pd.Series]:
    try:
        frame = pd.read_stata(path, columns=names, order_categoricals=False)
    except ValueError:
        # pandas refuses a variable whose values share a label. Find it by halving, and leave it its codes.
        half = len(names) // 2
        return _stata_labels(path, names[:half]) | _stata_labels(path, names[half:]) if half else {}
    return {name: frame[name] for name in names if isinstance(frame[name].dtype, pd.CategoricalDtype)}


def _labelled(codes: pd.Series, labels: pd.Series, spelling: Spelling) -> pd.Series:
    codes = column_values(codes, spelling).mask(labels.isin(spelling.missing))
    labels = labels.where(codes.notna()).cat.remove_unused_categories()
    words = [label for label in labels.cat.categories if isinstance(label, str)]
    if len(words) == len(labels.cat.categories):
        return labels
    # An age of 99 labelled "refused" is no age. As text, it is reported if a model uses the column.
    non_answers = labels.isin([word for word in words if _NON_ANSWER.search(word)])
    return (
        codes.astype(object).mask(non_answers, labels.astype(object)).map(str, na_action="ignore")
        if non_answers.any()
        else codes
    )


def _cleaned(frame: pd.DataFrame, spelling: Spelling) -> pd.DataFrame:
    frame = as_pandas(frame.rename(columns=lambda name: tidy(str(name))))
    return pd.DataFrame({name: _typed_values(frame[name], spelling) for name in frame}, copy=False)


def _typed_values(column: pd.Series, spelling: Spelling) -> pd.Series:
    kind = pd.api.types.infer_dtype(column)
    if kind == "categorical":
        return column.cat.remove_categories(
            [label for label in column.cat.categories if label in spelling.missing]
        )
    if kind == "string":
        # Digits were stored as text on purpose, unless the caller says how the file writes numbers.
        return column_values(column, spelling, find_numbers=bool(spelling.decimal or spelling.missing))
    if kind == "integer" and not column.hasnans:
        # The square of a one-byte age would overflow.
        return column_values(column if column.dtype == "uint64" else column.astype("int64"), spelling)
    if kind in ("integer", "floating", "decimal") or (kind == "boolean" and column.hasnans):
        return column_values(column.astype("float64"), spelling)
    return column
