"""ESS, R-hat and MCSE of one parameter, from finite draws shaped (chain, draw).

The estimators are those of Vehtari et al. (2021), except that a chain that hardly moves gets a small ESS,
where ArviZ counts every draw of a constant series as independent.
"""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array
from bayesel.results.diagnostics.variances import autocovariances, effective_size, scale_reduction

FEWEST_DRAWS = 8
TAIL_PROBABILITY = 0.05


def ranks(values: Array) -> Array:
    """Return ranks from 1 over the whole array, averaged over ties."""
    order = np.argsort(values, axis=None)
    return _by_rank(values, order, np.arange(1, values.size + 0.5, 0.5))


def normal_scores(values: Array, order: NDArray[np.intp] | None = None) -> Array:
    """Replace each value by the normal quantile of its rank. ``order`` sorts the flattened values."""
    order = np.argsort(values, axis=None) if order is None else order
    return _by_rank(values, order, _scores_of_ranks(values.size))


@lru_cache(maxsize=1)
def _scores_of_ranks(size: int) -> Array:
    """Return the normal quantiles, with Blom's offset, that all the parameters of a fit share."""
    from scipy.special import ndtri

    lower_half = ndtri((np.arange(1, size / 2 + 0.75, 0.5) - 3 / 8) / (size + 1 / 4))
    return np.concatenate((lower_half, -lower_half[-2::-1]))


def _by_rank(values: Array, order: NDArray[np.intp], table: Array) -> Array:
    """Look each value up in a table for the ranks 1, 1.5, 2 and so on. Ties share their mean rank."""
    ordered = values.take(order)
    edges = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1], [True])))
    result = np.empty(values.size)
    result[order] = table[edges[:-1] + edges[1:] - 1].repeat(edges[1:] - edges[:-1])
    return result.reshape(values.shape)


def split(chains: NDArray[Any]) -> NDArray[Any]:
    """Treat each half of a chain as a chain, so that a drift shows as a disagreement."""
    half = chains.shape[1] // 2
    return np.concatenate((chains[:, :half], chains[:, -half:]))


def standardised(chains: Array) -> tuple[Array, float]:
    """Return the draws shifted and scaled into [-1, 1], and the scale, so that squares stay in range."""
    centred = chains - chains.flat[0]
    scale = float(np.abs(centred).max()) or 1.0
    return centred / scale, scale


def shares_around(probability: float, ess: float) -> Array:
    """Return the shares of the draws that lie one standard error below and above a quantile."""
    from scipy.special import betaincinv, ndtr

    return betaincinv(ess * probability + 1, ess * (1 - probability) + 1, ndtr([-1, 1]))


class Mixing:
    """How well the chains of one parameter mix. Each figure is NaN below eight draws a chain."""

    def __init__(self, chains: Array) -> None:
        self.chains = np.ascontiguousarray(chains)
        self.too_short = chains.shape[1] < FEWEST_DRAWS or not chains.size
        self.moves = np.count_nonzero(self.chains[:, 1:] != self.chains[:, :-1], axis=1)

    @property
    def thinned(self) -> "Mixing":
        """As many of the draws as can be worked on at once."""
        return self

    def quantiles(self, probabilities: Sequence[float]) -> list[float]:
        return np.quantile(self._ordered, probabilities).tolist()

    @cached_property
    def _halves(self) -> Array:
        return split(self.chains)

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        return np.argsort(self._halves, axis=None)

    @cached_property
    def _scores(self) -> Array:
        return normal_scores(self._halves, self._order)

    @cached_property
    def _ordered(self) -> Array:
        return np.sort(self.chains, axis=None)

    def ess_of(self, halves: NDArray[Any]) -> float:
        """Return the ESS of a function of the split chains."""
        if not self.moves.all():
            return 1.0
        return float(min(effective_size(halves), self._most_ess(halves.size)))

    def _most_ess(self, size: int) -> float:
        # A lone jump looks like white noise. So bound the ESS by the number of states visited,
        # with the allowance that `effective_size` makes for antithetic chains.
        return (self.moves + 1).sum() * np.log10(max(size, 10))

    @cached_property
    def ess_bulk(self) -> float:
        return np.nan if self.too_short else self.ess_of(self._scores)

    @cached_property
    def ess_mean(self) -> float:
        return np.nan if self.too_short else self.ess_of(split(standardised(self.chains)[0]))

    @cached_property
    def ess_tail(self) -> float:
        if self.too_short:
            return np.nan
        ordered, halves = self._ordered, self._halves
        low, high = (ordered[int(p * (ordered.size - 1))] for p in (TAIL_PROBABILITY, 1 - TAIL_PROBABILITY))
        # A chain that sticks at its largest value would otherwise have no draws in the upper tail.
        below_high = halves <= high if high < ordered[-1] else halves < high
        return min(self.ess_of(halves <= low), self.ess_of(below_high))

    @cached_property
    def r_hat(self) -> float:
        """The larger of the rank-normalised split R-hats for location and for spread."""
        if self.too_short:
            return np.nan
        halves, order = self._halves, self._order
        if (halves == halves[:, :1]).all():
            return np.nan if (halves == halves[0, 0]).all() else np.inf
        middle = halves.size // 2
        distances = np.abs(halves - halves.take(order[middle - 1 : middle + 1]).sum() / 2)
        # In the order of the draws the distances fall and then rise, so a stable sort has only to merge.
        spread = normal_scores(distances, order[np.argsort(distances.take(order), kind="stable")])
        return float(np.fmax(scale_reduction(self._scores), scale_reduction(spread)))

    @cached_property
    def sd(self) -> float:
        if self.chains.size < 2:
            return np.nan
        scaled, scale = standardised(self.chains)
        return float(scale * scaled.std(ddof=1))

    def mcse(self, quantile: float | None = None) -> float:
        """Return the Monte Carlo standard error of the mean, or of a quantile."""
        if self.too_short or not self.moves.all():
            return np.nan
        if quantile is None:
            return float(self.sd / np.sqrt(self.ess_mean))
        return self._quantile_error(quantile)

    def _quantile_error(self, probability: float) -> float:
        ess = effective_size(self._halves <= self.quantiles([probability])[0])
        low, high = shares_around(probability, ess) * self.chains.size - 1
        return float(self._ordered[math.ceil(high)] - self._ordered[max(math.floor(low), 0)]) / 2

    def autocorrelation(self, max_lag: int) -> Array:
        """Return the mean over chains of the autocorrelation, which is 1 for a chain that never moves."""
        scaled = np.stack([standardised(chain)[0] for chain in self.chains])
        by_chain = autocovariances(scaled - scaled.mean(axis=1, keepdims=True))[:, : max_lag + 1]
        by_chain[self.moves == 0] = 1.0
        return (by_chain / by_chain[:, :1]).mean(axis=0)


def settling_time(chain: Array) -> int:
    """Return how many draws to drop from one chain, by the marginal standard error rule on its ranks."""
    length = chain.size
    if (chain == chain[0]).all():
        return length
    backwards = ranks(chain)[::-1] / length - 0.5
    kept = np.arange(1.0, length + 1)
    error = (np.cumsum(backwards**2) - np.cumsum(backwards) ** 2 / kept) / kept**2
    return int(np.argmin(error[::-1][: length // 2 + 1]))
