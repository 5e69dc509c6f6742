"""Calibrates likelihood ratio statistics, and so the intervals, tests and regions of an estimate."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesel.arguments import Array
from bayesel.calibration.assessment import Assessment, plain_variance_ratio, widening
from bayesel.calibration.axes import symmetric_root, uncorrelated
from bayesel.calibration.maximum import Maximum
from bayesel.calibration.misfit import misfit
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
    """For some parameters: their statistic is the textbook one at `pulled` values, over ``divisor``."""

    count: int
    divisor: float = 1.0
    degrees: float = math.inf
    scales: BoxCox | None = None
    pull: Array | None = None  # acts on the offsets of ``scales``

    def pulled(self, values: Array) -> Array:
        return values if self.pull is None else self._moved(values, self.pull)

    def released(self, values: Array) -> Array:
        """Undo `pulled`."""
        return (
            values if self.pull is None else self._moved(values, np.asarray(np.linalg.inv(self.pull), float))
        )

    def _moved(self, values: Array, matrix: Array) -> Array:
        assert self.scales is not None
        offsets = self.scales.offsets(values)
        # A value beyond the end of a range stays there, where the likelihood is zero.
        return np.where(
            np.isfinite(offsets).all(axis=-1, keepdims=True),
            self.scales.parameters(offsets @ matrix.T),
            values,
        )

    def test(self, ratio: float) -> RatioTest:
        return RatioTest(max(ratio, 0.0) / self.divisor, self.count, self.degrees)

    def fall(self, level: float) -> float:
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
        self.covariance = sandwich.factor @ sandwich.factor.T * (1.0 if sandwich.is_measured else math.nan)
        if not model.calibrate:
            return
        maximum = Maximum(maxima.profiler().objective, maxima.is_smooth, maxima.peaks)
        if maximum.is_stationary:
            self._assessment = Assessment(maximum)
            self.misfit = self._assessment.optimum.misfit
            self.covariance = top.factor @ self._assessment.axes.covariance @ top.factor.T
        else:
            (self._plain_ratio, self._plain_degrees), self.misfit = (
                plain_variance_ratio(model),
                misfit(maximum),
            )
            self.covariance *= self._plain_ratio

    def __reduce__(self) -> tuple[type, tuple[Maxima]]:
        # The jackknife holds a compiled workspace.
        return Corrector, (self._maxima,)

    @property
    def description(self) -> dict[str, str]:
        text = "jackknife" if self._assessment else "by the numbers of units and parameters alone"
        return {"Calibration": text} if self._maxima.model.calibrate else {}

    @property
    def problems(self) -> list[str]:
        if self._assessment:
            return self._assessment.problems()
        return self._maxima.model.design_problems() if self._maxima.model.calibrate else []

    @property
    def notes(self) -> list[str]:
        return self._assessment.notes() if self._assessment else []

    def correction(self, indices: list[int]) -> Correction:
        assessment, count = self._assessment, len(indices)
        if assessment is None:
            return Correction(count, self._plain_ratio, max(self._plain_degrees, count))
        jackknife = assessment.jackknife
        whitening = uncorrelated(jackknife.covariance, jackknife.factor[indices])
        uncertainty = jackknife.uncertainty(whitening)
        whitening = whitening / np.sqrt(uncertainty.variance)[:, None]
        textbook = whitening @ jackknife.curvature_inverse @ whitening.T
        # A covariance matrix's degrees follow from its total variation (Tipton and Pustejovsky 2015).
        degrees = max(1 / float(np.mean(1 / uncertainty.degrees)), count)
        if assessment.irregularity or assessment.levels_off(whitening):
            return Correction(
                count, float(assessment.limited(np.linalg.inv(textbook).diagonal().mean())), degrees
            )
        share = assessment.damping / float(widening(degrees - count + 1))
        to_parameters = jackknife.factor[indices] @ np.linalg.pinv(whitening)
        pull = share * to_parameters @ symmetric_root(textbook) @ np.linalg.inv(to_parameters)
        return Correction(count, share**2, degrees, assessment.scales.of(indices), pull)
