"""The units of moments that the parameters mix with each other, as those of nonlinear least squares are.

The likelihood is the same for A(theta) g as for g, but each unit's slope gains the term A' g. Along a curved
ridge that term dwarfs the rest, and would pass for leverage. Regressing the slopes on the moments takes it
out (as in Kleibergen 2005), and leaves their total as it was, since the moments sum to zero.
"""

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.unit_moments import UnitMatrix, UnitMoments, column_products

# The regression adds noise of its own, so it is used only if it leaves under this share of the mean square.
_MOST_LEFT = 0.5


class UnmixedUnits(UnitMoments):
    def slopes(self, direction: Array) -> UnitMatrix:
        return _unmixed(self, super().slopes(direction))


def are_mixed(units: UnitMoments, dimension: int) -> bool:
    """Judge by one direction, which has a part along every axis."""
    slopes, count = units.slopes(np.ones(dimension)), units.counts.sum()
    left, whole = (_sum_of_squares(units, each) for each in (_unmixed(units, slopes), slopes))
    return bool(left * count < _MOST_LEFT * whole * (count - len(units.whitening)))


def _unmixed(units: UnitMoments, slopes: UnitMatrix) -> UnitMatrix:
    values, whitened = slopes.columns(slice(None)), units.whitening @ units.moments.columns(slice(None))
    values -= (values * units.counts) @ whitened.T @ whitened
    return UnitMatrix(values, np.broadcast_to(1.0, units.counts.size))


def _sum_of_squares(units: UnitMoments, slopes: UnitMatrix) -> float:
    parts = ((units.whitening @ slopes.columns(chunk), units.counts[chunk]) for chunk in units.chunks)
    return float(sum(column_products(whitened, whitened) @ counts for whitened, counts in parts))
