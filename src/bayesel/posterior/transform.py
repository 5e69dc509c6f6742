"""Maps the real line onto a parameter's range: by a shifted exponential, or a scaled logistic.

A zero inside the range is mapped to zero, so that tiny parameters keep their digits under wide bounds.
"""

import math

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.struct import Matrix, Vector


@kernel
def constrain(free: float, lower: float, upper: float) -> tuple[float, float, float]:
    """Return the parameter, its derivative in ``free``, and the derivative of that one's log size."""
    if lower == -math.inf and upper == math.inf:
        return free, 1.0, 0.0
    if not lower < 0.0 < upper:
        return _from_bounds(free, lower, upper)
    theta, slope, bend = _from_bounds(free + _place_of_zero(lower, upper), lower, upper)
    if abs(free) < 1.0:
        growth = math.expm1(free)
        theta = growth / ((1.0 + growth) / upper - 1.0 / lower)
    return theta, slope, bend


@kernel
def _place_of_zero(lower: float, upper: float) -> float:
    return (math.log(-lower) if lower > -math.inf else 0.0) - (math.log(upper) if upper < math.inf else 0.0)


@kernel
def _from_bounds(free: float, lower: float, upper: float) -> tuple[float, float, float]:
    if upper == math.inf:
        return lower + math.exp(free), math.exp(free), 1.0
    if lower == -math.inf:
        return upper - math.exp(-free), math.exp(-free), -1.0
    # Measuring from the nearer bound keeps the digits that matter there.
    share = 1.0 / (1.0 + math.exp(abs(free)))
    gap = (upper - lower) * share
    return upper - gap if free > 0.0 else lower + gap, gap * (1.0 - share), -math.tanh(0.5 * free)


@entry
def constrain_rows(points: Matrix, bounds: Matrix, log_jacobians: Vector) -> None:
    """Turn free coordinates into parameters, in place."""
    for i in range(points.shape[0]):
        log_jacobians[i] = 0.0
        for j in range(points.shape[1]):
            points[i, j], slope, _ = constrain(points[i, j], bounds[0, j], bounds[1, j])
            log_jacobians[i] += math.log(slope)


def unconstrain(theta: Array, bounds: Array) -> Array:
    """Return the free coordinates of parameters, which are not finite outside the bounds."""
    has_lower, has_upper = np.isfinite(bounds)
    if not (has_lower | has_upper).any():
        return theta.copy()
    with np.errstate(all="ignore"):
        holds_zero = (bounds[0] < 0) & (bounds[1] > 0)
        gaps = np.log(theta - bounds[0]), np.log(bounds[1] - theta)
        below, above = (
            np.where(holds_zero, np.log1p(-theta / bound), gap)
            for bound, gap in zip(bounds, gaps, strict=True)
        )
        free = np.where(has_lower, below, 0) - np.where(has_upper, above, 0)
    return np.where(has_lower | has_upper, free, theta)
