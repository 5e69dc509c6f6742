"""The moments of each independent unit at a maximum, and their slopes, by differences."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode
from bayesel.profiles.objective import Objective

_DIFFERENCE_STEP = 1e-3  # standard errors
_ROOT = -1e-8  # a log likelihood
_CHUNK_ENTRIES = 2**16


@dataclass(frozen=True)
class UnitMatrix:
    """The matrix ``values * factors``, with a column for each unit. A regression's is never formed whole."""

    values: Array
    factors: Array

    def columns(self, chosen: Any) -> Array:
        return self.values[:, chosen] * self.factors[chosen]

    def combined(self, coefficients: Array) -> Array:
        return coefficients @ self.values * self.factors

    def total(self, weights: Array) -> Array:
        return self.values @ (self.factors * weights)


class UnitMoments:
    """The units' moments, and the solution of the likelihood's dual problem on them.

    Attributes
    ----------
    whitening : ndarray
        Gives the moments' total unit covariance, with a row for each independent moment.
    counts : ndarray
        How often each unit occurs. Blocks that overlap each count as a fraction.
    weights : ndarray
        The implied weights, as multiples of an equal share.
    """

    def __init__(self, objective: Objective, top: Mode) -> None:
        self._evaluator, self._top, rows = objective.evaluator, top, objective.model.observations.rows
        found = self._evaluator.whitened_moments(top.point)
        assert found is not None
        self.whitening, (values, factors) = found[1][found[1].any(axis=1)], self._evaluator.moments
        self.counts = rows.power * (rows.counts if rows.counts.size else np.ones(rows.observations))
        self.moments = (
            UnitMatrix(values, factors.copy())
            if factors.size
            else UnitMatrix(values.copy(), np.broadcast_to(1.0, rows.observations))
        )
        self.weights, self.multiplier = self._evaluator.weights(top.point)[0], self._evaluator.multiplier
        self.has_multiplier = top.value < _ROOT
        step = max(_CHUNK_ENTRIES // len(values), len(values))
        self.chunks = [slice(start, start + step) for start in range(0, rows.observations, step)]

    def slopes(self, direction: Array) -> UnitMatrix:
        """Return the derivative along ``top.factor @ direction``, from a side where that is defined."""
        top, here = self._top, self.moments
        for step in np.array([_DIFFERENCE_STEP, -_DIFFERENCE_STEP]) / np.linalg.norm(direction):
            if self._evaluator.moment_totals(top.point + step * (top.factor @ direction)) is None:
                continue
            values, factors = self._evaluator.moments
            if factors.size:
                return UnitMatrix(here.values, (factors - here.factors) / step)
            return UnitMatrix(values - here.values, np.broadcast_to(1 / step, here.factors.size))
        return UnitMatrix(here.values, np.zeros(here.factors.size))
