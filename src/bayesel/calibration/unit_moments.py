"""The moments of each independent unit at a maximum, and their slopes, by differences."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode
from bayesel.posterior.differences import ends_within
from bayesel.profiles.index_slopes import row_chunks
from bayesel.profiles.objective import Objective

_DIFFERENCE_STEP = 1e-3  # standard errors: above rounding, and below curvature
ROOT = -1e-8  # a log likelihood above this is zero, but for the solver's error


def column_products(first: Array, second: Array) -> Array:
    return np.einsum("ki,ki->i", first, second)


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


class Units(ABC):
    """The moments of the units that a jackknife leaves out.

    Attributes
    ----------
    whitening : ndarray
        Gives the moments' total unit covariance. It is lower triangular, less the rows of dependent moments.
    counts : ndarray
        How often each unit occurs.
    weights : ndarray
        The implied weights, as multiples of an equal share.
    """

    moments: UnitMatrix
    whitening: Array
    counts: Array
    weights: Array
    multiplier: Array
    has_multiplier = False

    @abstractmethod
    def slopes(self, direction: Array) -> UnitMatrix:
        """Return the moments' derivative along a direction of the coordinates."""

    def total_slopes(self, dimension: int) -> Array:
        """Return the slope of the moments' total under the implied weights, with a column for each axis."""
        return np.transpose(
            [self.slopes(axis).total(self.counts * self.weights) for axis in np.eye(dimension)]
        )

    def slopes_of(self, chosen: Any, dimension: int) -> Array:
        """Return some units' slopes, shaped (unit, moment, axis)."""
        return np.stack([self.slopes(axis).columns(chosen).T for axis in np.eye(dimension)], axis=2)

    def combined_slopes(self, directions: Array, coefficients: Array) -> Iterator[Array]:
        """Yield, for each direction, the units' slopes of its own combination of the moments."""
        for direction, own in zip(directions, coefficients, strict=True):
            yield self.slopes(direction).combined(own)

    def hat_forms(self, by_moments: Array, influences: Array) -> Array:
        """Return each unit's hat matrix as a quadratic form in its influence, and then its squared size."""
        forms = np.zeros((2, self.counts.size))
        for axis, influence in zip(np.eye(len(influences)), influences, strict=True):
            slopes = self.slopes(axis)
            for chunk in self.chunks:
                hat_column = by_moments @ slopes.columns(chunk)
                forms[0, chunk] += influence[chunk] * column_products(hat_column, influences[:, chunk])
                forms[1, chunk] += column_products(hat_column, hat_column)
        return forms

    @property
    def chunks(self) -> list[slice]:
        return row_chunks(self.counts.size, len(self.moments.values))

    def cross_products(self, columns: Callable[[slice], Array]) -> Array:
        """Return the sum of the outer products of a column for each unit, given a chunk at a time."""
        parts = (columns(chunk) * np.sqrt(self.counts[chunk]) for chunk in self.chunks)
        return np.asarray(sum(part @ part.T for part in parts))


class UnitMoments(Units):
    """The likelihood's own units at a maximum, where the coordinates are the columns of its factor."""

    def __init__(self, objective: Objective, mode: Mode) -> None:
        self._evaluator, self._mode, self._bounds = objective.evaluator, mode, objective.bounds
        self.whitening = self._evaluator.independent_moments(mode.point)[1]
        self.moments, self.counts = self._latest_moments(), objective.model.observations.rows.copies
        self.weights, self.multiplier = self._evaluator.weights(mode.point)[0], self._evaluator.multiplier
        self.has_multiplier = mode.value < ROOT

    def slopes(self, direction: Array) -> UnitMatrix:
        """Take differences, on a side where the moments are defined."""
        mode, here = self._mode, self.moments
        for step in np.array([_DIFFERENCE_STEP, -_DIFFERENCE_STEP]) / np.linalg.norm(direction):
            above, below = ends_within(self._bounds, mode.point, step * (mode.factor @ direction))
            start = here if (below == mode.point).all() else self._moments_at(below)
            if start is None or self._evaluator.moment_totals(above) is None:
                continue
            values, factors = self._evaluator.moments
            if factors.size:
                return UnitMatrix(here.values, (factors - start.factors) / step)
            return UnitMatrix(values - start.values, np.broadcast_to(1 / step, here.factors.size))
        return UnitMatrix(here.values, np.zeros(here.factors.size))

    def _moments_at(self, point: Array) -> UnitMatrix | None:
        return None if self._evaluator.moment_totals(point) is None else self._latest_moments()

    def _latest_moments(self) -> UnitMatrix:
        values, factors = self._evaluator.moments
        if factors.size:
            return UnitMatrix(values, factors.copy())
        return UnitMatrix(values.copy(), np.broadcast_to(1.0, values.shape[1]))
