"""Each likelihood's concave dual objective, as a function of one block of margins.

Both objectives are 0 at a margin of 0 and increase with it, so one test of the convex hull
serves both. The tilted likelihood's usual multiplier is therefore the negative of the point.
"""

import math

from bayesel.compiled.elementary import exp, sum_of_logs
from bayesel.compiled.jit import inlined, kernel
from bayesel.compiled.struct import Vector
from bayesel.likelihood.dual import Dual

# Beyond these margins a weight is so small that zero may lie on a face of the hull.
_EXTREME_LOGARITHMIC = 1e10
_EXTREME_TILTED = 25.0


@inlined
def weight_ratio(tilting: bool, margin: float) -> float:
    """Return an observation's weight, up to a constant."""
    return exp(-margin) if tilting else 1.0 / (1.0 + margin)


@kernel
def add_objective(dual: Dual, margins: Vector, factors: Vector, counts: Vector) -> None:
    """Add a block to the objective, and store its derivatives with the counts and factors folded in."""
    extreme = _EXTREME_TILTED if dual.tilting else _EXTREME_LOGARITHMIC
    # No weight exceeds 1, so the solution has 1 + margin >= 1 / n.
    floor = 0.5 / dual.total_count
    negatives = positives = extremes = infeasibles = 0
    for i in range(margins.size):
        negatives += margins[i] < 0.0
        positives += margins[i] > 0.0
        extremes += margins[i] > extreme
        infeasibles += not 1.0 + margins[i] >= floor
    dual.negative_margins += negatives
    dual.positive_margins += positives
    dual.extreme_margins += extremes
    if dual.tilting:
        _add_exponentials(dual, margins, factors, counts)
    else:
        dual.infeasible_margins += infeasibles
        _add_logarithms(dual, margins, factors, counts, floor)


@kernel
def _add_logarithms(dual: Dual, margins: Vector, factors: Vector, counts: Vector, floor: float) -> None:
    """Add log(1 + margin), continued below ``floor`` by its quadratic there (Owen 2013)."""
    first, second = dual.first_derivatives, dual.second_derivatives
    total, inverse_floor = 0.0, 1.0 / floor
    for i in range(margins.size):
        argument = 1.0 + margins[i]
        anchor = argument if argument > floor else floor
        shortfall = (argument - anchor) * inverse_floor
        ratio = factors[i] / anchor
        total += counts[i] * shortfall * (1.0 - 0.5 * shortfall)
        first[i] = counts[i] * ratio * (1.0 - shortfall)
        second[i] = counts[i] * ratio * ratio
        margins[i] = anchor
    if dual.counts.size == 0:
        total += sum_of_logs(margins)
    else:
        for i in range(margins.size):
            total += counts[i] * math.log(margins[i])
    dual.objective += total


@kernel
def upper_bound(dual: Dual) -> float:
    """Return what the objective, at any point, shows that the log ratio cannot exceed."""
    if not dual.tilting:
        return -dual.objective
    # The objective bounds the divergence of the weights from uniform ones, and the log ratio is
    # the reverse divergence. Hellinger distance lies between them, since no n * w exceeds n.
    return -max(dual.objective, 0.0) / (2.0 + math.log(dual.total_count))


@kernel
def _add_exponentials(dual: Dual, margins: Vector, factors: Vector, counts: Vector) -> None:
    first, second = dual.first_derivatives, dual.second_derivatives
    total = 0.0
    for i in range(margins.size):
        mass = counts[i] * exp(-margins[i])
        total += counts[i] - mass
        first[i] = mass * factors[i]
        second[i] = mass * factors[i] * factors[i]
    dual.objective += total
