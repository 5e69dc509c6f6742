"""Turns a source's rows into observations, and carries derivatives back the same way."""

from bayesel.compiled.algebra import clear, row_of
from bayesel.compiled.routine import routine
from bayesel.compiled.struct import Indices, Matrix, Struct, Vector
from bayesel.models.source import Port


class Assembly(Struct):
    """The arrays of `Rows`, between a port and the solver."""

    port: Port
    weights: Vector
    members: Indices
    starts: Indices
    stops: Indices
    weighted: Vector  # one moment of every row
    values: Matrix
    by_observation: Matrix


@routine
def assemble(assembly: Assembly) -> None:
    port, members, starts, stops = assembly.port, assembly.members, assembly.starts, assembly.stops
    factors, weights = port.factors, assembly.weights
    for j in range(port.values.shape[0]):
        moment, out = row_of(port.values, j), row_of(assembly.values, j)
        weighted = assembly.weighted if starts.size else out
        for i in range(moment.size):
            weighted[i] = (
                moment[i] * (factors[i] if factors.size else 1.0) * (weights[i] if weights.size else 1.0)
            )
        for k in range(starts.size):
            total = 0.0
            for position in range(starts[k], stops[k]):
                total += weighted[members[position]]
            out[k] = total


@routine
def disassemble(assembly: Assembly) -> None:
    members, starts, stops, weights = assembly.members, assembly.starts, assembly.stops, assembly.weights
    for term in range(assembly.port.terms):
        gathered, spread = row_of(assembly.by_observation, term), row_of(assembly.port.by_observation, term)
        if starts.size:
            clear(spread)
        for k in range(starts.size):
            for position in range(starts[k], stops[k]):
                spread[members[position]] += gathered[k]
        for i in range(weights.size):
            spread[i] *= weights[i]
