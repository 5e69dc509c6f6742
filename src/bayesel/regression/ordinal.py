"""Ordered categories, by cumulative links: P(y <= k) = F(cutpoint[k] - x @ beta)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_scaled, clear, flat, row_of
from bayesel.compiled.blocks import add_row_products, combine_rows
from bayesel.compiled.elementary import exp
from bayesel.compiled.jit import inlined, kernel
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Indices, Matrix, Struct, Vector
from bayesel.posterior.callbacks import Callbacks
from bayesel.posterior.rows import Integers
from bayesel.posterior.source import MomentBuffers, Source
from bayesel.regression import degeneracy
from bayesel.regression.concave_scores import NoRoot, moments_at, require_intercept, score_root
from bayesel.regression.families import LINKS, Family
from bayesel.regression.formula_model import Equations, FormulaModel
from bayesel.regression.priors import normal_priors
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.responses import categories_of
from bayesel.regression.separation import refuse_separation

_LINK_CODES = {"logit": 0, "probit": 1, "cloglog": 2, "loglog": 3}
Tails = tuple[float, float, float, float]  # F, 1 - F, the density, and its logarithm's slope


class _Ordinal(Struct):
    buffers: MomentBuffers
    link: int
    design: Matrix
    offset: Vector
    codes: Indices
    index: Vector
    # The second derivatives of each row's log probability, in its upper and its lower cutpoint.
    by_upper: Vector
    by_both: Vector
    by_lower: Vector


@inlined
def _logistic_tails(x: float) -> Tails:
    odds = exp(-abs(x))
    larger = 1.0 / (1.0 + odds)
    below, above = (larger, odds * larger) if x > 0.0 else (odds * larger, larger)
    return below, above, below * above, above - below


@kernel
def _normal_tails(x: float) -> Tails:
    tail = 0.5 * math.erfc(abs(x) / math.sqrt(2))
    below, above = (1.0 - tail, tail) if x > 0.0 else (tail, 1.0 - tail)
    return below, above, exp(-0.5 * x * x) / math.sqrt(2 * math.pi), -x


@kernel
def _extreme_value_tails(x: float) -> Tails:
    hazard = exp(min(x, 700.0))
    above = exp(-hazard)
    return -math.expm1(-hazard), above, hazard * above, 1.0 - hazard


@inlined
def _tails(link: int, x: float) -> Tails:
    if link == 0:
        return _logistic_tails(x)
    if link == 1:
        return _normal_tails(x)
    if link == 2:
        return _extreme_value_tails(x)
    above, below, density, bend = _extreme_value_tails(-x)
    return below, above, density, -bend


@routine
def _fill(model: _Ordinal) -> None:
    buffers, index, count = model.buffers, model.index, len(model.design)
    values, cutpoints = buffers.values, buffers.call.theta[count:]
    _combine(buffers.call.theta[:count], model.design, index)
    add_scaled(1.0, model.offset, index)
    clear(flat(values)[count * index.size :])
    is_valid = True
    for i in range(index.size):
        code = model.codes[i]
        upper = (
            _tails(model.link, cutpoints[code] - index[i]) if code < cutpoints.size else (1.0, 0.0, 0.0, 0.0)
        )
        lower = _tails(model.link, cutpoints[code - 1] - index[i]) if code else (0.0, 1.0, 0.0, 0.0)
        # The smaller tails keep their digits.
        probability = upper[0] - lower[0] if lower[0] < 0.5 else lower[1] - upper[1]
        is_valid &= probability > 0.0
        rise, fall = upper[2] / probability, lower[2] / probability
        if code < cutpoints.size:
            values[count + code, i] = rise
        if code:
            values[count + code - 1, i] = -fall
        index[i] = fall - rise
        model.by_upper[i], model.by_lower[i] = rise * (upper[3] - rise), -fall * (lower[3] + fall)
        model.by_both[i] = rise * fall
    for j in range(count):
        column, out = row_of(model.design, j), row_of(values, j)
        for i in range(index.size):
            out[i] = column[i] * index[i]
    buffers.is_impossible |= not is_valid


@routine
def _pull_back(model: _Ordinal) -> None:
    buffers, index, count = model.buffers, model.index, len(model.design)
    gradient, size = buffers.call.gradient, buffers.call.gradient.size
    for term in range(buffers.terms):
        direction, weights = row_of(buffers.by_moment, term), row_of(buffers.by_observation, term)
        _combine(direction[:count], model.design, index)
        for i in range(index.size):
            # An end category has no derivatives in the cutpoint that it lacks, so any other will do.
            above, below = min(count + model.codes[i], size - 1), max(count + model.codes[i] - 1, count)
            upper, lower = direction[above] - index[i], direction[below] - index[i]
            by_upper = weights[i] * (model.by_upper[i] * upper + model.by_both[i] * lower)
            by_lower = weights[i] * (model.by_both[i] * upper + model.by_lower[i] * lower)
            gradient[above] += by_upper
            gradient[below] += by_lower
            index[i] = -by_upper - by_lower
        add_row_products(model.design, 0, index, gradient[:count])


@kernel
def _combine(coefficients: Vector, design: Matrix, out: Vector) -> None:
    if coefficients.size:
        combine_rows(coefficients, design, 0, out)
    else:
        clear(out)


@dataclass(eq=False, repr=False)
class OrdinalSource(Source):
    """The score in the slopes and then the cutpoints. Every category from 0 up must occur in ``codes``."""

    link: str
    design: Array
    codes: Integers
    offset: Array
    # A log-concave density makes the log likelihood concave (Pratt 1981).
    has_gradient = is_smooth = has_one_root = is_defined_everywhere = True

    def __post_init__(self) -> None:
        self.rows, self.moments = len(self.codes), len(self.design) + int(self.codes.max())
        self.response = self.codes  # by which a table that was merely sorted is known

    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        index, by_upper, by_both, by_lower = np.empty((4, self.rows))
        model = _Ordinal(
            buffers=buffers,
            link=_LINK_CODES[self.link],
            design=self.design,
            offset=self.offset,
            codes=self.codes,
            index=index,
            by_upper=by_upper,
            by_both=by_both,
            by_lower=by_lower,
        )
        return _fill(model), _pull_back(model)

    def identity(self) -> Iterable[Any]:
        return ["ordinal", self.link, self.design, self.codes, self.offset]


class OrdinalModel(FormulaModel):
    """A cumulative link model, which predicts the probability of each of ``categories``."""

    family: Family
    categories: list[Any]

    def equations(self, data: RegressionData) -> Equations:
        require_intercept(data, "the cutpoints")
        codes, categories = categories_of(data, in_stated_order=True)
        source = OrdinalSource(self.family.link, data.design[1:], codes, data.offset)
        names = [*data.frame.names[1:], *(f"{lower}|{upper}" for lower, upper in pairwise(categories))]
        count, axes = len(source.design), _axes(data, len(categories) - 1)
        cutpoints = LINKS[self.family.link].index(np.bincount(codes, data.shares).cumsum()[:-1])
        centre = np.append(
            np.zeros(count), cutpoints + (data.shares @ data.offset if data.offset.size else 0)
        )
        try:
            estimate = score_root(source, data.shares, centre, axes, names)
        except NoRoot as fault:
            refuse_separation(
                replace(data, variables={"response": codes.astype(float)}), (0, len(categories) - 1)
            )
            raise ValueError(
                f"there is separation: {fault}, since the predictors tell some categories apart perfectly. "
                "Remove a predictor, or merge its levels or the response's"
            ) from None
        index = estimate[:count] @ source.design
        spread = max(data.span.size_of(index - data.shares @ index), 1.0)
        return Equations(
            source,
            estimate,
            normal_priors(centre, spread * np.linalg.norm(axes, axis=0)),
            names,
            (f"The categories of {data.frame.response_name} run {' < '.join(map(str, categories))}.",),
            {"categories": categories, "prediction_shape": (len(categories),)},
        )

    def check_estimate(self, data: RegressionData, equations: Equations) -> None:
        super().check_estimate(data, equations)
        if data.observations.rows.unit == "clusters":
            by_cutpoints = moments_at(equations.source, equations.estimate)[len(data.design) - 1 :]
            degeneracy.refuse_singleton_cluster(data, by_cutpoints.sum(axis=0))

    def predicted(self, theta: Array, design: Array, offset: Array) -> Array:
        count = len(design) - 1
        index = theta[:, :count] @ design[1:] + offset
        return np.diff(self.family.mean(theta[:, None, count:] - index[..., None]), prepend=0.0, append=1.0)


def _axes(data: RegressionData, cutpoints: int) -> Array:
    """Return orthonormal moves of the slopes, with the cutpoints following, and then of each cutpoint."""
    slopes = data.span.whitener[1:]
    following = np.repeat(-slopes[:, :1], cutpoints, axis=1)
    return np.block([[slopes[:, 1:], following], [np.zeros((cutpoints, len(slopes))), np.eye(cutpoints)]])
