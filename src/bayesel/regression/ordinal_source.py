"""Each row's score in a cumulative link model.

The score of a rare category's rows is about one over the gap between its cutpoints, so one Newton step
without such a row overshoots, and the jackknife would widen every interval. The score in each gap is
therefore multiplied by the gap over its estimate. That mixes the moments, and leaves the likelihood as it is.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_scaled, clear, dot, row_of
from bayesel.compiled.blocks import add_row_products, combine_rows
from bayesel.compiled.elementary import exp
from bayesel.compiled.jit import inlined, kernel
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Indices, Matrix, Struct, Vector
from bayesel.posterior.callbacks import Callbacks
from bayesel.posterior.rows import Integers
from bayesel.posterior.source import MomentBuffers, Source

_LINK_CODES = {"logit": 0, "probit": 1, "cloglog": 2, "loglog": 3}
_LARGEST_EXPONENT = 700.0  # short of overflow
Tails = tuple[float, float, float, float]  # F, 1 - F, the density, and its logarithm's slope


class _Ordinal(Struct):
    buffers: MomentBuffers
    link: int
    design: Matrix
    offset: Vector
    codes: Indices
    estimated_gaps: Vector  # below each cutpoint, or zero where the score is to stay as it is
    index: Vector
    direction: Vector  # scratch, by cutpoint
    # The slope of each row's log probability in its upper cutpoint, and minus that in its lower one.
    rises: Vector
    falls: Vector
    # Its second derivatives in the two.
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
    hazard = exp(min(x, _LARGEST_EXPONENT))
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


@inlined
def _gap_ratio(model: _Ordinal, cutpoints: Vector, k: int) -> float:
    return (cutpoints[k] - cutpoints[k - 1]) / model.estimated_gaps[k] if model.estimated_gaps[k] else 1.0


@kernel
def _gap_scores(model: _Ordinal, k: int, own: float, following: float, out: Vector) -> None:
    """Set ``out`` to a multiple of each row's score in the gap below cutpoint k, less one of the next gap's.

    A gap's score is that of a move of all the cutpoints above it.
    """
    codes, rises, falls = model.codes, model.rises, model.falls
    for i in range(out.size):
        on_rise = own * (codes[i] >= k) - following * (codes[i] > k)
        out[i] = on_rise * rises[i] - (own * (codes[i] > k) - following * (codes[i] > k + 1)) * falls[i]


@routine
def _fill(model: _Ordinal) -> None:
    buffers, index, count = model.buffers, model.index, len(model.design)
    values, cutpoints = buffers.values, buffers.call.theta[count:]
    _combine(buffers.call.theta[:count], model.design, index)
    add_scaled(1.0, model.offset, index)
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
        model.rises[i], model.falls[i], index[i] = rise, fall, fall - rise
        model.by_upper[i], model.by_lower[i] = rise * (upper[3] - rise), -fall * (lower[3] + fall)
        model.by_both[i] = rise * fall
    for j in range(count):
        column, out = row_of(model.design, j), row_of(values, j)
        for i in range(index.size):
            out[i] = column[i] * index[i]
    for k in range(cutpoints.size):
        following = _gap_ratio(model, cutpoints, k + 1) if k + 1 < cutpoints.size else 0.0
        _gap_scores(model, k, _gap_ratio(model, cutpoints, k), following, row_of(values, count + k))
    buffers.is_impossible |= not is_valid


@routine
def _pull_back(model: _Ordinal) -> None:
    buffers, index, count = model.buffers, model.index, len(model.design)
    gradient, direction = buffers.call.gradient[count:], model.direction
    for term in range(buffers.terms):
        by_moment, weights = row_of(buffers.by_moment, term), row_of(buffers.by_observation, term)
        _pull_back_gaps(model, by_moment[count:], weights, gradient)
        _combine(by_moment[:count], model.design, index)
        for i in range(index.size):
            # An end category has no derivatives in the cutpoint that it lacks, so any other will do.
            above, below = min(model.codes[i], gradient.size - 1), max(model.codes[i] - 1, 0)
            upper, lower = direction[above] - index[i], direction[below] - index[i]
            by_upper = weights[i] * (model.by_upper[i] * upper + model.by_both[i] * lower)
            by_lower = weights[i] * (model.by_both[i] * upper + model.by_lower[i] * lower)
            gradient[above] += by_upper
            gradient[below] += by_lower
            index[i] = -by_upper - by_lower
        add_row_products(model.design, 0, index, buffers.call.gradient[:count])


@kernel
def _pull_back_gaps(model: _Ordinal, by_moment: Vector, weights: Vector, gradient: Vector) -> None:
    """Add the gradient through the gaps' ratios, and set ``direction`` to the slope in the plain scores."""
    cutpoints = model.buffers.call.theta[len(model.design) :]
    model.direction[0] = by_moment[0]
    for k in range(1, cutpoints.size):
        by_gap_score = by_moment[k] - by_moment[k - 1]
        model.direction[k] = model.direction[k - 1] + by_gap_score * _gap_ratio(model, cutpoints, k)
        if model.estimated_gaps[k]:
            _gap_scores(model, k, by_gap_score / model.estimated_gaps[k], 0.0, model.index)
            by_gap = dot(weights, model.index)
            gradient[k] += by_gap
            gradient[k - 1] -= by_gap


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
    estimated_gaps: Array
    # A log-concave density makes the log likelihood concave (Pratt 1981).
    has_gradient = is_smooth = has_one_root = is_defined_everywhere = True

    def __post_init__(self) -> None:
        self.rows, self.moments = len(self.codes), len(self.design) + int(self.codes.max())
        self.response = self.codes  # by which a table that was merely sorted is known

    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        index, rises, falls, by_upper, by_both, by_lower = np.empty((6, self.rows))
        model = _Ordinal(
            buffers=buffers,
            link=_LINK_CODES[self.link],
            design=self.design,
            offset=self.offset,
            codes=self.codes,
            estimated_gaps=self.estimated_gaps,
            index=index,
            direction=np.empty(self.estimated_gaps.size),
            rises=rises,
            falls=falls,
            by_upper=by_upper,
            by_both=by_both,
            by_lower=by_lower,
        )
        return _fill(model), _pull_back(model)

    def identity(self) -> Iterable[Any]:
        return ["ordinal", self.link, self.design, self.codes, self.offset]
