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
        return
    if infeasibles:
        dual.infeasible_margins += infeasibles
        _add_continued_logarithms(dual, margins, factors, counts, floor)
    else:
        _add_logarithms(dual, margins, factors, counts)


@kernel
def _add_logarithms(dual: Dual, margins: Vector, factors: Vector, counts: Vector) -> None:
    first, second = dual.first_derivatives, dual.second_derivatives
    for i in range(margins.size):
        margins[i] += 1.0
        ratio = factors[i] / margins[i]
        first[i] = counts[i] * ratio
        second[i] = counts[i] * ratio * ratio
    if dual.counts.size == 0:
        dual.objective += sum_of_logs(margins)
    else:
        for i in range(margins.size):
            dual.objective += counts[i] * math.log(margins[i])


@kernel
def _add_continued_logarithms(
    dual: Dual, margins: Vector, factors: Vector, counts: Vector, floor: float
) -> None:
    """Continue the logarithm below ``floor`` by its quadratic there (Owen 2013)."""
    for i in range(margins.size):
        anchor = max(1.0 + margins[i], floor)
        shortfall = (1.0 + margins[i] - anchor) / anchor
        ratio = factors[i] / anchor
        dual.objective += counts[i] * (math.log(anchor) + shortfall - 0.5 * shortfall * shortfall)
        dual.first_derivatives[i] = counts[i] * ratio * (1.0 - shortfall)
        dual.second_derivatives[i] = counts[i] * ratio * ratio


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
