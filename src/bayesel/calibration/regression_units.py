"""The units of a regression, whose slopes all come from a few matrix products."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.unit_moments import UnitMatrix, UnitMoments, column_products
from bayesel.optimize.ascent import Mode
from bayesel.profiles.index_slopes import IndexSlopes
from bayesel.profiles.objective import Objective

# Directions are taken a part at a time, so that their results take less memory than the design.
_PARTS = 4


class RegressionUnits(UnitMoments):
    def __init__(self, objective: Objective, mode: Mode, slopes: IndexSlopes) -> None:
        super().__init__(objective, mode)
        self._index, self._axes = slopes, mode.factor

    def slopes(self, direction: Array) -> UnitMatrix:
        index = self._index
        return UnitMatrix(index.instruments, (self._axes @ direction) @ index.design * index.derivatives)

    def total_slopes(self, dimension: int) -> Array:
        return self._index.weighted_jacobian(self.counts * self.weights) @ self._axes

    def _residual_slopes(self, chosen: Any) -> Array:
        return self._axes.T @ self._index.design[:, chosen] * self._index.derivatives[chosen]

    def slopes_of(self, chosen: Any, dimension: int) -> Array:
        return self._index.instruments[:, chosen].T[:, :, None] * self._residual_slopes(chosen).T[:, None, :]

    def combined_slopes(self, directions: Array, coefficients: Array) -> Iterator[Array]:
        index, step = self._index, max(len(self._axes) // _PARTS, 1)
        for start in range(0, len(directions), step):
            products = directions[start : start + step] @ self._axes.T @ index.design
            products *= coefficients[start : start + step] @ index.instruments
            products *= index.derivatives
            yield from products

    def hat_forms(self, by_moments: Array, influences: Array) -> Array:
        forms = np.empty((2, self.counts.size))
        for chunk in self.chunks:
            left, right = by_moments @ self._index.instruments[:, chunk], self._residual_slopes(chunk)
            own = influences[:, chunk]
            forms[0, chunk] = column_products(left, own) * column_products(right, own)
            forms[1, chunk] = column_products(left, left) * column_products(right, right)
        return forms
