"""The moments of a mixed model: the normal scores of each group, with their weights held at REML's.

With the weights held they are linear, and they average to zero whatever the distribution. docs/method.md has
the formulas. The parameters are the coefficients, the entries of the effects' covariance, and any variance
of the errors.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesel.arguments import Array
from bayesel.limits import require_memory
from bayesel.posterior.rows import Integers, Mask
from bayesel.regression.grouped_rows import cross_products, totals
from bayesel.regression.linear_source import LinearSource
from bayesel.regression.reml import Reml

# A variance of zero is moved this many standard errors into its range, to leave room for differences.
_OFF_THE_BOUND = 0.005
_NO_INFORMATION = 1e-8  # as a share of what there would be with no other parameters


@dataclass(frozen=True)
class Scores:
    """Some moments at their root, (group, moment), and minus their slopes, (group, moment, parameter)."""

    values: Array
    information: Array


def covariance_entries(may_covary: Mask) -> tuple[Integers, Integers]:
    """Return the places of the parameters in the effects' covariance: the variances, and then the rest."""
    first, second = np.nonzero(np.triu(may_covary, 1))
    diagonal = np.arange(len(may_covary))
    return np.append(diagonal, first), np.append(diagonal, second)


class MixedMoments:
    """The scores of a fit whose rows were given orthonormal predictors, in units of the errors' variance.

    Attributes
    ----------
    components : ndarray
        The estimates of the variance components.
    reaches : ndarray
        For each variance, about its sum with the sampling variance of one group's effect. On a log scale
        from so far below the estimate, the likelihood is nearly symmetric.
    """

    def __init__(self, found: Reml, may_covary: Mask, has_known_errors: bool) -> None:
        fit, self.error_variance = found.working, found.estimate.error_variance
        self.fit, self.rows, self.has_known_errors = fit, fit.rows, has_known_errors
        width = len(fit.coefficients)
        require_memory(32 * self.rows.count * width**2, f"{width} coefficients in {self.rows.count:,} groups")
        first, second = covariance_entries(may_covary)
        self._shapes = self._component_shapes(first, second)
        self._within = cross_products(self.rows.codes, self.rows.within, self.rows.within)
        self.of_coefficients = self._coefficient_scores()
        self.of_components, expected = self._component_scores()
        last = [] if has_known_errors else [1.0]
        estimates, working = (
            self.error_variance * np.append(each.ratio[first, second], last) for each in (found.estimate, fit)
        )
        self.is_variance = np.append(first == second, np.array(last, bool))
        information = self.of_components.information.sum(axis=0)
        inverse = np.linalg.inv(information)
        reaches = self.error_variance * expected * np.sqrt(inverse.diagonal() / information.diagonal())
        self.reaches = reaches - (working - estimates)
        errors = np.linalg.norm(self.of_components.values @ inverse, axis=0)
        least = np.where(self.is_variance, _OFF_THE_BOUND * errors, -math.inf)
        self.components = np.maximum(estimates, least)
        self.is_zero = self.components == least

    def _component_shapes(self, first: Integers, second: Integers) -> Array:
        """Return the derivative of each group's covariance in each component, on its bases."""
        columns = self.fit.loadings.mT
        shapes = columns[:, first, :, None] * columns[:, second, None, :]
        shapes = shapes + (first != second)[:, None, None] * shapes.mT
        if self.has_known_errors:
            return shapes
        identity = np.broadcast_to(np.eye(columns.shape[1]), shapes[:, :1].shape)
        return np.concatenate([shapes, identity], axis=1)

    def _coefficient_scores(self) -> Scores:
        products = self._within[:, :-1] + self.fit.weighted_design.mT @ self.rows.between
        return Scores(products @ self.fit.to_residual, products[:, :, :-1])

    def _component_scores(self) -> tuple[Scores, Array]:
        """Return the scores, and the totals that their squares would have if nothing had been fitted."""
        fit, shapes, residuals = self.fit, self._shapes, self.fit.weighted_residuals
        squares = np.einsum("gi,gkij,gj->gk", residuals, shapes, residuals)
        spare = self.rows.sizes - shapes.shape[-1]
        leverages = np.einsum("gij,ij->g", self._within[:, :-1, :-1], fit.covariance)
        unfitted, information = self._traces(fit.precisions, spare)
        expected, remaining = self._traces(fit.residual_precisions(), spare - leverages)
        if not self.has_known_errors:
            squares[:, -1] += self._within @ fit.to_residual @ fit.to_residual
        sizes = information.diagonal(axis1=1, axis2=2)
        scales = np.sqrt(sizes.sum(axis=0))
        remaining = remaining.sum(axis=0) / np.outer(scales, scales)
        _require_identified(remaining)
        _require_scatter(
            squares[:, : shapes.shape[-1]], self.error_variance * expected[:, : shapes.shape[-1]]
        )
        # The total is zero already, unless the estimate is singular or the weights are not its own.
        values = squares - self.error_variance * expected
        values -= sizes * values.sum(axis=0) / scales**2
        # Where fitting leaves a share s of the degrees of freedom, it shrinks the squares by s and the
        # information by s too. The diagonal of `remaining` is the square of s.
        left = np.sqrt(remaining.diagonal())
        normal = self.error_variance * scales * np.sqrt(2 / left)
        values = self._steadied(values / left**1.5, normal)
        return Scores(values, information), unfitted.sum(axis=0)

    def _steadied(self, values: Array, normal: Array) -> Array:
        """Return the components' scores with less trust in third and fourth moments, which few groups miss.

        They are given at least the ``normal`` length. They are also made orthogonal to the coefficients'
        scores, or a variance's prior or bound would move the coefficients along a chance correlation.
        """
        lengths, others = np.maximum(np.linalg.norm(values, axis=0), normal), self.of_coefficients.values
        if len(values) > others.shape[1] + values.shape[1]:
            values = values - others @ np.linalg.lstsq(others, values)[0]
        return values * lengths / np.linalg.norm(values, axis=0)

    def _traces(self, precisions: Array, within: Array) -> tuple[Array, Array]:
        """Return the traces of the precision times each shape, and of the products of two of those."""
        products = precisions[:, None] @ self._shapes
        first, second = (
            np.einsum("gkii->gk", products).copy(),
            np.einsum("gkij,glji->gkl", products, products),
        )
        if not self.has_known_errors:
            first[:, -1] += within
            second[:, -1, -1] += within
        return first, second

    def weighted_residuals(self) -> Array:
        """Return what multiplies each row of the design in the coefficients' moments."""
        between = self.rows.on_rows(self.fit.weighted_residuals[:, :, None])[:, 0]
        return between + self.rows.within @ self.fit.to_residual

    def _row_scores(self) -> Array:
        """Return parts of the scores that are uncorrelated between rows, from whitened residuals."""
        squares, axes = np.linalg.eigh(self.fit.precisions)
        roots = axes * np.sqrt(squares)[:, None] @ axes.mT
        white = self.rows.within + self.rows.on_rows(roots @ self.rows.between)
        residuals = white @ self.fit.to_residual
        shaped = self.rows.on_rows(
            roots @ np.einsum("gkij,gj->gik", self._shapes, self.fit.weighted_residuals)
        )
        if not self.has_known_errors:
            shaped[:, -1] += self.rows.within @ self.fit.to_residual
        return np.hstack([white[:, :-1], shaped]) * residuals[:, None]

    def source(self, estimate: Array, to_white: Array, parts: Integers) -> LinearSource:
        """Return the moments of each part of a group, given the part that each row is in.

        The predictors are the orthonormal ones times ``to_white``, and have the coefficients ``estimate``.
        """
        groups = np.empty(parts.max() + 1, np.int64)
        groups[parts] = self.rows.codes
        shares = (np.bincount(parts) / np.bincount(self.rows.codes)[groups])[:, None]
        values = shares * np.hstack([self.of_coefficients.values, self.of_components.values])[groups]
        if groups.size > self.rows.count:
            by_row = self._row_scores()
            values += totals(parts, by_row) - shares * totals(self.rows.codes, by_row)[groups]
        width = len(estimate)
        values[:, :width] = values[:, :width] @ to_white
        blocks = to_white.T @ self.of_coefficients.information @ to_white, self.of_components.information
        slopes = np.hstack([block.reshape(len(block), -1) for block in blocks])[groups] * -shares
        places = [np.indices(block.shape[1:]).reshape(2, -1) for block in blocks]
        of_moment, in_parameter = np.hstack([places[0], width + places[1]])
        ends = np.where(self.is_variance, np.minimum(self.components - self.reaches, 0.0), -math.inf)
        return LinearSource(
            np.append(estimate, self.components),
            np.ascontiguousarray(values.T),
            np.ascontiguousarray(slopes.T),
            of_moment,
            in_parameter,
            np.append(np.full(width, -math.inf), ends),
        )


def _require_scatter(squares: Array, expected: Array) -> None:
    if (squares.sum(axis=0) < _NO_INFORMATION**2 * expected.sum(axis=0)).any():
        raise ValueError(
            "the groups' own coefficients are exactly equal, without even the scatter of chance, as when the "
            "response was centred within groups. Use glm"
        )


def _require_identified(information: Array) -> None:
    if not np.linalg.eigvalsh(information)[0] > _NO_INFORMATION:
        raise ValueError(
            "the variances of the random effects are not identified. Either the fixed terms already give "
            "each group its own coefficient, or a random slope is on something that never varies within a "
            "group. Remove that term"
        )
