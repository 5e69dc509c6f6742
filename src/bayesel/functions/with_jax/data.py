"""The user's data as arguments of a traced function."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesel.functions.data import map_parts, named_columns


class Columns:
    """Stands in for a data frame, or for one of its rows, with an array for each column."""

    def __init__(self, columns: dict[Any, Any]) -> None:
        self._columns = columns

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list):
            return jnp.stack([self._columns[name] for name in key], axis=-1)
        return self._columns[key]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_columns", ()):
            raise AttributeError(f"the data has no column {name!r}")
        return self._columns[name]

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))


class RowColumns(Columns):
    def __len__(self) -> int:
        return len(self._columns)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._columns.values())

    def __jax_array__(self) -> Any:
        return jnp.stack(list(self))


def map_arrays(change: Callable[[Any], Any], data: Any, frame: type[Columns] = Columns) -> Any:
    """Return the data with each array of numbers changed, and with stand-ins for data frames."""
    if isinstance(data, Mapping | tuple | list):
        return map_parts(lambda part: map_arrays(change, part, frame), data)
    if (columns := named_columns(data)) is not None:
        return frame(map_arrays(change, columns, frame))
    array = np.asarray(data) if hasattr(data, "to_numpy") else data
    is_numeric = isinstance(array, np.ndarray) and array.dtype.kind in "bif"
    if not is_numeric and frame is RowColumns and np.ndim(array):
        return _Untraceable()
    return change(array) if is_numeric else data


class _Untraceable:
    """A row's text, which must fail when it is used, and not merely compare unequal."""

    def __eq__(self, other: object) -> bool:
        raise TypeError("JAX cannot trace text")

    def __bool__(self) -> bool:
        raise TypeError("JAX cannot trace text")


def on_device(data: Any, per_row: bool) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """Return the data's arrays on the device, and a function that rebuilds the data from their like.

    Each is stored transposed, with the rows on its last axis, which is how the solver wants the moments.
    """
    frame = RowColumns if per_row else Columns
    arrays: list[Any] = []
    map_arrays(lambda array: arrays.append(jax.device_put(np.ascontiguousarray(array.T))), data, frame)

    def rebuild(stored: list[Any]) -> Any:
        parts = iter(stored)
        return map_arrays(lambda _: next(parts).T, data, frame)

    return arrays, rebuild
