"""Fits a generalised linear model with absorbed effects, by iteratively reweighted least squares."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from bayesel.arguments import Array
from bayesel.posterior.rows import Mask
from bayesel.regression.degeneracy import SeparatedRows
from bayesel.regression.effects import Demeaned, Effects
from bayesel.regression.families import LINKS, Family
from bayesel.regression.index_source import residuals_at
from bayesel.regression.model_frame import ModelFrame

_TOLERANCE = 1e-5  # of a step in the linear predictor. With a canonical link its square is left.
_MOST_STEPS = 200  # Separated rows take about 25, and a link that is not canonical converges only linearly.
_MOST_HALVINGS = 30  # A step that is cut to a billionth has failed.
# A row is separated if its mean is this near to its response at the end of the range, as a share of the
# way from the average, and its linear predictor still moves by the second number in each step.
_AT_BOUND, _DIVERGING = 1e-9, 0.05


@dataclass(frozen=True)
class WorkingRegression:
    """One step of Fisher scoring, from the linear predictor ``index``.

    The columns of ``fit`` are the design's but for the intercept, and then the working response.
    """

    frame: ModelFrame
    effects: Effects
    family: Family
    shares: Array
    index: Array
    weights: Array
    fit: Demeaned

    @staticmethod
    def first(frame: ModelFrame, effects: Effects, family: Family, shares: Array) -> "WorkingRegression":
        """Start from a mean halfway between each response and the average of its level."""
        y, factor = np.clip(frame.variables["response"], *family.bounds), max(effects.factors, key=np.max)
        averages = np.bincount(factor, shares * y) / np.bincount(factor, shares)
        index = LINKS[family.link].index((y + averages[factor]) / 2)
        weights, response = _weights_and_response(frame, family, index)
        fit = effects.demeaned([*frame.design[1:], response], shares * weights)
        return WorkingRegression(frame, effects, family, shares, index, weights, fit)

    def converged(self, kept: Mask) -> "WorkingRegression":
        """Return the last step, with coefficients for the columns that are ``kept``."""
        family, y = self.family, self.frame.variables["response"]
        unit = 1.0 if LINKS[family.link].is_unitless else np.sqrt(self.shares @ self.index**2)
        nearness = np.isin(y, family.bounds) * _AT_BOUND * np.abs(y - self.shares @ y)
        # The first linear predictor follows the response, so no step from it need improve the fit.
        current, must_improve = self, False
        for _ in range(_MOST_STEPS):
            step = current._step(kept)
            is_at_bound = np.abs(y - family.mean(current.index)) < nearness
            if (is_at_bound | (np.abs(step) <= _TOLERANCE * unit)).all():
                if (rows := is_at_bound & (np.abs(step) > _DIVERGING * unit)).any():
                    raise SeparatedRows(self.frame.rows.positions[rows], self.frame.cells.where(rows))
                return current
            length = current._step_length(step, must_improve)
            current, must_improve = current._at(current.index + length * step), must_improve or length == 1
        raise _no_root(family)

    def _at(self, index: Array) -> "WorkingRegression":
        weights, response = _weights_and_response(self.frame, self.family, index)
        columns = [*self.frame.design[1:], response]
        fit = self.effects.demeaned(columns, self.shares * weights, self.fit.effects)
        return replace(self, index=index, weights=weights, fit=fit)

    def _step(self, kept: Mask) -> Array:
        triangle, theta = self.fit.span.of(np.append(kept, True)).triangle, np.zeros(len(kept))
        theta[kept] = linalg.solve_triangular(triangle[:-1, :-1], triangle[:-1, -1], check_finite=False)
        effects = self.effects.on_rows(self.fit.effects[-1] - theta @ self.fit.effects[:-1])
        return theta @ self.frame.design[1:] + effects + self.frame.variables.get("offset", 0.0) - self.index

    def _step_length(self, step: Array, must_improve: bool) -> float:
        """A step is too long when a mean is invalid, or the slope along it has turned well downhill."""
        y, weighted = self.frame.variables["response"], self.shares * step
        least = -0.5 * weighted @ (step * self.weights) if must_improve else -np.inf
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            if (
                least
                < weighted @ residuals_at(self.family.residual, y, self.index + length * step)[0]
                < np.inf
            ):
                return float(length)
        raise _no_root(self.family)


def _weights_and_response(frame: ModelFrame, family: Family, index: Array) -> tuple[Array, Array]:
    y, offset = frame.variables["response"], frame.variables.get("offset", 0.0)
    if family.is_linear:
        return np.ones(len(y)), y - offset
    weights = np.maximum(-residuals_at(family.residual, family.mean(index), index)[1], np.finfo(float).tiny)
    response = index - offset + residuals_at(family.residual, y, index)[0] / weights
    if not np.isfinite(weights @ response):
        raise _no_root(family)
    return weights, response


def _no_root(family: Family) -> ValueError:
    return ValueError(
        f"no coefficients and effects were found that solve the equations with the {family.link} link, and "
        "give a valid mean in every row. Another link may suit the data better"
    )
