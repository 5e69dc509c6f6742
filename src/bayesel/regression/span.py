"""Weighted least squares on a long matrix, in any units and without a copy of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from bayesel.arguments import Array
from bayesel.models.observations import RowOptions, arrange
from bayesel.posterior.rows import Integers, Mask, Rows
from bayesel.wording import listed

# A column is dependent when what is left of it is this small a part of the terms that cancelled.
_DEPENDENT = 1e-11
# A term that is this small a part of a combination is in it only by rounding.
ROUNDING = 1e-7
_CHUNK_ENTRIES = 2**15  # so that a chunk stays in the processor's cache


def quoted_names(names: Sequence[Any], chosen: Any) -> str:
    """Return the chosen names for a message."""
    return listed([repr(names[j]) for j in chosen], most=8)


def row_counts(rows: Rows, count: int) -> Array:
    """Return the count of each row's observation. Within a cluster, a row's own count is in its weight."""
    if not rows.counts.size:
        return np.ones(count)
    if not rows.members.size:
        return rows.counts
    return np.bincount(rows.members, np.repeat(rows.counts, rows.stops - rows.starts), count).astype(float)


def row_shares(rows: Rows, count: int) -> Array:
    """Return the share of each of ``count`` rows in a classical estimate."""
    shares = row_counts(rows, count) * (rows.weights if rows.weights.size else 1.0)
    return shares / shares.sum()


def unmerged_shares(options: RowOptions, count: int) -> Array:
    """Return the same for a table's rows, before any equal ones are merged."""
    return row_shares(arrange(count, options).rows, count)


@dataclass(frozen=True)
class Dependences:
    """For each dependent column, a combination of it and the independent ones that is zero in a span."""

    independent: list[int]
    dependent: list[int]
    combinations: Array  # one a row
    sizes: Array  # of the dependent columns

    def hold_in(self, rows: Array) -> Mask:
        """Return which rows of a (rows, columns) matrix make every combination zero too."""
        scales = np.abs(rows) @ np.abs(self.combinations.T) + self.sizes
        return (np.abs(rows @ self.combinations.T) <= 10 * ROUNDING * scales).all(axis=1)


class Span:
    """The space spanned by some columns, each stored as a row of ``matrix``, under weights on the rows."""

    def __init__(self, matrix: Array, weights: Array) -> None:
        self.matrix, self.weights = matrix, weights
        size, length = matrix.shape
        step = max(_CHUNK_ENTRIES // size, 8 * size)
        self.chunks = [slice(start, start + step) for start in range(0, length, step)]
        # QR, since cross products would lose polynomials in an uncentred predictor to rounding.
        self.triangle = np.zeros((size, size))
        for chunk in self.chunks:
            stacked = np.concatenate([self.triangle.T, matrix[:, chunk] * np.sqrt(weights[chunk])], axis=1)
            self.triangle = np.triu(lapack.dgeqrf(stacked.T, 64 * size, overwrite_a=True)[0][:size])
        self.sizes = np.linalg.norm(self.triangle, axis=0)

    @cached_property
    def _unit_inverse(self) -> Array:
        unit = self.triangle / np.where(self.sizes > 0, self.sizes, 1.0)
        np.fill_diagonal(unit, np.where(unit.diagonal() == 0, 1e-30, unit.diagonal()))
        return lapack.dtrtri(unit)[0]

    @cached_property
    def whitener(self) -> Array:
        """The matrix whose product with the columns is orthonormal."""
        return self._unit_inverse.T / self.sizes

    def dependence(self) -> Integers | None:
        """Return the first columns with a combination that is zero, or None if all are independent."""
        for combination in np.abs(self._unit_inverse.T):
            if combination.sum() > 1 / _DEPENDENT:
                return np.flatnonzero(combination > ROUNDING * combination.max())
        return None

    def of(self, columns: Any) -> "Span":
        """Return a short stand-in for some of the columns, with the same cross products."""
        return Span(self.triangle[:, columns].T, np.ones(len(self.triangle)))

    def independent_columns(self) -> list[int]:
        """Return the columns that are not combinations of earlier ones."""
        columns = np.flatnonzero(self.sizes).tolist()
        while columns and (dependent := self.of(columns).dependence()) is not None:
            del columns[dependent[-1]]
        return columns

    def dependences(self) -> "Dependences":
        """Return how each column that is a combination of earlier ones follows from those that are not."""
        independent = self.independent_columns()
        dependent = sorted(set(range(len(self.matrix))) - set(independent))
        combinations = np.eye(len(self.matrix))[dependent]
        if independent and dependent:
            basis = self.of(independent)
            coefficients = basis.coordinates(self.triangle[:, dependent].T).T @ basis.whitener
            is_rounding = np.abs(coefficients) * basis.sizes <= ROUNDING * self.sizes[dependent, None]
            combinations[:, independent] = np.where(is_rounding, 0.0, -coefficients)
        return Dependences(independent, dependent, combinations, self.sizes[dependent])

    def whitened(self) -> Iterator[tuple[slice, Array]]:
        """Yield stretches of rows, and the orthonormal columns on them."""
        for chunk in self.chunks:
            yield chunk, self.whitener @ self.matrix[:, chunk]

    def coordinates(self, values: Array) -> Array:
        """Return the projection of a column, or of several, on the orthonormal columns."""
        return sum(  # type: ignore[return-value]
            block @ (values[..., chunk] * self.weights[chunk]).T for chunk, block in self.whitened()
        )

    def regress(self, values: Array) -> Array:
        """Return the least-squares coefficients of a column, or a row of them for each of several."""
        return self.coordinates(values).T @ self.whitener

    def size_of(self, values: Array) -> float:
        """Return the weighted root mean square."""
        return float(np.sqrt(self.weights @ values**2))
