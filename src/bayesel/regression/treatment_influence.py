"""The doubly robust estimate of a treatment's effect, and each row's influence on it.

The models for the treatment and for each arm's outcome are fitted once. Each row's influence on the estimate,
through those fits as well as directly, then makes a single moment that is linear in the effect.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.rows import Rows
from bayesel.regression.classical import newton
from bayesel.regression.families import LINKS, Family
from bayesel.regression.index_source import IndexSource, residuals_at
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.span import Span, row_counts

_TOLERANCE = 1e-7
# Under separation each step divides some means by e. So many reach the tolerance, and stop short of rounding.
_MOST_STEPS = 25
_LEAST_REMAINDER = 1e-6  # A unit that alone determines a coefficient has a leverage of 1.
_SLIGHT_LEVERAGE = 0.01  # A cluster with less has lost at most this share of its residuals' variance.
_LEAST_RESIDUAL = 1e-3  # of the response's size, below which the separation is complete
_ROUNDING = 1e-12


@dataclass(frozen=True)
class NuisanceModel:
    """A fitted GLM with its canonical link. Its residuals and slopes are zero outside the rows fitted."""

    basis: Array  # the design, made orthonormal under the slopes
    means: Array
    mean_slopes: Array  # in the index, in every row
    residuals: Array
    slopes: Array
    is_limit: bool  # The coefficients are infinite, as when a level has no events.

    @staticmethod
    @np.errstate(all="ignore")
    def fitted(family: Family, span: Span, response: Array, intercept: Array) -> "NuisanceModel | None":
        """Return None if the means do not converge in every row, or if their limit leaves no residuals."""
        start = intercept * LINKS[family.link].index(span.weights @ response / span.weights.sum())
        if not np.isfinite(start).all():
            return None
        size, at_index = span.size_of(response), partial(residuals_at, family.residual, response)
        tolerance = _TOLERANCE * (size if family.is_linear else 1.0)
        theta, converged = newton(span, at_index, 0.0, start, tolerance, _MOST_STEPS)
        index, is_fitted = theta @ span.matrix, span.weights > 0
        means, (residuals, slopes) = family.mean(index), at_index(index)
        if not converged:
            later = family.mean(newton(span, at_index, 0.0, theta, tolerance, 1)[0] @ span.matrix)
            error = np.abs(np.append(later - means, span.coordinates(residuals))).max()
            if not (error < _TOLERANCE * size and span.size_of(residuals) > _LEAST_RESIDUAL * size):
                return None
        basis = Span(span.matrix, -slopes * span.weights).whitener @ span.matrix
        return NuisanceModel(basis, means, -slopes, residuals * is_fitted, -slopes * is_fitted, not converged)

    def loadings(self, by_index: Array, shares: Array) -> Array:
        """Return each row's effect, for a unit residual, on a mean whose terms have these slopes."""
        return (self.basis @ (shares * by_index)) @ self.basis

    def adjusted_residuals(self, shares: Array, rows: Rows) -> Array:
        """Undo the fit's shrinking of each row's or cluster's residuals, as Bell and McCaffrey (2002) do."""
        leverages = shares * self.slopes * np.square(self.basis).sum(axis=0)
        if rows.unit != "clusters":
            return self.residuals / _root_of_remainder(leverages / row_counts(rows, len(shares)))
        residuals = self.residuals.copy()
        # The leverages sum to the number of columns, so there are few such clusters.
        for k in np.flatnonzero(_cluster_sums(rows, leverages) > _SLIGHT_LEVERAGE):
            members = rows.members[rows.starts[k] : rows.stops[k]]
            basis, slopes = self.basis[:, members], self.slopes[members]
            sizes, directions = np.linalg.eigh((basis * shares[members] * slopes) @ basis.T)
            roots, rotated = _root_of_remainder(sizes), directions.T @ basis
            score = rotated @ (shares[members] * residuals[members])
            residuals[members] += slopes * ((score / (roots * (1 + roots))) @ rotated)
        return residuals


def _root_of_remainder(leverages: Array) -> Array:
    return np.sqrt(np.maximum(1 - leverages, _LEAST_REMAINDER))


def augmented(
    data: RegressionData, treated: Array, propensity: NuisanceModel, outcomes: list[NuisanceModel]
) -> tuple[float, Array, Array]:
    """Return the estimate, each row's influence on it, and the variance of that if the models are right."""
    shares, rows = data.shares, data.observations.rows
    terms, by_log_odds, influences, variances = np.zeros((4, len(shares)))
    for sign, in_arm, outcome in zip((-1, 1), (1 - treated, treated), outcomes, strict=True):
        chance = propensity.means if sign > 0 else 1 - propensity.means
        inverse = np.divide(1, chance, out=np.zeros(len(shares)), where=(in_arm > 0) & (shares > 0))
        terms += sign * (outcome.means + inverse * outcome.residuals)
        by_log_odds -= inverse * (1 - chance) * outcome.residuals
        loadings = inverse + outcome.loadings((1 - inverse) * outcome.mean_slopes, shares)
        influences += sign * (outcome.means + loadings * outcome.adjusted_residuals(shares, rows))
        variances += np.square(loadings) * outcome.slopes
    estimate = float(shares @ terms)
    influences += propensity.loadings(by_log_odds, shares) * propensity.residuals - estimate
    if data.span.size_of(influences) <= _ROUNDING * data.span.size_of(data.response):
        raise ValueError("the predictors and the treatment fit the outcome exactly, so it has no variance")
    return estimate, influences, variances


def effect_moment(data: RegressionData, estimate: float, influences: Array, variances: Array) -> IndexSource:
    """Return the moment ``influence - slope * (ate - estimate)``, whose slopes are shares of the variance.

    The calibration takes those for leverages, and so sees when a few rows or clusters carry an arm. It
    expects each unit's influence to have been shrunk by its leverage, so that much is put back.
    """
    shares, rows = data.shares, data.observations.rows
    slopes = variances / (shares @ variances)
    leverages = shares * slopes / row_counts(rows, len(shares))
    if rows.unit == "clusters":
        leverages[rows.members] = np.repeat(_cluster_sums(rows, leverages), rows.stops - rows.starts)
    influences = influences * _root_of_remainder(leverages)
    response = influences + slopes * (estimate - shares @ influences)
    ones = np.ones((1, len(shares)))
    return _EffectSource("gaussian_identity", slopes[None], ones, response, np.zeros(0), has_one_root=True)


class _EffectSource(IndexSource):
    """A linear moment whose slope is positive in every row, so that it is never weak."""

    def instrumented(self, dimension: int) -> list[int]:
        return []


def _cluster_sums(rows: Rows, values: Array) -> Array:
    return np.add.reduceat(values[rows.members], rows.starts)
