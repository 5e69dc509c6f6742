"""A mixed model's rows, reduced to sufficient statistics for each group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesel.arguments import Array
from bayesel.posterior.rows import Integers
from bayesel.regression.span import Span

# Below this share of a group's largest, a sum of squares is rounding error.
_NEGLIGIBLE = 1e-11


def totals(codes: Integers, values: Array) -> Array:
    """Return the sums of the rows of ``values`` that have each code."""
    return sparse.csc_array((np.ones(codes.size), codes, np.arange(codes.size + 1))) @ values


def cross_products(codes: Integers, left: Array, right: Array) -> Array:
    """Return ``left.T @ right`` within each group."""
    return np.stack([totals(codes, column[:, None] * right) for column in left.T], axis=1)


@dataclass(frozen=True)
class GroupedRows:
    """The predictors and then the response, split into the span of each group's random terms and the rest.

    On one group's rows, the random terms are ``bases @ loadings``, and the predictors and the response are
    ``bases @ between + within``. The columns of ``bases`` are orthonormal, or zero if the rows are too few.
    """

    codes: Integers  # (row,)
    sizes: Array  # (group,)
    bases: Array  # (row, effect)
    loadings: Array  # (group, effect, effect)
    between: Array  # (group, effect, column)
    within: Array  # (row, column)

    @staticmethod
    def of(codes: Integers, counts: Array, random: Array, columns: Array) -> "GroupedRows":
        """The rows of both matrices must be scaled to have errors of one variance."""
        span = Span(random.T, np.ones(len(random)))
        white = random @ span.whitener.T
        squares, axes = np.linalg.eigh(cross_products(codes, white, white))
        is_spanned = squares > _NEGLIGIBLE * squares[:, -1:]
        lengths = np.sqrt(np.where(is_spanned, squares, 1.0))
        bases = np.einsum("ij,ijk->ik", white, axes[codes]) * (is_spanned / lengths)[codes]
        loadings = (is_spanned * lengths)[:, :, None] * axes.mT @ span.triangle
        between = cross_products(codes, bases, columns)
        return GroupedRows(
            codes, totals(codes, counts), bases, loadings, between, columns - _on_rows(codes, bases, between)
        )

    @property
    def count(self) -> int:
        return len(self.sizes)

    @cached_property
    def within_products(self) -> Array:
        return self.within.T @ self.within

    def on_rows(self, coordinates: Array) -> Array:
        """Return the columns that have these (group, effect, column) coordinates on the bases."""
        return _on_rows(self.codes, self.bases, coordinates)

    def has_residuals(self) -> bool:
        """Say whether anything is left of the response when each group has its own coefficients."""
        squares, axes = np.linalg.eigh(self.within_products[:-1, :-1])
        varying = self.within[:, :-1] @ axes[:, squares > _NEGLIGIBLE]
        left = self.within[:, -1] - varying @ np.linalg.lstsq(varying, self.within[:, -1])[0]
        return bool(left @ left > _NEGLIGIBLE**2 * np.square(self.between[:, :, -1]).sum())


def _on_rows(codes: Integers, bases: Array, coordinates: Array) -> Array:
    out = np.zeros((codes.size, coordinates.shape[2]))
    for k, basis in enumerate(bases.T):
        out += basis[:, None] * coordinates[codes, k]
    return out
