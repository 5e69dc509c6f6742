"""Gives a model its `Calibration`."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from bayesel.calibration.assessment import Assessment, step_variance_ratio, widening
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
        return model.replacing(calibration=_calibration(model))


def textbook_optimum(model: MomentTarget) -> Optimum:
    """Return the top of the uncalibrated likelihood, or the most that it can be if there is no maximum."""
    maximum = _maximum(model)
    return optimum_of(maximum) if maximum else Optimum.of_root(model.moment_count)


def _maximum(model: MomentTarget) -> Maximum | None:
    # The top of a step function is dear to find, and with no spare moments it has nothing to tell.
    if model.moment_count < len(model.names) + (model.source.is_smooth is False):
        return None
    try:
        return find_maximum(model)
    except (EstimationError, SupportError):
        return None


def _calibration(model: MomentTarget) -> Calibration:
    maximum = _maximum(model)
    if maximum and maximum.is_smooth:
        return _by_jackknife(Assessment(maximum))
    optimum = optimum_of(maximum) if maximum else Optimum.of_root(model.moment_count)
    if model.source.is_smooth is False or maximum:
        ratio, degrees = step_variance_ratio(model)
        return _tempered(optimum, ratio * float(widening(degrees)) ** 2, "the moments are step functions")
    is_short = model.moment_count < len(model.names)
    cause = "there are fewer moments than parameters" if is_short else "the likelihood has no sharp maximum"
    return Calibration(f"none, since {cause}", optimum, notes=[_UNCALIBRATED])


def _by_jackknife(assessment: Assessment) -> Calibration:
    if assessment.irregularity:
        ratio = assessment.variance_ratio(list(range(len(assessment.names))))
        calibration = _tempered(assessment.optimum, ratio, assessment.irregularity)
    else:
        calibration = partialled(assessment) if assessment.weak else stretched(assessment)
    # On a plateau the degrees of freedom are only a symptom.
    problems = calibration.problems or assessment.problems()
    return replace(calibration, problems=problems, notes=assessment.notes())


def _tempered(optimum: Optimum, variance_ratio: float, cause: str) -> Calibration:
    """A power alone moves no mode, and keeps the shares of modes that are equally high."""
    power = 1 / variance_ratio
    text = f"the power {power:.3g} alone, since {cause}"
    return Calibration(text, replace(optimum, height=power * optimum.height), power)
