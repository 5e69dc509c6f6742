"""Elementary functions in a form that vectorises, which Numba's own do not."""

import math

import numpy as np

from bayesel.compiled.jit import inlined, kernel
from bayesel.compiled.struct import Vector

_LOG_2 = math.log(2)
_LOG_2_HIGH = float(np.float32(_LOG_2))  # so few bits that its whole multiples are exact
_LOG_2_LOW = -1.904654299957768e-09  # log(2) less the above, beyond double precision
_TAYLOR = tuple(1 / math.factorial(k) for k in range(14))
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_MANTISSA_MASK = (1 << _MANTISSA_BITS) - 1


@inlined
def exp(x: float) -> float:
    """Return e**x to 2 units in the last place; 0 below -708 and infinity above 709."""
    bounded = -708.0 if x < -708.0 else x
    bounded = bounded if bounded < 709.0 else 709.0
    exponent = np.floor(bounded * (1 / _LOG_2) + 0.5)
    r = (bounded - exponent * _LOG_2_HIGH) - exponent * _LOG_2_LOW
    c, r2 = _TAYLOR, r * r
    even = c[2] + r2 * (c[4] + r2 * (c[6] + r2 * (c[8] + r2 * (c[10] + r2 * c[12]))))
    odd = c[3] + r2 * (c[5] + r2 * (c[7] + r2 * (c[9] + r2 * (c[11] + r2 * c[13]))))
    # Adding 2**52 leaves the biased exponent in the low bits, with no conversion to an integer.
    scale = np.int64(np.float64(exponent + (2.0**52 + _EXPONENT_BIAS)).view(np.int64) << _MANTISSA_BITS)
    value = (1.0 + (r + r2 * (even + r * odd))) * scale.view(np.float64)
    value = 0.0 if x < -708.0 else value
    return value if x <= 709.0 else x * math.inf


@kernel
def sum_of_logs(values: Vector) -> float:
    """Return the sum of the logs of up to 1,000 positive numbers, at the cost of one log."""
    exponents, mantissas = np.int64(0), 1.0
    for i in range(values.size):
        bits = np.float64(values[i]).view(np.int64)
        exponents += (bits >> _MANTISSA_BITS) - _EXPONENT_BIAS
        mantissas *= np.int64(bits & _MANTISSA_MASK | _EXPONENT_BIAS << _MANTISSA_BITS).view(np.float64)
    return math.log(mantissas) + float(exponents) * _LOG_2
