"""Maps the real line onto a parameter's range: by a shifted exponential, or a scaled logistic."""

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
        free = np.where(has_lower, np.log(theta - bounds[0]), 0) - np.where(
            has_upper, np.log(bounds[1] - theta), 0
        )
    return np.where(has_lower | has_upper, free, theta)
