"""Finds a first point at which a posterior is positive, or says why there is none."""

import math

import numpy as np
from numpy.random import Generator

from bayesel import costs
from bayesel.arguments import Array
from bayesel.errors import SupportError
from bayesel.optimize.ascent import Mode
from bayesel.optimize.gauss_newton import descend, is_smooth
from bayesel.optimize.laplace import with_axis_widths
from bayesel.optimize.starts import may_have_false_roots, random_starts, trial_starts
from bayesel.posterior.evaluator import Evaluator, Tally
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.target import Target

_RANDOM_PAIRS = 16  # of starts


def feasible_point(
    target: Target, evaluator: Evaluator, initial: Array, centre: Array, spread: Array, rng: Generator
) -> tuple[Mode, bool]:
    """Return a point of the support with a rough shape, and whether the target is smooth.

    Moments that fade away are met by many weights, so such a point serves only if no root is found.
    """
    region, doubtful = (initial, centre, spread), []
    for start in trial_starts(target, evaluator, *region):
        found, smooth, is_sure = _search_from(target, evaluator, start, spread, rng)
        if is_sure and found.value > -math.inf:
            return found, smooth
        if found.value > -math.inf:
            doubtful.append((found, smooth))
    if doubtful:
        return max(doubtful, key=lambda each: each[0].value)
    for start in random_starts(*region, _RANDOM_PAIRS, rng):
        found, smooth, _ = _search_from(target, evaluator, start, spread, rng)
        if found.value > -math.inf:
            return found, smooth
    raise SupportError(_no_support_message(target, evaluator.take_tally()))


def _search_from(
    target: Target, evaluator: Evaluator, start: Array, spread: Array, rng: Generator
) -> tuple[Mode, bool, bool]:
    """Return the best point found, whether the target is smooth, and whether the point can end the search."""
    if isinstance(target, MomentTarget) and not target.stretch:
        found, smooth, is_sure = _towards_root(target, evaluator, start, spread)
    else:
        found, smooth, is_sure = with_axis_widths(evaluator, start, spread), True, True
    if found.value == -math.inf:
        points = _scattered(found, 200 if target.work < costs.DEAR_WORK else 16, rng)
        found = with_axis_widths(evaluator, points[evaluator.values(points).argmax()], spread)
    return found, smooth, is_sure


def _towards_root(
    model: MomentTarget, evaluator: Evaluator, start: Array, spread: Array
) -> tuple[Mode, bool, bool]:
    point, local, is_settled = descend(evaluator, start, spread)
    is_sure = not may_have_false_roots(model)
    if local is None:
        return Mode(start, -math.inf, np.diag(spread)), True, is_sure
    found = Mode(point, evaluator.value(point), local.factor(spread))
    smooth = is_smooth(evaluator, local) if model.source.is_smooth is None else model.source.is_smooth
    is_inside = found.value > -math.inf
    if not (is_settled and is_inside) and evaluator.value(start) > found.value:
        found = with_axis_widths(evaluator, start, spread)
    # Ties can leave a step function with no root.
    return found, smooth, is_sure or (is_inside and (is_settled or not smooth) and local.identifies)


def _scattered(around: Mode, count: int, rng: Generator) -> Array:
    """Return points at many distances from one."""
    noise = rng.standard_normal((count, around.point.size)) * 10 ** rng.uniform(-4, 1.5, (count, 1))
    offsets = noise @ around.factor.T
    # Positive parameters are common, and in many dimensions no random point would have them all so.
    offsets[::4] = np.abs(offsets[::4])
    return around.point + offsets


def _no_support_message(target: Target, tally: Tally) -> str:
    counts = tally.by_outcome()
    opening = f"No point of positive density was found in {tally.counts.sum():,} tries"
    is_model = isinstance(target, MomentTarget)
    if counts["outside_hull"]:
        restricted = " The prior also rules out some values: check that it allows the ones that fit the data."
        return (
            f"{opening}: zero was outside the convex hull of the moments wherever the prior allows. "
            "The moments may contradict each other or the data, one may not depend on the data at all, "
            "or there may be too few rows for so many."
            + (restricted if counts["outside_prior"] or np.isfinite(target.prior.bounds).any() else "")
            + " If the moments are nonlinear, a better `initial` may help."
        )
    if counts["undefined"]:
        culprit = "the moments function (or a prior function)" if is_model else "the log_density function"
        return (
            f"{opening}: {culprit} gave NaN or infinity, first at theta = {tally.undefined_points[0]}. "
            "If it is defined elsewhere, a better `initial` may help."
        )
    if counts["not_converged"]:
        return f"{opening}: the solver did not converge. Rescale the data, or give a better initial."
    culprit = "prior" if is_model else "density"
    return f"{opening}: the {culprit} is zero at all of them. Give an initial inside its support."
