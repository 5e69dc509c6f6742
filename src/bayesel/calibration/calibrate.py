"""Gives a model its `Calibration`."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import special

from bayesel.calibration.assessment import (
    CONFIDENCE,
    Assessment,
    plain_variance_ratio,
    unbounded_problem,
    widening,
)
from bayesel.calibration.maximum import Maximum, find_maximum
from bayesel.calibration.misfit import optimum_of
from bayesel.calibration.stretches import partialled, stretched
from bayesel.errors import EstimationError, SupportError
from bayesel.posterior.calibrated_term import Calibration, Optimum
from bayesel.posterior.moment_target import MomentTarget

AnyTarget = TypeVar("AnyTarget")
_UNCALIBRATED = "The likelihood could not be calibrated, so intervals may be too narrow in a small sample."


def calibrated(target: AnyTarget) -> AnyTarget:
    """Return a model whose evaluators are calibrated, if it asks for that. The result needs no seed."""
    if not isinstance(target, MomentTarget) or not target.calibrate or target.calibration:
        return target
    with np.errstate(all="ignore"):
        model = target.allowing_for_ties()
        maximum = _maximum(model)
        has_jackknife = maximum is not None and maximum.is_stationary
        calibration = (
            _by_jackknife(Assessment(maximum)) if maximum and has_jackknife else _plain(model, maximum)
        )
        return model.replacing(calibration=calibration)


def textbook_optimum(model: MomentTarget) -> Optimum:
    """Return the top of the uncalibrated likelihood."""
    return _optimum(model, _maximum(model))


def _optimum(model: MomentTarget, maximum: Maximum | None) -> Optimum:
    return optimum_of(maximum) if maximum else Optimum.of_root(model.moment_count)


def _maximum(model: MomentTarget) -> Maximum | None:
    spare = model.moment_count - len(model.names)
    # The top of a step function is dear to find, and with no spare moments it has nothing to tell.
    if spare < 0 or (spare == 0 and model.source.is_smooth is False):
        return None
    try:
        return find_maximum(model)
    except (EstimationError, SupportError):
        return None


def _plain(model: MomentTarget, maximum: Maximum | None) -> Calibration:
    """Allow only for the numbers of units and parameters, or for nothing if those are not identified."""
    optimum = _optimum(model, maximum)
    if maximum is None and model.source.is_smooth is not False:
        is_short = model.moment_count < len(model.names)
        cause = (
            "there are fewer moments than parameters" if is_short else "the likelihood has no sharp maximum"
        )
        return Calibration(f"none, since {cause}", optimum, notes=[_UNCALIBRATED])
    is_on_bound = maximum is not None and maximum.is_smooth
    cause = "the maximum is on a bound of the prior" if is_on_bound else "the moments are step functions"
    ratio, degrees = plain_variance_ratio(model)
    return replace(
        _tempered(optimum, ratio * float(widening(degrees)) ** 2, cause), problems=model.design_problems()
    )


def _by_jackknife(assessment: Assessment) -> Calibration:
    if assessment.irregularity:
        ratio = assessment.variance_ratio(list(range(len(assessment.names))))
        calibration = _tempered(assessment.optimum, ratio, assessment.irregularity)
        is_unbounded = 2 * assessment.maximum.distant_falls < ratio * special.chdtri(1, 1 - CONFIDENCE)
        names = [assessment.names[j] for j in np.flatnonzero(is_unbounded)]
        problems = [unbounded_problem("moments", names)] if names else []
    else:
        calibration = partialled(assessment) if assessment.weak else stretched(assessment)
        problems = calibration.problems
    # On a plateau the degrees of freedom are only a symptom.
    return replace(calibration, problems=problems or assessment.problems(), notes=assessment.notes())


def _tempered(optimum: Optimum, variance_ratio: float, cause: str) -> Calibration:
    """A power alone moves no mode, and keeps the shares of modes that are equally high."""
    power = 1 / variance_ratio
    text = f"the power {power:.3g} alone, since {cause}"
    return Calibration(text, replace(optimum, height=power * optimum.height), power)
