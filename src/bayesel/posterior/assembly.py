"""Turns a source's rows into observations, and carries derivatives back the same way."""

from bayesel.compiled.algebra import clear, row_of
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import routine
from bayesel.compiled.struct import Indices, Matrix, Struct, Vector
from bayesel.posterior.source import MomentBuffers


class Assembly(Struct):
    """The arrays of `Rows`, between a source's buffers and the solver."""

    buffers: MomentBuffers
    weights: Vector
    members: Indices
    starts: Indices
    stops: Indices
    weighted: Vector  # one moment of every row
    windows: Vector  # for blocks that overlap much: the sum of a block from every row
    values: Matrix
    by_observation: Matrix


@routine
def assemble(assembly: Assembly) -> None:
    buffers, members, starts, stops = assembly.buffers, assembly.members, assembly.starts, assembly.stops
    factors, weights = buffers.factors, assembly.weights
    for j in range(buffers.values.shape[0]):
        moment, out = row_of(buffers.values, j), row_of(assembly.values, j)
        weighted = assembly.weighted if starts.size else out
        for i in range(moment.size):
            weighted[i] = (
                moment[i] * (factors[i] if factors.size else 1.0) * (weights[i] if weights.size else 1.0)
            )
        if assembly.windows.size:
            _sum_windows(weighted, stops[0], assembly.windows)
            for k in range(starts.size):
                out[k] = assembly.windows[starts[k]]
            continue
        for k in range(starts.size):
            total = 0.0
            for position in range(starts[k], stops[k]):
                total += weighted[members[position]]
            out[k] = total


@routine
def disassemble(assembly: Assembly) -> None:
    members, starts, stops, weights = assembly.members, assembly.starts, assembly.stops, assembly.weights
    for term in range(assembly.buffers.terms):
        gathered, spread = (
            row_of(assembly.by_observation, term),
            row_of(assembly.buffers.by_observation, term),
        )
        if assembly.windows.size:
            # A row is in the blocks that end within one block's length of it.
            clear(assembly.windows)
            for k in range(starts.size):
                assembly.windows[stops[k] - 1] = gathered[k]
            _sum_windows(assembly.windows, stops[0], spread)
        elif starts.size:
            clear(spread)
            for k in range(starts.size):
                for position in range(starts[k], stops[k]):
                    spread[members[position]] += gathered[k]
        for i in range(weights.size):
            spread[i] *= weights[i]


@kernel
def _sum_windows(values: Vector, length: int, out: Vector) -> None:
    """Set ``out[i]`` to the sum of ``values[i:i + length]``, in a time that does not depend on ``length``.

    Each window is the end of one stretch and the start of the next. A running sum would need
    subtraction, and so carry the rounding error of a huge value into windows that lack it.
    """
    for first in range(0, values.size, length):
        last, total = min(first + length, values.size), 0.0
        for i in range(last - 1, first - 1, -1):
            total += values[i]
            out[i] = total
        total = 0.0
        for i in range(first + 1, last):
            if i + length <= values.size:
                total += values[i + length - 1]
            out[i] += total
