"""ESS and R-hat of series shaped (chain, draw), from their variances within and between chains.

The formulas are those of Vehtari et al. (2021), and the figures agree with ArviZ's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array

_FEW_LAGS = 24  # Most chains forget within these, and to sum them directly is quicker than an FFT.


def effective_size(series: NDArray[Any]) -> float:
    """Return the ESS of the mean of two chains or more. Every draw of a constant series counts."""
    length = series.shape[1]
    centred, between = _centred(series)
    within = np.vdot(centred, centred) / series.size
    if within + between < np.finfo(float).resolution ** 2:
        return series.size
    all_lags = max(2, (length - 1) // 2 * 2)
    for lags in (min(_FEW_LAGS, all_lags), all_lags):
        unexplained = within * length / (length - 1) - _mean_autocovariances(centred, lags)
        correlations = 1 - unexplained / (within + between)
        correlations[0] = 1.0
        pairs = correlations[::2] + correlations[1::2]
        if pairs.min() <= 0:
            break
    return series.size / max(_autocorrelation_time(correlations, pairs), 1 / np.log10(series.size))


def _autocorrelation_time(correlations: Array, pairs: Array) -> float:
    """Sum Geyer's initial monotone sequence, and then the next even lag, which helps antithetic chains."""
    end = int(np.argmax(pairs <= 0)) if pairs.min() <= 0 else pairs.size - 1
    last = correlations[2 * end] if pairs[end] >= 0 else max(correlations[2 * end], 0.0)
    return float(2 * np.minimum.accumulate(pairs[:end]).sum() - 1 + last)


def scale_reduction(series: Array) -> float:
    """Return R-hat, which is not finite if no chain varies."""
    length = series.shape[1]
    centred, between = _centred(series)
    within = np.vdot(centred, centred) / (series.size - len(series))
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.sqrt(between / within + (length - 1) / length))


def autocovariances(centred: Array) -> Array:
    """Return each chain's autocovariance at every lag."""
    from scipy.fft import next_fast_len

    length = centred.shape[1]
    padded = next_fast_len(2 * length, real=True)
    transform = np.fft.rfft(centred, padded)
    return np.fft.irfft(transform.real**2 + transform.imag**2, padded)[:, :length] / length


def _mean_autocovariances(centred: Array, lags: int) -> Array:
    if lags > _FEW_LAGS:
        return autocovariances(centred)[:, :lags].mean(axis=0)
    # Zeros keep the chains apart, so that they can be taken as one series.
    joined = np.concatenate((centred, np.zeros((len(centred), lags))), axis=1).ravel()
    return np.correlate(joined, joined[: joined.size - lags + 1]) / centred.size


def _centred(series: NDArray[Any]) -> tuple[Array, float]:
    """Return each chain less its mean, and the variance of those means."""
    chains, length = series.shape
    values = np.asarray(series, float)
    means = values.sum(axis=1) / length
    deviations = means - means.sum() / chains
    return values - means[:, None], deviations @ deviations / (chains - 1)
