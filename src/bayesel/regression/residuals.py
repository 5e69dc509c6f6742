"""Each model's residual as a function of its linear index, with the derivative in that index.

A GLM's residual is the quasi-score (y - mean) * mean' / variance, simplified by hand so that it is
accurate in the tails. It is NaN where the mean is invalid. Only the routine in use is compiled.
"""

import math

from bayesel.compiled.elementary import exp
from bayesel.compiled.jit import inlined
from bayesel.compiled.routine import routine
from bayesel.compiled.struct import Struct, Vector


class RowBlock(Struct):
    """Some consecutive rows."""

    response: Vector
    index: Vector
    residuals: Vector
    slopes: Vector
    quantile: float = 0.5


@inlined
def _parts(rows: RowBlock) -> tuple[Vector, Vector, Vector, Vector]:
    return rows.response, rows.index, rows.residuals, rows.slopes


@inlined
def _positive(x: float) -> float:
    return x if x > 0.0 else math.nan


@routine
def quantile_indicator(rows: RowBlock) -> None:
    y, index, residuals, _ = _parts(rows)
    quantile = rows.quantile
    for i in range(index.size):
        residuals[i] = quantile - 1.0 if y[i] < index[i] else quantile


@routine
def gaussian_identity(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        residuals[i], slopes[i] = y[i] - index[i], -1.0


@routine
def gaussian_log(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        # Residuals that underflow to zero would look like a perfect fit.
        mean = exp(index[i]) if index[i] > -300.0 else math.nan
        residuals[i], slopes[i] = (y[i] - mean) * mean, (y[i] - 2.0 * mean) * mean


@routine
def gaussian_inverse(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        mean = 1.0 / index[i]
        square = mean * mean
        residuals[i], slopes[i] = (mean - y[i]) * square, (2.0 * y[i] - 3.0 * mean) * mean * square


@routine
def poisson_log(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        mean = exp(index[i])
        residuals[i], slopes[i] = y[i] - mean, -mean


@routine
def poisson_identity(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        inverse = 1.0 / _positive(index[i])
        residuals[i], slopes[i] = (y[i] - index[i]) * inverse, -y[i] * inverse * inverse


@routine
def poisson_sqrt(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        inverse = 1.0 / _positive(index[i])
        residuals[i], slopes[i] = 2.0 * (y[i] * inverse - index[i]), -2.0 * (y[i] * inverse * inverse + 1.0)


@routine
def gamma_inverse(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        mean = 1.0 / _positive(index[i])
        residuals[i], slopes[i] = mean - y[i], -mean * mean


@routine
def gamma_log(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        ratio = y[i] * exp(-index[i])
        residuals[i], slopes[i] = ratio - 1.0, -ratio


@routine
def gamma_identity(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        inverse = 1.0 / _positive(index[i])
        square = inverse * inverse
        residuals[i], slopes[i] = (y[i] - index[i]) * square, (1.0 - 2.0 * y[i] * inverse) * square


@routine
def binomial_logit(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        odds = exp(-abs(index[i]))
        larger = 1.0 / (1.0 + odds)
        smaller = odds * larger
        success, failure = (larger, smaller) if index[i] > 0.0 else (smaller, larger)
        residuals[i], slopes[i] = _difference(y[i], failure, success), -larger * smaller


@inlined
def _difference(y: float, if_success: float, if_failure: float) -> float:
    return y * if_success - (1.0 - y) * if_failure


@inlined
def _binomial(y: float, rise: float, hazard: float, bend: float) -> tuple[float, float]:
    """Return residual and slope from mean' / mean, mean' / (1 - mean) and mean'' / mean'."""
    return _difference(y, rise, hazard), _difference(y, rise * (bend - rise), hazard * (bend + hazard))


@routine
def binomial_probit(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        z = abs(index[i])
        density, tail = exp(-0.5 * z * z) / math.sqrt(2 * math.pi), 0.5 * math.erfc(z / math.sqrt(2))
        # Laplace's continued fraction takes over before the tail underflows.
        larger = density / tail if z < 35.0 else z + 1 / (z + 2 / (z + 3 / (z + 4 / (z + 5 / z))))
        smaller = density / (1.0 - tail)
        rise, hazard = (smaller, larger) if index[i] > 0.0 else (larger, smaller)
        residuals[i], slopes[i] = _binomial(y[i], rise, hazard, -index[i])


@inlined
def _cloglog(y: float, index: float) -> tuple[float, float]:
    hazard = exp(min(max(index, -700.0), 700.0))
    rise = hazard / math.expm1(hazard)
    return _difference(y, rise, hazard), _difference(y, rise * (1.0 - hazard - rise), hazard)


@routine
def binomial_cloglog(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        residuals[i], slopes[i] = _cloglog(y[i], index[i])


@routine
def binomial_loglog(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        mirrored, slopes[i] = _cloglog(1.0 - y[i], -index[i])
        residuals[i] = -mirrored


@routine
def binomial_cauchit(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        density = 1.0 / (1.0 + index[i] * index[i])
        rise, hazard = density / math.atan2(1.0, -index[i]), density / math.atan2(1.0, index[i])
        residuals[i], slopes[i] = _binomial(y[i], rise, hazard, -2.0 * index[i] * density)


@routine
def binomial_log(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        residuals[i], slopes[i] = _binomial(y[i], 1.0, 1.0 / math.expm1(_positive(-index[i])), 1.0)


@routine
def binomial_identity(rows: RowBlock) -> None:
    y, index, residuals, slopes = _parts(rows)
    for i in range(index.size):
        rise, hazard = 1.0 / _positive(index[i]), 1.0 / _positive(1.0 - index[i])
        residuals[i], slopes[i] = _binomial(y[i], rise, hazard, 0.0)
