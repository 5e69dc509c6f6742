"""Compiled loops that apply a user's function to every row."""

import math
from typing import Any

import numba

from bayesel.compiled.flatten import flatten
from bayesel.compiled.routine import Routine, jump, routine
from bayesel.compiled.row_reader import Branch, row_reader
from bayesel.compiled.struct import Indices, Struct, Vector
from bayesel.functions.per_row.translation import translated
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
    jitted = translated(function)
    read, use = row_reader(layout), _adding_gradient(size, layout) if is_jacobian else _storing(size)

    @numba.njit(fastmath=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    def each_row(loop: RowLoop) -> bool:
        addresses, result = loop.addresses, loop.result
        for i in range(loop.buffers.values.shape[1]):
            loop.row = i
            theta, row = read(addresses, i)
            if flatten(jitted(theta, row), result[:size], 0) != size or not use(loop, i):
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

    compiled = routine(run_loop, keep=False)
    compiled(RowLoop())  # type: ignore[call-arg]  # Binding it compiles it, so that a refusal comes now.
    return compiled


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
