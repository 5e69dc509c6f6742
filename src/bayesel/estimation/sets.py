"""Confidence sets for one parameter. Each piece holds a maximum of the likelihood, or is unbounded."""

import math
from dataclasses import dataclass

from bayesel.optimize.ascent import Mode
from bayesel.profiles.profiler import Profiler


@dataclass(frozen=True)
class Piece:
    """The values that one parameter takes on the hill around ``seed``."""

    lower: float
    upper: float
    seed: Mode


def pieces_of(profiler: Profiler, index: int, floor: float) -> list[Piece]:
    """Return a piece for each hill that rises above ``floor``. They may overlap."""
    pieces: list[Piece] = []
    for seed in profiler.peaks:
        if seed.value > floor and merged(pieces) != [(-math.inf, math.inf)]:
            pieces += _from_seed(profiler, seed, index, floor)
    return pieces


def _from_seed(profiler: Profiler, seed: Mode, index: int, floor: float) -> list[Piece]:
    (lower, below), (upper, above) = (profiler.end(seed, index, sign, floor) for sign in (-1, 1))
    pieces, objective = [Piece(lower, upper, seed)], profiler.objective
    if math.isinf(lower) != math.isinf(upper):
        # Linear moments have the same likelihood at both ends of a line, so a ray has its opposite.
        far, sign = (below, 1) if math.isinf(lower) else (above, -1)
        stretch = objective.distance(far.point) / 30
        opposite = objective.best_of(
            [2 * objective.anchor.point - far.point], stretch * objective.anchor.factor
        )
        if opposite.value > floor:
            ends = [profiler.end(opposite, index, side, floor)[0] for side in (-sign, sign)]
            pieces.append(Piece(min(ends), max(ends), opposite))
    return pieces


def merged(pieces: list[Piece]) -> list[tuple[float, float]]:
    """Return the union of the pieces, as intervals in order."""
    intervals: list[tuple[float, float]] = []
    for lower, upper in sorted((piece.lower, piece.upper) for piece in pieces):
        if intervals and lower <= intervals[-1][1]:
            intervals[-1] = (intervals[-1][0], max(intervals[-1][1], upper))
        else:
            intervals.append((lower, upper))
    return intervals
