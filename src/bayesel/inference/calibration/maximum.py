"""The maximum of the textbook likelihood, and the shape around it that decides how to calibrate."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array
from bayesel.inference.estimation.anchor import find_anchor
from bayesel.inference.estimation.search import Search
from bayesel.inference.estimation.smooth import SmoothProfiler
from bayesel.inference.estimation.surface import Surface
from bayesel.inference.exploration.climbing import Mode
from bayesel.models.model import Model
from bayesel.models.rows import Integers

# Distances in standard errors: the edge of a confidence interval, and far beyond any.
_NEAR, _FAR = 2.0, 30.0
# What the moments may stray from a straight line, as a share of the distance.
_LINEAR, _GENTLE_BEND = 1e-3, 0.5
# A place whose log likelihood is within this much of the maximum can hold mass that matters.
_RIVAL = 10.0
_ON_BOUND = 1e-6  # standard errors
# Far from the data, a user's function may leave its domain.
_OUT_OF_DOMAIN = (ValueError, ArithmeticError)


class Maximum:
    """A maximum of a likelihood. ``peaks`` are all its maxima, if they have been searched for."""

    def __init__(self, surface: Surface, top: Mode, is_smooth: bool, peaks: list[Mode] | None = None) -> None:
        self.surface, self.top, self.is_smooth, self._peaks = surface, top, is_smooth, peaks
        found = surface.evaluator.whitened_moments(top.point)
        assert found is not None
        self._totals, self._whitening = found

    @staticmethod
    def nearest(model: Model) -> "Maximum":
        """Climb from the model's start, whatever the prior. A step function's top is found only roughly."""
        unbounded = np.repeat([[-math.inf], [math.inf]], len(model.names), axis=1)
        surface = Surface(model, unbounded if model.source.is_defined_everywhere else None)
        is_smooth = find_anchor(surface, ())
        if is_smooth:
            top = SmoothProfiler(surface).climbed(surface.anchor)
            surface.set_anchor(replace(top, factor=surface.anchor.factor))
        return Maximum(surface, surface.anchor, is_smooth)

    @cached_property
    def on_bounds(self) -> NDArray[np.bool_]:
        return (np.abs(self.surface.bounds - self.top.point) < _ON_BOUND * self.surface.errors).any(axis=0)

    def two_valued_moments(self) -> Integers:
        """Return the moments that are like a proportion's, whose hull is the true range of a parameter."""
        self.surface.evaluator.moment_totals(self.top.point)
        port = self.surface.term.port
        if port.factors.size or self.surface.model.unit_count <= 2:
            return np.zeros(0, np.int64)
        low, high = port.values.min(axis=1, keepdims=True), port.values.max(axis=1, keepdims=True)
        return np.flatnonzero(
            ((port.values == low) | (port.values == high)).all(axis=1) & (low * high < 0)[:, 0]
        )

    def _changes(self, axis: Array, distance: float) -> Array | None:
        """Return the change in the whitened moments on either side, or None if one is undefined."""
        with suppress(*_OUT_OF_DOMAIN):
            ends = [
                self.surface.evaluator.moment_totals(self.top.point + s * distance * axis) for s in (1, -1)
            ]
            if ends[0] is not None and ends[1] is not None:
                return (np.array(ends) - self._totals) @ self._whitening.T
        return None

    def is_linear_along(self, axis: Array) -> bool:
        near, far = self._changes(axis, _NEAR), self._changes(axis, _FAR)
        if near is None or far is None:
            return False
        return bool(np.abs(far - near * (_FAR / _NEAR)).max() < _LINEAR * np.abs(far).max())

    def _bends_along(self, axis: Array) -> bool:
        """Say whether the moments turn sideways within an interval, so that the likelihood is a curved ridge."""
        if (near := self._changes(axis, _NEAR)) is None:
            return False
        (slope, bend) = 0.5 * (near[0] - near[1]), 0.5 * (near[0] + near[1])
        sideways = bend - slope * (slope @ bend) / (slope @ slope)
        return bool(np.linalg.norm(sideways) > _GENTLE_BEND * np.linalg.norm(slope))

    def _far_outcomes(self, axes: Array) -> list[tuple[float, bool]]:
        """Return the log likelihood far out along each axis, and whether the moments rule that point out."""
        surface, outcomes = self.surface, []
        floor = np.array([self.top.value - _RIVAL])
        for point in self.top.point + _FAR * np.vstack([axes.T, -axes.T]):
            with suppress(*_OUT_OF_DOMAIN):
                value = surface.evaluator.values(point[None], floor)[0]
                outcomes.append((value, surface.evaluator.is_out_of_range))
        return outcomes

    def has_limited_range(self, axes: Array) -> bool:
        return any(is_ruled_out for _, is_ruled_out in self._far_outcomes(axes))

    def irregularity(self, axes: Array) -> str | None:
        """Return why the likelihood is not one hill with straight axes, or None if it is."""
        if self.surface.model.source.has_one_root:
            return None
        if any(value > self.top.value - _RIVAL for value, _ in self._far_outcomes(axes)):
            return "the likelihood is high far from its maximum"
        if all(map(self.is_linear_along, axes.T)):
            return None
        if any(map(self._bends_along, axes.T)):
            return "the likelihood is a curved ridge"
        peaks = self._peaks
        if peaks is None:
            search = Search(SmoothProfiler(self.surface), [self.top])
            with suppress(*_OUT_OF_DOMAIN):
                search.look_everywhere(until=self._has_rival)
            peaks = search.peaks
        return "the likelihood has several modes" if self._has_rival(peaks) else None

    def _has_rival(self, peaks: list[Mode]) -> bool:
        top = self.top
        return any(peak.value > top.value - _RIVAL and top.distances(peak.point) > _NEAR for peak in peaks)
