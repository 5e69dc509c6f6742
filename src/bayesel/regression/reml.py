"""The restricted maximum likelihood estimate of a mixed model, which sets the weights of its moments."""

import math
from dataclasses import dataclass

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.posterior.rows import Mask
from bayesel.regression.grouped_rows import GroupedRows

_TOLERANCE = 1e-3  # standard errors
_NO_WEIGHT = 1e-12  # as a share of the largest
_MOST_ROUNDS, _STEPS_IN_A_ROUND = 12, 60
# The slope vanishes where a root is zero, and the optimiser's first step has length 1.
_STARTING_ROOT = 0.7
# The weights must spread what is known of each variance over this many groups, or this share of them all.
_EFFECTIVE_GROUPS, _EFFECTIVE_SHARE = 5.0, 0.8
_ADDED_SHARES = 2.0 ** np.arange(-12, 3)  # of a typical group's variance


class WeightedFit:
    """Generalised least squares, when the effects' covariance is ``ratio`` times the errors' variance.

    Attributes
    ----------
    precisions : ndarray
        For each group, the inverse covariance of its coordinates on the bases, if the errors' variance is 1.
    covariance : ndarray
        Of the coefficients, likewise.
    deviance : float
        Minus twice the restricted normal log likelihood, up to a constant.
    """

    def __init__(self, rows: GroupedRows, loadings: Array, ratio: Array, has_known_errors: bool) -> None:
        self.rows, self.loadings, self.ratio = rows, loadings, ratio
        variances = np.eye(len(ratio)) + loadings @ ratio @ loadings.mT
        self.precisions = np.asarray(np.linalg.inv(variances), float)
        weighted, width = self.precisions @ rows.between, rows.between.shape[2]
        products = rows.within_products + rows.between.reshape(-1, width).T @ weighted.reshape(-1, width)
        self.covariance = np.asarray(np.linalg.inv(products[:-1, :-1]), float)
        self.coefficients = self.covariance @ products[:-1, -1]
        self.to_residual = np.append(-self.coefficients, 1.0)
        self.weighted_design, self.weighted_residuals = weighted[:, :, :-1], weighted @ self.to_residual
        squares, degrees = self.to_residual @ products @ self.to_residual, rows.sizes.sum() - width + 1
        self.error_variance = 1.0 if has_known_errors else squares / degrees
        self.deviance = (
            np.linalg.slogdet(variances)[1].sum()
            - np.linalg.slogdet(self.covariance)[1]
            + (squares if has_known_errors else degrees * np.log(squares))
        )

    def effect_precisions(self) -> Array:
        """Return the inverse covariance of each group's effects together with their sampling errors."""
        return self.loadings.mT @ self.precisions @ self.loadings

    def residual_precisions(self) -> Array:
        """Return the covariance of each group's weighted residuals, which fitting has made smaller."""
        return self.precisions - self.weighted_design @ self.covariance @ self.weighted_design.mT

    def slope(self) -> Array:
        """Return the derivative of the deviance in the ratio."""
        scores = np.einsum("gj,gjk->gk", self.weighted_residuals, self.loadings)
        expected = (self.loadings.mT @ self.residual_precisions() @ self.loadings).sum(axis=0)
        return expected - scores.T @ scores / self.error_variance


@dataclass(frozen=True)
class Reml:
    """Fits whose effects are coordinates on ``basis``, in which their estimates are uncorrelated.

    The basis is upper triangular with ones on its diagonal, so the last effect is the formula's own.
    """

    estimate: WeightedFit
    working: WeightedFit  # whose weights the moments have
    basis: Array


def reml(rows: GroupedRows, may_covary: Mask, has_known_errors: bool) -> Reml:
    """Return the estimate, whose covariance may be singular. Each round starts from better scales."""
    size = len(may_covary)
    fit, basis = WeightedFit(rows, rows.loadings, np.zeros((size, size)), has_known_errors), np.eye(size)
    for _ in range(_MOST_ROUNDS):
        basis = basis @ _natural_axes(fit, may_covary)
        fit = _minimised(rows, rows.loadings @ basis, may_covary, has_known_errors)
        axes = _natural_axes(fit, may_covary)
        if _is_minimum(_on_axes(fit, axes, has_known_errors), may_covary):
            basis = basis @ axes
            units = basis.diagonal()
            fit = _on_axes(fit, axes / units, has_known_errors)
            return Reml(fit, _evened(fit, has_known_errors), basis / units)
    raise EstimationError(
        "the variances of the random effects could not be estimated. Remove a random slope, or write || "
        "for effects that are uncorrelated"
    )


def _evened(fit: WeightedFit, has_known_errors: bool) -> WeightedFit:
    """Return the fit itself, or one with larger variances if it would rest on a few very precise groups.

    That happens when a spread is estimated near zero. Those groups could not show their own errors, and would
    not deserve their weight if the spread were a little larger.
    """
    weights = fit.effect_precisions().diagonal(axis1=1, axis2=2)
    informed = [column[column > _NO_WEIGHT * column.max()] for column in weights.T]
    wanted = np.minimum(_EFFECTIVE_GROUPS, [_EFFECTIVE_SHARE * column.size for column in informed])
    typical, added, working = np.array([1 / np.median(column) for column in informed]), 0 * wanted, fit
    for share in _ADDED_SHARES:
        information = working.effect_precisions().diagonal(axis1=1, axis2=2) ** 2
        is_uneven = information.sum(axis=0) ** 2 < wanted * np.square(information).sum(axis=0)
        if not is_uneven.any():
            break
        added = np.where(is_uneven, share * typical, added)
        working = WeightedFit(fit.rows, fit.loadings, fit.ratio + np.diag(added), has_known_errors)
    return working


def _natural_axes(fit: WeightedFit, may_covary: Mask) -> Array:
    """Return axes on which a typical group's effects, with their errors, have the identity as covariance."""
    precision = fit.effect_precisions().mean(axis=0)
    return np.triu(np.linalg.inv(np.linalg.cholesky(precision * may_covary)).T)


def _on_axes(fit: WeightedFit, axes: Array, has_known_errors: bool) -> WeightedFit:
    inverse = np.linalg.inv(axes)
    return WeightedFit(fit.rows, fit.loadings @ axes, inverse @ fit.ratio @ inverse.T, has_known_errors)


def _minimised(rows: GroupedRows, loadings: Array, may_covary: Mask, has_known_errors: bool) -> WeightedFit:
    from scipy import optimize

    is_free, root = np.tril(may_covary), _STARTING_ROOT * np.eye(len(may_covary))

    def fit_at(entries: Array) -> WeightedFit:
        root[is_free] = entries
        return WeightedFit(rows, loadings, root @ root.T, has_known_errors)

    def objective(entries: Array) -> tuple[float, Array]:
        fit = fit_at(entries)
        return fit.deviance / rows.count, 2 * (fit.slope() @ root)[is_free] / rows.count

    options = {"maxiter": _STEPS_IN_A_ROUND, "ftol": 0.0, "gtol": _TOLERANCE**2}
    return fit_at(optimize.minimize(objective, root[is_free], jac=True, method="L-BFGS-B", options=options).x)


def _is_minimum(fit: WeightedFit, may_covary: Mask) -> bool:
    """Say whether no covariance nearby is better, for a fit on its natural axes."""
    slope = fit.slope() * may_covary / math.sqrt(fit.rows.count)
    return bool(np.linalg.eigvalsh(slope)[0] > -_TOLERANCE and np.abs(slope @ fit.ratio).max() < _TOLERANCE)
