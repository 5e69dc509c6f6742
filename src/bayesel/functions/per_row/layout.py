"""The rows of the user's data as Numba sees them: read in place, with their shapes as constants."""

import itertools
import operator
from collections import namedtuple
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from bayesel.functions.data import named_columns
from bayesel.functions.per_row.data import each_row, number_of_rows

_WORD = ir.IntType(64)


class Leaf(NamedTuple):
    """One array's part of a row."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    stride: int


class Branch(NamedTuple):
    container: type
    parts: tuple[Any, ...]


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
        return None if any(item is None for item in items) else getattr(data, "_make", tuple)(items)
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


def layout_of(form: Any) -> Leaf | Branch:
    """Return all that compiled code assumes about a compiled form."""
    if isinstance(form, tuple):
        return Branch(type(form), tuple(map(layout_of, form)))
    return Leaf(form.dtype, form.shape[1:], form.strides[0])


def addresses_in(form: Any) -> Iterator[int]:
    if isinstance(form, tuple):
        for part in form:
            yield from addresses_in(part)
    else:
        yield form.ctypes.data


def row_type(layout: Leaf | Branch) -> types.Type:
    if isinstance(layout, Branch):
        return types.BaseTuple.from_types([row_type(part) for part in layout.parts], layout.container)
    entry = numba.from_dtype(layout.dtype)
    return types.Array(entry, len(layout.shape), "C", readonly=True) if layout.shape else entry


def row_reader(layout: Leaf | Branch) -> Any:
    """Return a function for compiled code, which gives row i from the addresses of the arrays.

    Slicing would count references, and would hide the lengths that let loops unroll.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        positions = itertools.count()

        def read(part: Leaf | Branch) -> Any:
            kind = row_type(part)
            if isinstance(part, Branch):
                return context.make_tuple(builder, kind, [read(inner) for inner in part.parts])
            first = builder.load(builder.gep(table, [_WORD(next(positions))]))
            address = builder.add(first, builder.mul(arguments[1], _WORD(part.stride)))
            entry = numba.from_dtype(part.dtype)
            pointer = builder.inttoptr(address, context.get_data_type(entry).as_pointer())
            if not part.shape:
                return context.unpack_value(builder, entry, pointer)
            array = context.make_array(kind)(context, builder)
            shape, strides = map(_WORD, part.shape), map(_WORD, np.empty(part.shape, part.dtype).strides)
            context.populate_array(
                array,
                data=pointer,
                shape=[*shape],
                strides=[*strides],
                itemsize=_WORD(part.dtype.itemsize),
                meminfo=None,
            )
            return array._getvalue()

        return read(layout)

    @intrinsic
    def read_row(typing_context: Any, addresses: Any, row: Any) -> Any:
        return row_type(layout)(addresses, types.int64), generate

    return read_row
