"""The calibrated likelihood, which is the textbook one at a moved point and raised to a power.

docs/method.md has the formula and its reasons, and the package `calibration` chooses its constants.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_product, clear, copy, dot, row_of, transposed_product
from bayesel.compiled.jit import in_python, kernel
from bayesel.compiled.routine import Routine, routine, run
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.likelihood.dual import OUTSIDE_HULL, SOLVED, UNDEFINED
from bayesel.posterior.callbacks import attempt
from bayesel.posterior.likelihood_term import LikelihoodTerm, log_likelihood
from bayesel.posterior.polynomial import Polynomial, Spline
from bayesel.posterior.volume_factor import VolumeFactor


@dataclass(frozen=True)
class WeakAxes:
    """The first axes of a `Stretch`, when the likelihood levels off along them.

    The likelihood is then that of the moments ``projection @ g``, which the other axes do not move, and
    those other axes are Student's t. A Cauchy density in the first coordinates stands for the volume factor.
    """

    parameters: list[int]
    projection: Array
    cauchy_centre: Array
    cauchy_inverse_root: Array


@dataclass(frozen=True)
class BoxCox:
    """Scales for the parameters' offsets from ``centre``. The arrays have a row for each side of it.

    An offset x becomes ``distance * boxcox(1 + x / distance, exponent)``, whose slope at the centre is 1.
    On these scales the estimate is taken to lie ``biases`` from the truth.
    """

    centre: Array
    distances: Array
    powers: Array
    biases: Array

    @staticmethod
    def linear(centre: Array) -> "BoxCox":
        return BoxCox(centre, np.ones((2, centre.size)), np.ones((2, centre.size)), np.zeros(centre.size))

    def of(self, indices: list[int]) -> "BoxCox":
        return BoxCox(*(array[..., indices] for array in vars(self).values()))

    def offsets(self, theta: Array) -> Array:
        """Return the scaled offsets of rows of parameters, which are infinite beyond the end of a range."""
        return self._each(in_python(_box_cox), theta - self.centre)

    def parameters(self, offsets: Array) -> Array:
        return self.centre + self._each(in_python(_inverse_box_cox), offsets)

    def _each(self, function: Any, values: Array) -> Array:
        distances, powers = (np.where(values > 0, *sides[::-1]) for sides in (self.distances, self.powers))
        with np.errstate(all="ignore"):
            return np.vectorize(function, otypes=[float, float])(values, distances, powers)[0]


@dataclass(frozen=True)
class Stretch:
    """Moves the parameters towards an estimate.

    The coordinates ``inverse @ (scales.offsets(theta) + scales.biases)`` are Student's t with these
    ``degrees``. Each becomes the normal deviate of the same density, and the moved point has the offsets
    ``moves @ deviates``.
    """

    scales: BoxCox
    inverse: Array
    degrees: Array
    moves: Array
    domain: Array  # (2, d): the bounds beyond which the moments must not be evaluated
    predictor: tuple[Array, ...]  # as in `Tuning`
    typical: Array  # a point in the bulk
    factor: Array  # a root of the covariance there, with a column for each axis
    checks_range: bool = False  # the moments rule out some parameters, so are tried before the move too
    weak: WeakAxes | None = None


@dataclass(frozen=True)
class Optimum:
    """The top of a log likelihood, and the statistic for whether the moments hold there."""

    height: float
    misfit: float
    moments: int  # that are independent
    parameters: int  # that they identify

    @staticmethod
    def of_root(moments: int) -> "Optimum":
        """Return the most that a top can be. With no statistic of its own, the draws must give one."""
        return Optimum(0.0, math.inf, moments, moments)

    @property
    def spare_moments(self) -> int:
        return self.moments - self.parameters


@dataclass(frozen=True)
class Calibration:
    """The calibrated log likelihood is ``offset + power * log_likelihood(stretch(theta))``."""

    text: str
    optimum: Optimum
    power: float = 1.0
    offset: float = 0.0
    stretch: Stretch | None = None
    stand_in: Polynomial | Spline | None = None  # for the textbook log likelihood
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    volume_factor: VolumeFactor | None = None  # multiplies the result
    least_rank: int = 0  # of the moments, as in `LikelihoodTerm`
    is_full_rank: bool = True  # if not, few units leave the likelihood's volume arbitrary


class _Tempered(Struct):
    term: LikelihoodTerm
    textbook: Routine
    offset: float


class _Stretched(Struct):
    tempered: _Tempered
    centre: Vector
    distances: Matrix
    powers: Matrix
    biases: Vector
    inverse: Matrix
    degrees: Vector
    moves: Matrix
    domain: Matrix
    checks_range: bool
    cauchy_centre: Vector
    cauchy_inverse_root: Matrix
    # Workspace. The first two hold what the caller gave, while the textbook likelihood uses their place.
    theta: Vector
    gradient: Vector
    scale_slopes: Vector  # of the offsets in the parameters
    moved_slopes: Vector  # of the moved point in its offsets
    coordinates: Vector
    deviates: Vector
    deviate_slopes: Vector
    own_slopes: Vector  # in the coordinates, of the terms that are not the textbook likelihood
    scratch: Vector


def calibrated_likelihood(term: LikelihoodTerm, calibration: Calibration) -> Routine:
    """Return a stand-in for ``log_likelihood(term)``."""
    term.inverse_temperature *= calibration.power
    term.least_rank = calibration.least_rank
    textbook = calibration.stand_in.bind(term) if calibration.stand_in else log_likelihood(term)
    tempered = _Tempered(term=term, textbook=textbook, offset=calibration.offset)
    if (stretch := calibration.stretch) is None:
        return _tempered_likelihood(tempered)
    term.anchor[:], term.anchor_multiplier[:], term.multiplier_slopes[:] = stretch.predictor
    workspace = (
        "theta gradient scale_slopes moved_slopes coordinates deviates deviate_slopes own_slopes scratch"
    )
    arrays: dict[str, Any] = {name: np.zeros(stretch.degrees.size) for name in workspace.split()}
    arrays |= vars(stretch.scales)
    arrays |= {name: getattr(stretch, name) for name in ("inverse", "degrees", "moves", "domain")}
    if stretch.weak:
        arrays |= {name: getattr(stretch.weak, name) for name in ("cauchy_centre", "cauchy_inverse_root")}
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return _stretched_likelihood(_Stretched(tempered=tempered, checks_range=stretch.checks_range, **arrays))


@routine
def _tempered_likelihood(tempered: _Tempered) -> None:
    _run_and_add(tempered, 0.0)


@kernel
def _run_and_add(tempered: _Tempered, addend: float) -> None:
    tempered.term.buffers.call.floor -= tempered.offset + addend
    run(tempered.textbook)
    tempered.term.dual.log_ratio += tempered.offset + addend


@routine
def _stretched_likelihood(stretched: _Stretched) -> None:
    term = stretched.tempered.term
    call, dual = term.buffers.call, term.dual
    dual.status = _range_status(term) if stretched.checks_range else SOLVED
    if dual.status != SOLVED:
        return
    copy(call.theta, stretched.theta)
    copy(call.gradient, stretched.gradient)
    clear(call.gradient)
    _move(stretched, call.theta)
    if _is_within(stretched.domain, call.theta):
        _run_and_add(stretched.tempered, _own_terms(stretched))
    else:
        dual.status = OUTSIDE_HULL
    if call.wants_gradient and dual.status == SOLVED:
        _add_gradient(stretched, call.gradient)
    if dual.status == SOLVED:
        # After a failure the moved point stays, since it is the one to report.
        copy(stretched.theta, call.theta)
    copy(stretched.gradient, call.gradient)


@kernel
def _range_status(term: LikelihoodTerm) -> int:
    buffers = term.buffers
    buffers.is_impossible = False
    if not attempt(term.fill, buffers.call):
        return UNDEFINED
    if buffers.is_impossible:
        return OUTSIDE_HULL
    for j in range(0 if buffers.factors.size else len(buffers.values)):
        if not dot(row_of(buffers.values, j), row_of(buffers.values, j)) < math.inf:
            return UNDEFINED
    return SOLVED


@kernel
def _is_within(bounds: Matrix, theta: Vector) -> bool:
    outside = 0
    for j in range(theta.size):
        outside += not bounds[0, j] < theta[j] < bounds[1, j]
    return outside == 0


@kernel
def _move(stretched: _Stretched, theta: Vector) -> None:
    """Replace ``theta`` by the moved point, which is NaN if ``theta`` is beyond the end of a range."""
    offsets, distances, powers = stretched.scratch, stretched.distances, stretched.powers
    for j in range(theta.size):
        side = int(theta[j] > stretched.centre[j])
        offsets[j], stretched.scale_slopes[j] = _box_cox(
            theta[j] - stretched.centre[j], distances[side, j], powers[side, j]
        )
        offsets[j] += stretched.biases[j]
    clear(stretched.coordinates)
    add_product(1.0, stretched.inverse, offsets, stretched.coordinates)
    for k in range(theta.size):
        stretched.deviates[k], stretched.deviate_slopes[k] = _normal_deviate(
            stretched.coordinates[k], stretched.degrees[k]
        )
    clear(offsets)
    add_product(1.0, stretched.moves, stretched.deviates, offsets)
    for j in range(theta.size):
        side = int(offsets[j] > 0.0)
        offset, stretched.moved_slopes[j] = _inverse_box_cox(offsets[j], distances[side, j], powers[side, j])
        theta[j] = stretched.centre[j] + offset


@kernel
def _box_cox(offset: float, distance: float, exponent: float) -> tuple[float, float]:
    """Return an offset on its scale, and the derivative."""
    if exponent == 1.0:
        return offset, 1.0
    logarithm = np.log1p(max(offset / distance, -1.0))
    scaled = np.expm1(exponent * logarithm) / exponent if exponent else logarithm
    return distance * scaled, np.exp((exponent - 1.0) * logarithm)


@kernel
def _inverse_box_cox(scaled: float, distance: float, exponent: float) -> tuple[float, float]:
    if exponent == 1.0:
        return scaled, 1.0
    logarithm = np.log1p(exponent * scaled / distance) / exponent if exponent else scaled / distance
    return distance * np.expm1(logarithm), np.exp((1.0 - exponent) * logarithm)


@kernel
def _normal_deviate(t: float, degrees: float) -> tuple[float, float]:
    """Return the z at which a normal density has fallen as far as Student's has at t, and its derivative."""
    excess = t * t / degrees
    ratio = math.sqrt((1.0 + 1.0 / degrees) * (math.log1p(excess) / excess if excess > 1e-30 else 1.0))
    return t * ratio, (1.0 + 1.0 / degrees) / ((1.0 + excess) * ratio)


@kernel
def _own_terms(stretched: _Stretched) -> float:
    """Return what `WeakAxes` add to the log likelihood, and store its slopes."""
    count, slopes, total = stretched.cauchy_centre.size, stretched.own_slopes, 0.0
    if count == 0:
        return total
    for k in range(count, slopes.size):
        total -= 0.5 * stretched.deviates[k] ** 2
        slopes[k] = -stretched.deviates[k] * stretched.deviate_slopes[k]
    root, standardised = stretched.cauchy_inverse_root, stretched.scratch[:count]
    clear(standardised)
    add_product(1.0, root, stretched.coordinates[:count], standardised)
    add_product(-1.0, root, stretched.cauchy_centre, standardised)
    size = 1.0 + dot(standardised, standardised)
    transposed_product(root, standardised, slopes[:count])
    for k in range(count):
        slopes[k] *= -(count + 1) / size
    return total - 0.5 * (count + 1) * math.log(size)


@kernel
def _add_gradient(stretched: _Stretched, slopes: Vector) -> None:
    """Carry the slopes at the moved point back to the caller's gradient. They are spoilt."""
    by_coordinate = stretched.scratch
    for j in range(slopes.size):
        slopes[j] *= stretched.moved_slopes[j]
    transposed_product(stretched.moves, slopes, by_coordinate)
    for k in range(by_coordinate.size):
        by_coordinate[k] = by_coordinate[k] * stretched.deviate_slopes[k] + stretched.own_slopes[k]
    transposed_product(stretched.inverse, by_coordinate, slopes)
    for j in range(slopes.size):
        stretched.gradient[j] += slopes[j] * stretched.scale_slopes[j]
