"""BFGS on a log density or a log likelihood, and the curvature where it stops.

SciPy's optimisers assume a finite objective. Ours is minus infinity beyond an edge that may be
only a standard deviation away, so this one backtracks instead.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.evaluator import Evaluator

# The step for differences, in conditional standard deviations.
_DIFFERENCE_STEP = 1e-5
# Armijo's condition: the share of the gain that the slope promises, which a step must deliver.
_SUFFICIENT_GAIN = 0.01
# Less curvature than this along a step, in units where 1 is expected, is too little to update with.
_LEAST_CURVATURE = 1e-3
# A bound this many standard deviations away has been reached.
_AT_BOUND = 1e-8

IsKnown = Callable[[Array], bool]


def nowhere(point: Array) -> bool:
    return False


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
    try:
        return np.linalg.inv(factor / sizes[:, None]) / sizes
    except np.linalg.LinAlgError:
        # BFGS can lose a direction to rounding error, and the width along it is then that error.
        left, widths, right = np.linalg.svd(np.nan_to_num(factor / sizes[:, None]))
        return right.T / np.maximum(widths, np.finfo(float).eps) @ left.T / sizes


def conditional_widths(factor: Array) -> Array:
    """Return each parameter's standard deviation with the others held fixed."""
    return 1 / np.linalg.norm(_inverse(factor), axis=0)


def difference_steps(factor: Array) -> Array:
    return _DIFFERENCE_STEP * conditional_widths(factor)


class Differentiable:
    """An evaluator's log density, as BFGS sees it."""

    # The squared slope, in standard deviations, at which to stop. Half of it is about the gain left.
    tolerance = 1e-3

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator

    def value(self, point: Array) -> float:
        return self.evaluator.value(point)

    def slope(self, point: Array, value: float, axes: Array) -> Array:
        """Return the derivative along each axis, at a point whose value is known."""
        return self.evaluator.value_and_gradient(point)[1] @ axes

    def room(self, point: Array, move: Array) -> tuple[float, int | None]:
        """Return the multiple of ``move`` that reaches a bound, and whose bound that is."""
        return math.inf, None


def bfgs(function: Differentiable, start: Mode, is_known: IsKnown = nowhere) -> tuple[Mode, int | None]:
    """Ascend along the columns of the start's factor, to a maximum, a known place or a bound.

    Also return the parameter whose bound stopped the ascent, if any.
    """
    point, value, axes = start.point, start.value, start.factor
    slope, bounded = function.slope(point, value, axes), None
    for _ in range(100 + 2 * slope.size):
        promised = float(slope @ slope)
        if not function.tolerance < promised < math.inf or is_known(point):
            break
        move = axes @ slope
        room, bounded = function.room(point, move)
        if room * math.sqrt(promised) < _AT_BOUND:
            break
        least_gain = 1e-3 * function.tolerance
        length, gain = backtrack(function.value, point, value, move, promised, least_gain, min(room, 1.0))
        point, value, bounded = point + length * move, value + gain, None
        if gain < least_gain and length < room:
            break
        later = function.slope(point, value, axes)
        turn = _bfgs_update(length * slope, slope - later)
        axes, slope = axes @ turn, later @ turn
    return Mode(point, value, axes), bounded


def backtrack(
    function: Callable[[Array], float],
    point: Array,
    value: float,
    move: Array,
    promised: float,
    least_gain: float,
    length: float = 1.0,
    sufficient: float = _SUFFICIENT_GAIN,
) -> tuple[float, float]:
    """Return a length of ``move`` that meets Armijo's condition, and its gain, or else zeros."""
    while length * promised > least_gain:
        gain = function(point + length * move) - value
        if gain >= sufficient * length * promised:
            return length, gain
        # The top of the parabola through what is known, which is no guide beyond the support.
        length *= max(0.1, 0.5 * length * promised / (length * promised - gain))
    return 0.0, 0.0


def _bfgs_update(step: Array, slope_change: Array) -> Array:
    """Return what multiplies a root of the inverse curvature. The vectors are in the root's coordinates."""
    squared, curvature = step @ step, step @ slope_change
    if not _LEAST_CURVATURE * squared < curvature < math.inf:
        # The slope did not lessen, as in a heavy tail, so triple the next step.
        return np.eye(step.size) + np.outer(step, 2 * step / squared)
    return np.eye(step.size) + np.outer(
        step, step / math.sqrt(squared * curvature) - slope_change / curvature
    )


def curvature_at(function: Differentiable, mode: Mode, steps: Sequence[float]) -> Array:
    """Return minus the Hessian along the mode's axes, by the first of the steps that stays in the support."""
    point, axes = mode.point, mode.factor
    slope = function.slope(point, mode.value, axes)
    curvature = np.zeros((slope.size, slope.size))
    for j, axis in enumerate(axes.T):
        for step in steps:
            if (value := function.value(moved := point + step * axis)) > -math.inf:
                curvature[j] = (slope - function.slope(moved, value, axes)) / step
                break
    return np.nan_to_num(0.5 * (curvature + curvature.T), posinf=0, neginf=0)
