"""Measures how wide a density is, without derivatives and in any units."""

import math
from collections.abc import Callable

import numpy as np

from bayesel.arguments import Array

_LARGEST = 1e100


def width_along(log_density: Callable[[Array], float], point: Array, value: float, direction: Array) -> float:
    """Return the multiple of ``direction`` over which the log density bends by about a half.

    That is one standard deviation of a normal density. It is 1 whenever 1 is roughly right, the
    distance to the further wall where the density is flat, and infinite if it never falls.
    """
    width, too_small, too_large = 1.0, 0.0, math.inf
    for _ in range(60):
        falls = value - log_density(point + width * direction), value - log_density(point - width * direction)
        bend = abs(sum(falls)) / 2 if max(falls) < math.inf else abs(min(falls))
        if 0.15 < bend < 2:
            return width
        too_small, too_large = (width, too_large) if bend <= 0.15 else (too_small, width)
        if too_large < 1.5 * too_small:
            return too_small
        if too_small > 0 and too_large < math.inf:
            width = math.sqrt(too_small * too_large)
        else:
            width *= 0.1 if bend == math.inf else min(max(math.sqrt(0.5 / (bend + 1e-300)), 1e-3), 100.0)
        if width > _LARGEST:
            return math.inf
    return width


def axis_widths(log_density: Callable[[Array], float], point: Array, value: float) -> Array:
    """Return the density's width along each axis, which is infinite if it is flat."""
    guesses = 0.1 * np.where(point == 0, 1.0, np.abs(point))
    widths = guesses * [width_along(log_density, point, value, axis) for axis in np.diag(guesses)]
    return np.maximum(widths, 1e-15 * np.abs(point))


def difference_steps_at(log_density: Callable[[Array], float], point: Array, value: float) -> Array:
    """Return steps for differences that suit the density's own scale at a point."""
    return 1e-5 * np.minimum(axis_widths(log_density, point, value), 1e3 * (1 + np.abs(point)))
