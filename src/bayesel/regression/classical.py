"""Quick classical estimates, from which sampling starts and default priors take their scale."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.linalg import lapack

from bayesel.arguments import Array
from bayesel.regression.span import Span

Residuals = Callable[[Array], tuple[Array, Array]]
_MOST_HALVINGS = 30  # A step that is cut to a billionth has failed.
_MOST_BANDWIDTHS = 12  # The last is 2e-8 of the first, beyond which the curvature is lost to rounding.


def newton(
    span: Span, residuals_at: Residuals, offset: Any, start: Array, tolerance: float, steps: int
) -> tuple[Array, bool]:
    """Make the residuals orthogonal to the columns. Return the coefficients, and whether they converged.

    They have when a full step moves no row's index by more than ``tolerance``. A small score
    would not do, since under separation the score vanishes while the index runs away.
    """
    theta, index = start, start @ span.matrix + offset
    residuals, slopes = residuals_at(index)
    for _ in range(steps):
        step = _newton_step(span, residuals, slopes)
        if step is None:
            break
        change = step @ span.matrix
        if max(change.max(), -change.min()) <= tolerance:
            return theta + step, True
        # The objective is never needed: a step is too long when its slope has turned well downhill.
        least = -0.5 * np.einsum("i,i,i", span.weights, change, residuals)
        index += change
        del residuals, slopes  # Each is as long as the table.
        for _ in range(_MOST_HALVINGS):
            residuals, slopes = residuals_at(index)  # noqa: RUF059
            if least < np.einsum("i,i,i", span.weights, change, residuals) < math.inf:
                break
            step, change, least = step / 2, change / 2, least / 2
            index = (theta + step) @ span.matrix + offset
        else:
            break
        theta = theta + step
    return theta, False


def _newton_step(span: Span, residuals: Array, slopes: Array) -> Array | None:
    # Where the objective is not concave, the slopes' sizes still give a way uphill.
    for curvature_of in (np.negative, np.abs):
        score, curvature = np.zeros_like(span.sizes), np.zeros_like(span.triangle)
        for chunk, block in span.whitened():
            weighted = block * span.weights[chunk]
            score += weighted @ residuals[chunk]
            curvature += (weighted * curvature_of(slopes[chunk])) @ block.T
        _, step, failed = lapack.dposv(curvature, score)
        if not failed and np.isfinite(step).all():
            return step @ span.whitener
    return None


@np.errstate(all="ignore")
def raked(known: Array, weights: Array) -> Array | None:
    """Tilt the weights exponentially until the moments for known means average to zero, if they can."""
    span = Span(known, weights)
    if span.dependence() is not None:
        return None
    tilt, converged = newton(span, lambda index: (-np.exp(index),) * 2, 0.0, np.zeros(len(known)), 1e-6, 30)
    tilted = weights * np.exp(tilt @ known)
    return tilted / tilted.sum() if converged else None


def quantile_fit(span: Span, response: Array, quantile: float, count: float) -> Array:
    """Return coefficients that are within half a standard error of solving the equations, or the nearest."""
    best, least = span.regress(response), math.inf
    for theta in smoothed_quantile_fits(span, response, quantile):
        score = span.coordinates(np.where(response < theta @ span.matrix, quantile - 1, quantile))
        squared_errors = count * float(score @ score) / (quantile * (1 - quantile))
        if squared_errors < least:
            best, least = theta, squared_errors
        if least < 0.25:
            break
    return best


def smoothed_quantile_fits(span: Span, response: Array, quantile: float) -> Iterator[Array]:
    """Minimise the smoothed check loss, with a fifth of the bandwidth each time."""
    theta = span.regress(response)
    width = span.size_of(response - theta @ span.matrix)

    def smoothed(index: Array) -> tuple[Array, Array]:
        gap = (response - index) / width
        inverse = 1 / np.sqrt(1 + gap * gap)
        return quantile - 0.5 + 0.5 * gap * inverse, inverse * inverse * inverse * (-0.5 / width)

    for _ in range(_MOST_BANDWIDTHS if width > 0 else 0):
        theta, _ = newton(span, smoothed, 0.0, theta, width / 4, 50)
        yield theta
        width /= 5
