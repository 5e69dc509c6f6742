"""The calibration of a likelihood with one maximum, whether it falls away all round or levels off."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from bayesel.arguments import Array
from bayesel.calibration.assessment import CONFIDENCE, Assessment, unbounded_problem, widening
from bayesel.calibration.axes import symmetric_root
from bayesel.calibration.maximum import DISTANT, Maximum
from bayesel.calibration.weak import growth, log_cauchy, typical_coordinates, weak_axes, weakest_direction
from bayesel.posterior.calibrated_term import Calibration, Stretch, WeakAxes
from bayesel.posterior.prior import flat_prior
from bayesel.profiles.objective import FAR
from bayesel.wording import listed

_CURVATURE_STEP = 0.05  # standard errors


def stretched(assessment: Assessment) -> Calibration:
    """Give the likelihood the jackknife's spread and tails, and keep a share of its own skewness."""
    jackknife, axes, maximum = assessment.jackknife, assessment.axes, assessment.maximum
    top, damping, scales = maximum.top, assessment.damping, _student_scales(assessment)
    directions = top.factor @ axes.directions
    textbook = directions @ symmetric_root(axes.functions @ jackknife.curvature_inverse @ axes.functions.T)
    stretch = Stretch(
        scales=assessment.scales,
        inverse=axes.functions @ top.inverse / scales[:, None],
        degrees=axes.uncertainty.design_degrees,
        moves=damping * textbook * _widths(maximum, textbook),
        domain=maximum.objective.bounds,
        checks_range=maximum.has_limited_range,
        predictor=(top.point, jackknife.units.multiplier, jackknife.multiplier_slopes @ top.inverse),
        typical=top.point,
        factor=directions * scales,
    )
    height, power = -0.5 * assessment.optimum.misfit, 1 / damping**2
    return Calibration(
        "jackknife", replace(assessment.optimum, height=height), power, height - power * top.value, stretch
    )


def _widths(maximum: Maximum, axes: Array) -> Array:
    """Return the likelihood's own standard deviation along each axis.

    The jackknife's equations give it only roughly for the tilted and adjusted likelihoods.
    """
    top, steps = maximum.top, _CURVATURE_STEP * axes.T
    values = maximum.objective.evaluator.values(top.point + np.vstack([steps, -steps]))
    falls = 2 * top.value - values.reshape(2, -1).sum(axis=0)
    return np.where((falls > 0) & (falls < math.inf), _CURVATURE_STEP / np.sqrt(falls), 1.0)


def _student_scales(assessment: Assessment) -> Array:
    """Return the scale of each axis's Student t, whose degrees of freedom come from the design alone.

    The further loss of degrees to kurtosis widens it, since the likelihood has long tails of its own there.
    A sum of independent t's is wider than Satterthwaite's rule asks (the Behrens-Fisher problem), so each
    axis also gives up its share, at most half, of any parameter's excess.
    """
    axes, marginal = assessment.axes, assessment.marginal
    reaches = widening(axes.uncertainty.degrees)
    parts = np.square(assessment.jackknife.factor @ axes.directions * reaches)
    totals = parts.sum(axis=1, keepdims=True)
    excesses = 0.5 * np.log(totals / (marginal.variance * widening(marginal.degrees) ** 2)[:, None])
    given_up = np.maximum(np.minimum(parts / totals, 0.5) * excesses, 0.0).max(axis=0)
    return reaches / widening(axes.uncertainty.design_degrees) * np.exp(-given_up)


def partialled(assessment: Assessment) -> Calibration:
    """Keep the likelihood's whole shape in the weak parameters, and make the others Student's t."""
    stretch, weak = _weak_stretch(assessment)
    names, height = [assessment.names[j] for j in assessment.weak], -0.5 * assessment.optimum.misfit
    calibration = Calibration(
        f"jackknife, with the other parameters partialled out for {listed(names)}",
        replace(assessment.optimum, height=height),
        1 / assessment.variance_ratio(assessment.weak),
        stretch=stretch,
    )
    evaluator = assessment.maximum.model.replacing(calibration=calibration).evaluator(
        prior=flat_prior(len(assessment.names))
    )
    places = np.outer([0, DISTANT, -DISTANT, FAR, -FAR], weakest_direction(weak))
    points = stretch.scales.parameters(places @ stretch.moves[:, : len(names)].T)
    # The statistics of the partialled moments alone, at the estimate and out on the plateau.
    ratios, quadratics = (
        2 * (log_cauchy(weak, places) - values(points)) / calibration.power
        for values in (evaluator.values, evaluator.rough_values)
    )
    is_unbounded = _is_unbounded(assessment, ratios[1:].min() - ratios[0], quadratics[1:].min())
    offset = height + 0.5 * calibration.power * ratios[0] - float(log_cauchy(weak, typical_coordinates(weak)))
    problems = [unbounded_problem("instruments", names)] if is_unbounded else []
    return replace(calibration, offset=offset, problems=problems)


def _weak_stretch(assessment: Assessment) -> tuple[Stretch, WeakAxes]:
    axes, top, model = assessment.axes, assessment.maximum.top, assessment.maximum.model
    weak = weak_axes(assessment.jackknife, axes.directions, assessment.weak, model.source.moments)
    count, directions = len(assessment.weak), top.factor @ axes.directions
    is_weak, typical = np.arange(top.point.size) < count, typical_coordinates(weak)
    # Errors are in proportion to the moments' size, which is taken where the mass is.
    shrinkage = math.sqrt(growth(weak, typical) / growth(weak, 0 * typical))
    scales = np.where(is_weak, 1.0, shrinkage * _student_scales(assessment))
    moments = len(weak.projection) + len(model.observations.known)
    stretch = Stretch(
        scales=assessment.scales,
        inverse=axes.functions @ top.inverse / scales[:, None],
        degrees=np.where(is_weak, math.inf, axes.uncertainty.design_degrees),
        moves=directions * is_weak,
        domain=assessment.maximum.objective.bounds,
        predictor=(top.point, np.zeros(moments), np.zeros((moments, top.point.size))),
        typical=top.point + directions[:, :count] @ typical,
        factor=directions * np.where(is_weak, shrinkage, scales),
        weak=weak,
    )
    return stretch, weak


def _is_unbounded(assessment: Assessment, likelihood_ratio: float, anderson_rubin: float) -> bool:
    """Say whether the plateau passes the test of one parameter, or that of all the moments."""
    spare, inflation = assessment.optimum.spare_moments, assessment.variance_ratio(assessment.weak)
    of_one, of_all = special.chdtri([1, 1 + spare], 1 - CONFIDENCE)
    if not spare:
        return bool(likelihood_ratio < inflation * of_one)
    return bool(
        likelihood_ratio < min(inflation, assessment.ratio_inflation) * of_one or anderson_rubin < of_all
    )
