"""Parameters that instruments identify, along which the likelihood levels off and never falls to zero.

The room for the other parameters grows along that plateau, and would draw the posterior out onto it. So
they are partialled out of the moments, which leaves the Anderson-Rubin form of the likelihood.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, special

from bayesel.arguments import Array
from bayesel.calibration.axes import uncorrelated
from bayesel.calibration.jackknife import Jackknife, Uncertainty
from bayesel.calibration.maximum import DISTANT, Maximum
from bayesel.posterior.calibrated_term import WeakAxes
from bayesel.samplers.mixture import Mixture

# An equation within this share of a straight line, far out, has a plateau like that of linear moments.
_NEARLY_LINEAR = 0.02
_DRAWS, _NEARLY_NORMAL = 1000, 10.0  # They give the others' spread to about 1%, or 3% along a plateau.


def has_instruments(maximum: Maximum, jackknife: Jackknife, marginal: Uncertainty) -> bool:
    """Say whether the units' slopes cancel, as they do with instruments and not in a regression."""
    source = maximum.model.source
    if not marginal.weakness[source.instrumented(maximum.mode.point.size)].any():
        return False
    # A user's moments may cancel only because of the order or the units that they are written in.
    return source.instruments is not None or jackknife.has_negative_leverage()


def weak_parameters(maximum: Maximum, jackknife: Jackknife, marginal: Uncertainty) -> list[int]:
    """Return those along which the equations are linear, weakest first. Each is weak given the earlier."""
    candidates = maximum.model.source.instrumented(maximum.mode.point.size)
    weaknesses, chosen, known = marginal.weakness[candidates], list[int](), list[int]()
    while weaknesses.any():
        weakest, *candidates = (candidates[j] for j in np.argsort(-weaknesses) if weaknesses[j])
        if _has_linear_equation(maximum, jackknife, _given(jackknife, chosen, weakest)):
            chosen.append(weakest)
        # Even if it is not chosen, or a control that is correlated with it would inherit its weakness.
        known.append(weakest)
        remainders = np.array([_given(jackknife, known, j) for j in candidates])
        weaknesses = jackknife.uncertainty(remainders).weakness if candidates else np.zeros(0)
    return chosen


def _has_linear_equation(maximum: Maximum, jackknife: Jackknife, function: Array) -> bool:
    """Say whether a function's own equation, with the others partialled out, is linear far along it."""
    move = DISTANT * jackknife.factor @ jackknife.curvature_inverse @ function
    equation = function[None] @ jackknife.by_moments
    points = maximum.mode.point + move, maximum.mode.point - move
    return all(maximum.nonlinearity(point, equation) < _NEARLY_LINEAR for point in points)


def _given(jackknife: Jackknife, known: list[int], parameter: int) -> Array:
    return uncorrelated(jackknife.curvature_inverse, jackknife.factor[[*known, parameter]])[-1]


def weak_axes(jackknife: Jackknife, directions: Array, parameters: list[int], own: int) -> WeakAxes:
    """Partial out all but the first of ``directions``, and measure how the moments grow along those.

    Their mean square is a quadratic, whose power is the Cauchy density that the volume factor tends to. For
    one endogenous regressor it is centred near least squares, with the scale sd(residual) / sd(regressor).
    """
    count, units = len(parameters), jackknife.units
    # Moments for known means follow the source's ``own``. They hold no parameter, so they stay as they are.
    whitening = units.whitening[~units.whitening[:, own:].any(axis=1)]
    nuisance = whitening @ jackknife.jacobian @ directions[:, count:]
    projection = np.linalg.qr(nuisance, mode="complete")[0][:, nuisance.shape[1] :].T @ whitening
    matrices = [*map(units.slopes, directions.T[:count]), units.moments]
    triangle = np.zeros((0, count + 1))
    for chunk in units.chunks:
        parts = [(projection @ each.columns(chunk) * units.counts[chunk] ** 0.5).ravel() for each in matrices]
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, np.transpose(parts)]), mode="r"))
    root, shift, least = triangle[:count, :count], triangle[:count, count], triangle[count, count]
    return WeakAxes(parameters, projection[:, :own], -linalg.solve_triangular(root, shift), root / abs(least))


def growth(axes: WeakAxes, coordinates: Array) -> Array:
    """Return the moments' mean square at each row of ``coordinates``, over its least value."""
    return 1 + np.square((coordinates - axes.cauchy_centre) @ axes.cauchy_inverse_root.T).sum(axis=-1)


def log_cauchy(axes: WeakAxes, coordinates: Array) -> Array:
    return -0.5 * (len(axes.parameters) + 1) * np.log(growth(axes, coordinates))


def typical_coordinates(axes: WeakAxes) -> Array:
    """Return roughly the mode. With a very weak instrument the estimate, at zero, is far from any mass."""
    reach = np.linalg.norm(axes.cauchy_inverse_root @ axes.cauchy_centre) + 1e-300
    path = np.outer(1 - np.tan(np.linspace(0, np.arctan(reach), 100)) / reach, axes.cauchy_centre)
    return path[np.argmax(_rough_log_likelihood(axes, path))]


def mean_log_growth(axes: WeakAxes, log_prior: Callable[[Array], Array], prior_centre: Array) -> float:
    """Return its rough posterior mean, by importance sampling near the estimate and from the Cauchy."""
    count, rng = len(axes.parameters), np.random.default_rng(0)
    centres = np.array([np.zeros(count), axes.cauchy_centre])
    roots = np.array([np.eye(count), np.linalg.inv(axes.cauchy_inverse_root)])
    proposal = Mixture(np.full(2, 0.5), centres, roots, np.array([_NEARLY_NORMAL, 1.0]))
    # A narrow prior may hold none of the draws.
    points = np.vstack([proposal.draw(_DRAWS, rng), prior_centre])
    log_weights = _rough_log_likelihood(axes, points) + log_prior(points) - proposal.log_density(points)
    if not np.isfinite(log_weights.max()):
        return float(np.log(growth(axes, typical_coordinates(axes))))
    return float(special.softmax(log_weights) @ np.log(growth(axes, points)))


def _rough_log_likelihood(axes: WeakAxes, coordinates: Array) -> Array:
    """Anderson and Rubin's statistic is about the squared distance over the moments' growth."""
    growths = growth(axes, coordinates) / growth(axes, np.zeros(len(axes.parameters)))
    return log_cauchy(axes, coordinates) - 0.5 * np.square(coordinates).sum(axis=1) / growths


def weakest_direction(axes: WeakAxes) -> Array:
    """Return the unit vector of coordinates along which the moments grow fastest."""
    return np.linalg.svd(axes.cauchy_inverse_root)[2][0]
