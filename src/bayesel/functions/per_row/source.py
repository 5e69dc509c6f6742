"""Moments from a user's function of one row."""

from functools import cached_property
from typing import Any

import numpy as np
from numba.extending import is_jitted

from bayesel import costs
from bayesel.arguments import Array
from bayesel.functions.per_row.calls import on_rows
from bayesel.functions.vectorised import FunctionSource
from bayesel.posterior.source import Source


class RowSource(FunctionSource):
    """Calls ``function(theta, row)`` on each row, and likewise ``jacobian``."""

    @property
    def work_per_row(self) -> int:
        return costs.PYTHON_ROW

    @property
    def releases_gil(self) -> bool:
        return False

    def for_run(self, evaluations: int, theta: Array) -> Source:
        if self.rows * evaluations < costs.ROW_CALLS_THAT_REPAY_COMPILING and not is_jitted(self.function):
            return self
        from bayesel.functions.per_row.compiled import compiled_source

        return compiled_source(self, theta)

    @cached_property
    def _data_or_rows(self) -> Any:
        """The rows of a small array are kept, since they cost more to make than a simple function to run."""
        is_small = type(self.data) is np.ndarray and len(self.data) <= costs.ROWS_AT_ONCE
        is_plain = not is_jitted(self.function) and not (self.jacobian and is_jitted(self.jacobian))
        return list(self.data) if is_small and is_plain else self.data

    def raw_moments(self, theta: Array) -> Any:
        values = on_rows(self.function, theta, self._data_or_rows, self.labels[0])
        return as_matrix_of_rows(values, self.labels[0])

    def raw_jacobian(self, theta: Array) -> Any:
        assert self.jacobian is not None
        return on_rows(self.jacobian, theta, self._data_or_rows, self.labels[1])

    def _check_first_shape(self) -> None:
        if 0 in self._shape:
            raise ValueError(f"{self.labels[0]} must return at least one value for a row")

    def jacobian_shape_message(self, expected: tuple[int, ...], found: tuple[int, ...]) -> str:
        return (
            f"{self.labels[1]} must return shape (q, d) = {expected[1:]} for a row, "
            f"but returned shape {found[1:]}"
        )


def as_matrix_of_rows(values: Array, label: str) -> Array:
    """Return the rows' stacked results as (n, q)."""
    if values.dtype.hasobject and values.size and values.flat[0] is None:
        raise TypeError(f"{label} must return numbers for a row, but returned None")
    if values.ndim > 2 and values[0].size != max(values.shape[1:]):
        raise ValueError(f"{label} must return q values for a row, but returned shape {values.shape[1:]}")
    return values if values.ndim == 2 else values.reshape(len(values), -1)
