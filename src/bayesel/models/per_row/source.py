"""Moments from a user's function of one row."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numba.extending import is_jitted

from bayesel.arguments import Array
from bayesel.models.function_source import FunctionSource
from bayesel.models.per_row.data import each_row
from bayesel.models.per_row.layout import compiled_rows
from bayesel.models.source import Source

# Python takes about 2 microseconds a row, and compiling about 2 seconds.
CALLS_THAT_REPAY_COMPILING = 1_000_000
# A row's result takes far more memory on its own than in a matrix.
_ROWS_AT_ONCE = 4096


class RowSource(FunctionSource):
    """Calls ``function(theta, row)`` on each row, and likewise ``jacobian``."""

    @property
    def work_per_row(self) -> int:
        return 500

    def for_run(self, evaluations: int, theta: Array) -> Source:
        if self.rows * evaluations < CALLS_THAT_REPAY_COMPILING and not is_jitted(self.function):
            return self
        from bayesel.models.per_row.compiled import compiled_source

        return compiled_source(self, theta) or self

    def on_rows(self, function: Callable[..., Any], theta: Array, data: Any, label: str) -> Array:
        """Return what ``function`` gives for each row of ``data``, stacked."""
        # All rows see one array, so a function that changed it would change the rows that follow.
        theta.setflags(write=False)
        rows, blocks = iter(compiled_rows(data) if is_jitted(function) else each_row(data)), []
        while results := [function(theta, row) for row in islice(rows, _ROWS_AT_ONCE)]:
            try:
                blocks.append(np.array(results))
                if blocks[-1].shape[1:] != blocks[0].shape[1:]:
                    raise ValueError
            except ValueError:
                first = blocks[0][0] if blocks else results[0]
                done = sum(len(block) for block in blocks if block.shape[1:] == blocks[0].shape[1:])
                raise ValueError(_uneven_message(label, first, enumerate(results, done))) from None
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    @cached_property
    def _few_rows(self) -> list[Any] | None:
        """The rows of a small array, which cost more to make afresh than a simple function does to run."""
        is_small = type(self.data) is np.ndarray and len(self.data) <= _ROWS_AT_ONCE
        return (
            list(self.data) if is_small and not any(map(is_jitted, (self.function, self.jacobian))) else None
        )

    def _on_all_rows(self, function: Callable[..., Any], theta: Array, label: str) -> Array:
        if self._few_rows is None:
            return self.on_rows(function, theta, self.data, label)
        theta.setflags(write=False)
        results = [function(theta, row) for row in self._few_rows]
        try:
            return np.array(results)
        except ValueError:
            raise ValueError(_uneven_message(label, results[0], enumerate(results))) from None

    def raw_moments(self, theta: Array) -> Any:
        return as_matrix_of_rows(self._on_all_rows(self.function, theta, self.labels[0]), self.labels[0])

    def raw_jacobian(self, theta: Array) -> Any:
        assert self.jacobian is not None
        return self._on_all_rows(self.jacobian, theta, self.labels[1])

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


def _uneven_message(label: str, first: Any, results: Iterable[tuple[int, Any]]) -> str:
    try:
        row, result = next(((i, r) for i, r in results if np.shape(r) != np.shape(first)), (0, first))
    except ValueError:
        return f"{label} returned a mixture of numbers and arrays for a row. Join them with np.hstack"
    return (
        f"{label} must return the same shape for every row, but returned {np.shape(first)} for row 0 "
        f"and {np.shape(result)} for row {row}"
    )
