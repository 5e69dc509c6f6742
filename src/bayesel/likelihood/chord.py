"""The chord method: Newton's, with the curvature of a typical point in place of each point's own.

A sweep without the curvature takes time in proportion to q, and not its square. In a large sample the
curvature hardly varies over the posterior, so a few such sweeps solve the problem, or show it to be too low.
"""

import math

from bayesel.compiled.algebra import add_scaled, clear, copy, dot, solve_cholesky
from bayesel.compiled.jit import kernel
from bayesel.likelihood.dual import BELOW_FLOOR, NOT_CONVERGED, SOLVED, Dual
from bayesel.likelihood.sweep import sweep

# Newton's method costs about this many sweeps without the curvature, and this many more for each moment.
_NEWTON_SWEEPS, _NEWTON_SWEEPS_FOR_A_MOMENT = 2.0, 0.25
# The decrement must fall at least this fast. That shows the typical curvature to be close to the true one.
_SLOWEST_CONTRACTION = 0.25


@kernel
def chord(dual: Dual) -> int:
    """Return the outcome, or else NOT_CONVERGED, with the best guess so far in ``multiplier``."""
    dual.rebased, dual.wants_curvature = False, False
    copy(dual.multiplier, dual.point)
    sweep(dual)
    if dual.infeasible_margins or not dual.objective_value > -1.0:
        clear(dual.point)  # The guess was worse than none.
        sweep(dual)
    previous, best = math.inf, -math.inf
    while True:
        if dual.infeasible_margins or dual.extreme_margins or not dual.objective_value > best:
            return NOT_CONVERGED
        best = dual.objective_value
        copy(dual.point, dual.multiplier)
        if -best < dual.floor:
            return BELOW_FLOOR
        solve_cholesky(dual.typical_lower, dual.slope, dual.step)
        decrement = dot(dual.slope, dual.step)
        add_scaled(1.0, dual.step, dual.point)
        if decrement <= dual.tolerance and decrement <= _SLOWEST_CONTRACTION * previous < math.inf:
            dual.objective_value += 0.5 * decrement
            return SOLVED
        if not _is_promising(dual, decrement, decrement / previous):
            return NOT_CONVERGED
        previous = decrement
        sweep(dual)


@kernel
def _is_promising(dual: Dual, decrement: float, contraction: float) -> bool:
    """Say whether steps that go on shrinking as the last did would finish before Newton's method."""
    sweeps = _NEWTON_SWEEPS + _NEWTON_SWEEPS_FOR_A_MOMENT * dual.point.size
    return contraction < _SLOWEST_CONTRACTION and decrement * contraction**sweeps < dual.tolerance
