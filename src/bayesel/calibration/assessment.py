"""What the posterior and the estimate both need to know in order to be calibrated."""

import math
from functools import cached_property

import numpy as np
from scipy import special

from bayesel.arguments import Array
from bayesel.calibration.axes import Axes, axes_of
from bayesel.calibration.jackknife import Jackknife
from bayesel.calibration.maximum import Maximum
from bayesel.calibration.overidentification import optimum_of
from bayesel.calibration.ranges import box_cox_scales
from bayesel.calibration.weak import weak_parameters
from bayesel.posterior.calibrated_term import BoxCox
from bayesel.posterior.moment_target import MomentTarget
from bayesel.wording import listed

# Where one factor must stand for Student's t, it is the one that makes intervals of this level agree.
CONFIDENCE = 0.95
# Skewness is left whole only with this many degrees of freedom, or the hull would cut off Student's tails.
_DEGREES_FOR_SKEWNESS = 25
# It also needs this many for each other parameter. Their noise then adds little to an interval's error.
_DEGREES_FOR_NUISANCE = 200
# Beyond this the cubic terms are of no account, and more damping would only magnify the solver's error.
_STRONGEST_DAMPING = 0.04
# A function that owes this share of its variance to weak parameters shares their plateau.
_WEAK_SHARE = 0.2
# Student's t differs visibly from the normal below the first, and has no variance below two, as printed.
_FEW_DEGREES, _TOO_FEW_DEGREES = 30, 1.95


def student_ratio(degrees: Array | float) -> Array:
    """Return how much longer Student's interval is than a normal one."""
    return special.stdtrit(degrees, (1 + CONFIDENCE) / 2) / special.ndtri((1 + CONFIDENCE) / 2)


class Assessment:
    """The jackknife at a smooth maximum, and which corrections the likelihood's shape allows.

    Attributes
    ----------
    marginal : Uncertainty
        Of the parameters themselves.
    weak : list of int
        The parameters along which the likelihood levels off.
    """

    def __init__(self, maximum: Maximum) -> None:
        self.optimum = optimum_of(maximum)
        self.maximum, self.names = maximum, maximum.model.names
        self.jackknife = Jackknife(maximum.objective, maximum.mode)
        self.marginal = self.jackknife.uncertainty(self.jackknife.factor)
        self.weak = weak_parameters(maximum, self.jackknife, self.marginal)

    @cached_property
    def axes(self) -> Axes:
        # Rounding keeps the order of equal degrees from hanging on the last digit.
        fewest_first = np.argsort(np.round(np.log(self.marginal.degrees), 3), kind="stable").tolist()
        return axes_of(self.jackknife, list(dict.fromkeys([*self.weak, *fewest_first])))

    @cached_property
    def irregularity(self) -> str | None:
        """Why the likelihood can only be tempered, since a stretch about one maximum would distort it."""
        return None if self.weak else self.maximum.irregularity()

    @property
    def damping(self) -> float:
        """The factor on the likelihood's cubic terms, whose noise adds up over the parameters."""
        uncertainty = self.axes.uncertainty
        noise = (len(self.names) - 1) * np.mean(1 / uncertainty.degrees) * _DEGREES_FOR_NUISANCE
        within_hull = uncertainty.design_degrees.min() / _DEGREES_FOR_SKEWNESS
        return float(np.clip(min(within_hull, max(noise, 1.0) ** -0.5), _STRONGEST_DAMPING, 1.0))

    @cached_property
    def scales(self) -> BoxCox:
        # Along a plateau the moved point goes far, and must keep to a straight line.
        damping = 1.0 if self.weak else self.damping
        return box_cox_scales(self.maximum, damping, self.axes.uncertainty.design_degrees.min())

    def levels_off(self, functions: Array) -> bool:
        """Say whether any of these functions owes a fair part of its variance to the weak parameters."""
        parts = np.square(functions @ self.axes.directions)
        return bool((parts[:, : len(self.weak)].sum(axis=1) > _WEAK_SHARE * parts.sum(axis=1)).any())

    def variance_ratio(self, parameters: list[int]) -> float:
        """Return by how much the textbook variance of these parameters is too small, on average."""
        functions = self.jackknife.factor[parameters]
        textbook = (functions @ self.jackknife.curvature_inverse @ functions.T).diagonal()
        ratios = self.tempering(self.marginal.variance[parameters] / textbook)
        return float(np.exp(np.log(ratios * student_ratio(self.marginal.degrees[parameters]) ** 2).mean()))

    @property
    def ratio_inflation(self) -> float:
        """How much too large the likelihood ratio of all the moments is, as far as the spare ones show."""
        optimum, ratio = self.optimum, plain_variance_ratio(self.maximum.model)[0]
        is_tested = optimum.spare_moments and optimum.misfit > 0
        return ratio * -2 * optimum.height / optimum.misfit if is_tested else ratio

    def tempering(self, variance_ratios: Array) -> Array:
        """Return the factors to temper by, given the jackknife's variances over the textbook ones.

        With weak and spare moments the curvature at the maximum is erratic, and so is the jackknife. No test
        need be more cautious than Anderson and Rubin's of all the moments, which holds at any strength.
        """
        spare, most = self.optimum.spare_moments, math.inf
        if self.weak and spare:
            critical = special.chdtri([1 + spare, 1], 1 - CONFIDENCE)
            most = self.ratio_inflation * (critical[0] - spare) / critical[1]
        return np.clip(variance_ratios, 1.0, most)

    def notes(self) -> list[str]:
        degrees = self.marginal.degrees
        few = [f"{self.names[j]} {degrees[j]:.1f}" for j in np.argsort(degrees) if degrees[j] < _FEW_DEGREES]
        return [f"Effective degrees of freedom, where they are few: {listed(few, most=20)}."] if few else []

    def problems(self) -> list[str]:
        lone = [self.names[j] for j in np.flatnonzero(self.marginal.degrees < _TOO_FEW_DEGREES)]
        unit = self.maximum.model.observations.rows.unit
        text = (
            f"Fewer than two degrees of freedom support {listed(lone)}: one or two {unit} decide it, so "
            "no interval can be trusted. Merge rare levels, transform a skewed predictor, or remove the term."
        )
        return [text] if lone else []


def plain_variance_ratio(model: MomentTarget) -> tuple[float, float]:
    """Return the factor on the variance, and the degrees of freedom, where there is no jackknife."""
    units = model.unit_count
    degrees = max(units - len(model.names), 1.0)
    return max(units / degrees, 1.0), degrees


def unbounded_problem(culprit: str, names: list[str]) -> str:
    return (
        f"The {culprit} are too weak for {listed(names)}: the {CONFIDENCE:.0%} confidence set is unbounded, "
        f"so the prior decides the interval. Find stronger {culprit}, or give a prior that you can defend."
    )
