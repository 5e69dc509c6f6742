"""Reads rows in place from nested tuples of arrays, with their shapes as constants."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_WORD = ir.IntType(64)


class Leaf(NamedTuple):
    """One array's part of a row."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    stride: int


class Branch(NamedTuple):
    container: type
    parts: tuple[Any, ...]


def layout_of(form: Any) -> Leaf | Branch:
    """Return all that compiled code assumes about nested tuples of arrays."""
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
