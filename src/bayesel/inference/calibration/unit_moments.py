"""The moments of each independent unit at a maximum, and their slopes, by differences."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.inference.estimation.surface import Surface
from bayesel.inference.exploration.climbing import Mode
from bayesel.likelihood.dual import WEIGHTS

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

    def __init__(self, surface: Surface, top: Mode) -> None:
        self._evaluator, self._dual, self._top = surface.evaluator, surface.term.dual, top
        found, dual = surface.evaluator.whitened_moments(top.point), self._dual
        assert found is not None
        self.whitening, count = found[1][found[1].any(axis=1)], dual.values.shape[1]
        self.counts = surface.term.power * (dual.counts if dual.counts.size else np.ones(count))
        self.moments = (
            UnitMatrix(dual.values, dual.factors.copy())
            if dual.factors.size
            else UnitMatrix(dual.values.copy(), np.broadcast_to(1.0, count))
        )
        self.has_multiplier = surface.evaluator.inspect(top.point, WEIGHTS) and top.value < _ROOT
        self.weights, self.multiplier = dual.by_observation[0].copy(), dual.multiplier.copy()
        step = max(_CHUNK_ENTRIES // len(dual.values), len(dual.values))
        self.chunks = [slice(start, start + step) for start in range(0, count, step)]

    def slopes(self, direction: Array) -> UnitMatrix:
        """Return the derivative along ``top.factor @ direction``, from a side where that is defined."""
        top, dual, here = self._top, self._dual, self.moments
        for step in np.array([_DIFFERENCE_STEP, -_DIFFERENCE_STEP]) / np.linalg.norm(direction):
            if self._evaluator.moment_totals(top.point + step * (top.factor @ direction)) is None:
                continue
            if dual.factors.size:
                return UnitMatrix(here.values, (dual.factors - here.factors) / step)
            return UnitMatrix(dual.values - here.values, np.broadcast_to(1 / step, here.factors.size))
        return UnitMatrix(here.values, np.zeros(here.factors.size))
