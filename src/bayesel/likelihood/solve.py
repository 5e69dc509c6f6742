"""The solver's one routine: from a matrix to its log likelihood ratio, weights and derivative."""

import math

from bayesel.compiled.algebra import clear, copy, dot, row_of
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import Routine, routine, run
from bayesel.likelihood.basis import begin_basis, to_original, to_working, whiten
from bayesel.likelihood.chord import chord
from bayesel.likelihood.dual import (
    BELOW_FLOOR,
    COTANGENT,
    CURVATURE,
    NOT_CONVERGED,
    OUTSIDE_HULL,
    RELAXED,
    SOLVED,
    TOTALS,
    VALUE,
    WHITENING,
    BoundObjective,
    Dual,
    empty_dual,
)
from bayesel.likelihood.empirical import LOGARITHMIC
from bayesel.likelihood.newton import begin, maximise
from bayesel.likelihood.record import DualObjective
from bayesel.likelihood.sweep import project_all, sum_observations, sweep


def new_dual(moments: int, objective: DualObjective) -> Dual:
    """Return a workspace for this objective. The caller attaches the rows and their sweep."""
    dual = empty_dual(moments)
    dual.objective, dual.logarithmic = _bound(objective, dual), _bound(LOGARITHMIC, dual)
    return dual


def _bound(objective: DualObjective, dual: Dual) -> BoundObjective:
    return BoundObjective(
        add_block=objective.add_block(dual).borrowed(),
        finish=objective.finish(dual).borrowed(),
        review=objective.review(dual).borrowed() if objective.review else Routine(),
        extreme_margin=objective.extreme_margin,
        is_self_concordant=objective.is_self_concordant,
    )


@routine
def solver(dual: Dual) -> None:
    """Carry out ``dual.task``."""
    if dual.adjustment or dual.objective.review.code or dual.task >= TOTALS:
        sum_observations(dual)
    if dual.task == CURVATURE:
        dual.tests_hull, dual.rebased, dual.wants_curvature = True, False, True
        copy(dual.multiplier, dual.point)
        sweep(dual)
    if dual.task >= WHITENING:
        _find_whitening(dual)
    if dual.task == RELAXED:
        # Hotelling's form goes on falling where the quadratic approximation levels off.
        share = min(-2.0 * dual.log_ratio / dual.total_count, 1.0 - 1e-15)
        dual.log_ratio = 0.5 * dual.total_count * math.log1p(-share)
    if dual.task >= TOTALS:
        return
    dual.status = _find_multiplier(dual)
    if dual.status == SOLVED:
        _finish(dual)
    else:
        dual.log_ratio = -math.inf


@kernel
def _find_whitening(dual: Dual) -> None:
    """Leave in ``basis`` a matrix under which the observations' cross products are the identity.

    The log ratio is then the quadratic approximation, which is finite outside the hull too.
    """
    clear(dual.multiplier)
    dual.tests_hull = True
    dual.status = begin(dual)
    if dual.status == SOLVED:
        if not dual.rebased:
            for j in range(dual.point.size):
                dual.column_sizes[j] = 1.0
            begin_basis(dual)
        whiten(dual, False)
        to_working(dual, dual.totals, dual.spare)
        dual.log_ratio = -0.5 * dot(dual.spare, dual.spare)


@kernel
def _find_multiplier(dual: Dual) -> int:
    dual.tests_hull = False
    status = chord(dual) if dual.typical_lower.size else NOT_CONVERGED
    if status == NOT_CONVERGED:
        status = maximise(dual)
    in_doubt = status == NOT_CONVERGED or (status == SOLVED and dual.extreme_margins > 0)
    if dual.objective.is_self_concordant or not in_doubt:
        return status
    # Weights can vanish to rounding error on a face of the hull, and look converged.
    # Then the logarithmic objective, which has the same hull, decides.
    clear(dual.multiplier)
    floor = dual.floor
    # Its log ratio bounds every sum of log(n * w), but no other kind.
    dual.tests_hull, dual.floor = True, floor if dual.objective.review.code else -math.inf
    status = maximise(dual)
    dual.tests_hull, dual.floor = False, floor
    return status if status in (OUTSIDE_HULL, BELOW_FLOOR) else maximise(dual)


@kernel
def _finish(dual: Dual) -> None:
    to_original(dual, dual.point, dual.multiplier)
    dual.log_ratio, dual.terms = -dual.objective_value, 1
    if dual.task != VALUE:
        project_all(dual, dual.point, row_of(dual.by_observation, 0))
        copy(dual.multiplier, row_of(dual.by_moment, 0))
    run(dual.objective.finish)
    dual.log_ratio = min(dual.log_ratio, 0.0) + 0.0
    counts = dual.counts
    for term in range(dual.terms if dual.task == COTANGENT else 0):
        entries = row_of(dual.by_observation, term)
        for i in range(counts.size):
            entries[i] *= counts[i]
