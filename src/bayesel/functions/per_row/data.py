"""The rows of the user's data, made one at a time so that none is stored."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bayesel.arguments import Array, is_pandas
from bayesel.functions.data import leaves, map_parts, named_columns, packer, parts_of, row_count


def number_of_rows(data: Any) -> int:
    lengths = {len(data)} if isinstance(data, list) else row_count(data)
    if not lengths:
        raise ValueError(
            "with per_row=True, the data must have rows: give an array, a data frame, a list of rows, "
            "or a tuple or dict of arrays"
        )
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(
            "with per_row=True, the data must have rows, and the same number in every part, "
            f"but the lengths are {sorted(lengths)}"
        )
    return lengths.pop()


def each_row(data: Any) -> Iterable[Any]:
    """Yield each row in the kind of container that the data has. A part without rows is in them all."""
    if isinstance(data, list):
        return data
    if isinstance(data, Mapping | tuple):
        rows = zip(*map(each_row, parts_of(data).values()), strict=False) if data else repeat(())
        return map(packer(data), rows)
    if is_pandas(data) and data.ndim == 2:
        positions = {name: j for j, name in enumerate(data.columns)}
        columns = [part.to_numpy() if part.dtype.kind in "bif" else part for _, part in data.items()]
        return map(partial(FrameRow, data.columns, positions), data.index, zip(*columns, strict=True))
    if (named := named_columns(data)) is not None:
        return each_row(named)
    return repeat(data) if not np.ndim(data) else data if is_pandas(data) else np.asarray(data)


class FrameRow(NDArrayOperatorsMixin):
    """A row of a pandas frame. Columns are found quickly, and anything else goes to a real ``Series``."""

    __slots__ = ("_columns", "_label", "_positions", "_values")

    def __init__(self, columns: Any, positions: dict[Any, int], label: Any, values: tuple[Any, ...]) -> None:
        self._columns, self._positions, self._label, self._values = columns, positions, label, values

    def _series(self) -> Any:
        import pandas

        # Integers must not become floats, which cannot index.
        kind = object if len(set(map(type, self._values))) > 1 else None
        return pandas.Series(self._values, self._columns, kind, self._label)

    def __getitem__(self, key: Any) -> Any:
        try:
            return self._values[self._positions[key]]
        except (KeyError, TypeError):
            pass
        found = self._series()[key]
        return found.infer_objects() if is_pandas(found) else found

    def __getattr__(self, name: str) -> Any:
        if name in self.__slots__ or name.startswith("__"):
            raise AttributeError(name)
        return self[name] if name in self._positions else getattr(self._series(), name)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __contains__(self, name: Any) -> bool:
        return name in self._positions

    def __repr__(self) -> str:
        return repr(self._series())

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        is_numeric = all(isinstance(value, np.number | np.bool_) for value in self._values)
        return np.array(self._values, dtype or (None if is_numeric else object))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        import pandas

        inputs = tuple(pandas.Series(np.asarray(x), x._columns) if type(x) is FrameRow else x for x in inputs)
        return getattr(ufunc, method)(*inputs, **options)


def numeric_columns(data: Any) -> list[Array] | None:
    """Return the data's columns, or None if it holds anything but numbers in rows."""
    parts = list(leaves(data))
    if isinstance(data, list) or not all(
        isinstance(p, np.ndarray) and p.ndim and p.dtype.kind in "bif" for p in parts
    ):
        return None
    return [column for part in parts for column in part.reshape(len(part), -1).T]


def take_rows(data: Any, rows: Any) -> Any:
    if isinstance(data, Mapping | tuple):
        return map_parts(partial(take_rows, rows=rows), data)
    if isinstance(data, list):
        return [data[row] for row in rows]
    if hasattr(data, "column_names"):
        return data.take(rows)
    if not hasattr(data, "columns") and not np.ndim(data):
        return data
    taken = data.iloc[rows] if is_pandas(data) else data[rows]
    if isinstance(taken, np.ndarray):
        taken.flags.writeable = False
    return taken


def spread_rows(count: int, most: int) -> Any:
    """Return up to ``most`` row numbers, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
