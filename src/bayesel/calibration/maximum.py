"""The maximum of the textbook likelihood, and the shape around it that decides how to calibrate."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.optimize.ascent import Mode
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.rows import Integers
from bayesel.profiles.feasible_point import find_feasible_point, prior_region, sandwich_at
from bayesel.profiles.maxima import Search
from bayesel.profiles.objective import Objective
from bayesel.profiles.smooth import SmoothProfiler

# Distances in standard errors: the edge of a confidence interval, and far beyond any.
_NEAR, _FAR = 2.0, 30.0
# What the moments may stray from a straight line, as a share of the distance.
_LINEAR, _GENTLE_BEND = 1e-3, 0.5
# A place whose log likelihood is within this much of the maximum can hold mass that matters.
_RIVAL = 10.0
# No log likelihood is above zero, so no other maximum is much higher than one above this.
_HIGH_ENOUGH = -2.0
_ON_BOUND = 1e-6  # standard errors
# Other maxima are sought this many of the prior's spreads away. A function can be slow or fail beyond.
_SEARCH_REACH = 10.0
_OUT_OF_DOMAIN = (ValueError, ArithmeticError)


def find_maximum(model: MomentTarget) -> "Maximum":
    """Return the maximum, whatever the prior's density. A step function's is found only roughly."""
    unbounded = np.repeat([[-math.inf], [math.inf]], len(model.names), axis=1)
    objective, peaks = Objective(model, unbounded if model.source.is_defined_everywhere else None), None
    if not find_feasible_point(objective, ()):
        return Maximum(objective, objective.anchor, is_smooth=False)
    top = replace(SmoothProfiler(objective).climbed(objective.anchor), factor=objective.anchor.factor)
    objective.set_anchor(top)
    if top.value < _HIGH_ENOUGH and not model.source.has_one_root:
        peaks = _peaks_around(objective, until=lambda peaks: False)
        if (highest := max(peaks, key=lambda peak: peak.value)) is not top:
            with suppress(EstimationError):
                highest = SmoothProfiler(objective).climbed(highest)
                objective.set_anchor(
                    replace(highest, factor=sandwich_at(objective, highest.point, True).factor)
                )
    return Maximum(objective, objective.anchor, True, peaks)


def _peaks_around(objective: Objective, until: Callable[[list[Mode]], bool]) -> list[Mode]:
    top, (centre, spread) = objective.anchor, prior_region(objective.model)
    reach = np.abs(top.point - centre) + _SEARCH_REACH * np.maximum(spread, _FAR * objective.errors)
    box = Objective(
        objective.model, np.clip(objective.bounds, top.point - reach, top.point + reach), objective.rank
    )
    box.set_anchor(top)
    search = Search(SmoothProfiler(box), [top])
    with suppress(*_OUT_OF_DOMAIN):
        search.look_everywhere(until)
    return search.peaks


class Maximum:
    """A maximum of a likelihood. ``peaks`` are all its maxima, if they have been searched for."""

    def __init__(
        self, objective: Objective, top: Mode, is_smooth: bool, peaks: list[Mode] | None = None
    ) -> None:
        self.objective, self.top, self.is_smooth, self._peaks = objective, top, is_smooth, peaks
        found = objective.evaluator.whitened_moments(top.point)
        assert found is not None
        self._totals, self._whitening = found

    @cached_property
    def on_bounds(self) -> NDArray[np.bool_]:
        return (np.abs(self.objective.bounds - self.top.point) < _ON_BOUND * self.objective.errors).any(
            axis=0
        )

    def two_valued_moments(self) -> Integers:
        """Return the moments that are like a proportion's, whose hull is the true range of a parameter."""
        self.objective.evaluator.moment_totals(self.top.point)
        values, factors = self.objective.evaluator.row_moments
        if factors.size or self.objective.model.unit_count <= 2:
            return np.zeros(0, np.int64)
        low, high = values.min(axis=1), values.max(axis=1)
        is_either = (values == low[:, None]) | (values == high[:, None])
        return np.flatnonzero(is_either.all(axis=1) & (low * high < 0))

    def _changes(self, axis: Array, distance: float) -> Array | None:
        """Return the change in the whitened moments on either side, or None if one is undefined."""
        with suppress(*_OUT_OF_DOMAIN):
            totals = self.objective.evaluator.moment_totals
            above, below = (totals(self.top.point + signed * axis) for signed in (distance, -distance))
            if above is not None and below is not None:
                return (np.array([above, below]) - self._totals) @ self._whitening.T
        return None

    def is_linear_along(self, axis: Array) -> bool:
        """Say whether the moments change in proportion, as far out as the prior's bounds allow."""
        room = np.min(np.abs(self.objective.bounds - self.top.point) / (np.abs(axis) + 1e-300))
        distance = min(_FAR, 0.9 * room)
        near, far = self._changes(axis, 0.1 * distance), self._changes(axis, distance)
        if near is None or far is None:
            return False
        return bool(np.abs(far - 10 * near).max() < _LINEAR * np.abs(far).max() * distance / _FAR)

    def _bends_along(self, axis: Array) -> bool:
        """Say whether the moments turn sideways within an interval, as they do along a curved ridge."""
        if (near := self._changes(axis, _NEAR)) is None:
            return False
        slope, bend = 0.5 * (near[0] - near[1]), 0.5 * (near[0] + near[1])
        sideways = bend - slope * (slope @ bend) / (slope @ slope)
        return bool(np.linalg.norm(sideways) > _GENTLE_BEND * np.linalg.norm(slope))

    @cached_property
    def _far_outcomes(self) -> list[tuple[float, bool]]:
        """The log likelihood far out along each axis, and whether the moments rule that point out."""
        objective, axes, outcomes = self.objective, self.top.factor.T, []
        floor = np.array([self.top.value - _RIVAL])
        for point in self.top.point + _FAR * np.vstack([axes, -axes]):
            with suppress(*_OUT_OF_DOMAIN):
                value = objective.evaluator.values(point[None], floor)[0]
                outcomes.append((value, objective.evaluator.is_out_of_range))
        return outcomes

    def has_limited_range(self) -> bool:
        return any(is_ruled_out for _, is_ruled_out in self._far_outcomes)

    def irregularity(self) -> str | None:
        """Return why the likelihood is not one hill with straight axes, or None if it is."""
        model, axes = self.objective.model, self.top.factor.T
        if model.source.has_one_root:
            return None
        # The adjusted likelihood has a floor, which a stretch lowers out of harm's way.
        if model.likelihood != "adjusted" and self._has_far_rival():
            return "the likelihood is high far from its maximum"
        if all(map(self.is_linear_along, axes)):
            return None
        if any(map(self._bends_along, axes)):
            return "the likelihood is a curved ridge"
        peaks = self._peaks or _peaks_around(self.objective, until=self._has_rival)
        return "the likelihood has several modes" if self._has_rival(peaks) else None

    def _has_far_rival(self) -> bool:
        return any(value > self.top.value - _RIVAL for value, _ in self._far_outcomes)

    def _has_rival(self, peaks: list[Mode]) -> bool:
        top = self.top
        return any(peak.value > top.value - _RIVAL and top.distances(peak.point) > _NEAR for peak in peaks)
