"""The one-step jackknife of the likelihood's maximum, with Satterthwaite's degrees of freedom.

Leaving out a unit (a row or a cluster) is one Newton step on the equations of the multiplier and
the parameters together. The variance is then rescaled to be unbiased, as in Hansen (2025), under the
working model that a unit's share of the variance is its share of the equations' slope.

Everything here is in the coordinates ``x`` of ``theta = point + factor @ x``, which are about one
standard error long, so that no digits are lost to the parameters' units or correlations.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.unit_moments import Units, column_products

# The units of most leverage are left out by a matrix solve each. For the others one number stands for the
# matrix, which is exact for the rows of a regression and close whenever the leverage is low.
_MOST_SOLVES, _MOST_ENTRIES = 256, 2**21
# A unit that alone determines a parameter has a leverage of 1.
_LEAST_REMAINDER = 1e-9
# Slopes come from differences, so symmetry and the sign of a leverage hold only to these shares.
_SYMMETRY_TOLERANCE, _LEVERAGE_ROUNDING = 1e-2, 1e-4
# In a regression every unit's share of the slope is positive. With an instrument, negative shares make
# this part of the sum of squares when its correlation with the regressor is about 0.7, and more when less.
_LEAST_NEGATIVE_PART = 0.02


@dataclass(frozen=True)
class Uncertainty:
    """What the jackknife says of some linear functions of the parameters, with an entry for each."""

    variance: Array
    design_degrees: Array  # from the units' leverages
    degrees: Array  # also from the kurtosis of their influence
    weakness: Array  # about one over the first-stage F, or zero where there is no sign of an instrument


@dataclass(frozen=True)
class Deviations:
    """The change in one function without each unit, and what the working model expects of it.

    Under that model the function has a variance of 1. The changes without two of the ``solved`` units have
    the covariance ``-left[g] @ right[h]``, and those without any others are all but uncorrelated.
    """

    values: Array
    shares: Array  # of the equations' slope, and so of the variance
    expected_squares: Array
    solved: Any
    left: Array
    right: Array


class Jackknife:
    """Leaves out each unit in turn, at a maximum of the likelihood.

    Attributes
    ----------
    jacobian : ndarray
        The slope of the moments' total under the implied weights.
    curvature_inverse : ndarray
        The covariance that the textbook likelihood implies.
    by_moments : ndarray
        The change in the estimate for a change in the moments' total, up to its sign.
    deviations : ndarray
        The change in the estimate without each unit.
    covariance : ndarray
        The sum of their squares, which is not yet rescaled.
    """

    def __init__(self, units: Units, factor: Array) -> None:
        self.units, self.factor = units, factor
        self._axes, self._rank = np.eye(len(factor)), len(units.whitening)
        self._set_equations()
        self._leave_out()
        self.covariance = units.cross_products(lambda chunk: self.deviations[:, chunk])

    def _set_equations(self) -> None:
        units, rank = self.units, self._rank
        self.jacobian = units.total_slopes(len(self._axes))
        # At a root the multiplier is zero, and these would only take memory.
        self._scores: list[Array] = []
        if units.has_multiplier:
            self._scores += units.combined_slopes(self._axes, np.tile(units.multiplier, (len(self._axes), 1)))
        self._system = _bordered(units.whitening @ self.jacobian) - units.cross_products(self._terms)
        self._inverse = np.asarray(np.linalg.inv(self._system), float)
        self.curvature_inverse = self._inverse[rank:, rank:]
        self.by_moments = self._inverse[rank:, :rank] @ units.whitening

    def _terms(self, chosen: Any) -> Array:
        """Return what some units add to the equations, those of the multiplier first."""
        moments = self.units.whitening @ self.units.moments.columns(chosen)
        scores = [score[chosen] for score in self._scores] or np.zeros((len(self._axes), moments.shape[1]))
        return np.vstack([moments, scores]) * self.units.weights[chosen]

    @property
    def multiplier_slopes(self) -> Array:
        by_multiplier, by_parameters = np.hsplit(self._system[: self._rank], [self._rank])
        return self.units.whitening.T @ np.linalg.solve(-by_multiplier, by_parameters)

    def influences(self) -> Array:
        """Return each unit's influence, allowing for its leverage on the multiplier but on no parameter."""
        influences = np.empty_like(self.deviations)
        for chunk in self.units.chunks:
            steps = self._inverse @ (terms := self._terms(chunk))
            remainders = np.maximum(1 + column_products(steps, terms), _LEAST_REMAINDER)
            influences[:, chunk] = steps[self._rank :] / remainders
        return influences

    def _leave_out(self) -> None:
        units, count = self.units, self.units.counts.size
        solves = min(_MOST_SOLVES, max(_MOST_ENTRIES // self._system.size, 1))
        self.deviations = np.empty((len(self._axes), count))
        self._remainders, self._solved = np.ones(count), np.arange(count)
        if solves < count:
            self._solved = np.argpartition(-self._leave_out_roughly(), solves)[:solves]
        slopes = units.slopes_of(self._solved, len(self._axes))
        slopes *= units.weights[self._solved, None, None]
        self._hats = self.by_moments @ slopes
        self.deviations[:, self._solved], self._amplified_hats = self._leave_out_exactly(slopes)

    def _leave_out_exactly(self, slopes: Array) -> tuple[Array, Array]:
        """Return the solved units' deviations, and each one's hat matrix over the identity less itself."""
        terms, hats = self._terms(self._solved).T[:, :, None], self._hats
        without = (1 + _LEAST_REMAINDER) * self._system - _bordered(self.units.whitening @ slopes)
        deviations: Any = np.linalg.solve(without + terms * terms.mT, terms)[:, self._rank :, 0].T
        return deviations, np.asarray(
            np.linalg.solve((1 + _LEAST_REMAINDER) * self._axes - hats, hats), float
        )

    def _leave_out_roughly(self) -> Array:
        """Divide each unit's influence by one less its leverage along it, and return its squared leverage."""
        units, influences = self.units, self.deviations
        on_multiplier = np.zeros(units.counts.size)
        for chunk in units.chunks:
            steps = self._inverse @ (terms := self._terms(chunk))
            influences[:, chunk], on_multiplier[chunk] = steps[self._rank :], -column_products(steps, terms)
        along, sizes = units.hat_forms(self.by_moments, influences)
        leverages = units.weights * along / (column_products(influences, influences) + 1e-300)
        self._remainders = np.maximum(1 - leverages, _LEAST_REMAINDER)
        influences /= np.maximum(self._remainders - on_multiplier, _LEAST_REMAINDER)
        return units.weights**2 * sizes + on_multiplier**2

    def has_negative_leverage(self) -> bool:
        """Say whether some unit's leverage is negative in some direction, which no regression's is."""
        leverages = np.linalg.eigvals(self._hats).real
        return bool(leverages.min() < -_LEVERAGE_ROUNDING * leverages.max())

    def working_covariance(self) -> Array:
        """Scores have a symmetric slope, whose inverse is a covariance that no residual makes noisy."""
        if self.jacobian.shape == self._axes.shape:
            slope = self.factor.T @ self.jacobian
            slope = slope * np.sign(slope.trace())
            sizes = np.sqrt(np.abs(np.outer(slope.diagonal(), slope.diagonal())))
            is_symmetric = (np.abs(slope - slope.T) <= _SYMMETRY_TOLERANCE * sizes).all()
            if is_symmetric and np.linalg.eigvalsh(slope)[0] > 0:
                return np.asarray(np.linalg.inv(slope), float)
        return self.curvature_inverse

    def deviations_of(self, functions: Array) -> Iterator[Deviations]:
        """Yield those of each row of ``functions @ x``."""
        directions = working_directions(functions, self.working_covariance())
        all_slopes = self.units.combined_slopes(directions, functions @ self.by_moments)
        for function, direction, slopes in zip(functions, directions, all_slopes, strict=True):
            shares = self.units.weights * slopes
            left, right = function @ self._amplified_hats, self._amplified_hats @ direction
            expected_squares = shares / self._remainders
            expected_squares[self._solved] = left @ direction
            yield Deviations(function @ self.deviations, shares, expected_squares, self._solved, left, right)

    def uncertainty(self, functions: Array) -> Uncertainty:
        """Return the variance and the degrees of freedom of each row of ``functions @ x``."""
        return Uncertainty(*np.transpose(list(map(self._uncertainty_of, self.deviations_of(functions)))))

    def _uncertainty_of(self, deviations: Deviations) -> list[Any]:
        counts, shares, squares = self.units.counts, deviations.shares, deviations.values**2
        # With instruments a unit's share of the slope can be negative, and its size stands for it.
        expected = counts @ np.abs(deviations.expected_squares)
        overlap = _overlap(deviations.left, deviations.right, counts[self._solved])
        by_design = expected**2 / (counts @ deviations.expected_squares**2 + overlap)
        variance, negative = counts @ squares, counts @ np.minimum(shares, 0) ** 2
        by_kurtosis = 2 * variance**2 / np.maximum(counts @ squares**2 - variance**2 / counts.sum(), 1e-300)
        # A unit that alone determines the function has no residual, so the others must stand for it.
        is_seen = np.abs(deviations.expected_squares) * math.sqrt(_LEAST_REMAINDER) < 1
        expected_of_seen = counts @ np.abs(deviations.expected_squares * is_seen) or expected
        return [
            variance * (counts @ np.abs(shares)) / expected_of_seen,
            *np.maximum([by_design, np.minimum(by_design, by_kurtosis)], 1.0),
            negative if negative > _LEAST_NEGATIVE_PART * (counts @ shares**2) else 0.0,
        ]


def working_directions(functions: Array, covariance: Array) -> Array:
    """Return how the coordinates follow a unit change in each function."""
    directions = functions @ covariance
    return directions / (directions * functions).sum(axis=1, keepdims=True)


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
