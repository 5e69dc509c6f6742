"""Confidence sets for one parameter. Each piece holds a maximum of the likelihood, or is unbounded."""

import math
from dataclasses import dataclass

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.maximum import DISTANT
from bayesel.optimize.ascent import Mode
from bayesel.profiles.profiler import Profiler


@dataclass(frozen=True)
class Piece:
    """The values that one parameter takes around the mode ``seed``."""

    lower: float
    upper: float
    seed: Mode


def pieces_of(profiler: Profiler, index: int, floor: float) -> list[Piece]:
    """Return a piece for each mode above ``floor``. They may overlap."""
    pieces: list[Piece] = []
    for seed in profiler.peaks:
        if seed.value > floor and merged(pieces).tolist() != [[-math.inf, math.inf]]:
            pieces += _from_seed(profiler, seed, index, floor)
    return pieces


def _from_seed(profiler: Profiler, seed: Mode, index: int, floor: float) -> list[Piece]:
    (lower, below), (upper, above) = (profiler.end(seed, index, sign, floor) for sign in (-1, 1))
    pieces, objective = [Piece(lower, upper, seed)], profiler.objective
    if math.isinf(lower) != math.isinf(upper):
        # Linear moments have the same likelihood at both ends of a line, so a ray has its opposite.
        far, sign = (below, 1) if math.isinf(lower) else (above, -1)
        estimate, stretch = objective.estimate, objective.distance(far.point) / DISTANT
        opposite = objective.best_of([2 * estimate.point - far.point], stretch * estimate.factor)
        if opposite.value > floor:
            ends = [profiler.end(opposite, index, side, floor)[0] for side in (-sign, sign)]
            pieces.append(Piece(min(ends), max(ends), opposite))
    return pieces


def merged(pieces: list[Piece]) -> Array:
    """Return the union of the pieces, with a row for each interval, in order."""
    intervals: list[tuple[float, float]] = []
    for lower, upper in sorted((piece.lower, piece.upper) for piece in pieces):
        if intervals and lower <= intervals[-1][1]:
            intervals[-1] = (intervals[-1][0], max(intervals[-1][1], upper))
        else:
            intervals.append((lower, upper))
    return np.reshape(intervals, (-1, 2))
