"""The calibration of a likelihood with one maximum, whether or not it levels off in some directions."""

import math
from dataclasses import replace

import numpy as np
from scipy import linalg, special

from bayesel.arguments import Array
from bayesel.calibration.assessment import CONFIDENCE, Assessment, student_ratio, unbounded_problem
from bayesel.calibration.axes import symmetric_root
from bayesel.calibration.maximum import DISTANT, Maximum
from bayesel.calibration.unit_moments import ROOT
from bayesel.calibration.weak import (
    growth,
    log_cauchy,
    mean_log_growth,
    typical_coordinates,
    weak_axes,
    weakest_direction,
)
from bayesel.likelihood.empirical import LOGARITHMIC
from bayesel.optimize.starts import prior_region
from bayesel.posterior.calibrated_term import BoxCox, Calibration, Stretch, WeakAxes
from bayesel.posterior.evaluator import prior_evaluator
from bayesel.posterior.prior import flat_prior
from bayesel.profiles.objective import FAR
from bayesel.wording import listed

_CURVATURE_STEP = 0.05  # standard errors: above the solver's error, and below the skewness


def stretched(assessment: Assessment) -> Calibration:
    """Give the likelihood the jackknife's spread and tails, and keep a share of its own skewness."""
    jackknife, axes, maximum = assessment.jackknife, assessment.axes, assessment.maximum
    mode, damping, scales = maximum.mode, assessment.damping(axes), _student_scales(assessment)
    directions = assessment.directions
    textbook = directions @ symmetric_root(axes.textbook_covariance)
    stretch = Stretch(
        scales=assessment.scales,
        inverse=axes.functions @ mode.inverse / scales[:, None],
        degrees=axes.uncertainty.design_degrees,
        moves=damping * textbook * _widths(maximum, textbook),
        domain=maximum.objective.bounds,
        checks_range=maximum.has_limited_range,
        predictor=(mode.point, jackknife.units.multiplier, jackknife.multiplier_slopes @ mode.inverse),
        typical=assessment.scales.parameters(-assessment.scales.biases),
        factor=directions * scales,
    )
    height, power = -0.5 * assessment.optimum.misfit, 1 / damping**2
    optimum = replace(assessment.optimum, height=height)
    return Calibration(assessment.title, optimum, power, height - power * mode.value, stretch)


def stretched_steps(assessment: Assessment) -> Calibration:
    """Temper a step function by the mean design effect, and stretch it only by what that leaves.

    It then spans as many steps as its spread calls for, and their noise averages out. Its own tails are
    long, so it is given the width of Student's interval but not those tails too.
    """
    axes, mode, size = assessment.axes, assessment.maximum.mode, len(assessment.names)
    scales = _student_scales(assessment) * student_ratio(axes.uncertainty.design_degrees)
    directions = assessment.directions
    ratio, moments = assessment.variance_ratios.mean(), assessment.maximum.model.moment_count
    stretch = Stretch(
        scales=BoxCox.linear(mode.point),
        inverse=axes.functions @ mode.inverse / scales[:, None],
        degrees=np.full(size, math.inf),
        moves=math.sqrt(ratio) * directions @ symmetric_root(axes.textbook_covariance),
        domain=assessment.maximum.objective.bounds,
        predictor=(mode.point, np.zeros(moments), np.zeros((moments, size))),
        typical=mode.point,
        factor=directions * scales,
    )
    optimum = replace(assessment.optimum, height=-0.5 * assessment.optimum.misfit)
    return Calibration(assessment.title, optimum, 1 / ratio, optimum.height - mode.value / ratio, stretch)


def _widths(maximum: Maximum, axes: Array) -> Array:
    """Return the likelihood's own standard deviation along each axis.

    The jackknife's equations give it exactly at a root of the empirical likelihood, and otherwise roughly.
    """
    mode, steps = maximum.mode, _CURVATURE_STEP * axes.T
    record = maximum.model.likelihood_record
    is_empirical = record.objective is LOGARITHMIC and record.has_hull
    if mode.value > ROOT and is_empirical:
        return np.ones(len(steps))
    values = maximum.objective.evaluator.values(mode.point + np.vstack([steps, -steps]))
    falls = 2 * mode.value - values.reshape(2, -1).sum(axis=0)
    return np.where((falls > 0) & (falls < math.inf), _CURVATURE_STEP / np.sqrt(falls), 1.0)


def _student_scales(assessment: Assessment) -> Array:
    """Return the scale of each axis's Student t, whose degrees of freedom come from the design alone.

    The further loss of degrees to kurtosis widens it, since the likelihood has long tails of its own there.
    A sum of independent t's is wider than Satterthwaite's rule asks (the Behrens-Fisher problem), so each
    axis also gives up its share, at most half, of any parameter's excess.
    """
    axes, marginal = assessment.axes, assessment.marginal
    reaches = student_ratio(axes.uncertainty.degrees)
    parts = np.square(assessment.directions * reaches)
    totals = parts.sum(axis=1, keepdims=True)
    excesses = 0.5 * np.log(totals / (marginal.variance * student_ratio(marginal.degrees) ** 2)[:, None])
    given_up = np.maximum(np.minimum(parts / totals, 0.5) * excesses, 0.0).max(axis=0)
    return reaches / student_ratio(axes.uncertainty.design_degrees) * np.exp(-given_up)


def partialled(assessment: Assessment) -> Calibration:
    """Keep the likelihood's whole shape in the weak parameters, and make the others Student's t."""
    model = assessment.maximum.model
    weak = weak_axes(assessment.jackknife, assessment.axes.directions, assessment.weak, model.source.moments)
    widening, names = _widening(assessment, weak), [assessment.names[j] for j in assessment.weak]
    stretch = _weak_stretch(assessment, weak, widening)
    # The others' volume is kept, so that the weak parameters' own likelihood owes nothing to the prior.
    height = -0.5 * assessment.optimum.misfit - (len(model.names) - len(names)) * math.log(widening)
    calibration = Calibration(
        f"{assessment.title}, with the other parameters partialled out for {listed(names)}",
        replace(assessment.optimum, height=height),
        1 / assessment.variance_ratio(assessment.weak),
        stretch=stretch,
    )
    evaluator = model.replacing(calibration=calibration).evaluator(prior=flat_prior(len(model.names)))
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


def _widening(assessment: Assessment, weak: WeakAxes) -> float:
    """Return the moments' size over the posterior, as a multiple of that at the likelihood's own mode.

    The other parameters' errors are in proportion to it, and a prior can hold the weak ones where it is far
    greater. To let those errors vary from draw to draw would make a funnel, which is slow to sample.
    """
    model, mode, chosen = assessment.maximum.model, assessment.maximum.mode, assessment.weak
    directions = assessment.directions[chosen, : len(chosen)]
    prior, centre = prior_evaluator(model.prior), prior_region(model)[0]

    def log_prior(coordinates: Array) -> Array:
        points = np.tile(centre, (len(coordinates), 1))
        points[:, chosen] = mode.point[chosen] + coordinates @ directions.T
        return prior.tolerant_values(points)

    mean = mean_log_growth(
        weak, log_prior, linalg.solve_triangular(directions, (centre - mode.point)[chosen], lower=True)
    )
    return math.sqrt(math.exp(mean) / growth(weak, typical_coordinates(weak)))


def _weak_stretch(assessment: Assessment, weak: WeakAxes, widening: float) -> Stretch:
    axes, mode, model = assessment.axes, assessment.maximum.mode, assessment.maximum.model
    count, directions = len(assessment.weak), assessment.directions
    is_weak, typical = np.arange(mode.point.size) < count, typical_coordinates(weak)
    # Errors are in proportion to the moments' size, which is taken where the mass is.
    shrinkage = math.sqrt(growth(weak, typical) / growth(weak, 0 * typical))
    scales = np.where(is_weak, 1.0, shrinkage * widening * _student_scales(assessment))
    moments = len(weak.projection) + len(model.observations.known)
    return Stretch(
        scales=assessment.scales,
        inverse=axes.functions @ mode.inverse / scales[:, None],
        degrees=np.where(is_weak, math.inf, axes.uncertainty.design_degrees),
        moves=directions * is_weak,
        domain=assessment.maximum.objective.bounds,
        predictor=(mode.point, np.zeros(moments), np.zeros((moments, mode.point.size))),
        typical=mode.point + directions[:, :count] @ typical,
        factor=directions * np.where(is_weak, shrinkage, scales),
        weak=weak,
    )


def _is_unbounded(assessment: Assessment, likelihood_ratio: float, anderson_rubin: float) -> bool:
    """Say whether the plateau passes the test of one parameter, or that of all the moments."""
    spare, inflation = assessment.optimum.spare_moments, assessment.variance_ratio(assessment.weak)
    of_one, of_all = special.chdtri([1, 1 + spare], 1 - CONFIDENCE)
    if not spare:
        return bool(likelihood_ratio < inflation * of_one)
    if assessment.design:
        return bool(likelihood_ratio < inflation * of_one or anderson_rubin < inflation * of_all)
    inflation = min(inflation, assessment.ratio_inflation)
    return bool(likelihood_ratio < inflation * of_one or anderson_rubin < of_all)
