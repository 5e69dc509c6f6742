"""Finds the narrow peaks of a prior that is given as a function, which an ascent would step over."""

import math
from typing import NamedTuple

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode
from bayesel.optimize.multistart import peaks_of
from bayesel.optimize.starts import extent
from bayesel.posterior.evaluator import Evaluator, prior_evaluator
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.target import Target
from bayesel.posterior.widths import axis_widths, width_along

# Standard errors from the mode beyond which the likelihood leaves a spike no mass.
_REACH = 8.0
_POINTS, _FEWEST_ON_AN_AXIS = 2000, 60
# A spike is narrower than this share of a standard error. One that stands this far above its slab is just
# a narrow prior, if the mode is on it.
_NARROW, _MOST_HEIGHT = 0.2, 40.0
_MOST_ON_AN_AXIS = 4


class Spike(NamedTuple):
    axis: int
    place: float
    width: float


def find_spikes(target: Target, mode: Mode, centre: Array, spread: Array) -> list[Spike]:
    """Return the spikes on the axes through a mode. Only the prior is scanned, so the data cost nothing."""
    prior = prior_evaluator(target.prior, unconstrained=True)
    errors = np.maximum(_errors(target, prior, mode, spread), np.linalg.norm(mode.factor, axis=1))
    initial = np.nan_to_num(prior.to_free(target.initial), posinf=0, neginf=0)
    spikes = []
    for j, axis in enumerate(np.eye(errors.size)):
        step, places = _round_numbers(mode.point[j], _REACH * errors[j], _POINTS // errors.size)
        # People put spikes at zero or at the prior's centre, and starts on them.
        places = np.union1d(places, np.add.outer([0.0, initial[j], centre[j]], [-step, 0.0, step]))
        points = np.where(axis == 1, places[:, None], mode.point)
        values = prior.tolerant_values(points)
        for k in sorted(peaks_of(values), key=lambda k: -values[k])[:_MOST_ON_AN_AXIS]:
            aside = prior.tolerant_values(points[k] + np.outer([-errors[j], errors[j]], axis))
            is_elsewhere = mode.distances(points[k]) > _REACH / 2
            if is_elsewhere or aside.max() > values[k] - _MOST_HEIGHT:
                width = 0.1 * step * width_along(prior.value, points[k], values[k], 0.1 * step * axis)
                spikes += [Spike(j, places[k], width)] if 0 < width < _NARROW * errors[j] else []
    return spikes


def _errors(target: Target, prior: Evaluator, mode: Mode, spread: Array) -> Array:
    """Return the likelihood's standard errors, since the mode's own are no guide if it is on a spike."""
    if not isinstance(target, MomentTarget) or prior.is_transformed:
        return extent(target.evaluator(unconstrained=True), mode.point, spread)
    if target.stretch:
        return np.linalg.norm(target.stretch.factor, axis=1)
    likelihood = target.likelihood_evaluator()
    errors = axis_widths(likelihood.value, mode.point, likelihood.value(mode.point))
    return np.where(np.isfinite(errors), errors, spread)


def _round_numbers(centre: float, reach: float, count: int) -> tuple[float, Array]:
    """Return a step of 1, 2 or 5 times a power of ten, and about ``count`` multiples near the centre."""
    least = 2 * reach / max(count, _FEWEST_ON_AN_AXIS)
    power = 10.0 ** math.floor(math.log10(least))
    step = power * min(digit for digit in (1, 2, 5, 10, 20) if digit * power >= least)
    return step, step * (np.round(centre / step) + np.arange(-round(reach / step), round(reach / step) + 1))
