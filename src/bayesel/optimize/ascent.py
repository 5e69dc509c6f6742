"""Climbs a log density, and measures its shape at the top.

SciPy's optimisers assume a finite objective. Ours is minus infinity beyond an edge that may be
only a standard deviation away, so this BFGS backtracks instead.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.widths import width_along

# The step for differences, in conditional standard deviations.
_DIFFERENCE_STEP = 1e-5


@dataclass(frozen=True)
class Mode:
    """A point, its log density, and a root of the covariance that fits the density there."""

    point: Array
    value: float
    factor: Array

    @cached_property
    def inverse(self) -> Array:
        return _inverse(self.factor)

    @cached_property
    def log_mass(self) -> float:
        """The Laplace approximation to the integral near this point."""
        return self.value + np.linalg.slogdet(self.factor)[1] + 0.5 * self.point.size * math.log(2 * math.pi)

    def distances(self, points: Array) -> Array:
        """Return how many standard deviations away each point is."""
        return np.linalg.norm((points - self.point) @ self.inverse.T, axis=-1)


def _inverse(factor: Array) -> Array:
    sizes = np.abs(factor).max(axis=1)
    return np.linalg.inv(factor / sizes[:, None]) / sizes


def conditional_widths(factor: Array) -> Array:
    """Return each parameter's standard deviation with the others held fixed."""
    return 1 / np.linalg.norm(_inverse(factor), axis=0)


def difference_steps(factor: Array) -> Array:
    return _DIFFERENCE_STEP * conditional_widths(factor)


def climb(evaluator: Evaluator, start: Mode, is_known: Callable[[Array], bool]) -> Mode:
    """Return the top of the hill that ``start`` is on, or the first known place on the way there."""
    point, factor = start.point, start.factor
    evaluator.difference_steps[:] = difference_steps(factor)
    value, gradient = evaluator.value_and_gradient(point)
    for _ in range(100 + 2 * point.size):
        slope = gradient @ factor
        if not 1e-3 < slope @ slope < math.inf or is_known(point):
            break
        if (length := _step_length(evaluator, point, value, factor @ slope, float(slope @ slope))) == 0:
            break
        point, previous = point + length * (factor @ slope), value
        value, gradient = evaluator.value_and_gradient(point)
        if value - previous < 1e-6:
            break
        factor = bfgs_updated(factor, length * slope, slope - gradient @ factor)
    return Mode(point, value, factor)


def _step_length(evaluator: Evaluator, point: Array, value: float, move: Array, promised: float) -> float:
    length = 1.0
    for _ in range(30):
        if evaluator.value(point + length * move) >= value + 0.01 * length * promised:
            return length
        length *= 0.25
    return 0.0


def bfgs_updated(factor: Array, move: Array, flattening: Array) -> Array:
    """Apply the BFGS update to a root of the inverse curvature. The vectors are in the root's coordinates."""
    squared, bend = move @ move, move @ flattening
    if not 1e-3 * squared < bend < math.inf:
        # The slope did not flatten, as in a heavy tail, so stride out.
        return factor + np.outer(factor @ move, 2 * move / squared)
    return factor + np.outer(factor @ move, move / math.sqrt(squared * bend) - flattening / bend)


def reshaped(evaluator: Evaluator, mode: Mode, is_smooth: bool) -> Mode:
    """Return the mode with the shape that the density has there. A flat direction gets an infinite width."""
    factor = mode.factor
    for _ in range(4):
        turned = factor @ _curvature_root(evaluator, mode.point, factor) if is_smooth else factor
        # The curvature misleads at a kink, a wall or a flat top, so each axis is measured as well.
        widths = np.array([width_along(evaluator.value, mode.point, mode.value, axis) for axis in turned.T])
        widths = np.maximum(
            widths, 1e-13 / np.abs(turned / (np.abs(mode.point)[:, None] + 1e-100)).max(axis=0)
        )
        if not np.isfinite(widths).all():
            return Mode(mode.point, mode.value, np.where(turned == 0, 0, turned * widths))
        stretches = np.linalg.norm(_inverse(factor) @ (turned * widths), axis=0)
        factor = turned * widths
        if not is_smooth or np.abs(np.log(stretches)).max() < math.log(5):
            break
    return Mode(mode.point, mode.value, factor)


def _curvature_root(evaluator: Evaluator, point: Array, factor: Array) -> Array:
    evaluator.difference_steps[:] = difference_steps(factor)
    gradient = evaluator.value_and_gradient(point)[1]
    curvature = np.eye(point.size)
    for j, axis in enumerate(factor.T):
        for step in (0.03, -0.03, 1e-3, -1e-3):
            value, moved = evaluator.value_and_gradient(point + step * axis)
            if value > -math.inf and np.isfinite(change := (gradient - moved) @ factor / step).all():
                curvature[j] = change
                break
    values, vectors = np.linalg.eigh(0.5 * (curvature + curvature.T))
    return vectors / np.sqrt(np.clip(np.abs(values), 1e-4, 1e12))
