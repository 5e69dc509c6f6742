"""The one-step jackknife of the likelihood's maximum, with Satterthwaite's degrees of freedom.

Leaving out a unit (a row, cluster or block) is one Newton step on the equations of the parameters and
the multiplier together. The variance is then rescaled to be unbiased, as in Hansen (2025), under the
working model that a unit's share of the variance is its share of the equations' slope.

Everything here is in the coordinates ``x`` of ``theta = point + factor @ x``, which are about one
standard error long, so that no digits are lost to the parameters' units or correlations.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.inference.estimation.surface import Surface
from bayesel.inference.exploration.climbing import Mode
from bayesel.likelihood.dual import WEIGHTS

_DIFFERENCE_STEP = 1e-3
# The units of most leverage are left out by a matrix solve each. For the others one number stands for the
# matrix, which is exact for the rows of a regression and close whenever the leverage is low.
_MOST_SOLVES, _MOST_ENTRIES = 500, 4_000_000
# A unit that alone determines a parameter has a leverage of 1.
_LEAST_REMAINDER = 1e-6
_SYMMETRY_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Uncertainty:
    """What the jackknife says of some linear functions of the parameters, with an entry for each."""

    variance: Array
    design_degrees: Array  # from the units' leverages
    degrees: Array  # also from the kurtosis of their influence
    cancellation: Array  # the part of the slope's sampling variance from units that pull against the rest
    slope_variance: Array  # relative to the slope's square


class Jackknife:
    """Leaves out each unit in turn, at a maximum of the likelihood.

    Attributes
    ----------
    curvature_inverse : ndarray
        The covariance that the textbook likelihood implies.
    deviations : ndarray
        The change in the estimate without each unit.
    counts : ndarray
        How often each unit occurs. Blocks that overlap each count as a fraction.
    """

    def __init__(self, surface: Surface, top: Mode) -> None:
        self.surface, self.point, self.factor = surface, top.point, top.factor
        found = surface.evaluator.whitened_moments(top.point)
        assert found is not None
        self._whitening = found[1][found[1].any(axis=1)]
        self.moments = self._moments_at(top.point)
        counts = surface.term.dual.counts
        self.counts = surface.term.power * (counts if counts.size else np.ones(self.moments.shape[1]))
        self._weights, self.multiplier = self._dual_solution()
        self._set_equations()
        self._leave_out()

    def _moments_at(self, theta: Array) -> Array:
        dual = self.surface.term.dual
        if self.surface.evaluator.moment_totals(theta) is None:
            return np.full(dual.values.shape, np.nan)
        return dual.values * dual.factors if dual.factors.size else dual.values.copy()

    def slopes(self, direction: Array) -> Array:
        """Return the derivative of each unit's moments along a direction, shaped (q, units)."""
        step = _DIFFERENCE_STEP / np.linalg.norm(direction)
        for signed in (step, -step):
            change = self._moments_at(self.point + signed * (self.factor @ direction))
            change -= self.moments
            if np.isfinite(change.sum()):
                return np.divide(change, signed, out=change)
        return np.zeros_like(change)

    def _dual_solution(self) -> tuple[Array, Array]:
        term = self.surface.term
        task, term.task = term.task, WEIGHTS
        self.surface.value(self.point)
        term.task = task
        return term.dual.by_observation[0].copy(), term.dual.multiplier.copy()

    def _set_equations(self) -> None:
        """Find each unit's terms in the equations, and the slope of their sum. The multiplier comes first."""
        rank, weights = len(self._whitening), self._weights
        columns, scores = [], []
        for axis in np.eye(self.point.size):
            slopes = self.slopes(axis)
            columns.append(slopes @ (self.counts * weights))
            scores.append(self.multiplier @ slopes)
        self.jacobian = np.transpose(columns)
        self._terms = np.vstack([self._whitening @ self.moments, scores]) * weights
        system = _bordered(self._whitening @ self.jacobian) - (self._terms * self.counts) @ self._terms.T
        self._system, inverse = system, np.linalg.inv(system)
        self.curvature_inverse, self._by_terms = inverse[rank:, rank:], inverse
        self._by_moments = inverse[rank:, :rank] @ self._whitening
        self.multiplier_slopes = self._whitening.T @ np.linalg.solve(
            -system[:rank, :rank], system[:rank, rank:]
        )

    def _leave_out(self) -> None:
        rank, (size, units) = len(self._whitening), self._terms.shape
        steps = self._by_terms @ self._terms
        exact = min(units, _MOST_SOLVES, max(_MOST_ENTRIES // size**2, 1))
        self._remainders, self._exact = np.ones(units), np.arange(units)
        if exact < units:
            leverages, sizes = self._leverages(steps[rank:])
            by_weight = -np.einsum("ki,ki->i", steps, self._terms)
            self._remainders = np.maximum(1 - leverages, _LEAST_REMAINDER)
            self._exact = np.argpartition(-sizes - by_weight**2, exact)[:exact]
            steps /= np.maximum(self._remainders - by_weight, _LEAST_REMAINDER)
        slopes = np.stack([self.slopes(axis)[:, self._exact].T for axis in np.eye(self.point.size)], axis=2)
        slopes *= self._weights[self._exact, None, None]
        terms = self._terms.T[self._exact, :, None]
        own = _bordered(self._whitening @ slopes) - terms * terms.mT
        without = (1 + _LEAST_REMAINDER) * self._system - own
        steps[:, self._exact] = np.linalg.solve(without, terms)[..., 0].T
        self.deviations = steps[rank:]
        hats, identity = self._by_moments @ slopes, np.eye(self.point.size)
        self._amplified_hats = np.linalg.solve((1 + _LEAST_REMAINDER) * identity - hats, hats)

    def _leverages(self, influences: Array) -> tuple[Array, Array]:
        """Return each unit's leverage along its own influence, and the squared size of its hat matrix."""
        along, sizes = np.zeros((2, influences.shape[1]))
        for axis, influence in zip(np.eye(self.point.size), influences, strict=True):
            column = self._by_moments @ self.slopes(axis)
            along += influence * np.einsum("ki,ki->i", column, influences)
            sizes += np.einsum("ki,ki->i", column, column)
        lengths = np.einsum("ki,ki->i", influences, influences)
        return self._weights * along / np.where(lengths > 0, lengths, 1.0), self._weights**2 * sizes

    @property
    def covariance(self) -> Array:
        """The plain jackknife covariance."""
        return (self.deviations * self.counts) @ self.deviations.T

    def _working_covariance(self) -> Array:
        """Scores have a symmetric slope, whose inverse is a covariance that no residual makes noisy."""
        if self.jacobian.shape[0] == self.point.size:
            slope = self.factor.T @ self.jacobian
            slope = slope * np.sign(slope.trace())
            sizes = np.sqrt(np.abs(np.outer(slope.diagonal(), slope.diagonal())))
            is_symmetric = (np.abs(slope - slope.T) <= _SYMMETRY_TOLERANCE * sizes).all()
            if is_symmetric and np.linalg.eigvalsh(slope)[0] > 0:
                return np.linalg.inv(slope)
        return self.curvature_inverse

    def uncertainty(self, functions: Array) -> Uncertainty:
        """Return the variance and the degrees of freedom of each row of ``functions @ x``."""
        directions = functions @ self._working_covariance()
        directions /= (directions * functions).sum(axis=1, keepdims=True)
        found = [self._uncertainty_of(*pair) for pair in zip(functions, directions, strict=True)]
        return Uncertainty(*np.transpose(found))

    def _uncertainty_of(self, function: Array, direction: Array) -> tuple[Any, ...]:
        counts, exact = self.counts, self._exact
        shares = self._weights * (function @ self._by_moments @ self.slopes(direction))
        # Each unit's expected squared deviation. With instruments a share can be negative.
        expected = shares / self._remainders
        left, right = function @ self._amplified_hats, self._amplified_hats @ direction
        expected[exact] = left @ direction
        total, squares = counts @ np.abs(expected), (function @ self.deviations) ** 2
        bias = total / (counts @ np.abs(shares))
        design_degrees = max(
            float(total**2 / (counts @ expected**2 + _overlap(left, right, counts[exact]))), 1.0
        )
        variance = counts @ squares
        spread = counts @ squares**2 - variance**2 / counts.sum()
        degrees = min(design_degrees, float(2 * variance**2 / spread)) if spread > 0 else design_degrees
        slope_variance = counts @ shares**2
        cancellation = counts @ np.minimum(shares, 0) ** 2 / slope_variance
        return variance / bias, design_degrees, degrees, cancellation, slope_variance


def _overlap(left: Array, right: Array, counts: Array) -> float:
    """Return the sum of the squared covariances between units' deviations, without forming them."""
    products = (left.T * counts) @ right
    return max((products * products.T).sum() - counts @ (left * right).sum(axis=1) ** 2, 0.0)


def _bordered(slopes: Array) -> Array:
    """Return the symmetric matrices that have ``slopes`` in their upper right corner, and zeros else."""
    rank, size = slopes.shape[-2], sum(slopes.shape[-2:])
    bordered = np.zeros((*slopes.shape[:-2], size, size))
    bordered[..., :rank, rank:], bordered[..., rank:, :rank] = slopes, slopes.mT
    return bordered
