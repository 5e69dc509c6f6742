"""The log likelihood as a function to maximise, with some parameters held fixed.

A `Mode` here carries the axes along which it may move: the columns of its ``factor``, each about
one standard error long. A parameter that is held has a row of zeros.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesel.arguments import Array
from bayesel.likelihood.matrix import EXACT_TOLERANCE
from bayesel.optimize.ascent import Differentiable, Mode
from bayesel.posterior.differences import slope
from bayesel.posterior.moment_target import MomentTarget
from bayesel.profiles.jumps import Jumps

# Distances from the estimate, in standard errors. Beyond the first, the moments change in proportion to the
# distance. Beyond the second, a likelihood that has levelled off is at its limit. The third is infinity.
FAR_FROM_DATA, LEVEL, FAR = 30, 1e5, 1e6
SAME_LIMIT = 1e-3  # A log likelihood that changes less than this, so far out, has levelled off.
_STEPS = (1e-4, 1e-6)  # for differences, in standard errors


class Objective(Differentiable):
    """Evaluates the likelihood exactly, inside the prior's bounds but without its density.

    ``estimate`` is the best point known, with a root of its sandwich covariance. Distances are
    measured from it. Points at which fewer than ``rank`` moments are independent do not count:
    moments that vanish far from the data are met by any weights.
    """

    tolerance = 1e-11  # on the squared slope, which leaves an estimate right to five digits of its error
    estimate: Mode
    jumps: Jumps | None = None

    def __init__(self, model: MomentTarget, bounds: Array | None = None, rank: int = 1) -> None:
        self.model = model = model.replacing(calibration=None)
        self.rank = rank
        self.bounds = model.prior.bounds if bounds is None else bounds
        self.is_bounded = bool(np.isfinite(self.bounds).any())
        super().__init__(model.likelihood_evaluator(self.bounds))
        self.evaluator.set_tolerance(EXACT_TOLERANCE)
        self.rng = np.random.default_rng(0)

    def set_estimate(self, estimate: Mode) -> None:
        self.estimate = estimate
        self.errors = np.linalg.norm(estimate.factor, axis=1)
        # The bounds themselves are excluded, so these stand for them.
        sizes = np.where(np.isfinite(self.bounds), np.abs(self.bounds), 0.0)
        self.inner_bounds = self.bounds + [[1], [-1]] * np.maximum(1e-10 * self.errors, 1e-15 * sizes)

    def distance(self, point: Array) -> float:
        return float(self.estimate.distances(point))

    def value(self, point: Array, floor: float = -math.inf) -> float:
        value = self.evaluator.value(point, floor)
        return value if value > -math.inf and self.evaluator.rank >= self.rank else -math.inf

    def slope(self, point: Array, value: float, axes: Array) -> Array:
        if not self.model.source.has_gradient:
            self.evaluator.keep_multiplier()
            # Differences along the parameters' own axes would lose the digits that collinearity cancels.
            return np.array(
                [slope(self.evaluator.value, point, value, axis, _STEPS, self.bounds) for axis in axes.T]
            )
        slopes = super().slope(point, value, axes)
        self.evaluator.keep_multiplier()
        return slopes

    def room(self, point: Array, move: Array) -> tuple[float, int | None]:
        if not self.is_bounded:
            return math.inf, None
        lengths = np.where(move == 0, math.inf, (np.where(move > 0, *self.inner_bounds[::-1]) - point) / move)
        first = int(lengths.argmin())
        return max(lengths[first], 0.0), first

    def moment_directions(self, point: Array) -> Array:
        """Return how each moment is spread over the observations, as rows of unit length."""
        self.evaluator.moment_totals(point)
        values, factors = self.evaluator.moments
        rows = factors[None] if factors.size else values
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def best_of(self, points: Sequence[Array], axes: Array, floor: float = -math.inf) -> Mode:
        """Return the highest of these points, once each is brought inside the bounds."""
        inside = [np.clip(point, *self.inner_bounds) for point in points] if self.is_bounded else points
        return max((Mode(point, self.value(point, floor), axes) for point in inside), key=value_of)


def value_of(mode: Mode) -> float:
    return mode.value


def hold(factor: Array, indices: Sequence[int]) -> tuple[Array, Array]:
    """Return how all parameters follow a unit change in each of these, and the axes left free."""
    count, held = len(indices), list(indices)
    sizes = np.linalg.norm(factor[held], axis=1)
    turn, triangle = np.linalg.qr((factor[held] / sizes[:, None]).T, mode="complete")
    tangents = factor @ turn[:, :count] @ np.linalg.inv(triangle[:count]).T / sizes
    free = factor @ turn[:, count:]
    tangents[held], free[held] = np.eye(count), 0.0
    return tangents, free


@dataclass(frozen=True)
class Slice:
    """The moments at ``base + axes @ position``, in the form that `gauss_newton` reads."""

    objective: Objective
    base: Array
    axes: Array

    def moment_totals(self, position: Array) -> Array | None:
        return self.objective.evaluator.moment_totals(self.base + self.axes @ position)

    def whitened_moments(self, position: Array) -> tuple[Array, Array] | None:
        return self.objective.evaluator.whitened_moments(self.base + self.axes @ position)
