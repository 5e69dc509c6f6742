"""Damped Newton's method on the dual objective, with a proof for each outcome.

Solved: the decrement is far below 1, which for a self-concordant objective shows that a maximum
exists and that the weights meet the moments. Outside the hull: a direction was found along which
no observation is negative. Anything else is reported as not converged.
"""

import math

from bayesel.compiled.algebra import add_scaled, cholesky, clear, copy, dot, solve_cholesky
from bayesel.compiled.blocks import BLOCK
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import run
from bayesel.likelihood.basis import begin_basis, measure_columns, pad_dropped, touches_face, whiten
from bayesel.likelihood.dual import (
    BELOW_FLOOR,
    NOT_CONVERGED,
    OUTSIDE_HULL,
    SOLVED,
    UNDEFINED,
    Dual,
    active_objective,
)
from bayesel.likelihood.sweep import sweep

# Limits that only end a solve that is failing. Near the hull's edge a step may only double a margin.
_MAX_STEPS, _MAX_HALVINGS, _MAX_WHITENINGS = 400, 100, 6
# A Cholesky pivot below this part of its diagonal has lost half of its digits.
_SMALLEST_PIVOT = 1e-8
# A curvature beyond this, or its inverse, is too close to overflow.
_LARGEST_CURVATURE = 1e200
# The curvature is the dearest part of a sweep. It is kept after a step that hardly changes it: one whose
# decrement is below these parts of the count, and of the last decrement.
_SHORT_STEP, _FAST_CONVERGENCE = 1e-3, 0.02
# A decrement this small, which an exact Newton step leaves above this part of itself, is rounding error.
_TINY_DECREMENT, _STALLED = 1e-13, 0.9
# Armijo's condition: a step must gain this part of what it promised, less the objective's rounding error.
_SUFFICIENT_GAIN = 0.05
_RELATIVE_ROUNDING, _ROUNDING_PER_ROW = 1e-11, 1e-15


@kernel
def maximise(dual: Dual) -> int:
    """Maximise the objective from the guess in ``multiplier``, and return the outcome."""
    status = begin(dual)
    previous = math.inf
    for _ in range(_MAX_STEPS if status == SOLVED else 0):
        if _separated(dual):
            return OUTSIDE_HULL
        solve_cholesky(dual.lower, dual.slope, dual.step)
        dual.upper_bound, dual.is_accurate = -dual.objective_value, True
        run(active_objective(dual).review)
        if dual.upper_bound < dual.floor:
            return BELOW_FLOOR
        decrement = dot(dual.slope, dual.step)
        if _converged(dual, decrement, previous):
            add_scaled(1.0, dual.step, dual.point)
            dual.objective_value += 0.5 * decrement
            return SOLVED
        is_short = decrement < min(_SHORT_STEP * dual.total_count, _FAST_CONVERGENCE * previous)
        dual.wants_curvature = not is_short or dual.values.size <= BLOCK
        previous = decrement
        if not _advance(dual, decrement) or (dual.wants_curvature and not factorise(dual)):
            return OUTSIDE_HULL if _separated(dual) else NOT_CONVERGED
    return NOT_CONVERGED if status == SOLVED else status


@kernel
def begin(dual: Dual) -> int:
    """Sweep and factorise at the guess, or at zero if the guess is poor. Find the rank if it is in doubt."""
    dual.rebased, dual.wants_curvature = False, True
    copy(dual.multiplier, dual.point)
    is_guess = dot(dual.point, dual.point) != 0.0
    sweep(dual)
    if dual.objective_value > -1.0 and not dual.infeasible_margins and _well_conditioned(dual):
        return SOLVED
    clear(dual.point)
    if is_guess:
        sweep(dual)
        if _well_conditioned(dual):
            return SOLVED
    if not measure_columns(dual):
        return UNDEFINED
    begin_basis(dual)
    for attempt in range(_MAX_WHITENINGS):
        sweep(dual)
        pad_dropped(dual)
        if attempt > 1 and _well_conditioned(dual):
            return SOLVED
        whiten(dual, True)
    return NOT_CONVERGED


@kernel
def factorise(dual: Dual) -> bool:
    """Factorise the curvature of the last sweep, in a new basis if it has become ill conditioned."""
    for _ in range(_MAX_WHITENINGS):
        if _well_conditioned(dual):
            return True
        if dual.rebased:
            whiten(dual, False)
        else:
            measure_columns(dual)
            begin_basis(dual)
        sweep(dual)
    return False


@kernel
def _well_conditioned(dual: Dual) -> bool:
    pad_dropped(dual)
    for j in range(dual.point.size):
        if not 1 / _LARGEST_CURVATURE < dual.curvature[j, j] < _LARGEST_CURVATURE:
            return False
    return cholesky(dual.curvature, dual.lower, _SMALLEST_PIVOT)


@kernel
def _separated(dual: Dual) -> bool:
    if dual.adjustment:
        return False
    if dual.positive_margins and not dual.negative_margins:
        return True
    return dual.extreme_margins > 0 and active_objective(dual).is_self_concordant and touches_face(dual)


@kernel
def _converged(dual: Dual, decrement: float, previous: float) -> bool:
    at_rounding_error = (
        previous < _TINY_DECREMENT and decrement > _STALLED * previous and dual.wants_curvature
    )
    return (
        dual.is_accurate
        and not dual.infeasible_margins
        and (decrement <= dual.tolerance or at_rounding_error)
    )


@kernel
def _advance(dual: Dual, decrement: float) -> bool:
    """Move along ``step``, halving it until the objective gains a fair part of what was promised."""
    value = dual.objective_value
    lowest = value - _RELATIVE_ROUNDING * (1.0 + abs(value)) - _ROUNDING_PER_ROW * dual.total_count
    origin, length = dual.spare, 1.0
    copy(dual.point, origin)
    for _ in range(_MAX_HALVINGS):
        copy(origin, dual.point)
        add_scaled(length, dual.step, dual.point)
        sweep(dual)
        if dual.objective_value >= lowest + _SUFFICIENT_GAIN * length * decrement:
            return True
        length *= 0.5
        dual.wants_curvature = True
    return False
