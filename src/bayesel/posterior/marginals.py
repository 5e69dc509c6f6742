"""One-dimensional distributions, compiled where SciPy's family has a simple kernel."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.compiled.jit import in_python, kernel
from bayesel.compiled.struct import Matrix, Vector

_NORMAL, _STUDENT, _GAMMA, _BETA, _LOGNORMAL, _LAPLACE, _LOGISTIC = range(7)

# From a family's shape parameters to its kernel and that kernel's two constants.
_FAMILIES: dict[str, Callable[..., tuple[int, float, float]]] = {
    "norm": lambda: (_NORMAL, 0, 0),
    "halfnorm": lambda: (_NORMAL, 0, 0),
    "truncnorm": lambda low, high: (_NORMAL, 0, 0),
    "t": lambda degrees: (_STUDENT, degrees, 0),
    "cauchy": lambda: (_STUDENT, 1, 0),
    "halfcauchy": lambda: (_STUDENT, 1, 0),
    "expon": lambda: (_GAMMA, 0, 1),
    "gamma": lambda shape: (_GAMMA, shape - 1, 1),
    "chi2": lambda degrees: (_GAMMA, degrees / 2 - 1, 1),
    "invgamma": lambda shape: (_GAMMA, -shape - 1, -1),
    "weibull_min": lambda shape: (_GAMMA, shape - 1, shape),
    "uniform": lambda: (_BETA, 0, 0),
    "beta": lambda a, b: (_BETA, a - 1, b - 1),
    "lognorm": lambda shape: (_LOGNORMAL, shape, 0),
    "laplace": lambda: (_LAPLACE, 0, 0),
    "logistic": lambda: (_LOGISTIC, 0, 0),
}
_ONE_SD = 0.8413447460685429
_LEVELS = np.array([1 - _ONE_SD, 0.5, _ONE_SD])


@dataclass(frozen=True)
class Marginal:
    """A distribution on numbers. ``row`` is its compiled form; without one, ``log_density`` is called."""

    text: str
    bounds: tuple[float, float]
    quantiles: tuple[float, ...]  # the median, and where a normal would be one sd below and above it
    row: tuple[float, ...] | None = None  # family, location, 1 / scale, two shapes, and the log constant
    log_density: Callable[[float], float] | None = None

    @staticmethod
    def normal(mean: float, sd: float) -> "Marginal":
        """Return a normal distribution, without the cost of building SciPy's."""
        row = (_NORMAL, mean, 1 / sd, 0.0, 0.0, -math.log(sd * math.sqrt(2 * math.pi)))
        return Marginal(
            f"normal({mean:.4g}, {sd:.4g})", (-math.inf, math.inf), (mean - sd, mean, mean + sd), row
        )

    @staticmethod
    def lognormal(median: float, log_sd: float) -> "Marginal":
        """Return a lognormal distribution, likewise."""
        row = (_LOGNORMAL, 0.0, 1 / median, log_sd, 0.0, -math.log(median * log_sd * math.sqrt(2 * math.pi)))
        quantiles = tuple(median * math.exp(k * log_sd) for k in (-1, 0, 1))
        return Marginal(f"lognormal({math.log(median):.4g}, {log_sd:.4g})", (0.0, math.inf), quantiles, row)


def is_univariate(value: Any) -> bool:
    return isinstance(value, Marginal) or (hasattr(value, "logpdf") and hasattr(value, "support"))


def marginals_of(distribution: Any, what: str) -> list[Marginal]:
    """Return a distribution's marginals: one, or one for each entry of its vector parameters."""
    if isinstance(distribution, Marginal):
        return [distribution]
    if hasattr(distribution, "freeze"):
        raise TypeError(f"{what} must be frozen: write stats.{distribution.name}(...) with its parameters")
    if not hasattr(distribution, "dist"):
        if np.ndim(distribution.median()):
            raise TypeError(f"{what} has vector parameters; give a list with one distribution for each")
        return [_from_methods(distribution, str(distribution), distribution.icdf, what)]
    shapes = (distribution.dist.shapes or "").replace(",", " ").split()
    given = dict(zip([*shapes, "loc", "scale"], distribution.args, strict=False)) | distribution.kwds
    columns = np.broadcast_arrays(
        *(({"loc": 0.0, "scale": 1.0} | given)[name] for name in [*shapes, "loc", "scale"])
    )
    if columns[0].ndim > 1:
        raise ValueError(
            f"{what} has parameters of shape {columns[0].shape}; they must be numbers or vectors"
        )
    if columns[0].ndim == 0:
        return [_from_scipy(distribution, [float(column) for column in columns], what)]
    rows = np.transpose(columns).astype(float).tolist()
    return [_from_scipy(distribution.dist(*parameters), parameters, what) for parameters in rows]


def _from_methods(distribution: Any, text: str, quantile: Callable[..., Any], what: str) -> Marginal:
    with np.errstate(all="ignore"):
        quantiles = np.asarray(quantile(_LEVELS), dtype=float)
    if not np.isfinite(quantiles).all() or not quantiles[0] < quantiles[2]:
        raise ValueError(f"{what}, {text}, has invalid parameters")
    lower, upper = map(float, distribution.support())
    return Marginal(text, (lower, upper), tuple(quantiles.tolist()), log_density=distribution.logpdf)


def _from_scipy(distribution: Any, parameters: list[float], what: str) -> Marginal:
    family = distribution.dist.name
    *shapes, location, scale = parameters
    text = _distribution_text(family, shapes, location, scale)
    general = _from_methods(distribution, text, distribution.ppf, what)
    if (
        family not in _FAMILIES
        or not general.bounds[0] < general.quantiles[0] <= general.quantiles[2] < general.bounds[1]
    ):
        return general
    code, first, second = _FAMILIES[family](*shapes)
    inverse_scale = (0.5 if family == "chi2" else 1.0) / scale
    # SciPy supplies the constant, and shows whether this really is the family of that name.
    kernels = [
        in_python(log_kernel)(code, (x - location) * inverse_scale, first, second)[0]
        for x in general.quantiles
    ]
    constants = distribution.logpdf(general.quantiles) - kernels
    if not np.ptp(constants) < 1e-8:
        return general
    return Marginal(
        text, general.bounds, general.quantiles, (code, location, inverse_scale, first, second, constants[1])
    )


def _distribution_text(family: str, shapes: list[float], location: float, scale: float) -> str:
    """Return SciPy's name and parameters, except where a reader would take them to mean something else."""
    if family == "uniform":
        return f"uniform({location:.12g}, {location + scale:.12g})"
    if family == "truncnorm":
        lower, upper = (location + scale * end for end in shapes)
        return f"normal({location:.6g}, {scale:.6g}, lower={lower:.12g}, upper={upper:.12g})"
    shown = shapes if shapes and (location, scale) == (0, 1) else [*shapes, location, scale]
    return f"{'normal' if family == 'norm' else family}({', '.join(f'{value:.6g}' for value in shown)})"


@kernel
def log_kernel(family: float, z: float, first: float, second: float) -> tuple[float, float]:
    """Return a standardised log density, less its constant, and its derivative, inside the support."""
    if family == _NORMAL:
        return -0.5 * z * z, -z
    if family == _STUDENT:
        return -0.5 * (first + 1) * math.log(1 + z * z / first), -(first + 1) * z / (first + z * z)
    if family == _GAMMA:
        return first * math.log(z) - z**second, (first - second * z**second) / z
    if family == _BETA:
        return first * math.log(z) + second * math.log1p(-z), first / z - second / (1 - z)
    if family == _LOGNORMAL:
        return -math.log(z) - 0.5 * (math.log(z) / first) ** 2, -(1 + math.log(z) / first**2) / z
    if family == _LAPLACE:
        return -abs(z), -math.copysign(1.0, z)
    return -abs(z) - 2 * math.log1p(math.exp(-abs(z))), -math.tanh(0.5 * z)


@kernel
def add_marginals(table: Matrix, theta: Vector, gradient: Vector) -> float:
    """Return the sum of the log densities in ``table``, whose rows each end with their parameter's index."""
    total = 0.0
    for k in range(len(table)):
        j, inverse_scale = int(table[k, 6]), table[k, 2]
        value, slope = log_kernel(
            table[k, 0], (theta[j] - table[k, 1]) * inverse_scale, table[k, 3], table[k, 4]
        )
        total += value + table[k, 5]
        gradient[j] += slope * inverse_scale
    # Only rounding onto a bound, or overflow, can spoil the sum.
    return total if total < math.inf else -math.inf
