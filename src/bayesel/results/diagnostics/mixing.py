"""ESS, R-hat and MCSE of one parameter, from finite draws shaped (chain, draw).

The estimators are those of arviz-stats (Vehtari et al. 2021). Two things are added. Draws are ranked here,
once for both ESS and R-hat, which is several times quicker. And a chain that hardly moves gets a small ESS,
where arviz-stats counts every draw of a constant series as independent.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array

FEWEST_DRAWS = 8
TAIL_PROBABILITY = 0.05


def array_stats() -> Any:
    """Return the array interface of arviz-stats, which is slow to import."""
    from arviz_stats.base import array_stats

    return array_stats


def ranks(values: Array) -> Array:
    """Return ranks from 1 over the whole array, averaged over ties."""
    flat = values.ravel()
    order = np.argsort(flat)
    ordered = flat[order]
    edges = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1], [True])))
    result = np.empty(flat.size)
    result[order] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))
    return result.reshape(values.shape)


def normal_scores(values: Array) -> Array:
    """Replace each value by the normal quantile of its rank, with Blom's offset."""
    from scipy.special import ndtri

    return ndtri((ranks(values) - 3 / 8) / (values.size + 1 / 4))


def split(chains: NDArray[Any]) -> NDArray[Any]:
    """Treat each half of a chain as a chain, so that a drift shows as a disagreement."""
    half = chains.shape[1] // 2
    return np.concatenate((chains[:, :half], chains[:, -half:]))


def standardised(chains: Array) -> tuple[Array, float]:
    """Return the draws shifted and scaled into [-1, 1], and the scale, so that squares stay in range."""
    centred = chains - chains.flat[0]
    scale = float(np.abs(centred).max()) or 1.0
    return centred / scale, scale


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
        return np.quantile(self.chains, probabilities).tolist()

    @cached_property
    def _scores(self) -> Array:
        return normal_scores(split(self.chains))

    def ess_of(self, halves: NDArray[Any]) -> float:
        """Return the ESS of a function of the split chains."""
        if not self.moves.all():
            return 1.0
        return float(min(array_stats().ess(halves, method="identity"), self._most_ess(halves.size)))

    def _most_ess(self, size: int) -> float:
        # A lone jump looks like white noise. So bound the ESS by the number of states visited,
        # with the allowance that arviz-stats makes for antithetic chains.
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
        ordered = np.sort(self.chains, axis=None)
        low, high = (ordered[int(p * (ordered.size - 1))] for p in (TAIL_PROBABILITY, 1 - TAIL_PROBABILITY))
        halves = split(self.chains)
        # A chain that sticks at its largest value would otherwise have no draws in the upper tail.
        below_high = halves <= high if high < ordered[-1] else halves < high
        return min(self.ess_of(halves <= low), self.ess_of(below_high))

    @cached_property
    def r_hat(self) -> float:
        """The larger of the rank-normalised split R-hats for location and for spread."""
        if self.too_short:
            return np.nan
        halves = split(self.chains)
        if (halves == halves[:, :1]).all():
            return np.nan if (halves == halves[0, 0]).all() else np.inf
        middle = halves.size // 2
        median = np.sort(halves, axis=None)[middle - 1 : middle + 1].mean()
        spread = normal_scores(np.abs(halves - median))
        with np.errstate(divide="ignore", invalid="ignore"):
            both = [array_stats().rhat(scores, method="identity") for scores in (self._scores, spread)]
        return float(np.fmax(*both))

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
        return float(array_stats().mcse(self.chains, method="quantile", prob=probability))

    def autocorrelation(self, max_lag: int) -> Array:
        """Return the mean over chains of the autocorrelation, which is 1 for a chain that never moves."""
        scaled = np.stack([standardised(chain)[0] for chain in self.chains])
        by_chain = array_stats().autocorr(scaled)[:, : max_lag + 1]
        by_chain[self.moves == 0] = 1.0
        return by_chain.mean(axis=0)


def settling_time(chain: Array) -> int:
    """Return how many draws to drop from one chain, by the marginal standard error rule on its ranks."""
    length = chain.size
    if (chain == chain[0]).all():
        return length
    backwards = ranks(chain)[::-1] / length - 0.5
    kept = np.arange(1.0, length + 1)
    error = (np.cumsum(backwards**2) - np.cumsum(backwards) ** 2 / kept) / kept**2
    return int(np.argmin(error[::-1][: length // 2 + 1]))
