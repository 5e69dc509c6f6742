"""Parameters that instruments identify, along which the likelihood levels off and never falls to zero.

The room for the other parameters grows along that plateau, and would draw the posterior out onto it. So
they are partialled out of the moments, which leaves the Anderson-Rubin form of the likelihood.
"""

from collections.abc import Iterable

import numpy as np
from scipy import linalg

from bayesel.arguments import Array
from bayesel.calibration.axes import uncorrelated
from bayesel.calibration.jackknife import Jackknife, Uncertainty
from bayesel.calibration.maximum import DISTANT, Maximum
from bayesel.calibration.unit_moments import UnitMoments
from bayesel.posterior.calibrated_term import WeakAxes

# In a regression every unit pulls the slope of the equations the same way. Against an instrument this part
# of the pull goes the other way when its correlation with the regressor is about 0.7, and more when less.
_LEAST_CANCELLATION = 0.02
_DEPENDENT = 1e-11
_NEARLY_LINEAR = 0.02


def _weakness(uncertainty: Uncertainty) -> Array:
    """Return about one over the first-stage F, or zero where there is no sign of an instrument."""
    cancellation = uncertainty.cancellation
    return np.where(cancellation > _LEAST_CANCELLATION, cancellation * uncertainty.slope_variance, 0.0)


def weak_parameters(maximum: Maximum, jackknife: Jackknife, marginal: Uncertainty) -> list[int]:
    """Return them weakest first. Each is still weak once those before it are known."""
    chosen: list[int] = []
    candidates = maximum.model.source.instrumented(maximum.top.point.size)
    weaknesses = _weakness(marginal)[candidates]
    # A user's moments may cancel only because of the order or the units that they are written in.
    if weaknesses.any() and maximum.model.source.instruments is None and not jackknife.has_opposed_unit():
        return chosen
    while weaknesses.any():
        weakest, *candidates = (candidates[j] for j in np.argsort(-weaknesses) if weaknesses[j])
        if _has_linear_equation(maximum, jackknife, _given(jackknife, chosen, weakest)):
            chosen.append(weakest)
        remainders = np.array([_given(jackknife, chosen, j) for j in candidates])
        weaknesses = _weakness(jackknife.uncertainty(remainders)) if candidates else np.zeros(0)
    return chosen


def _has_linear_equation(maximum: Maximum, jackknife: Jackknife, function: Array) -> bool:
    """Say whether a function's own equation, with the others partialled out, is straight far along it."""
    move = DISTANT * jackknife.factor @ jackknife.curvature_inverse @ function
    equation = function[None] @ jackknife.by_moments
    return all(maximum.straying(maximum.top.point + s * move, equation) < _NEARLY_LINEAR for s in (1, -1))


def _given(jackknife: Jackknife, known: list[int], parameter: int) -> Array:
    return uncorrelated(jackknife.curvature_inverse, jackknife.factor[[*known, parameter]])[-1]


def weak_axes(jackknife: Jackknife, directions: Array, parameters: list[int], own: int) -> WeakAxes:
    """Partial out all but the first of ``directions``, and measure how the moments grow along those.

    Their mean square is a quadratic, whose power is the Cauchy density that the volume factor tends to. For
    one endogenous regressor it is centred near least squares, with the scale sd(residual) / sd(regressor).
    """
    count, units = len(parameters), jackknife.units
    # Moments for known means follow the source's ``own``. They hold no parameter, so they stay as they are.
    used = np.eye(own, len(jackknife.jacobian))
    whitening = _whitening(units, used)
    nuisance = whitening @ jackknife.jacobian @ directions[:, count:]
    projection = np.linalg.qr(nuisance, mode="complete")[0][:, nuisance.shape[1] :].T @ whitening
    matrices = [*map(units.slopes, directions.T[:count]), units.moments]
    triangle = _triangle(
        np.array(
            [(projection @ each.columns(chunk) * units.counts[chunk] ** 0.5).ravel() for each in matrices]
        )
        for chunk in units.chunks
    )
    root, shift, least = triangle[:count, :count], triangle[:count, count], triangle[count, count]
    return WeakAxes(parameters, projection[:, :own], -linalg.solve_triangular(root, shift), root / abs(least))


def _triangle(blocks: Iterable[Array]) -> Array:
    """Return the QR factor of a long matrix that comes in blocks, with a row for each variable."""
    triangles = [np.linalg.qr(block.T, mode="r") for block in blocks]
    return np.asarray(np.linalg.qr(np.vstack(triangles), mode="r"))


def _whitening(units: UnitMoments, used: Array) -> Array:
    """Return orthonormal combinations of the moments ``used @ g``, one for each independent moment."""
    triangle = _triangle(
        used @ units.moments.columns(chunk) * units.counts[chunk] ** 0.5 for chunk in units.chunks
    )
    sizes = np.linalg.norm(triangle, axis=0) + 1e-300
    _, values, vectors = np.linalg.svd(triangle / sizes)
    kept = np.flatnonzero(values > _DEPENDENT * values[0])
    return vectors[kept] / values[kept, None] / sizes @ used


def growth(axes: WeakAxes, coordinates: Array) -> Array:
    """Return the moments' mean square at each row of ``coordinates``, over its least value."""
    return 1 + np.square((coordinates - axes.cauchy_centre) @ axes.cauchy_inverse_root.T).sum(axis=-1)


def log_cauchy(axes: WeakAxes, coordinates: Array) -> Array:
    return -0.5 * (len(axes.parameters) + 1) * np.log(growth(axes, coordinates))


def typical_coordinates(axes: WeakAxes) -> Array:
    """Return roughly the mode. With a very weak instrument the estimate, at zero, is far from any mass."""
    reach = np.linalg.norm(axes.cauchy_inverse_root @ axes.cauchy_centre) + 1e-300
    path = np.outer(1 - np.tan(np.linspace(0, np.arctan(reach), 100)) / reach, axes.cauchy_centre)
    growths = growth(axes, path)
    misfits = np.square(path).sum(axis=1) * growths[-1] / growths
    return path[np.argmin(misfits + (path.shape[1] + 1) * np.log(growths))]


def weakest_direction(axes: WeakAxes) -> Array:
    """Return the unit vector of coordinates along which the moments grow fastest."""
    return np.linalg.svd(axes.cauchy_inverse_root)[2][0]
