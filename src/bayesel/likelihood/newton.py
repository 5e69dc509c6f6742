"""Damped Newton's method on the dual objective, with a proof for each outcome.

Solved: the decrement is far below 1, which for a self-concordant objective shows that a maximum
exists and that the weights meet the moments. Outside the hull: a direction was found along which
no observation is negative. Anything else is reported as not converged.
"""

import math

from bayesel.compiled.algebra import add_scaled, cholesky, clear, copy, dot, solve_cholesky
from bayesel.compiled.blocks import BLOCK
from bayesel.compiled.jit import kernel
from bayesel.likelihood.basis import (
    begin_basis,
    measure_columns,
    pad_dropped,
    to_working,
    touches_face,
    whiten,
)
from bayesel.likelihood.dual import (
    ADJUSTED,
    BELOW_FLOOR,
    NOT_CONVERGED,
    OUTSIDE_HULL,
    SOLVED,
    UNDEFINED,
    Dual,
)
from bayesel.likelihood.objectives import upper_bound
from bayesel.likelihood.sweep import sweep

_MAX_STEPS = 400
_MAX_HALVINGS = 100
_MAX_WHITENINGS = 6
_SMALLEST_PIVOT = 1e-8


@kernel
def maximise(dual: Dual) -> int:
    """Maximise the objective from the guess in ``multiplier``, and return the outcome."""
    status = begin(dual)
    previous = math.inf
    for _ in range(_MAX_STEPS if status == SOLVED else 0):
        if _separated(dual):
            return OUTSIDE_HULL
        if upper_bound(dual) < dual.floor:
            return BELOW_FLOOR
        solve_cholesky(dual.lower, dual.slope, dual.step)
        decrement = dot(dual.slope, dual.step)
        if _converged(dual, decrement, previous):
            add_scaled(1.0, dual.step, dual.point)
            dual.objective += 0.5 * decrement
            return SOLVED
        # The curvature is the dearest part of a sweep, and a short step hardly changes it.
        is_short = decrement < min(1e-3 * dual.total_count, 0.02 * previous)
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
    if dual.objective > -1.0 and not dual.infeasible_margins and _well_conditioned(dual):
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
        if not 1e-200 < dual.curvature[j, j] < 1e200:
            return False
    return cholesky(dual.curvature, dual.lower, _SMALLEST_PIVOT)


@kernel
def _separated(dual: Dual) -> bool:
    if dual.kind == ADJUSTED:
        return False
    if dual.positive_margins and not dual.negative_margins:
        return True
    return dual.extreme_margins > 0 and not dual.tilting and touches_face(dual)


@kernel
def _converged(dual: Dual, decrement: float, previous: float) -> bool:
    at_rounding_error = previous < 1e-13 and decrement > 0.9 * previous and dual.wants_curvature
    if dual.infeasible_margins or not (decrement <= dual.tolerance or at_rounding_error):
        return False
    if not dual.tilting:
        return True
    # The tilted likelihood is not stationary at the solution: it moves with the point itself.
    to_working(dual, dual.totals, dual.spare)
    accuracy = 0.1 * math.sqrt(max(dual.tolerance, 1e-16)) * (1.0 + abs(dot(dual.point, dual.spare)))
    return abs(dot(dual.step, dual.spare)) <= accuracy


@kernel
def _advance(dual: Dual, decrement: float) -> bool:
    """Move along ``step``, halving it until the objective gains a fair part of what was promised."""
    floor = dual.objective - 1e-11 * (1.0 + abs(dual.objective)) - 1e-15 * dual.total_count
    origin, length = dual.spare, 1.0
    copy(dual.point, origin)
    for _ in range(_MAX_HALVINGS):
        copy(origin, dual.point)
        add_scaled(length, dual.step, dual.point)
        sweep(dual)
        if dual.objective >= floor + 0.05 * length * decrement:
            return True
        length *= 0.5
        dual.wants_curvature = True
    return False
