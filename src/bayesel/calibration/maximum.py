"""The maximum of the textbook likelihood, and the shape around it that decides how to calibrate."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.optimize.ascent import Mode
from bayesel.optimize.starts import OUT_OF_DOMAIN, prior_region
from bayesel.posterior.differences import slope
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.prior import no_bounds
from bayesel.profiles.feasible_point import find_feasible_point, sandwich_at
from bayesel.profiles.maxima import Search
from bayesel.profiles.objective import Objective
from bayesel.profiles.sandwich import slope_step
from bayesel.profiles.smooth import SmoothProfiler

# Distances in standard errors: within rounding, the edge of an interval, of the bulk, and far beyond it.
ON_BOUND, _NEAR, _BULK, DISTANT = 1e-6, 2.0, 4.0, 30.0
# Nonlinear moments have much the same slopes within this many standard errors.
_SAME_AXES = 0.05
# Departures from a line, as shares of the moments' change: from rounding, and what a stretch can bear.
_LINEAR, _MILD_CURVATURE = 1e-4, 0.5
# A place whose log likelihood is within this much of the maximum can hold mass that matters.
_NEGLIGIBLE_DROP = 10.0
# No log likelihood is above zero, so no other maximum is much higher than one above this.
_HIGH_ENOUGH = -2.0
# With fewer units than this for each moment, even linear moments can give several maxima.
_UNITS_FOR_SMOOTHNESS = 10
# Other maxima are sought this many of the prior's spreads away. A function can be slow or fail beyond.
_SEARCH_REACH = 10.0
STEP_FUNCTIONS = "the moments are step functions"


def find_maximum(model: MomentTarget) -> "Maximum":
    """Return the maximum, whatever the prior's density. A step function's is found only roughly.

    A user's function stays within the prior's bounds, unless it is linear and they would cut into the bulk.
    """
    unbounded = no_bounds(len(model.names))
    maximum = _local_maximum(Objective(model, unbounded if model.source.is_defined_everywhere else None))
    is_cut = maximum.bound_distance < (_BULK if len(model.names) > 1 else ON_BOUND)
    if is_cut and maximum.is_smooth and maximum.is_linear:
        with suppress(Exception):  # The function may refuse such points in any way.
            if (freed := _local_maximum(Objective(model, unbounded))).is_linear:
                maximum = freed
    return _global_maximum(maximum) if maximum.may_be_local else maximum


def _local_maximum(objective: Objective) -> "Maximum":
    if not find_feasible_point(objective, ()):
        return Maximum(objective, False)
    start = objective.estimate
    mode = SmoothProfiler(objective).local_maximum(start)
    objective.set_estimate(replace(mode, factor=start.factor))
    maximum = Maximum(objective, True)
    if start.distances(mode.point) < _SAME_AXES or objective.model.source.has_one_root or maximum.is_linear:
        return maximum
    # Axes from elsewhere cut across a narrow ridge, and would make a regular likelihood look curved.
    with suppress(EstimationError):
        _move_estimate(objective, mode)
    return Maximum(objective, True)


def _move_estimate(objective: Objective, mode: Mode) -> None:
    objective.set_estimate(replace(mode, factor=sandwich_at(objective, mode.point, True).factor))


def _global_maximum(maximum: "Maximum") -> "Maximum":
    objective = maximum.objective
    peaks = _multistart(objective, until=lambda peaks: False)
    if (highest := max(peaks, key=lambda peak: peak.value)) is not maximum.mode:
        with suppress(EstimationError):
            _move_estimate(objective, SmoothProfiler(objective).local_maximum(highest))
    return Maximum(objective, True, peaks)


def _multistart(objective: Objective, until: Callable[[list[Mode]], bool]) -> list[Mode]:
    mode, (centre, spread) = objective.estimate, prior_region(objective.model)
    reach = np.abs(mode.point - centre) + _SEARCH_REACH * np.maximum(spread, DISTANT * objective.errors)
    bounds = np.clip(objective.bounds, mode.point - reach, mode.point + reach)
    box = Objective(objective.model, bounds, objective.rank)
    box.set_estimate(mode)
    search = Search(SmoothProfiler(box), [mode])
    with suppress(*OUT_OF_DOMAIN):
        search.look_everywhere(until)
    return search.peaks


class Maximum:
    """The likelihood around an objective's estimate. ``peaks`` are all its maxima, if they have been sought.

    The true variance may be ``design_effect`` times the likelihood's, and its shape then matters further out.
    """

    design_effect = 1.0

    def __init__(self, objective: Objective, is_smooth: bool, peaks: list[Mode] | None = None) -> None:
        self.objective, self.model, self.mode = objective, objective.model, objective.estimate
        self.is_smooth, self._peaks = is_smooth, peaks
        # The standard errors from the maximum to the nearest bound.
        self.bound_distance = float((np.abs(objective.bounds - self.mode.point) / objective.errors).min())
        self._totals, self._whitening = objective.evaluator.independent_moments(self.mode.point)

    @property
    def is_stationary(self) -> bool:
        """Whether the likelihood has a slope, and it is zero."""
        return self.is_smooth and self.bound_distance > ON_BOUND

    @property
    def may_be_local(self) -> bool:
        if not self.is_smooth or self.mode.value > _HIGH_ENOUGH or self.model.source.has_one_root:
            return False
        return self.model.unit_count < _UNITS_FOR_SMOOTHNESS * self.objective.rank or not self.is_linear

    @property
    def distant(self) -> float:
        """A distance far beyond the posterior's bulk, in the likelihood's standard errors."""
        return DISTANT * math.sqrt(self.design_effect)

    @property
    def _floor(self) -> float:
        return self.mode.value - _NEGLIGIBLE_DROP * self.design_effect

    @cached_property
    def whitened_slopes(self) -> Array:
        """The slopes of the independent moments along the mode's axes, which are about orthonormal."""
        step = slope_step(self.model.unit_count, self.is_smooth)
        totals, point, bounds = self.objective.evaluator.moment_totals, self.mode.point, self.objective.bounds
        slopes = [slope(totals, point, self._totals, axis, [step], bounds) for axis in self.mode.factor.T]
        return self._whitening @ np.transpose(slopes)

    def points_around(self, distance: float) -> Array:
        """Return some fixed points in all directions, within the bounds."""
        noise = np.random.default_rng(0).standard_normal((3, self.mode.point.size))
        moves = distance * (noise / np.linalg.norm(noise, axis=1, keepdims=True)) @ self.mode.factor.T
        return np.clip(self.mode.point + np.vstack([moves, -moves]), *self.objective.inner_bounds)

    def _change(self, move: Array) -> Array:
        """Return the change in the moments' totals, which is NaN where they are undefined."""
        with suppress(*OUT_OF_DOMAIN):
            if (totals := self.objective.evaluator.moment_totals(self.mode.point + move)) is not None:
                return totals - self._totals
        return np.full(self._totals.size, math.nan)

    def nonlinearity(self, point: Array, combinations: Array) -> float:
        """Return how far some combinations of the moments are from linear, on the way to a point."""
        move = np.clip(point, *self.objective.inner_bounds) - self.mode.point
        half, whole = (combinations @ self._change(share * move) for share in (0.5, 1.0))
        # A move that the bounds leave no room for shows nothing.
        return float(np.linalg.norm(half - 0.5 * whole) / np.maximum(np.linalg.norm(whole), 1.0))

    @cached_property
    def is_linear(self) -> bool:
        points = self.points_around(DISTANT)
        return all(self.nonlinearity(point, self._whitening) < _LINEAR for point in points)

    def _curves_along(self, axis: Array) -> bool:
        """Say whether the moments turn sideways within an interval, as they do along a curved ridge."""
        above, below = (self._whitening @ self._change(signed * axis) for signed in (_NEAR, -_NEAR))
        change, bend = above - below, above + below
        sideways = bend - change * (change @ bend) / (change @ change)
        return bool(np.linalg.norm(sideways) > _MILD_CURVATURE * np.linalg.norm(change))

    def _distant_points(self) -> Array:
        """Return points far out on each side of each parameter, with the others following."""
        factor = self.mode.factor
        moves = self.distant * (factor / self.objective.errors[:, None]) @ factor.T
        return self.mode.point + np.vstack([moves, -moves])

    @cached_property
    def tail_drops(self) -> Array:
        """The least that the log likelihood has fallen, far out along each parameter."""
        points = self._distant_points()
        values = np.full(len(points), -math.inf)
        for k, point in enumerate(points):
            with suppress(*OUT_OF_DOMAIN):
                values[k] = self.objective.evaluator.value(point, self._floor)
        return self.mode.value - values.reshape(2, -1).max(axis=0)

    @property
    def has_limited_range(self) -> bool:
        """Whether the moments themselves rule out some distant parameters."""
        evaluator = self.objective.evaluator
        for point in self._distant_points() if self.model.source.may_have_limits else ():
            with suppress(*OUT_OF_DOMAIN):
                if evaluator.moment_totals(point) is None and evaluator.outcome != "outside_prior":
                    return True
        return False

    def irregularity(self) -> str | None:
        """Return why the likelihood is not unimodal with straight axes, or None if it is."""
        if not self.is_stationary:
            return "the maximum is on a bound of the prior" if self.is_smooth else STEP_FUNCTIONS
        if self.model.source.has_one_root:
            return None
        # A likelihood with no hull has a floor, which a stretch lowers out of harm's way.
        if self.model.likelihood_record.has_hull and self.mode.value - self.tail_drops.min() > self._floor:
            return "the likelihood is high far from its maximum"
        if self.is_linear:
            return None
        if any(map(self._curves_along, self.mode.factor.T)):
            return "the likelihood is a curved ridge"
        peaks = self._peaks or _multistart(self.objective, until=self._is_multimodal)
        return "the likelihood has several modes" if self._is_multimodal(peaks) else None

    def _is_multimodal(self, peaks: list[Mode]) -> bool:
        return any(peak.value > self._floor and self.mode.distances(peak.point) > _NEAR for peak in peaks)
