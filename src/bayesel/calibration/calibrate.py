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
from bayesel.calibration.autocorrelation import autocorrelation_notes
from bayesel.calibration.maximum import STEP_FUNCTIONS, Maximum, find_maximum
from bayesel.calibration.overidentification import optimum_of
from bayesel.calibration.stretches import partialled, stretched, stretched_steps
from bayesel.errors import EstimationError, SupportError
from bayesel.posterior.calibrated_term import Calibration, Optimum
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.volume_factor import VolumeFactor

AnyTarget = TypeVar("AnyTarget")
AnyModel = TypeVar("AnyModel", bound=MomentTarget)
_TOO_FEW_MOMENTS = "none, since there are fewer moments than parameters"
_NO_MAXIMUM = "none, since the likelihood has no sharp maximum"
_UNCALIBRATED = "The likelihood could not be calibrated, so intervals may be too narrow in a small sample."


def calibrated(target: AnyTarget) -> AnyTarget:
    """Return a model whose evaluators are calibrated, if it asks for that. The result needs no seed."""
    if not isinstance(target, MomentTarget) or not target.calibrate or target.calibration:
        return target
    with np.errstate(all="ignore"):
        model = target.to_calibrate()
        maximum = _maximum(model)
        if maximum is None and model.design:
            model = _without_design(target)
        if maximum and (maximum.is_smooth or model.design):
            calibration = _assessed(Assessment(maximum))
        else:
            calibration = _plain(model, maximum)
        if maximum and maximum.is_smooth and not calibration.stretch:
            calibration = replace(calibration, least_rank=maximum.objective.rank)
        # Only a built-in model starts at its estimate.
        if maximum or model.source.is_defined_everywhere:
            at = (maximum.mode.point, maximum.objective.evaluator) if maximum else (model.initial,)
            calibration = replace(calibration, notes=[*calibration.notes, *autocorrelation_notes(model, *at)])
        return model.replacing(calibration=calibration)


def _without_design(model: AnyModel) -> AnyModel:
    """Return the model on the textbook's units, for want of an estimate at which to measure the design."""
    if not model.beyond_textbook:
        return model.replacing(observations=replace(model.observations, design=None)).to_calibrate()
    raise EstimationError(
        f"{model.beyond_textbook} can be allowed for only at an estimate, and these moments have none: they "
        "are too few, or do not identify every parameter. `estimate` says which"
    )


def textbook_optimum(model: MomentTarget) -> Optimum:
    """Return the maximum of the uncalibrated likelihood."""
    maximum = _maximum(model)
    return optimum_of(maximum) if maximum else Optimum.of_root(model.moment_count)


def _maximum(model: MomentTarget) -> Maximum | None:
    spare = model.moment_count - len(model.names)
    # The maximum of a step function is dear to find, and with no spare moments it has nothing to tell.
    if spare < 0 or (spare == 0 and model.source.is_smooth is False and not model.design):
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
    ratio, degrees = plain_variance_ratio(model)
    calibration = _tempered(optimum, ratio * float(student_ratio(degrees)) ** 2, STEP_FUNCTIONS)
    return replace(calibration, problems=model.design_problems())


def _assessed(assessment: Assessment) -> Calibration:
    maximum, count = assessment.maximum, len(assessment.names)
    if assessment.weak:
        calibration = partialled(assessment)
    elif not assessment.irregularity:
        calibration = stretched(assessment)
    elif not maximum.is_smooth and count > 1 and assessment.has_slopes:
        calibration = stretched_steps(assessment)
    else:
        ratio = assessment.variance_ratio(list(range(count)))
        calibration = _tempered(assessment.optimum, ratio, assessment.irregularity, assessment.volume_factor)
        calibration = replace(calibration, problems=_unbounded(maximum, ratio))
    # On a plateau the degrees of freedom are only a symptom.
    problems = calibration.problems or assessment.problems()
    if not maximum.is_smooth:
        problems += maximum.model.design_problems()
    notes, is_full_rank = assessment.notes(), assessment.is_full_rank
    return replace(calibration, problems=problems, notes=notes, is_full_rank=is_full_rank)


def _unbounded(maximum: Maximum, variance_ratio: float) -> list[str]:
    if not maximum.is_stationary:
        return []
    is_unbounded = 2 * maximum.tail_drops < variance_ratio * special.chdtri(1, 1 - CONFIDENCE)
    names = [maximum.model.names[j] for j in np.flatnonzero(is_unbounded)]
    return [unbounded_problem("moments", names)] if names else []


def _tempered(
    optimum: Optimum, variance_ratio: float, cause: str, volume_factor: VolumeFactor | None = None
) -> Calibration:
    """A power alone moves no mode, and keeps the shares of modes that are equally high."""
    power = 1 / variance_ratio
    text = f"the power {power:.3g} {'and a volume factor' if volume_factor else 'alone'}, since {cause}"
    return Calibration(
        text, replace(optimum, height=power * optimum.height), power, volume_factor=volume_factor
    )
