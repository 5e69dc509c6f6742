"""Compiled loops that apply a user's function to every row."""

import math
from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.extending import overload

from bayesel.compiled.rewrites import Scaled
from bayesel.compiled.routine import Routine, jump, routine
from bayesel.compiled.struct import Indices, Struct, Vector
from bayesel.functions.per_row.layout import Branch, row_reader
from bayesel.posterior.source import MomentBuffers


class RowLoop(Struct):
    buffers: MomentBuffers
    addresses: Indices  # of the parameters, and then of each array of the data
    result: Vector  # of one row
    sums: Vector  # for the gradient
    row: int = 0
    # Runs if the loop stops at `row`, since only Python can tell why and carry an exception.
    retry: Routine


def compile_loop(function: Any, layout: Branch, size: int, is_jacobian: bool) -> routine:
    """Return a routine that fills the moments, or adds the gradient.

    ``layout`` describes the function's two arguments, and it returns ``size`` numbers.
    """
    read, use = row_reader(layout), _adding_gradient(size, layout) if is_jacobian else _storing(size)

    @numba.njit(fastmath=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    def each_row(loop: RowLoop) -> bool:
        addresses, result = loop.addresses, loop.result
        for i in range(loop.buffers.values.shape[1]):
            loop.row = i
            theta, row = read(addresses, i)
            if _flatten(function(theta, row), result[:size], 0) != size or not use(loop, i):
                return False
        return True

    def run_loop(loop: RowLoop) -> None:
        try:
            finished = each_row(loop)
        except Exception:
            finished = False
        call = loop.buffers.call
        for j in range(loop.sums.size):
            call.gradient[j] += loop.sums[j] if finished else 0.0
            loop.sums[j] = 0.0
        if not finished:
            jump(loop.retry.code, loop.retry.context)

    return routine(run_loop, keep=False)


def _storing(size: int) -> Any:
    @numba.njit(inline="always")
    def store(loop: RowLoop, i: int) -> bool:
        values, result, is_finite = loop.buffers.values, loop.result, True
        for k in range(size):
            values[k, i] = result[k]
            is_finite &= abs(result[k]) < math.inf
        return is_finite

    return store


def _adding_gradient(size: int, layout: Branch) -> Any:
    dimension = layout.parts[0].shape[0]
    moments = size // dimension

    @numba.njit(inline="always")
    def add(loop: RowLoop, i: int) -> bool:
        buffers, result, sums = loop.buffers, loop.result, loop.sums
        for k in range(moments):
            weight = 0.0
            for term in range(buffers.terms):
                weight += buffers.by_observation[term, i] * buffers.by_moment[term, k]
            for j in range(dimension):
                sums[j] += weight * result[k * dimension + j]
        return True

    return add


def _flatten(value: Any, out: Vector, position: int) -> int:
    """Write the numbers in ``value`` from ``position`` on, as far as they fit, and return where they end."""
    raise NotImplementedError("only compiled code calls this")


@overload(_flatten, jit_options={"forceinline": True})
def _compiled_flatten(value: Any, out: Any, position: Any) -> Callable[..., Any] | None:
    def number(value: Any, out: Any, position: Any) -> Any:
        if position < out.size:
            out[position] = value
        return position + 1

    def array(value: Any, out: Any, position: Any) -> Any:
        if position + value.size <= out.size:
            for k, entry in enumerate(value.flat):
                out[position + k] = entry
        return position + value.size

    def scaled(value: Any, out: Any, position: Any) -> Any:
        if position + value.entries.size <= out.size:
            for k, entry in enumerate(value.entries.flat):
                out[position + k] = entry * value.factor
        return position + value.entries.size

    def sequence(value: Any, out: Any, position: Any) -> Any:
        for part in value:
            position = _flatten(part, out, position)
        return position

    def mixed(value: Any, out: Any, position: Any) -> Any:
        return _flatten(value[1:], out, _flatten(value[0], out, position))

    if isinstance(value, types.Float | types.Integer | types.Boolean):
        return number
    if isinstance(value, types.Array):
        return array
    if getattr(value, "instance_class", None) is Scaled:
        return scaled
    if isinstance(value, types.List | types.UniTuple | types.NamedUniTuple):
        return sequence
    return mixed if isinstance(value, types.BaseTuple) else None
