"""Each model's residual as a function of its linear index, with the derivative in that index.

A GLM's residual is the quasi-score (y - mean) * mean' / variance, simplified by hand so that it is
accurate in the tails. It is NaN where the mean is invalid. Only the routine in use is compiled.
"""

import math
from functools import cache

from numba.extending import register_jitable

from bayesel.compiled.elementary import exp
from bayesel.compiled.jit import OPTIONS, inlined
from bayesel.compiled.routine import routine
from bayesel.compiled.struct import Struct, Vector


class RowBlock(Struct):
    """Some consecutive rows."""

    response: Vector
    index: Vector
    residuals: Vector
    slopes: Vector
    quantile: float = 0.5


@cache
def residual_routine(name: str) -> routine:
    """Return the routine that applies the function of this name to a `RowBlock`."""
    if name == "quantile_indicator":
        return _quantile_indicator
    # Unlike a compiled function, a registered one leaves the closure the same key in the cache in every run.
    residual = register_jitable(**OPTIONS, forceinline=True)(globals()[name])

    def on_rows(rows: RowBlock) -> None:
        y, index, residuals, slopes = rows.response, rows.index, rows.residuals, rows.slopes
        for i in range(index.size):
            residuals[i], slopes[i] = residual(y[i], index[i])

    on_rows.__qualname__ = name
    return routine(on_rows)


@routine
def _quantile_indicator(rows: RowBlock) -> None:
    y, index, residuals, quantile = rows.response, rows.index, rows.residuals, rows.quantile
    for i in range(index.size):
        residuals[i] = quantile - 1.0 if y[i] < index[i] else quantile


@inlined
def _positive(x: float) -> float:
    return x if x > 0.0 else math.nan


def gaussian_identity(y: float, index: float) -> tuple[float, float]:
    return y - index, -1.0


def gaussian_log(y: float, index: float) -> tuple[float, float]:
    # Residuals that underflow to zero would look like a perfect fit.
    mean = exp(index) if index > -300.0 else math.nan
    return (y - mean) * mean, (y - 2.0 * mean) * mean


def gaussian_inverse(y: float, index: float) -> tuple[float, float]:
    mean = 1.0 / index
    square = mean * mean
    return (mean - y) * square, (2.0 * y - 3.0 * mean) * mean * square


def poisson_log(y: float, index: float) -> tuple[float, float]:
    mean = exp(index)
    return y - mean, -mean


def poisson_identity(y: float, index: float) -> tuple[float, float]:
    inverse = 1.0 / _positive(index)
    return (y - index) * inverse, -y * inverse * inverse


def poisson_sqrt(y: float, index: float) -> tuple[float, float]:
    inverse = 1.0 / _positive(index)
    return 2.0 * (y * inverse - index), -2.0 * (y * inverse * inverse + 1.0)


def gamma_inverse(y: float, index: float) -> tuple[float, float]:
    mean = 1.0 / _positive(index)
    return mean - y, -mean * mean


def gamma_log(y: float, index: float) -> tuple[float, float]:
    ratio = y * exp(-index)
    return ratio - 1.0, -ratio


def gamma_identity(y: float, index: float) -> tuple[float, float]:
    inverse = 1.0 / _positive(index)
    square = inverse * inverse
    return (y - index) * square, (1.0 - 2.0 * y * inverse) * square


def binomial_logit(y: float, index: float) -> tuple[float, float]:
    odds = exp(-abs(index))
    larger = 1.0 / (1.0 + odds)
    smaller = odds * larger
    success, failure = (larger, smaller) if index > 0.0 else (smaller, larger)
    return _difference(y, failure, success), -larger * smaller


@inlined
def _difference(y: float, if_success: float, if_failure: float) -> float:
    return y * if_success - (1.0 - y) * if_failure


@inlined
def _binomial(y: float, rise: float, hazard: float, bend: float) -> tuple[float, float]:
    """Return residual and slope from mean' / mean, mean' / (1 - mean) and mean'' / mean'."""
    return _difference(y, rise, hazard), _difference(y, rise * (bend - rise), hazard * (bend + hazard))


def binomial_probit(y: float, index: float) -> tuple[float, float]:
    z = abs(index)
    density, tail = exp(-0.5 * z * z) / math.sqrt(2 * math.pi), 0.5 * math.erfc(z / math.sqrt(2))
    # Laplace's continued fraction takes over before the tail underflows.
    larger = density / tail if z < 35.0 else z + 1 / (z + 2 / (z + 3 / (z + 4 / (z + 5 / z))))
    smaller = density / (1.0 - tail)
    rise, hazard = (smaller, larger) if index > 0.0 else (larger, smaller)
    return _binomial(y, rise, hazard, -index)


@inlined
def _cloglog(y: float, index: float) -> tuple[float, float]:
    hazard = exp(min(max(index, -700.0), 700.0))
    rise = hazard / math.expm1(hazard)
    return _difference(y, rise, hazard), _difference(y, rise * (1.0 - hazard - rise), hazard)


def binomial_cloglog(y: float, index: float) -> tuple[float, float]:
    return _cloglog(y, index)


def binomial_loglog(y: float, index: float) -> tuple[float, float]:
    mirrored, slope = _cloglog(1.0 - y, -index)
    return -mirrored, slope


def binomial_cauchit(y: float, index: float) -> tuple[float, float]:
    density = 1.0 / (1.0 + index * index)
    rise, hazard = density / math.atan2(1.0, -index), density / math.atan2(1.0, index)
    return _binomial(y, rise, hazard, -2.0 * index * density)


def binomial_log(y: float, index: float) -> tuple[float, float]:
    return _binomial(y, 1.0, 1.0 / math.expm1(_positive(-index)), 1.0)


def binomial_identity(y: float, index: float) -> tuple[float, float]:
    rise, hazard = 1.0 / _positive(index), 1.0 / _positive(1.0 - index)
    return _binomial(y, rise, hazard, 0.0)
