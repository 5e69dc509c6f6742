"""The figures of `Mixing` for very long chains, which are read a piece at a time and never copied."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.results.diagnostics.mixing import (
    TAIL_PROBABILITY,
    Mixing,
    normal_scores,
    shares_around,
    split,
    standardised,
)
from bayesel.results.diagnostics.variances import effective_size

# `Mixing` needs ten times the memory of its draws.
MOST_DRAWS_AT_ONCE = 2**20
_CONDENSED_DRAWS = 2**18  # batch means in all
_SHORTEST_CONDENSED_CHAIN = 2000  # enough batch means for an autocorrelation
_STRIDES_IN_A_PIECE = 2**12
_KNOTS = 2**12  # order statistics, between which ranks are interpolated


def mixing_of(chains: Array) -> Mixing:
    """Return the `Mixing` that suits the size of these draws, shaped (chain, draw)."""
    stride = min(chains.size // _CONDENSED_DRAWS, chains.shape[1] // _SHORTEST_CONDENSED_CHAIN)
    return LongMixing(chains, stride) if chains.size > MOST_DRAWS_AT_ONCE and stride > 1 else Mixing(chains)


class LongMixing(Mixing):
    """Takes each ESS from the means of batches of ``stride`` draws, and R-hat from one draw of each batch.

    Batch means have the same overall mean as the draws, and so the same Monte Carlo error.
    """

    def __init__(self, chains: Array, stride: int) -> None:
        self.chains, self.too_short, self._stride = chains, False, stride
        self.moves = np.array([np.count_nonzero(chain[1:] != chain[:-1]) for chain in chains])
        self._thinned = Mixing(chains[:, ::stride])
        ordered = np.sort(self._thinned.chains, axis=None)
        self._knots = np.concatenate([[chains.min()], ordered[:: ordered.size // _KNOTS], [chains.max()]])

    @property
    def thinned(self) -> Mixing:
        return self._thinned

    def _pieces(self) -> Iterator[Array]:
        size = self._stride * _STRIDES_IN_A_PIECE
        for chain in self.chains:
            yield from np.split(chain, range(size, chain.size, size))

    def _condensed(self, function: Callable[[Array], Any]) -> tuple[Array, float]:
        """Return the batch means of a function of the draws, by chain, and its variance over all draws."""
        means, total, squares = [], 0.0, 0.0
        for piece in self._pieces():
            values = np.asarray(function(piece), float)
            total, squares = total + values.sum(), squares + np.square(values).sum()
            means.append(values[: values.size - values.size % self._stride].reshape(-1, self._stride).mean(1))
        size = self.chains.size
        return np.concatenate(means).reshape(len(self.chains), -1), (squares - total**2 / size) / (size - 1)

    def _ess(self, function: Callable[[Array], Any]) -> float:
        if not self.moves.all():
            return 1.0
        means, variance = self._condensed(function)
        spread = means.var(ddof=1)
        if not spread:
            return float(self.chains.size)
        estimate = effective_size(split(standardised(means)[0])) * variance / spread
        return float(min(estimate, self._most_ess(self.chains.size)))

    @cached_property
    def ess_bulk(self) -> float:
        knots, firsts = np.unique(self._knots, return_index=True)
        scores = normal_scores(self._knots)[firsts]
        return self._ess(lambda draws: np.interp(draws, knots, scores))

    @property
    def _scale(self) -> float:
        return float(self._knots[-1] - self._knots[0]) or 1.0

    def _standardised(self, draws: Array) -> Array:
        return (draws - self._knots[self._knots.size // 2]) / self._scale

    @cached_property
    def ess_mean(self) -> float:
        return self._ess(self._standardised)

    @cached_property
    def sd(self) -> float:
        return self._scale * float(np.sqrt(self._condensed(self._standardised)[1]))

    def _ess_below(self, value: float) -> float:
        return self._ess(lambda draws: draws <= value if value < self._knots[-1] else draws < value)

    @cached_property
    def ess_tail(self) -> float:
        return min(map(self._ess_below, self.thinned.quantiles([TAIL_PROBABILITY, 1 - TAIL_PROBABILITY])))

    @cached_property
    def r_hat(self) -> float:
        return self.thinned.r_hat

    def quantiles(self, probabilities: Sequence[float]) -> list[float]:
        """Return exact quantiles, by sorting only the draws between the two knots around each."""
        edges = np.append(np.unique(self._knots), np.inf)
        below = np.cumsum([0, *sum(np.histogram(piece, edges)[0] for piece in self._pieces())])  # type: ignore[misc]
        found = []
        for probability in probabilities:
            place = probability * (self.chains.size - 1)
            first, last = np.searchsorted(below, [np.floor(place), np.ceil(place)], side="right") - 1
            near = np.concatenate([p[(edges[first] <= p) & (p < edges[last + 1])] for p in self._pieces()])
            found.append(float(np.quantile(near, (place - below[first]) / max(near.size - 1, 1))))
        return found

    def _quantile_error(self, probability: float) -> float:
        ess = self._ess_below(*self.thinned.quantiles([probability]))
        low, high = self.quantiles(shares_around(probability, ess).tolist())
        return (high - low) / 2
