"""Polynomials for the textbook log likelihood, from a few passes over the rows and no solves.

Whiten the moments at the maximum, and let their totals be a + H(x, x) / 2, with a linear in x. To third order

    log L = -a'a / 2 - a'H(x, x) / 2 + a'S(x)a / 2 - K(a, a, a) / 3,

where S(x) is the change in the moments' cross products, and K holds their third moments. The dual's curvature
at the multiplier a / 3 changes by S(x) - 2 K(a) / 3, so a sweep for each coordinate gives the last two terms.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import permutations

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.polynomial import Polynomial, Spline
from bayesel.posterior.prior import flat_prior
from bayesel.profiles.index_slopes import index_slopes

# Totals that bend by less than this share of their change are linear but for rounding.
_LINEAR = 1e-7
# Knots of a spline, in the inverse sinh of standard errors. The last is thousands of those away.
_SPACING, _KNOTS_ON_A_SIDE = 0.25, 34


def stand_ins(model: MomentTarget) -> Iterator[Polynomial | Spline]:
    """Yield ever better and dearer stand-ins for the likelihood of a model that has been stretched."""
    expansion = _Expansion(model)
    if model.stretch and model.stretch.weak and expansion.axes.shape[1] == 1:
        # One instrumented slope may level off, which no polynomial does.
        if spline := expansion.spline():
            yield spline
    elif np.isfinite(expansion.linear_totals).all():
        yield expansion.quadratic
        if np.isfinite((cubic := expansion.cubic()).cubic).all():
            yield cubic


class _Expansion:
    """About the stretch's centre, along the axes by which it moves the parameters."""

    def __init__(self, model: MomentTarget) -> None:
        stretch = model.stretch
        assert stretch is not None
        prior = replace(flat_prior(len(model.names)), bounds=stretch.domain)
        self.model = model.replacing(source=model.solved_source, calibration=None)
        self.evaluator = self.model.evaluator(prior=prior)
        self.centre, self.axes = stretch.scales.centre, stretch.moves[:, stretch.moves.any(axis=0)]
        sizes = np.abs(stretch.factor).max(axis=1)
        self.inverse = np.ascontiguousarray(np.linalg.pinv(self.axes / sizes[:, None], rcond=0.0) / sizes)

    @cached_property
    def whitening(self) -> Array:
        whitening = self.evaluator.independent_moments(self.centre)[1]
        return whitening / math.sqrt(self.evaluator.inverse_temperature)

    def _totals(self, x: Array) -> Array:
        totals = self.evaluator.moment_totals(self.centre + self.axes @ x)
        return np.full(len(self.whitening), math.nan) if totals is None else self.whitening @ totals

    @cached_property
    def _here(self) -> Array:
        return self._totals(np.zeros(len(self.inverse)))

    @cached_property
    def _on_axes(self) -> tuple[Array, Array, Array]:
        """The totals at the centre, and a unit above and below it on each axis."""
        units = np.eye(self.axes.shape[1])
        above, below = (np.array([self._totals(sign * unit) for unit in units]) for sign in (1, -1))
        return self._here, above, below

    @cached_property
    def linear_totals(self) -> Array:
        """The matrix that gives ``a`` from 1 and x."""
        if slopes := index_slopes(self.model, self.evaluator, self.centre):
            return np.column_stack([self._here, self.whitening @ slopes.jacobian @ self.axes])
        here, above, below = self._on_axes
        return np.column_stack([here, 0.5 * (above - below).T])

    @cached_property
    def quadratic(self) -> Polynomial:
        form = -0.5 * self.linear_totals.T @ self.linear_totals
        return Polynomial(
            self.centre, self.inverse, form[0, 0], 2 * form[0, 1:], form[1:, 1:].copy(), np.zeros((0, 0))
        )

    def cubic(self) -> Polynomial:
        # A cubic form in 1 and x.
        form = 0.5 * self._curvature_changes()
        if not self._is_linear():
            form[:, 1:, 1:] -= 0.5 * np.tensordot(self.linear_totals, self._second_differences(), (0, 2))
        form = np.mean([form.transpose(order) for order in permutations(range(3))], axis=0)
        start = self.quadratic
        return replace(
            start,
            constant=start.constant + form[0, 0, 0],
            linear=start.linear + 3 * form[0, 0, 1:],
            quadratic=start.quadratic + 3 * form[0, 1:, 1:],
            cubic=_packed(form[1:, 1:, 1:]),
        )

    def _curvature_changes(self) -> Array:
        multipliers, curvature = self.whitening.T @ self.linear_totals, self.evaluator.dual_curvature
        points = np.vstack([self.centre, self.centre + self.axes.T])
        here = curvature(self.centre, 0 * multipliers[:, 0])
        changes = (curvature(point, own / 3) - here for point, own in zip(points, multipliers.T, strict=True))
        return np.array([multipliers.T @ change @ multipliers for change in changes])

    def _is_linear(self) -> bool:
        x = np.random.default_rng(0).standard_normal((len(self.inverse),))
        bend = self._totals(x) + self._totals(-x) - 2 * self._here
        return bool(np.linalg.norm(bend) < _LINEAR * np.linalg.norm(self.linear_totals))

    def _second_differences(self) -> Array:
        here, above, below = self._on_axes
        units: Array = np.eye(self.axes.shape[1])
        second = np.empty((len(units), len(units), here.size))
        for j, unit in enumerate(units):
            second[j, j] = above[j] + below[j] - 2 * here
            for k in range(j):
                second[j, k] = second[k, j] = self._totals(unit + units[k]) - above[j] - above[k] + here
        return second

    def spline(self) -> Spline | None:
        from scipy.interpolate import CubicSpline

        knots = _SPACING * np.arange(-_KNOTS_ON_A_SIDE, _KNOTS_ON_A_SIDE + 1)
        values = self.evaluator.values(self.centre + np.outer(np.sinh(knots), self.axes))
        if not np.isfinite(values).all():
            return None
        pieces = CubicSpline(knots, values / self.evaluator.inverse_temperature).c.T.copy()
        return Spline(self.centre, self.inverse, 0.0, _SPACING, pieces)


def _packed(symmetric: Array) -> Array:
    """Return the coefficients of the distinct products, as `Polynomial` holds them."""
    i, (j, k) = np.arange(len(symmetric))[:, None], np.tril_indices(len(symmetric))
    orderings = np.select([j > i, k == i, (j == i) | (k == j)], [0, 1, 3], 6)
    return np.ascontiguousarray(orderings * symmetric[:, j, k])
