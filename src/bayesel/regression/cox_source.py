"""Each row's part in the score of Cox's partial likelihood, in time proportional to the rows.

The events of one time are taken in steps. Efron's method has a step for each event, at which the rows that
fail then are still partly at risk. Breslow's has one step. With r the relative hazard, and with h the rise in
the baseline and m the risk set's mean of x at each step, a row's moments are Lin and Wei's (1989):

    event * (x - mean of m over its own steps) - r * sum of h * (x - m) over the steps at which it is at risk
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.algebra import clear, dot, row_of
from bayesel.compiled.blocks import add_row_products, combine_rows
from bayesel.compiled.elementary import exp
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Indices, Matrix, Struct, Vector
from bayesel.posterior.callbacks import Callbacks
from bayesel.posterior.rows import Integers
from bayesel.posterior.source import MomentBuffers, Source

# Counts can tie millions of events. Beyond this many, a step stands for several, as in the midpoint rule.
_MOST_STEPS = 1000
_ROUNDING = 1e-10  # Times this close are tied, since a difference of dates or ages is seldom exact.
_LEAST_RISK = 1e-280  # beside a greatest hazard of 1. Its reciprocal must not overflow.


@dataclass(frozen=True)
class RiskSets:
    """The times of events, in order within each stratum. Each stratum opens with a time that has none."""

    slots: Integers  # for each row, 2 t if it fails at time t, and 2 t + 1 if it is censored before the next
    first_steps: Integers  # of each time, and then the number of steps
    remaining: Array  # at each step, the part of that time's failing rows that is still at risk
    masses: Array  # at each step, the weight of the events

    @staticmethod
    def of(
        time: Array, event: Array, strata: Integers, weights: Array, counts: Array, ties: str
    ) -> "RiskSets":
        """Sort the rows into their slots. Every stratum from 0 up must occur."""
        distinct, ranks = np.unique(time, return_inverse=True)
        ranks = np.append(0, np.diff(distinct) > _ROUNDING * distinct[1:]).cumsum()[ranks]
        keys = strata * (len(distinct) + 1) + ranks + 1
        times = np.union1d(keys[event > 0], np.arange(strata.max() + 1) * (len(distinct) + 1))
        places = np.searchsorted(times, keys, side="right") - 1
        rows, tied, mass = (np.bincount(places, event * each, len(times)) for each in (1, counts, weights))
        most = np.maximum(rows, _MOST_STEPS) if ties == "efron" else 1
        steps = np.minimum(tied, most).astype(np.int64)
        first_steps, owner = np.append(0, steps.cumsum()), np.repeat(np.arange(len(times)), steps)
        middles = (np.arange(len(owner)) - first_steps[owner] + 0.5) / steps[owner]
        remaining = 1 - middles + 0.5 / tied[owner] if ties == "efron" else np.ones(len(owner))
        return RiskSets(2 * places + (event == 0), first_steps, remaining, mass[owner] / steps[owner])


class _Cox(Struct):
    buffers: MomentBuffers
    design: Matrix
    weights: Vector
    event: Vector
    is_compensated: Vector
    widening: float
    slots: Indices
    first_steps: Indices
    remaining: Vector
    masses: Vector
    hazards: Vector  # of each row, relative to the greatest
    risks: Vector  # the weighted sum of those at each step
    rises: Vector  # of the baseline at each step
    cumulative: Vector  # the baseline's rise while each row is at risk
    bins: Vector
    by_row: Matrix  # scratch
    by_step: Matrix


@kernel
def _bin(model: _Cox, values: Vector) -> None:
    bins, slots = model.bins, model.slots
    clear(bins)
    for i in range(slots.size):
        bins[slots[i]] += values[i]


@kernel
def _unbin(model: _Cox, out: Vector) -> None:
    bins, slots = model.bins, model.slots
    for i in range(slots.size):
        out[i] = bins[slots[i]]


@kernel
def _sum_at_risk(model: _Cox, values: Vector, out: Vector) -> None:
    """Sum the rows' values over the risk set of each step."""
    _bin(model, values)
    bins, first, remaining, later = model.bins, model.first_steps, model.remaining, 0.0
    for t in range(first.size - 2, -1, -1):
        later += bins[2 * t + 1]
        for k in range(first[t], first[t + 1]):
            out[k] = later + remaining[k] * bins[2 * t]
        later = later + bins[2 * t] if first[t] < first[t + 1] else 0.0


@kernel
def _accumulate(model: _Cox, values: Vector, out: Vector) -> None:
    """Sum the steps' values while each row is at risk. This is the transpose of `_sum_at_risk`."""
    bins, first, remaining, earlier = model.bins, model.first_steps, model.remaining, 0.0
    for t in range(first.size - 1):
        own = earlier = earlier if first[t] < first[t + 1] else 0.0
        for k in range(first[t], first[t + 1]):
            own += remaining[k] * values[k]
            earlier += values[k]
        bins[2 * t], bins[2 * t + 1] = own, earlier
    _unbin(model, out)


@kernel
def _mean_at_own_time(model: _Cox, values: Vector, out: Vector) -> None:
    """Average the steps' values over the time at which each row fails. A censored row gets zero."""
    bins, first = model.bins, model.first_steps
    for t in range(first.size - 1):
        total = 0.0
        for k in range(first[t], first[t + 1]):
            total += values[k]
        bins[2 * t], bins[2 * t + 1] = total / max(first[t + 1] - first[t], 1), 0.0
    _unbin(model, out)


@kernel
def _share_among_steps(model: _Cox, values: Vector, out: Vector) -> None:
    """Share the failing rows' values among their steps. This is the transpose of `_mean_at_own_time`."""
    _bin(model, values)
    bins, first = model.bins, model.first_steps
    for t in range(first.size - 1):
        for k in range(first[t], first[t + 1]):
            out[k] = bins[2 * t] / (first[t + 1] - first[t])


@kernel
def _multiply(left: Vector, right: Vector, out: Vector) -> None:
    for i in range(out.size):
        out[i] = left[i] * right[i]


@kernel
def _mean_at_risk(model: _Cox, column: Vector, scratch: Vector, out: Vector) -> None:
    weights, hazards, risks = model.weights, model.hazards, model.risks
    for i in range(column.size):
        scratch[i] = weights[i] * hazards[i] * column[i]
    _sum_at_risk(model, scratch, out)
    for k in range(out.size):
        out[k] /= risks[k]


@kernel
def _compensator(model: _Cox, column: Vector, means: Vector, scratch: Vector, out: Vector) -> None:
    """Set ``out`` to what each row was expected to add to the score of a column while it was at risk."""
    _multiply(model.rises, means, scratch)
    _accumulate(model, scratch, out)
    hazards, cumulative, is_compensated = model.hazards, model.cumulative, model.is_compensated
    for i in range(out.size):
        out[i] = is_compensated[i] * hazards[i] * (column[i] * cumulative[i] - out[i])


@kernel
def _set_baseline(model: _Cox) -> None:
    hazards, weighted, largest = model.hazards, row_of(model.by_row, 0), -math.inf
    combine_rows(model.buffers.call.theta, model.design, 0, hazards)
    for i in range(hazards.size):
        largest = max(largest, hazards[i])
    for i in range(hazards.size):
        hazards[i] = exp(hazards[i] - largest)
    _multiply(model.weights, hazards, weighted)
    _sum_at_risk(model, weighted, model.risks)
    for k in range(model.risks.size):
        model.buffers.is_impossible |= not model.risks[k] > _LEAST_RISK
        model.rises[k] = model.masses[k] / model.risks[k]
    _accumulate(model, model.rises, model.cumulative)


@routine
def _fill(model: _Cox) -> None:
    _set_baseline(model)
    expected, means, event = row_of(model.by_row, 0), row_of(model.by_step, 0), model.event
    for j in range(len(model.design)):
        column, out = row_of(model.design, j), row_of(model.buffers.values, j)
        _mean_at_risk(model, column, expected, means)
        _compensator(model, column, means, row_of(model.by_step, 1), expected)
        _mean_at_own_time(model, means, out)
        for i in range(out.size):
            out[i] = event[i] * column[i] - out[i] - expected[i]
        shift = (model.widening - 1.0) * dot(model.weights, out)
        for i in range(out.size):
            out[i] = model.widening * out[i] - shift


@routine
def _pull_back(model: _Cox) -> None:
    buffers, weights, hazards = model.buffers, model.weights, model.hazards
    column, by_index = row_of(model.by_row, 0), row_of(model.by_row, 1)
    with_column, alone = row_of(model.by_row, 2), row_of(model.by_row, 3)
    means, by_sums, by_risks = row_of(model.by_step, 0), row_of(model.by_step, 1), row_of(model.by_step, 2)
    for term in range(buffers.terms):
        by_observation = row_of(model.by_row, 4)
        _pull_back_widening(model, row_of(buffers.by_observation, term), by_observation)
        combine_rows(row_of(buffers.by_moment, term)[: len(model.design)], model.design, 0, column)
        _mean_at_risk(model, column, alone, means)
        _compensator(model, column, means, by_sums, by_index)
        _pull_back_to_steps(model, by_observation, column, means, by_sums, by_risks)
        _accumulate(model, by_sums, with_column)
        _accumulate(model, by_risks, alone)
        for i in range(column.size):
            through_steps = weights[i] * hazards[i] * (column[i] * with_column[i] + alone[i])
            by_index[i] = through_steps - by_observation[i] * by_index[i]
        add_row_products(model.design, 0, by_index, buffers.call.gradient)


@kernel
def _pull_back_widening(model: _Cox, by_widened: Vector, out: Vector) -> None:
    weights, total = model.weights, 0.0
    for i in range(out.size):
        total += by_widened[i]
    for i in range(out.size):
        out[i] = model.widening * by_widened[i] - (model.widening - 1.0) * total * weights[i]


@kernel
def _pull_back_to_steps(
    model: _Cox, by_observation: Vector, column: Vector, means: Vector, by_sums: Vector, by_risks: Vector
) -> None:
    """Find the derivatives in each step's sums over its risk set: of hazard times column, and of hazard."""
    products, own = row_of(model.by_row, 2), row_of(model.by_step, 3)
    _share_among_steps(model, by_observation, own)
    _multiply(by_observation, model.hazards, products)
    _multiply(products, model.is_compensated, products)
    _sum_at_risk(model, products, by_sums)
    _multiply(products, column, products)
    _sum_at_risk(model, products, by_risks)
    for k in range(means.size):
        by_mean = model.rises[k] * by_sums[k] - own[k]
        by_rise = means[k] * by_sums[k] - by_risks[k]
        by_sums[k] = by_mean / model.risks[k]
        by_risks[k] = -(model.rises[k] * by_rise + means[k] * by_mean) / model.risks[k]


@dataclass(eq=False, repr=False)
class CoxSource(Source):
    """The score residuals. Where ``is_compensated`` is 0 for a whole stratum, they are Schoenfeld's.

    Either way their mean under ``weights``, which sum to 1, is the score, since the compensators of a step
    sum to zero. Their distances from that mean are multiplied by ``widening``.
    """

    design: Array
    event: Array
    weights: Array
    is_compensated: Array
    widening: float
    risk_sets: RiskSets
    # The log partial likelihood is concave.
    has_gradient = is_smooth = has_one_root = is_defined_everywhere = True

    def __post_init__(self) -> None:
        self.moments, self.rows = self.design.shape
        self.response = self.risk_sets.slots // 2  # by which a table that was merely sorted is known

    @property
    def work_per_row(self) -> int:
        return 3 * (self.moments + 1)  # passes over the rows for each column, and for the baseline

    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        steps = len(self.risk_sets.masses)
        model = _Cox(
            buffers=buffers,
            design=self.design,
            weights=self.weights,
            event=self.event,
            is_compensated=self.is_compensated,
            widening=self.widening,
            **vars(self.risk_sets),
            hazards=np.empty(self.rows),
            risks=np.empty(steps),
            rises=np.empty(steps),
            cumulative=np.empty(self.rows),
            bins=np.empty(2 * len(self.risk_sets.first_steps)),
            by_row=np.empty((5, self.rows)),
            by_step=np.empty((4, steps)),
        )
        return _fill(model), _pull_back(model)

    def identity(self) -> Iterable[Any]:
        rows = self.design, self.weights, self.is_compensated
        return ["cox", self.widening, *rows, *vars(self.risk_sets).values()]
