"""The long-run variance of a time series, from its slowest cosines (Lazarus, Lewis, Stock and Watson 2018).

Each cosine gives one degree of freedom. Faster ones see less of the dependence, so their number falls as
the autocorrelation rises, and the bias that is left is taken out as for an autoregression beneath noise.
"""

import math
from collections.abc import Iterator

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.groups import Groups, totals_by_group
from bayesel.calibration.influence import Influence
from bayesel.calibration.jackknife import working_directions
from bayesel.calibration.variance import DesignVariance
from bayesel.posterior.design import Design

# Overlapping blocks have this many degrees of freedom for each block's length of rows.
_COSINES_FOR_A_BLOCK = 1.5
# Blocks allow for this much autocorrelation even if none is seen, since a sample can hide that much.
_LEAST_AUTOCORRELATION = 0.3
# Fewer cosines give Student's t no variance. More would cost time, and change no interval that matters.
_FEWEST_COSINES, _MOST_COSINES = 3, 500
# Rows are summed over stretches this many times shorter than the fastest cosine's half-wave.
_BINS_FOR_A_COSINE = 4
# Lags count until one falls short of this many of Bartlett's standard errors.
_SIGNIFICANT = 2.0


def persistence(series: Array) -> tuple[float, float]:
    """Fit an autoregression beneath noise, and return its coefficient and its share of the variance.

    The first autocorrelation alone would miss a slow drift, so the rate at which the others fall counts too.
    """
    count, scale = series.size, series @ series + 1e-300
    first = _unbiased(float(series[1:] @ series[:-1] / scale), count)
    # Most series stop here, with no need of a transform.
    if not (first > 0 and series[2:] @ series[:-2] / scale > _SIGNIFICANT / math.sqrt(count)):
        return first, 1.0
    size = 2 << count.bit_length()
    correlations = np.fft.irfft(np.abs(np.fft.rfft(series, size)) ** 2, size)[1:count] / scale
    errors = np.sqrt((1 + 2 * (np.cumsum(correlations**2) - correlations**2)) / count)
    # The first lag that falls short counts too, or a few equal correlations would pass for a unit root.
    seen = correlations[: np.argmin(correlations > _SIGNIFICANT * errors) + 1]
    rate = max(_unbiased(seen[1:].sum() / seen[:-1].sum(), count), first) if seen.size > 2 else first
    return rate, first / rate


def _unbiased(correlation: float, count: int) -> float:
    """Return an autocorrelation less its usual bias, from 0 to as near 1 as so many rows can show."""
    return float(np.clip(correlation + (1 + 3 * correlation) / count, 0.0, max(1 - 3 / count, 0.0)))


class Cosines:
    """The cosines that suit the most persistent of some series, and blocks no shorter than the design's."""

    def __init__(self, design: Design, series: Array) -> None:
        rows = design.rows
        times = rows.members - rows.members[0] if rows.members.size else np.arange(rows.observations)
        self.span = span = int(times[-1]) + 1
        self.persistence = max(persistence(each)[0] for each in series)
        assumed = max(self.persistence, _LEAST_AUTOCORRELATION)
        # This balances a test's size against its power. At 0.7 it is the authors' 0.4 span ** (2 / 3).
        best = (span**2 * (1 - assumed) ** 2 / (2 * assumed)) ** (1 / 3)
        self.length = max(math.ceil(_COSINES_FOR_A_BLOCK * span / best), design.least_block or 1)
        self.wanted = round(_COSINES_FOR_A_BLOCK * span / self.length)
        self.count = min(max(self.wanted, _FEWEST_COSINES), _MOST_COSINES, times.size - 1)
        bins = min(span, _BINS_FOR_A_COSINE * max(self.count, 100))
        places, self.codes = np.unique(times * bins // span, return_inverse=True)
        self.waves = math.sqrt(2) * np.cos(
            np.pi * np.outer(np.arange(1, self.count + 1), places + 0.5) / bins
        )

    def covariance(self, values: Array) -> Array:
        """Return the covariance of the sum of the rows' values, with no allowance for leverage."""
        projections = totals_by_group(values, np.ones(1), self.codes) @ self.waves.T
        return projections @ projections.T / self.count

    def share_seen(self, series: Array) -> float:
        """Return the share of its long-run variance that the cosines see in a series like this."""
        rate, share = persistence(series)
        frequencies = np.pi * np.arange(self.count + 1) / self.span
        spectrum = 1 - share + share * (1 - rate**2) / (1 - 2 * rate * np.cos(frequencies) + rate**2)
        return float(spectrum[1:].mean() / spectrum[0])


class Series(DesignVariance):
    """The cosines' mean square, rescaled as the jackknife's is for the leverage of each stretch of time."""

    unit = "stretches of time"

    def __init__(self, design: Design, influence: Influence, factor: Array) -> None:
        # A predictor far from zero hides the response's own level from every parameter, but not every axis.
        cosines = Cosines(design, np.vstack([influence.values, factor @ influence.values]))
        self._cosines, self._influence, self._bins = cosines, influence, Groups(influence, cosines.codes)
        self._hats = np.array(
            [self._bins.slopes(axis).values @ cosines.waves.T for axis in np.eye(len(factor))]
        )
        self.scatter, self.rank = cosines.covariance(influence.values), cosines.count
        self.title = f"long-run variance, for blocks of {cosines.length:,} rows"
        found = f"The moments' autocorrelation falls by a factor of about {cosines.persistence:.2f} a row"
        if design.least_block == 0:
            self.notes = (f'{found}, so blocks="auto" chose blocks of {cosines.length:,} rows.',)
        elif cosines.length != design.least_block and cosines.persistence > _LEAST_AUTOCORRELATION:
            self.notes = (f"{found}, so the blocks were lengthened to {cosines.length:,} rows.",)
        if cosines.wanted < _FEWEST_COSINES:
            self.problems = (
                f"{found}, which is too near 1 for {cosines.span:,} rows, so intervals may be far too "
                "narrow. If the series trend or wander, model their changes, or add a trend or a lag.",
            )

    def _estimates(self, functions: Array) -> Iterator[tuple[float, float, float]]:
        waves, directions = (
            self._cosines.waves,
            working_directions(functions, self._influence.working_covariance),
        )
        for function, direction in zip(functions, directions, strict=True):
            shares = np.abs(self._bins.slopes(direction).combined(function))
            left, right = function @ self._hats, np.tensordot(direction, self._hats, 1)
            working = (waves * shares) @ waves.T - left.T @ right
            projections = waves @ self._bins.moments.combined(function)
            expected = max(working.trace(), 1e-300)
            seen = self._cosines.share_seen(function @ self._influence.values)
            degrees = expected**2 / (working * working.T).sum()
            yield projections @ projections * shares.sum() / (expected * seen), degrees, degrees
