"""What a study measures on each chain."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from bayesel.arguments import Array, real_array
from bayesel.posterior.marginals import is_univariate
from bayesel.posterior.target import Target
from bayesel.results.diagnostics import goodness
from bayesel.results.diagnostics.mixing import Mixing, settling_time

LEVELS = (np.arange(100) + 0.5) / 100
OF_ANY_TARGET = ("rejection_rate", "lag1_autocorrelation", "ess", "burn_in")
OF_KNOWN_TARGET = ("ks_distance", "tail_mass")


@dataclass(frozen=True)
class Truth:
    """What chains are compared with. Arrays have a column for each parameter."""

    quantiles: Array  # at LEVELS
    marginals: tuple[Any, ...] = ()  # if the target is a known distribution
    tail_limits: Array | None = None
    tail_probability: float | None = None


def known_truth(target: Target, tail_probability: float) -> Truth | None:
    """Return the truth about a target that is a SciPy distribution whose marginals are known."""
    marginals = _marginals(getattr(target, "distribution", None), len(target.names))
    if not marginals:
        return None
    levels = np.array([*LEVELS, tail_probability / 2, 1 - tail_probability / 2])
    quantiles = np.column_stack([(getattr(one, "ppf", None) or one.icdf)(levels) for one in marginals])
    return Truth(quantiles[:-2], tuple(marginals), quantiles[-2:], tail_probability)


def _marginals(distribution: Any, dimension: int) -> list[Any]:
    family = type(distribution).__name__
    if family == "multivariate_normal_frozen":
        return list(map(stats.norm, distribution.mean, np.sqrt(np.diag(distribution.cov))))
    if family == "multivariate_t_frozen":
        scales = np.sqrt(np.diag(distribution.shape))
        return [stats.t(distribution.df, *pair) for pair in zip(distribution.loc, scales, strict=True)]
    if not is_univariate(distribution):
        return []
    if np.ndim(distribution.support()[0]) == 0:
        return [distribution] * dimension

    def entry(value: Any, j: int) -> float:
        return np.broadcast_to(value, dimension)[j]

    arguments, keywords = distribution.args, distribution.kwds
    return [
        distribution.dist(
            *(entry(value, j) for value in arguments), **{k: entry(keywords[k], j) for k in keywords}
        )
        for j in range(dimension)
    ]


@dataclass(frozen=True)
class Measures:
    """Figures for one chain, shaped (draw, parameter). With several parameters, most are the worst one's."""

    whole: Array
    dropped: int
    accepted: Array  # for each proposal
    truth: Truth
    own_loss: Callable[[Array], float] | None

    @cached_property
    def _kept(self) -> Array:
        return self.whole[self.dropped :]

    def rejection_rate(self) -> float:
        return 1 - self.accepted.mean()

    def lag1_autocorrelation(self) -> float:
        return max(Mixing(series[None]).autocorrelation(1)[1] for series in self._kept.T)

    def ess(self) -> float:
        return min(Mixing(series[None]).ess_bulk for series in self._kept.T)

    def burn_in(self) -> float:
        return max(map(settling_time, self.whole.T))

    def ks_distance(self) -> float:
        return max(map(goodness.distance, self._kept.T, self.truth.marginals))

    def tail_mass(self) -> float:
        assert self.truth.tail_limits is not None
        low, high = self.truth.tail_limits
        return float(np.mean((self._kept < low) | (self._kept > high)))

    def loss(self) -> float:
        if self.own_loss is None:
            return max(map(_quantile_error, self._kept.T, self.truth.quantiles.T))
        draws = self._kept[:, 0] if self._kept.shape[1] == 1 else self._kept
        value = real_array("what loss returns", self.own_loss(draws.copy()))
        if value.size != 1:
            raise ValueError(f"loss must return one number for a chain's draws, not shape {value.shape}")
        return value.item()


def _quantile_error(series: Array, quantiles: Array) -> float:
    """Return the error in the share of draws below each quantile, weighted as by Anderson and Darling.

    It needs no moments, and is about one over the root of the number of draws if they are independent.
    """
    shares = np.searchsorted(np.sort(series), quantiles, side="right") / series.size
    return float(np.sqrt(np.mean((shares - LEVELS) ** 2 / (LEVELS * (1 - LEVELS)))))
