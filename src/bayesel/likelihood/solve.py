"""The solver's one routine: from a matrix to its log likelihood ratio, weights and derivative."""

import math

from bayesel.compiled.algebra import clear, copy, dot, rescale, row_of, solve_cholesky
from bayesel.compiled.blocks import BLOCK
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import routine
from bayesel.compiled.struct import Vector, segment
from bayesel.likelihood.basis import begin_basis, to_original, to_working, whiten
from bayesel.likelihood.dual import (
    ADJUSTED,
    BELOW_FLOOR,
    COTANGENT,
    EMPIRICAL,
    NOT_CONVERGED,
    OUTSIDE_HULL,
    SOLVED,
    TILTED,
    TOTALS,
    VALUE,
    WHITENING,
    Dual,
)
from bayesel.likelihood.newton import begin, factorise, maximise
from bayesel.likelihood.objectives import weight_ratio
from bayesel.likelihood.sweep import adjustment, block_of, project, sum_observations, sweep


@routine
def solver(dual: Dual) -> None:
    """Carry out ``dual.task``."""
    if dual.kind != EMPIRICAL or dual.task >= TOTALS:
        sum_observations(dual)
    if dual.task == WHITENING:
        _find_whitening(dual)
    if dual.task >= TOTALS:
        return
    dual.status = _find_multiplier(dual)
    if dual.status != SOLVED:
        dual.log_ratio = -math.inf
        return
    _store_value(dual)
    if dual.task != VALUE:
        _store_weights(dual)
    if dual.task == COTANGENT:
        _store_cotangent(dual)


@kernel
def _find_whitening(dual: Dual) -> None:
    """Leave in ``basis`` a matrix under which the observations' cross products are the identity.

    The log ratio is then the quadratic approximation, which is finite outside the hull too.
    """
    clear(dual.multiplier)
    dual.tilting = False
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
    # Tilted weights can vanish to rounding error on a face of the hull, and look converged.
    # Then the logarithmic objective, which has the same hull, decides.
    status = NOT_CONVERGED
    for attempt in range(3):
        dual.tilting = dual.kind == TILTED and attempt != 1
        status = maximise(dual)
        in_doubt = status == NOT_CONVERGED or (status == SOLVED and dual.extreme_margins > 0)
        if dual.kind != TILTED or status in (OUTSIDE_HULL, BELOW_FLOOR) or (attempt == 0 and not in_doubt):
            break
        clear(dual.multiplier)
    return status


@kernel
def _store_value(dual: Dual) -> None:
    to_original(dual, dual.point, dual.multiplier)
    log_ratio = -dual.objective
    if dual.tilting:
        to_working(dual, dual.totals, dual.spare)
        log_mean_mass = math.log1p(-dual.objective / dual.total_count)
        log_ratio = -dot(dual.point, dual.spare) - dual.total_count * log_mean_mass
    dual.log_ratio = min(log_ratio, 0.0) + 0.0


@kernel
def _project_all(dual: Dual, direction: Vector, out: Vector) -> None:
    for start in range(0, out.size, BLOCK):
        size = min(BLOCK, out.size - start)
        factors = block_of(dual, dual.factors, start, size)
        project(dual, direction, dual.values, start, factors, segment(out, 0, start, size))


@kernel
def _store_weights(dual: Dual) -> None:
    ratios, tilting = row_of(dual.by_observation, 0), dual.tilting
    _project_all(dual, dual.point, ratios)
    scale = dual.total_count / (dual.total_count - dual.objective) if tilting else 1.0
    for i in range(ratios.size):
        ratios[i] = scale * weight_ratio(tilting, ratios[i])
    if dual.kind == ADJUSTED:
        to_working(dual, dual.totals, dual.spare)
        dual.added_ratio = 1.0 / (1.0 + adjustment(dual) * dot(dual.point, dual.spare))


@kernel
def _store_cotangent(dual: Dual) -> None:
    """Turn the weights into d log_ratio / d moments. The multiplier's own derivative cancels."""
    copy(dual.multiplier, row_of(dual.by_moment, 0))
    if dual.tilting:
        _store_tilted_cotangent(dual)
    else:
        ratios = row_of(dual.by_observation, 0)
        through_added_row = adjustment(dual) * dual.added_ratio if dual.kind == ADJUSTED else 0.0
        for i in range(ratios.size):
            ratios[i] = -(ratios[i] + through_added_row)
        dual.terms = 1
    counts = dual.counts
    for term in range(dual.terms):
        entries = row_of(dual.by_observation, term)
        for i in range(counts.size):
            entries[i] *= counts[i]


@kernel
def _store_tilted_cotangent(dual: Dual) -> None:
    mean_mass = 1.0 - dual.objective / dual.total_count
    dual.wants_curvature = True
    sweep(dual)
    if not factorise(dual):
        dual.status, dual.log_ratio = NOT_CONVERGED, -math.inf
        return
    to_working(dual, dual.totals, dual.spare)
    solve_cholesky(dual.lower, dual.spare, dual.step)
    rescale(mean_mass, dual.step)
    to_original(dual, dual.step, row_of(dual.by_moment, 1))
    first, second = row_of(dual.by_observation, 0), row_of(dual.by_observation, 1)
    _project_all(dual, dual.step, second)
    for i in range(first.size):
        first[i], second[i] = first[i] * (1.0 + second[i]) - 1.0, -first[i]
    dual.terms = 2
