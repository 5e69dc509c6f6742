"""The rows of the user's data in containers that Numba can take."""

import operator
from collections import namedtuple
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from bayesel.functions.data import named_columns, packer
from bayesel.functions.per_row.data import each_row, number_of_rows


def compiled_form(data: Any, count: int) -> Any:
    """Return the data as nested tuples of arrays with ``count`` rows each.

    Dicts and data frames become named tuples that can be indexed by key. What Numba cannot hold is
    left out of them, so that only a function that uses it fails to compile.
    """
    if (columns := data if isinstance(data, Mapping) else named_columns(data)) is not None:
        parts = {key: compiled_form(part, count) for key, part in columns.items()}
        parts = {key: part for key, part in parts.items() if part is not None}
        return _keyed_tuple(tuple(parts))(*parts.values())
    if isinstance(data, tuple):
        items = [compiled_form(part, count) for part in data]
        return None if any(item is None for item in items) else packer(data)(items)
    if isinstance(data, list) and len({np.shape(row) for row in data}) > 1:
        return None
    array = np.asarray(data, order="C")
    if array.dtype.hasobject or array.dtype.kind not in "bifV":
        return None
    return np.broadcast_to(array, (count, *array.shape[1:]))


def compiled_rows(data: Any) -> Iterable[Any]:
    """Yield the rows for a function that Numba has compiled."""
    form = compiled_form(data, number_of_rows(data))
    return each_row(data if form is None else form)


@lru_cache(maxsize=256)
def _keyed_tuple(keys: tuple[Any, ...]) -> Any:
    # Numba tells tuple classes apart by name.
    name = f"Row{abs(hash(keys))}"
    base = namedtuple(name, map(str, keys), rename=True)  # type: ignore[misc]
    return type(name, (base,), {"_bayesel_keys": keys, "__slots__": ()})


@overload(operator.getitem, prefer_literal=True)
def _item_by_key(row: Any, key: Any) -> Any:
    keys = getattr(getattr(row, "instance_class", None), "_bayesel_keys", ())
    if not (isinstance(key, types.StringLiteral) and key.literal_value in keys):
        return None
    position = keys.index(key.literal_value)

    def item(row: Any, key: Any) -> Any:
        return row[position]

    return item
