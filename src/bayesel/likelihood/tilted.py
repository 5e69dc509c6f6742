"""Exponentially tilted empirical likelihood (Schennach 2005), for which rho is 1 - exp(-margin).

Its log ratio is not stationary at the solution, but moves with the multiplier itself.
"""

import math

from bayesel.compiled.algebra import dot, rescale, row_of, solve_cholesky
from bayesel.compiled.elementary import exp
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import routine
from bayesel.likelihood.basis import to_original, to_working
from bayesel.likelihood.dual import COTANGENT, NOT_CONVERGED, VALUE, Dual, current_block
from bayesel.likelihood.newton import factorise
from bayesel.likelihood.record import DualObjective, Likelihood
from bayesel.likelihood.sweep import project_all, sweep


@routine
def _add_exponentials(dual: Dual) -> None:
    margins, factors, counts = current_block(dual)
    first, second = dual.first_derivatives, dual.second_derivatives
    total = 0.0
    for i in range(margins.size):
        mass = counts[i] * exp(-margins[i])
        total += counts[i] - mass
        first[i] = mass * factors[i]
        second[i] = mass * factors[i] * factors[i]
    dual.objective_value += total


@routine
def _review(dual: Dual) -> None:
    # The objective bounds the divergence of the weights from uniform ones, and the log ratio is
    # the reverse divergence. Hellinger distance lies between them, since no n * w exceeds n.
    dual.upper_bound = -max(dual.objective_value, 0.0) / (2.0 + math.log(dual.total_count))
    to_working(dual, dual.totals, dual.spare)
    # The tolerance is on a squared length, and no length is known to better than the root of rounding error.
    accuracy = 0.1 * math.sqrt(max(dual.tolerance, 1e-16)) * (1.0 + abs(dot(dual.point, dual.spare)))
    dual.is_accurate = abs(dot(dual.step, dual.spare)) <= accuracy


@routine
def _finish(dual: Dual) -> None:
    to_working(dual, dual.totals, dual.spare)
    log_mean_mass = math.log1p(-dual.objective_value / dual.total_count)
    dual.log_ratio = -dot(dual.point, dual.spare) - dual.total_count * log_mean_mass
    if dual.task == VALUE:
        return
    ratios = row_of(dual.by_observation, 0)
    scale = dual.total_count / (dual.total_count - dual.objective_value)
    for i in range(ratios.size):
        ratios[i] = scale * exp(-ratios[i])
    if dual.task == COTANGENT:
        _store_cotangent(dual)


@kernel
def _store_cotangent(dual: Dual) -> None:
    """The second outer product is the multiplier's share, by the implicit function theorem."""
    mean_mass = 1.0 - dual.objective_value / dual.total_count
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
    project_all(dual, dual.step, second)
    for i in range(first.size):
        first[i], second[i] = first[i] * (1.0 + second[i]) - 1.0, -first[i]
    dual.terms = 2


TILTED = Likelihood(
    "exponentially tilted",
    DualObjective(_add_exponentials, _finish, extreme_margin=25.0, review=_review, multiplier_sign=-1.0),
)
