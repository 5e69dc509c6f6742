"""A frame's columns as formulas see them."""

from typing import Any

import numpy as np
import pandas as pd

from bayesel.posterior.rows import Mask
from bayesel.tables.columns import as_pandas, is_text, require_column

_NUMBERS = {"boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"}


def with_text_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a frame in which a column such as the number 2020 has a name that a formula can give."""
    if all(isinstance(name, str) for name in frame.columns):
        return frame
    return as_pandas(frame.set_axis([str(name) for name in frame.columns], axis=1))


def floats(values: Any) -> Any:
    """Return numbers as a float64 array, with NaN for missing ones, and with no copy if they are one."""
    if isinstance(values, np.ndarray):
        return values.astype(float, copy=False)
    return (
        values.to_numpy(float)
        if isinstance(values.dtype, np.dtype)
        else values.to_numpy(float, na_value=np.nan)
    )


def present(values: Any) -> Mask:
    """Return which rows of an array or series are neither missing nor infinite."""
    if values.dtype.kind == "f":
        finite = np.isfinite(floats(values))
        return finite if finite.ndim == 1 else finite.all(axis=1)
    return ~np.asarray(pd.isna(values))


class Table:
    """A frame whose columns are each converted once."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.length = frame, len(frame)
        self._widened: dict[str, Any] = {}

    def widened(self, name: str) -> Any:
        """Return numbers as a float64 array, whose powers cannot overflow, and the rest as a series."""
        if name not in self._widened:
            column = require_column(self.frame, name)
            if column.dtype.kind in "biuf":
                column = floats(column)
            elif is_text(column) and pd.api.types.infer_dtype(column) in _NUMBERS:
                column = column.to_numpy(float, na_value=np.nan)
            self._widened[name] = column
        return self._widened[name]

    def series(self, name: str) -> pd.Series:
        column = self.widened(name)
        if not isinstance(column, np.ndarray) or self.frame[name].dtype == bool:
            return self.labels(name)
        return pd.Series(np.where(np.isinf(column), np.nan, column), copy=False)

    def labels(self, name: str) -> pd.Series:
        """Return a column for ``C``, in which whole numbers keep their names."""
        column = require_column(self.frame, name).reset_index(drop=True)
        return (
            column.astype(np.int64)
            if column.dtype.kind in "iu" and column.dtype.itemsize < 8 and not column.hasnans
            else column
        )
