"""Measures how wide a density is, without derivatives and in any units."""

import math
from collections.abc import Callable

import numpy as np

from bayesel.arguments import Array

# A density that has not fallen within this distance is flat.
_LARGEST = 1e100
# Any mean drop between these is near enough to a half, and so is a width that is bracketed within this ratio.
_LEAST_DROP, _MOST_DROP, _NARROW_BRACKET = 0.15, 2.0, 1.5
# Limits on one change of the width, since the density may be far from normal, and the change at an edge.
_MOST_SHRINKING, _MOST_GROWTH, _SHRINKING_AT_AN_EDGE = 1e-3, 100.0, 0.1
# Enough to grow from 1 to the largest width, and then close the bracket.
_MAX_TRIALS = 60
# A step of this part of the width is near the best for a central difference. A flat density takes
# its width to be the second number times the size of the point.
_STEP_IN_WIDTHS, _WIDTH_IF_FLAT = 1e-5, 1e3


def width_along(log_density: Callable[[Array], float], point: Array, value: float, direction: Array) -> float:
    """Return the multiple of ``direction`` over which the log density drops by about a half.

    That is one standard deviation of a normal density. It is 1 whenever 1 is roughly right, the
    distance to the further edge where the density is flat, and infinite if it never falls.
    """
    width, too_small, too_large = 1.0, 0.0, math.inf
    for _ in range(_MAX_TRIALS):
        drops = value - log_density(point + width * direction), value - log_density(point - width * direction)
        drop = abs(sum(drops)) / 2 if max(drops) < math.inf else abs(min(drops))
        if _LEAST_DROP < drop < _MOST_DROP:
            return width
        too_small, too_large = (width, too_large) if drop <= _LEAST_DROP else (too_small, width)
        if too_large < _NARROW_BRACKET * too_small:
            return too_small
        if too_small > 0 and too_large < math.inf:
            width = math.sqrt(too_small * too_large)
        elif drop == math.inf:
            width *= _SHRINKING_AT_AN_EDGE
        else:
            width *= min(max(math.sqrt(0.5 / (drop + 1e-300)), _MOST_SHRINKING), _MOST_GROWTH)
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
    widths = np.minimum(axis_widths(log_density, point, value), _WIDTH_IF_FLAT * (1 + np.abs(point)))
    return _STEP_IN_WIDTHS * widths
