"""Finds a first point at which a posterior is positive, or says why there is none."""

import math
from itertools import islice

import numpy as np
from numpy.random import Generator

from bayesel import costs
from bayesel.arguments import Array
from bayesel.errors import SupportError
from bayesel.optimize.ascent import Mode
from bayesel.optimize.gauss_newton import descend, is_smooth
from bayesel.optimize.laplace import with_axis_widths
from bayesel.optimize.starts import trial_starts
from bayesel.posterior.evaluator import Evaluator, Tally
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.target import Target

_MOST_STARTS = 34


def feasible_point(
    target: Target, evaluator: Evaluator, initial: Array, centre: Array, spread: Array, rng: Generator
) -> tuple[Mode, bool]:
    """Return a point of the support with a rough shape, and whether the target is smooth."""
    for start in islice(trial_starts(target, evaluator, initial, centre, spread, rng), _MOST_STARTS):
        if isinstance(target, MomentTarget) and not target.stretch:
            found, smooth = _towards_root(target, evaluator, start, spread)
        else:
            found, smooth = with_axis_widths(evaluator, start, spread), True
        if found.value == -math.inf:
            points = _scattered(found, 200 if target.work < costs.DEAR_WORK else 16, rng)
            found = with_axis_widths(evaluator, points[evaluator.values(points).argmax()], spread)
        if found.value > -math.inf:
            return found, smooth
    raise SupportError(_no_support_message(target, evaluator.take_tally()))


def _towards_root(
    model: MomentTarget, evaluator: Evaluator, start: Array, spread: Array
) -> tuple[Mode, bool]:
    point, local, is_settled = descend(evaluator, start, spread)
    if local is None:
        return Mode(start, -math.inf, np.diag(spread)), True
    found = Mode(point, evaluator.value(point), local.factor(spread))
    smooth = is_smooth(evaluator, local) if model.source.is_smooth is None else model.source.is_smooth
    if not (is_settled and found.value > -math.inf) and evaluator.value(start) > found.value:
        found = with_axis_widths(evaluator, start, spread)
    return found, smooth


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
        )
    if counts["undefined"]:
        culprit = "the moments function (or a prior function)" if is_model else "the log_density function"
        return f"{opening}: {culprit} gave NaN or infinity, first at theta = {tally.undefined_points[0]}."
    if counts["not_converged"]:
        return f"{opening}: the solver did not converge. Rescale the data, or give a better initial."
    culprit = "prior" if is_model else "density"
    return f"{opening}: the {culprit} is zero at all of them. Give an initial inside its support."
