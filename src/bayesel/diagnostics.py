"""Diagnostics for draws from any sampler.

Each function takes a `Fit`, or an array shaped (draw,), (chain, draw) or (chain, draw, parameter). It
returns a number for the first two shapes, and otherwise an array with an entry for each parameter.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesel.arguments import Array, one_of, probability, whole_number
from bayesel.results.checks import FEWEST_DRAWS, convergence_problems
from bayesel.results.diagnostics import goodness
from bayesel.results.diagnostics.draws import checked_draws, named_draws
from bayesel.results.diagnostics.goodness import KSResult
from bayesel.results.diagnostics.long_chains import mixing_of
from bayesel.results.diagnostics.mixing import Mixing, settling_time
from bayesel.results.diagnostics.tails import hill_index
from bayesel.results.fit import Fit

__all__ = [
    "KSResult",
    "autocorrelation",
    "autocorrelation_time",
    "burn_in",
    "diagnose",
    "ess",
    "ks_distance",
    "ks_test",
    "mcse",
    "r_hat",
    "tail_index",
]


def diagnose(draws: Any, names: Sequence[str] | None = None) -> Fit:
    """Check draws made elsewhere, and wrap them so that they can be summarised, plotted and saved.

    Parameters
    ----------
    draws : Fit or array_like
    names : sequence of str, optional
        One for each parameter. By default a fit's own, or ``theta[0]``, ``theta[1]`` and so on.

    Returns
    -------
    Fit
        Its ``problems`` are those of convergence alone.
    """
    cube, names = named_draws(draws, names)
    statistics = draws.statistics if isinstance(draws, Fit) else {}
    problems = convergence_problems(cube, names, statistics)
    return Fit(draws=cube.copy(), names=names, statistics=statistics, problems=problems)


def _each(draws: Any, measure: Callable[[Mixing], Any]) -> Any:
    cube, has_parameters = checked_draws(draws)
    values = [measure(mixing_of(cube[:, :, j])) for j in range(cube.shape[2])]
    return np.stack(values, axis=-1) if has_parameters else values[0]


def _single_parameter(draws: Any) -> Array:
    cube, _ = checked_draws(draws)
    if cube.shape[2] != 1:
        raise ValueError(f"a CDF describes one parameter, not {cube.shape[2]}; pick one, as in fit['name']")
    return cube[:, :, 0]


def autocorrelation(draws: Any, max_lag: int | None = None) -> Array:
    """Return the autocorrelation at lags 0 to ``max_lag``, averaged over chains.

    Parameters
    ----------
    draws : Fit or array_like
    max_lag : int, optional
        The last lag. By default, and at most, one less than the length of a chain.

    Returns
    -------
    ndarray, shape (lag,) or (lag, parameter)
        A chain that never moves counts as 1 at every lag.
    """
    last = None if max_lag is None else whole_number("max_lag", max_lag, minimum=0)
    return _each(draws, lambda mixing: mixing.autocorrelation(mixing.chains.size if last is None else last))


def _ess_of_kind(kind: str) -> Callable[[Mixing], float]:
    one_of("kind", kind, ("bulk", "tail", "mean"))
    return lambda mixing: getattr(mixing, f"ess_{kind}")


def ess(draws: Any, kind: str = "bulk") -> Any:
    """Return the effective sample size of all chains together (Vehtari et al. 2021).

    Parameters
    ----------
    draws : Fit or array_like
    kind : {"bulk", "tail", "mean"}
        For the ranks, for the worse of the 5% and 95% quantiles, or for the mean. Only the last needs a
        finite variance.

    Returns
    -------
    float or ndarray
        1 if any chain never moves, and NaN below eight draws a chain.
    """
    return _each(draws, _ess_of_kind(kind))


def autocorrelation_time(draws: Any, kind: str = "mean") -> Any:
    """Return the integrated autocorrelation time: the number of draws worth one independent draw.

    Parameters
    ----------
    draws : Fit or array_like
    kind : {"mean", "bulk", "tail"}
        As in `ess`. Use ``"bulk"`` for heavy tails.

    Returns
    -------
    float or ndarray
    """
    effective = _ess_of_kind(kind)
    return _each(draws, lambda mixing: mixing.chains.size / effective(mixing))


def r_hat(draws: Any) -> Any:
    """Return the rank-normalised split R-hat, which is near 1 when the chains agree.

    Parameters
    ----------
    draws : Fit or array_like
        With one chain, its two halves are compared.

    Returns
    -------
    float or ndarray
        NaN below eight draws a chain, or if all draws are equal.
    """
    return _each(draws, lambda mixing: mixing.r_hat)


def mcse(draws: Any, quantile: float | None = None) -> Any:
    """Return the Monte Carlo standard error of the mean, or of a quantile.

    Parameters
    ----------
    draws : Fit or array_like
    quantile : float, optional
        For example 0.5 for the median, whose error exists even where the mean's does not.

    Returns
    -------
    float or ndarray
        NaN if any chain never moves, or below eight draws a chain.
    """
    level = None if quantile is None else probability("quantile", quantile)
    return _each(draws, lambda mixing: mixing.mcse(level))


def burn_in(draws: Any) -> Any:
    """Estimate how many draws to drop from the start of each chain.

    This is the cut that minimises the marginal standard error of what is left (White's MSER), computed on
    ranks so that heavy tails do not sway it. The chain that settles last decides.

    Parameters
    ----------
    draws : Fit or array_like

    Returns
    -------
    int or ndarray
        At most half the length, and a value near that means that the chain may not have settled at all.
        A chain that never moves gives its whole length.
    """
    return _each(draws, lambda mixing: max(settling_time(chain) for chain in mixing.chains))


def tail_index(draws: Any) -> Any:
    """Estimate the order from which moments do not exist, by Hill's method on distances from the median.

    Parameters
    ----------
    draws : Fit or array_like

    Returns
    -------
    float or ndarray
        About 1 for a Cauchy and 2 for a t(2). Values above 3 are underestimates, and say only that the
        variance is finite. NaN below 100 draws, or if a chain never moves.
    """
    return _each(draws, hill_index)


def ks_distance(draws: Any, cdf: Any) -> float:
    """Return the Kolmogorov-Smirnov distance between the pooled draws and a distribution.

    Parameters
    ----------
    draws : Fit or array_like
        Of one parameter.
    cdf : callable or frozen scipy.stats distribution
        A function takes and returns an array. One that is not a CDF, such as a density, is refused.

    Returns
    -------
    float
    """
    return goodness.distance(_single_parameter(draws), cdf)


def ks_test(draws: Any, cdf: Any, *, seed: int | np.random.Generator | None = 0) -> KSResult:
    """Test whether dependent draws follow a distribution, by a block bootstrap of the KS distance.

    Parameters
    ----------
    draws : Fit or array_like
        Of one parameter, after burn-in.
    cdf : callable or frozen scipy.stats distribution
        A function takes and returns an array. One that is not a CDF, such as a density, is refused.
    seed : int, Generator or None
        For the bootstrap.

    Returns
    -------
    KSResult
        With ``statistic`` and ``p_value``. A small p-value is evidence that the draws do *not* follow the
        distribution. The least possible is 0.001.
    """
    chains = _single_parameter(draws)
    if chains.shape[1] < FEWEST_DRAWS:
        raise ValueError(f"ks_test needs {FEWEST_DRAWS} draws a chain or more, not {chains.shape[1]}")
    return goodness.bootstrap_test(chains, cdf, np.random.default_rng(seed))
