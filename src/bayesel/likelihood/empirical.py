"""Empirical likelihood (Owen 2001) and its adjusted form, for which rho is log(1 + margin)."""

import math

from bayesel.compiled.algebra import dot, row_of
from bayesel.compiled.elementary import sum_of_logs
from bayesel.compiled.routine import routine
from bayesel.likelihood.basis import to_working
from bayesel.likelihood.dual import COTANGENT, VALUE, Dual, current_block
from bayesel.likelihood.record import DualObjective, Likelihood


@routine
def _add_logarithms(dual: Dual) -> None:
    """Below a threshold the logarithm is continued by its quadratic (Owen 2013)."""
    margins, factors, counts = current_block(dual)
    first, second = dual.first_derivatives, dual.second_derivatives
    # No weight exceeds 1, so the solution has 1 + margin >= 1 / n.
    threshold, infeasibles = 0.5 / dual.total_count, 0
    total, inverse_threshold = 0.0, 1.0 / threshold
    for i in range(margins.size):
        argument = 1.0 + margins[i]
        infeasibles += not argument >= threshold
        clipped = argument if argument > threshold else threshold
        shortfall = (argument - clipped) * inverse_threshold
        ratio = factors[i] / clipped
        total += counts[i] * shortfall * (1.0 - 0.5 * shortfall)
        first[i] = counts[i] * ratio * (1.0 - shortfall)
        second[i] = counts[i] * ratio * ratio
        margins[i] = clipped
    if dual.counts.size == 0:
        total += sum_of_logs(margins)
    else:
        for i in range(margins.size):
            total += counts[i] * math.log(margins[i])
    dual.objective_value += total
    dual.infeasible_margins += infeasibles


@routine
def _finish(dual: Dual) -> None:
    if dual.task == VALUE:
        return
    ratios, through_added_row = row_of(dual.by_observation, 0), 0.0
    for i in range(ratios.size):
        ratios[i] = 1.0 / (1.0 + ratios[i])
    if dual.adjustment:
        to_working(dual, dual.totals, dual.spare)
        dual.added_ratio = 1.0 / (1.0 + dual.adjustment * dot(dual.point, dual.spare))
        through_added_row = dual.adjustment * dual.added_ratio
    if dual.task == COTANGENT:
        # The objective is stationary, so the multiplier's own derivative cancels.
        for i in range(ratios.size):
            ratios[i] = -(ratios[i] + through_added_row)


LOGARITHMIC = DualObjective(_add_logarithms, _finish, extreme_margin=1e10, is_self_concordant=True)
EMPIRICAL = Likelihood("empirical", LOGARITHMIC)
ADJUSTED = Likelihood("adjusted empirical", LOGARITHMIC, has_hull=False)
