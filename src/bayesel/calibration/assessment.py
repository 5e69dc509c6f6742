"""What the posterior and the estimate both need to know in order to be calibrated."""

import math
from functools import cached_property

import numpy as np
from scipy import linalg, special

from bayesel.arguments import Array
from bayesel.calibration.axes import Axes, axes_of
from bayesel.calibration.designs import design_variance
from bayesel.calibration.influence import Influence
from bayesel.calibration.jackknife import Jackknife
from bayesel.calibration.maximum import Maximum
from bayesel.calibration.overidentification import optimum_of
from bayesel.calibration.ranges import box_cox_scales
from bayesel.calibration.regression_units import RegressionUnits
from bayesel.calibration.unit_moments import UnitMoments
from bayesel.calibration.unmixed_units import UnmixedUnits, are_mixed
from bayesel.calibration.weak import has_instruments, weak_parameters
from bayesel.posterior.calibrated_term import BoxCox
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.rows import Mask
from bayesel.posterior.volume_factor import VolumeFactor
from bayesel.profiles.index_slopes import index_slopes
from bayesel.wording import listed

# Where one factor must stand for Student's t, it is the one that makes intervals of this level agree.
CONFIDENCE = 0.95
# Skewness is left whole only with this many degrees of freedom, or the hull would cut off Student's tails.
_DEGREES_FOR_SKEWNESS = 25
# It also needs this many for each other parameter. Their noise then adds little to an interval's error.
# However many there are, d parameters keep at most 1 / sqrt(d) of it, so that the posterior is quick to fit.
_DEGREES_FOR_NUISANCE = 200
# Beyond this the cubic terms are of no account, and more damping would only magnify the solver's error.
_STRONGEST_DAMPING = 0.04
# A function that owes this share of its variance to weak parameters shares their plateau.
_WEAK_SHARE = 0.2
# Student's t differs visibly from the normal below the first, and has no variance below two, as printed.
_FEW_DEGREES, _TOO_FEW_DEGREES = 30, 1.95
# A step function's slopes were not measured if they differ from the sandwich's by more than this factor.
_SLOPE_ERROR = 2.0


def student_ratio(degrees: Array | float) -> Array:
    """Return how much longer Student's interval is than a normal one."""
    return special.stdtrit(degrees, (1 + CONFIDENCE) / 2) / special.ndtri((1 + CONFIDENCE) / 2)


class Assessment:
    """The spread that the likelihood should have at its maximum, and which corrections its shape allows.

    A step function has no jackknife, and can be assessed only under a design.

    Attributes
    ----------
    design : DesignVariance or None
        The target, where it does not come from leaving out the likelihood's own units.
    textbook_covariance : ndarray
        In the jackknife's coordinates.
    marginal : Uncertainty
        Of the parameters themselves.
    weak : list of int
        The parameters along which the likelihood levels off.
    """

    def __init__(self, maximum: Maximum) -> None:
        self.optimum, self.weak, self.design = optimum_of(maximum), list[int](), None
        self.maximum, self.names, self.factor = maximum, maximum.model.names, maximum.mode.factor
        self.textbook_covariance, self._has_instruments = np.eye(len(self.names)), False
        if maximum.is_smooth:
            self.textbook_covariance = self.jackknife.curvature_inverse
            self.marginal = self.jackknife.uncertainty(self.factor)
        if maximum.is_stationary:
            self._has_instruments = has_instruments(maximum, self.jackknife, self.marginal)
        if self._has_instruments:
            self.weak = weak_parameters(maximum, self.jackknife, self.marginal)
        if design := maximum.model.design:
            self.design = design_variance(design, self._influence(), self.factor)
            self.marginal = self.design.uncertainty(self.factor)
            maximum.design_effect = max(float(self.design.covariance.diagonal().mean()), 1.0)

    @cached_property
    def jackknife(self) -> Jackknife:
        units = _units_at(self.maximum)
        if not self.maximum.is_stationary:
            # The multiplier then shows how hard a bound binds, and would make the curvature erratic.
            units.weights, units.has_multiplier = np.ones(units.counts.size), False
        return Jackknife(units, self.factor)

    def _influence(self) -> Influence:
        maximum = self.maximum
        if not maximum.is_smooth:
            units = UnitMoments(maximum.objective, maximum.mode)
            # The nearest orthonormal slopes serve even where ties leave none to measure.
            left, _, right = np.linalg.svd(maximum.whitened_slopes, full_matrices=False)
            by_moments = (left @ right).T @ units.whitening
            values = by_moments @ units.moments.columns(slice(None)) * units.weights
            return Influence.without_slopes(maximum.model, units, by_moments, values)
        jackknife = self.jackknife
        if self._has_instruments:
            values = jackknife.influences()
            return Influence.without_slopes(maximum.model, jackknife.units, jackknife.by_moments, values)
        return Influence.of(jackknife)

    @property
    def has_slopes(self) -> bool:
        """Whether it is known how the parameters move the moments, and so which design effect is whose."""
        if self.maximum.is_smooth:
            return True
        sizes = np.linalg.svd(self.maximum.whitened_slopes, compute_uv=False)
        return not self.maximum.model.has_ties and bool(np.abs(np.log(sizes)).max() < math.log(_SLOPE_ERROR))

    @property
    def _is_own(self) -> Mask:
        """Whether one cluster alone determines a part of each parameter."""
        return self.design.rest_on_one_group(self.factor) if self.design else np.zeros(len(self.names), bool)

    def _own_coefficients(self) -> list[str]:
        own = [self.names[j] for j in np.flatnonzero(self._is_own)]
        text = (
            f"One cluster alone determines a part of {listed(own)}, so the variation between clusters is "
            "missing from each such interval. Merge rare levels, or absorb effects as in 'y ~ x | year'."
        )
        return [text] if own else []

    def axes_of(self, functions: Array) -> Axes:
        return axes_of(self.design or self.jackknife, functions, self.textbook_covariance)

    @cached_property
    def axes(self) -> Axes:
        # Rounding keeps the order of equal degrees from hanging on the last digit.
        fewest_first = np.lexsort([np.round(np.log(self.marginal.degrees), 3), self._is_own]).tolist()
        axes = self.axes_of(self.factor[list(dict.fromkeys([*self.weak, *fewest_first]))])
        if self.design is None:
            return axes
        # With few units a parameter lies mostly along the axes of others, which are rescaled otherwise.
        root = self.factor @ axes.directions
        root *= np.sqrt(self.marginal.variance / np.square(root).sum(axis=1))[:, None]
        directions = self.maximum.mode.inverse @ root
        functions = linalg.inv(directions)
        return Axes(
            functions, directions, axes.uncertainty, functions @ self.textbook_covariance @ functions.T
        )

    @property
    def directions(self) -> Array:
        """How the parameters change along each of the `axes`, which is a root of their covariance."""
        return self.factor @ self.axes.directions

    @cached_property
    def worst_axis(self) -> Axes:
        """The direction of the largest design effect."""
        assert self.design is not None
        return self.axes_of(np.linalg.eigh(self.design.covariance)[1].T[-1:])

    @cached_property
    def irregularity(self) -> str | None:
        """Why the likelihood can only be tempered, since a stretch about one maximum would distort it."""
        return None if self.weak else self.maximum.irregularity()

    def damping(self, axes: Axes) -> float:
        """Return the factor on the cubic terms along some axes. Their noise adds up over the parameters."""
        uncertainty = axes.uncertainty
        nuisance = len(self.names) - 1 + self.maximum.model.absorbed_parameters
        noise = nuisance * np.mean(1 / uncertainty.degrees) * _DEGREES_FOR_NUISANCE
        within_hull = uncertainty.design_degrees.min() / _DEGREES_FOR_SKEWNESS
        return float(np.clip(min(within_hull, max(noise, len(self.names)) ** -0.5), _STRONGEST_DAMPING, 1.0))

    @cached_property
    def scales(self) -> BoxCox:
        # Along a plateau the moved point goes far, and must keep to a straight line.
        damping = 1.0 if self.weak else self.damping(self.axes)
        degrees = self.axes.uncertainty.design_degrees.min()
        return box_cox_scales(self.maximum, damping, degrees, self.marginal.variance)

    @property
    def volume_factor(self) -> VolumeFactor | None:
        """The factor for moments that have instruments, or that the parameters mix, as a curve's do.

        Others, such as those of mirror modes, keep the shares that the likelihood gives them.
        """
        maximum = self.maximum
        if not (
            maximum.is_stationary
            and (self._has_instruments or isinstance(self.jackknife.units, UnmixedUnits))
        ):
            return None
        factor = VolumeFactor(self.factor, self.jackknife.units.whitening, self.jackknife.units.counts)
        return factor.relative_to(maximum.objective.evaluator, maximum.mode.point)

    def levels_off(self, functions: Array) -> bool:
        """Say whether any of these functions owes a fair part of its variance to the weak parameters."""
        parts = np.square(functions @ self.axes.directions)
        return bool((parts[:, : len(self.weak)].sum(axis=1) > _WEAK_SHARE * parts.sum(axis=1)).any())

    @property
    def variance_ratios(self) -> Array:
        """By how much the textbook variance of each parameter is too small, allowing for Student's t."""
        if not self.has_slopes:
            worst = self.worst_axis
            ratio = student_ratio(worst.uncertainty.degrees) ** 2 / worst.textbook_covariance[0]
            return ratio.repeat(len(self.names))
        textbook = (self.factor @ self.textbook_covariance @ self.factor.T).diagonal()
        return self.tempering(self.marginal.variance / textbook) * student_ratio(self.marginal.degrees) ** 2

    def variance_ratio(self, parameters: list[int]) -> float:
        """Return one ratio for all these. Design effects can differ widely, so then it is the largest."""
        ratios = self.variance_ratios[parameters]
        return float(ratios.max() if self.design else np.exp(np.log(ratios).mean()))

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
        if self.design:
            # A design effect below 1 was measured at this maximum, and may not hold where other mass lies.
            is_local = self.maximum.is_stationary and self.irregularity
            return np.maximum(variance_ratios, 1.0) if is_local else variance_ratios
        spare, most = self.optimum.spare_moments, math.inf
        if self.weak and spare:
            critical = special.chdtri([1 + spare, 1], 1 - CONFIDENCE)
            most = self.ratio_inflation * (critical[0] - spare) / critical[1]
        return np.clip(variance_ratios, 1.0, most)

    @property
    def title(self) -> str:
        return self.design.title if self.design else "jackknife"

    @property
    def is_full_rank(self) -> bool:
        """Whether the units are enough to show the joint uncertainty of all the parameters."""
        return self.design is None or self.design.rank >= len(self.names)

    def notes(self) -> list[str]:
        degrees, notes = self.marginal.degrees, [*self.design.notes] if self.design else []
        few = [f"{self.names[j]} {degrees[j]:.1f}" for j in np.argsort(degrees) if degrees[j] < _FEW_DEGREES]
        if few:
            notes.append(f"Effective degrees of freedom, where they are few: {listed(few, most=20)}.")
        if self.design and not self.is_full_rank:
            notes.append(
                f"There are too few {self.design.unit} to show the joint uncertainty of all the parameters. "
                f"Each one is calibrated, as is any contrast, but no region for more than "
                f"{self.design.rank:g}."
            )
        return notes + (self._own_coefficients() if self.design and not self.design.has_lone_cluster else [])

    def problems(self) -> list[str]:
        design, problems = self.design, [*self.design.problems] if self.design else []
        unit = design.unit if design else self.maximum.model.observations.rows.unit
        problems += self._own_coefficients() if design and design.has_lone_cluster else []
        if thin := [self.names[j] for j in np.flatnonzero(self.marginal.degrees < _TOO_FEW_DEGREES)]:
            problems.append(
                f"Fewer than two degrees of freedom support {listed(thin)}: one or two {unit} decide it, so "
                f"no interval can be trusted. A treatment needs several treated and untreated {unit}. "
                "Otherwise merge rare levels, transform a skewed predictor, or remove the term."
            )
        return problems


def _units_at(maximum: Maximum) -> UnitMoments:
    objective, mode = maximum.objective, maximum.mode
    if slopes := index_slopes(objective.model, objective.evaluator, mode.point):
        return RegressionUnits(objective, mode, slopes)
    units = UnitMoments(objective, mode)
    if maximum.model.source.has_one_root or maximum.is_linear or not are_mixed(units, mode.point.size):
        return units
    return UnmixedUnits(objective, mode)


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
