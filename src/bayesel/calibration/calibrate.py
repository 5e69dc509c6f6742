"""Gives a model its `Calibration`."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import special

from bayesel.calibration.assessment import (
    CONFIDENCE,
    Assessment,
    plain_variance_ratio,
    student_ratio,
    unbounded_problem,
)
from bayesel.calibration.maximum import Maximum, find_maximum
from bayesel.calibration.overidentification import optimum_of
from bayesel.calibration.stretches import partialled, stretched
from bayesel.errors import EstimationError, SupportError
from bayesel.posterior.calibrated_term import Calibration, Optimum
from bayesel.posterior.moment_target import MomentTarget

AnyTarget = TypeVar("AnyTarget")
_TOO_FEW_MOMENTS = "none, since there are fewer moments than parameters"
_NO_MAXIMUM = "none, since the likelihood has no sharp maximum"
_UNCALIBRATED = "The likelihood could not be calibrated, so intervals may be too narrow in a small sample."


def calibrated(target: AnyTarget) -> AnyTarget:
    """Return a model whose evaluators are calibrated, if it asks for that. The result needs no seed."""
    if not isinstance(target, MomentTarget) or not target.calibrate or target.calibration:
        return target
    with np.errstate(all="ignore"):
        model = target.allowing_for_ties()
        maximum = _maximum(model)
        if maximum is None or not maximum.is_stationary:
            return model.replacing(calibration=_plain(model, maximum))
        return model.replacing(calibration=_by_jackknife(Assessment(maximum)))


def textbook_optimum(model: MomentTarget) -> Optimum:
    """Return the maximum of the uncalibrated likelihood."""
    maximum = _maximum(model)
    return optimum_of(maximum) if maximum else Optimum.of_root(model.moment_count)


def _maximum(model: MomentTarget) -> Maximum | None:
    spare = model.moment_count - len(model.names)
    # The maximum of a step function is dear to find, and with no spare moments it has nothing to tell.
    if spare < 0 or (spare == 0 and model.source.is_smooth is False):
        return None
    try:
        return find_maximum(model)
    except (EstimationError, SupportError):
        return None


def _plain(model: MomentTarget, maximum: Maximum | None) -> Calibration:
    """Allow only for the numbers of units and parameters, or for nothing if those are not identified."""
    optimum = optimum_of(maximum) if maximum else Optimum.of_root(model.moment_count)
    if maximum is None and model.source.is_smooth is not False:
        is_short = model.moment_count < len(model.names)
        return Calibration(_TOO_FEW_MOMENTS if is_short else _NO_MAXIMUM, optimum, notes=[_UNCALIBRATED])
    is_on_bound = maximum is not None and maximum.is_smooth
    cause = "the maximum is on a bound of the prior" if is_on_bound else "the moments are step functions"
    ratio, degrees = plain_variance_ratio(model)
    calibration = _tempered(optimum, ratio * float(student_ratio(degrees)) ** 2, cause)
    return replace(calibration, problems=model.design_problems())


def _by_jackknife(assessment: Assessment) -> Calibration:
    if assessment.irregularity:
        ratio = assessment.variance_ratio(list(range(len(assessment.names))))
        calibration = _tempered(assessment.optimum, ratio, assessment.irregularity)
        is_unbounded = 2 * assessment.maximum.tail_drops < ratio * special.chdtri(1, 1 - CONFIDENCE)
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
