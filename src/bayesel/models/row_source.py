"""Moments from a user's function of one row."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.models.data import is_pandas, leaves, row_count
from bayesel.models.function_source import FunctionSource


class RowSource(FunctionSource):
    """Calls ``function(theta, row)`` on each row, and likewise ``jacobian``."""

    def __init__(
        self,
        function: Callable[..., Any],
        jacobian: Callable[..., Any] | None,
        data: Any,
        initial: Array,
        labels: tuple[str, str] = ("moments", "jacobian"),
    ) -> None:
        self._rows = split_rows(data)
        super().__init__(function, jacobian, data, initial, labels)

    @property
    def work_per_row(self) -> int:
        return 500

    def _on_each_row(self, function: Callable[..., Any], theta: Array, label: str) -> Array:
        # All rows see one array, so a function that changed it would change the rows that follow.
        theta.flags.writeable = False
        results = [function(theta, row) for row in self._rows]
        try:
            return np.array(results)
        except ValueError:
            shapes = [np.shape(result) for result in results]
            row = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), 0)
            raise ValueError(
                f"{label} must return the same shape for every row, but returned {shapes[0]} for row 0 "
                f"and {shapes[row]} for row {row}"
            ) from None

    def raw_moments(self, theta: Array) -> Any:
        values = self._on_each_row(self.function, theta, self.labels[0])
        if values.ndim > 2 and values[0].size != max(values.shape[1:]):
            raise ValueError(
                f"{self.labels[0]} must return q values for a row, but returned shape {values.shape[1:]}"
            )
        return values if values.ndim == 2 else values.reshape(len(values), -1)

    def raw_jacobian(self, theta: Array) -> Any:
        assert self.jacobian is not None
        return self._on_each_row(self.jacobian, theta, self.labels[1])

    def _check_first_shape(self) -> None:
        if 0 in self._shape:
            raise ValueError(f"{self.labels[0]} must return at least one value for a row")

    def jacobian_shape_message(self, expected: tuple[int, ...], found: tuple[int, ...]) -> str:
        return f"{self.labels[1]} must return shape (q, d) = {expected[1:]} for a row, but returned shape {found[1:]}"


def number_of_rows(data: Any) -> int:
    lengths = {len(data)} if isinstance(data, list) else row_count(data)
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(
            "with per_row=True, the data must have rows, and the same number in every part, "
            f"but the lengths are {sorted(lengths)}"
        )
    return lengths.pop()


def split_rows(data: Any) -> Sequence[Any]:
    """Return each row in the kind of container that the data has."""
    count = number_of_rows(data)

    def split(part: Any) -> Sequence[Any]:
        if isinstance(part, Mapping):
            return [dict(zip(part, row, strict=True)) for row in zip(*map(split, part.values()), strict=True)]
        if isinstance(part, tuple):
            return list(map(getattr(part, "_make", tuple), zip(*map(split, part), strict=True)))
        if is_pandas(part) and part.ndim == 2:
            # One series a row would turn integer columns into floats, which cannot index.
            return [
                row for _, row in (part if part.dtypes.nunique() == 1 else part.astype(object)).iterrows()
            ]
        if hasattr(part, "iter_rows"):
            return list(part.iter_rows(named=True))
        return list(part) if isinstance(part, list) or np.ndim(part) else [part] * count

    return split(data)


def numeric_columns(data: Any) -> list[Array] | None:
    """Return the data's columns, or None if it holds anything but numbers in rows."""
    parts = list(leaves(data))
    if isinstance(data, list) or not all(
        isinstance(p, np.ndarray) and p.ndim and p.dtype.kind in "bif" for p in parts
    ):
        return None
    return [column for part in parts for column in part.reshape(len(part), -1).T]


def take_rows(data: Any, rows: Any) -> Any:
    if isinstance(data, Mapping):
        return {key: take_rows(part, rows) for key, part in data.items()}
    if isinstance(data, tuple):
        return getattr(data, "_make", tuple)(take_rows(part, rows) for part in data)
    taken = data.iloc[rows] if is_pandas(data) else data[rows]
    if isinstance(taken, np.ndarray):
        taken.flags.writeable = False
    return taken
