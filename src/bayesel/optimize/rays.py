"""Looks outwards from a mode for mass that is low but wide, and for mass that never ends."""

import math

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.widths import width_along

_MOST_PARAMETERS, _MOST_MEASURED = 20, 12
_DISTANCES = 3.0 ** np.arange(9)  # in multiples of the edge of a normal's bulk
# A shell with this share of the mode's mass matters, if it is all as high as on a ray.
_SHARE_THAT_MATTERS = 1e-3
# In standard deviations. Between these, the mass of a proper tail falls, even one as long as x to the -1.01.
_FAR, _FARTHER, _LEAST_FALL = 1e7, 1e13, 0.1


def _directions(mode: Mode) -> Array:
    """Return each way along each parameter with the rest following, as whitened unit vectors."""
    rows = mode.factor[
        np.linspace(0, mode.point.size - 1, min(mode.point.size, _MOST_PARAMETERS)).astype(int)
    ]
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return np.vstack([rows, -rows])


def distant_mass(evaluator: Evaluator, mode: Mode) -> Array:
    """Return the points on rays from a mode where the density times the volume is not negligible."""
    dimension, directions = mode.point.size, _directions(mode)
    radii = np.repeat((5 + 3 * math.sqrt(dimension)) * _DISTANCES, len(directions))
    points = mode.point + radii[:, None] * np.tile(directions @ mode.factor.T, (_DISTANCES.size, 1))
    # A shell's volume, over that of the mode's Laplace approximation.
    log_volumes = dimension * np.log(radii / math.sqrt(2)) + math.log(2) - math.lgamma(dimension / 2)
    floors = mode.value + math.log(_SHARE_THAT_MATTERS) - log_volumes
    margins = evaluator.tolerant_values(points, floors) - floors
    # A long tail in one parameter passes that test too, though the density is no wider in the others.
    least = mode.value + math.log(_SHARE_THAT_MATTERS)
    suspects = [k for k in np.argsort(-margins)[:_MOST_MEASURED] if margins[k] > 0]
    masses = [_log_mass(evaluator, mode, directions[k % len(directions)], radii[k]) for k in suspects]
    return points[[k for k, mass in zip(suspects, masses, strict=True) if mass > least]]


def endless_parameter(evaluator: Evaluator, mode: Mode) -> int | None:
    """Return the parameter that moves most along a ray whose mass never falls away, if there is one."""
    directions = _directions(mode)
    moves = directions @ mode.factor.T
    far, farther = (evaluator.tolerant_values(mode.point + radius * moves) for radius in (_FAR, _FARTHER))
    is_slow = farther + mode.point.size * math.log(_FARTHER / _FAR) > far - _LEAST_FALL
    for k in np.flatnonzero(is_slow & (farther > -math.inf) & (far > -math.inf)):
        near_mass, far_mass = (
            _log_mass(evaluator, mode, directions[k], radius) for radius in (_FAR, _FARTHER)
        )
        if far_mass > near_mass - _LEAST_FALL:
            return int(np.abs(moves[k] / np.linalg.norm(mode.factor, axis=1)).argmax())
    return None


def _log_mass(evaluator: Evaluator, mode: Mode, direction: Array, radius: float) -> float:
    """Return the rough log mass near a point of a ray, in the mode's units, for each factor of e."""

    def value_at(point: Array) -> float:
        return float(evaluator.tolerant_values(point[None])[0])

    point = mode.point + radius * mode.factor @ direction
    across = np.linalg.svd(direction[None])[2][1:] @ mode.factor.T
    widths = [width_along(value_at, point, value_at(point), axis) for axis in across]
    return value_at(point) + math.log(radius) + float(np.log(np.clip(widths, 1e-300, radius)).sum())
