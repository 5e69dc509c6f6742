"""Factors whose levels each have an effect, and least squares on those effects with no matrix of dummies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array
from bayesel.compiled.jit import entry, kernel
from bayesel.posterior.rows import Integers
from bayesel.regression.span import Span

Codes = NDArray[np.int32]

# Of a column's spread. Factors that few rows connect leave an error up to a thousand times this.
_TOLERANCE = 1e-11
# Conjugate gradients need a step for each level at worst, and rounding can add to that.
_STEPS_FOR_A_LEVEL = 10


@dataclass(frozen=True)
class Demeaned:
    """Some columns less their weighted least-squares effects. Each array has a row or an entry for each."""

    residuals: Array
    effects: Array
    spreads: Array  # the standard deviations before
    span: Span  # of the residuals


class Effects:
    """Row i has the level ``factors[f][i]`` of factor f. Each factor's levels count from 0, with no gaps.

    The effects of all the factors stand in one vector, in which row i has the places ``codes[i]``.
    """

    def __init__(self, factors: Sequence[Integers]) -> None:
        self.factors, self.sizes = factors, [int(factor.max()) + 1 for factor in factors]
        self.starts = np.cumsum([0, *self.sizes])
        self.codes: Codes = np.empty((len(factors[0]), len(factors)), np.int32)
        for f, factor in enumerate(factors):
            self.codes[:, f] = factor + self.starts[f]

    def totals(self, values: Array) -> Array:
        """Return the sum over the rows of each level."""
        totals = np.zeros(self.starts[-1])
        _add_totals(self.codes, values, totals)
        return totals

    def on_rows(self, effects: Array) -> Array:
        """Return the sum of each row's effects."""
        sums = np.empty(len(self.codes))
        _sum_effects(self.codes, effects, sums)
        return sums

    def demeaned(self, columns: Sequence[Array], weights: Array, start: Array | None = None) -> Demeaned:
        """Partial the effects out of each column. ``start`` is a guess at them."""
        weights = weights / weights.sum()
        size, solve = self.starts[-1], self.solver(weights)
        first_factor = np.arange(size) < self.sizes[0]
        residuals, effects = np.empty((len(columns), len(weights))), np.empty((len(columns), size))
        spreads = np.empty(len(columns))
        for j, column in enumerate(columns):
            # A large mean would otherwise leave rounding errors above the tolerance.
            mean = weights @ column
            centred = column - mean
            spreads[j] = np.sqrt(np.einsum("i,i,i", weights, centred, centred))
            own = np.zeros(size) if start is None else start[j] - mean * first_factor
            gradient = self.totals(weights * (centred - self.on_rows(own)))
            own += solve(gradient, _TOLERANCE * spreads[j])
            residuals[j], effects[j] = centred - self.on_rows(own), own + mean * first_factor
        return Demeaned(residuals, effects, spreads, Span(residuals, weights))

    def solver(self, weights: Array) -> Callable[[Array, float], Array]:
        """Return a function from the levels' weighted totals of a column, and a tolerance, to its effects."""
        totals = self.totals(weights)
        return partial(
            self._solve, weights, np.divide(1.0, totals, out=np.zeros_like(totals), where=totals > 0)
        )

    def _solve(self, weights: Array, inverse_totals: Array, gradient: Array, tolerance: float) -> Array:
        """Solve the normal equations by conjugate gradients, with each level's weight as preconditioner."""
        solution, direction = np.zeros_like(gradient), gradient * inverse_totals
        size = gradient @ direction
        for _ in range(_STEPS_FOR_A_LEVEL * len(gradient)):
            if size <= tolerance**2:
                return solution
            product = np.zeros_like(gradient)
            _add_normal_product(self.codes, weights, direction, product)
            if not (curvature := direction @ product) > 0:
                break
            solution += size / curvature * direction
            gradient -= size / curvature * product
            means, previous = gradient * inverse_totals, size
            size = gradient @ means
            direction = means + size / previous * direction
        raise ValueError(
            "the absorbed effects could not be computed, as when the rows' weights differ by many orders "
            "of magnitude"
        )

    @cached_property
    def components(self) -> dict[tuple[int, int], Integers]:
        """For each two factors, the connected set that each level is in. A set's effects can shift as one."""
        found = {}
        for first, second in combinations(range(len(self.factors)), 2):
            found[first, second] = np.arange(self.starts[-1])
            _connect(self.codes, first, second, found[first, second])
        return found

    def component_count(self, first: int, second: int) -> int:
        roots = self.components[min(first, second), max(first, second)]
        return np.unique(roots[self.starts[first] : self.starts[first + 1]]).size


@entry
def _add_totals(codes: Codes, values: Array, totals: Array) -> None:
    for i in range(codes.shape[0]):
        for f in range(codes.shape[1]):
            totals[np.uint32(codes[i, f])] += values[i]


@entry
def _sum_effects(codes: Codes, effects: Array, out: Array) -> None:
    for i in range(codes.shape[0]):
        out[i] = _row_effect(codes, i, effects)


@entry
def _add_normal_product(codes: Codes, weights: Array, effects: Array, totals: Array) -> None:
    for i in range(codes.shape[0]):
        value = weights[i] * _row_effect(codes, i, effects)
        for f in range(codes.shape[1]):
            totals[np.uint32(codes[i, f])] += value


@kernel
def _row_effect(codes: Codes, row: int, effects: Array) -> float:
    # An unsigned index spares the test for a negative one.
    total = effects[np.uint32(codes[row, 0])]
    for f in range(1, codes.shape[1]):
        total += effects[np.uint32(codes[row, f])]
    return total


@entry
def _connect(codes: Codes, first: int, second: int, parents: Integers) -> None:
    """Leave each level pointing at the least level that a chain of rows joins it to (union-find)."""
    for i in range(codes.shape[0]):
        one, other = _root(parents, codes[i, first]), _root(parents, codes[i, second])
        parents[max(one, other)] = min(one, other)
    for level in range(parents.size):
        parents[level] = parents[parents[level]]


@kernel
def _root(parents: Integers, level: int) -> int:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level
