"""Calibrates likelihood ratio statistics, and so the intervals, tests and regions of an estimate."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesel.arguments import Array
from bayesel.calibration.assessment import Assessment, plain_variance_ratio, student_ratio
from bayesel.calibration.autocorrelation import autocorrelation_notes
from bayesel.calibration.axes import symmetric_root
from bayesel.calibration.maximum import Maximum
from bayesel.calibration.overidentification import optimum_of
from bayesel.errors import EstimationError
from bayesel.estimation.hypotheses import own_parameters
from bayesel.posterior.calibrated_term import BoxCox
from bayesel.profiles.maxima import Maxima


@dataclass(frozen=True)
class RatioTest:
    """Minus twice a log likelihood ratio, and its test. If ``df`` is 0, ``p_value`` is NaN.

    The statistic is chi-square if ``variance_df`` is infinite, and otherwise Hotelling's T-squared.
    """

    statistic: float
    df: int
    variance_df: float = math.inf

    @property
    def p_value(self) -> float:
        if not self.df:
            return math.nan
        if self.variance_df == math.inf:
            return float(special.chdtrc(self.df, self.statistic))
        rest = self.variance_df - self.df + 1
        return float(special.fdtrc(self.df, rest, self.statistic * rest / (self.df * self.variance_df)))

    def __repr__(self) -> str:
        if not self.df:
            return "nothing to test, as there are as many independent moments as parameters"
        second = "" if self.variance_df == math.inf else f" and {self.variance_df:.3g}"
        return f"statistic {self.statistic:.5g} on {self.df}{second} df, p = {self.p_value:.3g}"


@dataclass(frozen=True)
class Correction:
    """For some parameters: their statistic is the textbook one at `shrunk` values, over ``divisor``."""

    count: int
    divisor: float = 1.0
    degrees: float = math.inf
    scales: BoxCox | None = None
    shrinkage: Array | None = None  # acts on the offsets of ``scales``

    def shrunk(self, values: Array, is_reversed: bool = False) -> Array:
        """Return values moved towards the estimate, or back again."""
        if self.scales is None or self.shrinkage is None:
            return values
        offsets, biases = self.scales.offsets(values), self.scales.biases
        if is_reversed:
            moved = self.scales.parameters(offsets @ np.linalg.inv(self.shrinkage).T - biases)
        else:
            moved = self.scales.parameters((offsets + biases) @ self.shrinkage.T)
        # A value beyond the end of a range stays there, where the likelihood is zero.
        return np.where(np.isfinite(offsets).all(axis=-1, keepdims=True), moved, values)

    def test(self, ratio: float) -> RatioTest:
        return RatioTest(max(ratio, 0.0) / self.divisor, self.count, self.degrees)

    def critical_drop(self, level: float) -> float:
        """Return how far the textbook log likelihood falls within a confidence set."""
        count, rest = self.count, self.degrees - self.count + 1
        if self.degrees == math.inf:
            return self.divisor * float(special.gammaincinv(0.5 * count, level))
        return 0.5 * self.divisor * float(special.fdtri(count, rest, level)) * count * self.degrees / rest


class Corrector:
    """Gives an estimate's covariance and corrections, which are the textbook ones unless it is calibrated."""

    @np.errstate(all="ignore")
    def __init__(self, maxima: Maxima) -> None:
        model, sandwich, top = maxima.model, maxima.sandwich, maxima.top
        self._maxima, self._assessment = maxima, None
        self._plain_ratio, self._plain_degrees, self.misfit = 1.0, math.inf, 0.0 - 2 * top.value
        self.description, self.problems, self.notes = dict[str, str](), list[str](), list[str]()
        self.covariance = sandwich.factor @ sandwich.factor.T * (1.0 if sandwich.is_measured else math.nan)
        self.notes += autocorrelation_notes(model, top.point)
        if not model.calibrate:
            return
        maximum = Maximum(maxima.profiler().objective, maxima.is_smooth, maxima.peaks)
        self.problems += [] if maximum.is_smooth else model.design_problems()
        if maximum.is_smooth or model.design:
            self._assessment = assessment = Assessment(maximum)
            root = assessment.directions * (1.0 if sandwich.is_measured else math.nan)
            self.covariance, self.misfit = root @ root.T, assessment.optimum.misfit
            self.description["Calibration"] = assessment.title
            self.problems += assessment.problems()
            self.notes += assessment.notes()
        else:
            self._plain_ratio, self._plain_degrees = plain_variance_ratio(model)
            self.covariance, self.misfit = self.covariance * self._plain_ratio, optimum_of(maximum).misfit
            self.description["Calibration"] = "by the numbers of units and parameters alone"

    def __reduce__(self) -> tuple[type, tuple[Maxima]]:
        # The jackknife holds a compiled workspace.
        return Corrector, (self._maxima,)

    def correction(self, indices: list[int]) -> Correction:
        return self.of_functions(np.eye(len(self.covariance))[indices])

    def of_functions(self, functions: Array) -> Correction:
        """Return the correction for these linear functions of the parameters, one a row."""
        assessment, count = self._assessment, len(functions)
        if assessment is None:
            return Correction(count, self._plain_ratio, max(self._plain_degrees, count))
        if (design := assessment.design) and count > design.rank:
            raise EstimationError(
                f"there are too few {design.unit} to test {count} parameters at once. "
                f"The most is {design.rank:g}"
            )
        factor = functions @ assessment.factor
        axes = assessment.axes_of(factor) if assessment.has_slopes else assessment.worst_axis
        # A covariance matrix's degrees follow from its total variation (Tipton and Pustejovsky 2015).
        degrees = max(1 / float(np.mean(1 / axes.uncertainty.degrees)), count)
        if assessment.irregularity or assessment.levels_off(axes.functions):
            ratio = np.linalg.inv(axes.textbook_covariance).diagonal().mean()
            return Correction(count, float(assessment.tempering(ratio)), degrees)
        share = assessment.damping(axes) / float(student_ratio(degrees - count + 1))
        root = factor @ axes.directions
        shrinkage = share * root @ symmetric_root(axes.textbook_covariance) @ np.linalg.inv(root)
        return Correction(count, share**2, degrees, _scales_of(functions, assessment.scales), shrinkage)


def _scales_of(functions: Array, scales: BoxCox) -> BoxCox:
    """A parameter keeps its own scale. A contrast has no natural range, so its scale is linear."""
    own = own_parameters(functions)
    chosen, is_own = scales.of([j or 0 for j in own]), np.array([j is not None for j in own])
    return BoxCox(
        functions @ scales.centre,
        np.where(is_own, chosen.distances, 1.0),
        np.where(is_own, chosen.powers, 1.0),
        np.where(is_own, chosen.biases, 0.0),
    )
