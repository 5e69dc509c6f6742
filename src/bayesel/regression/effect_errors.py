"""The error of the absorbed effects' estimates given the coefficients, drawn for predictions.

It has two parts. Each level of the largest factor has the error of its own mean, which is independent of
the other levels'. The other factors' errors, with what they carry into the largest, come from a wild
bootstrap. Clusters show a factor's error only if its levels reach across them. Otherwise the rows are
taken to be uncorrelated, so whatever lasts through all the rows of a level counts as part of its effect.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from bayesel.arguments import Array
from bayesel.calibration.groups import totals_by_group
from bayesel.posterior.rows import Integers
from bayesel.posterior.target import digest
from bayesel.regression.effect_levels import EffectFit, crossed, owners_of
from bayesel.regression.effect_leverage import residual_shares
from bayesel.regression.effects import Effects

_REPLICATES = 100  # A variance from so many costs a 95% interval at most 0.3 points of its coverage.
_TOLERANCE = 1e-3  # of a replicate, as a share of the error in one mean of all the rows


class EffectErrors:
    """The errors' distribution, from each row's residual on the scale of the linear predictor."""

    def __init__(self, fit: EffectFit, residuals: Array) -> None:
        effects = fit.effects
        self._largest = int(np.argsort(effects.sizes)[-1])
        self._first_place, others = effects.starts[self._largest], list(effects.factors)
        levels = others.pop(self._largest)
        left = residual_shares(Effects([levels]), fit.weights, fit.counts)
        # These are as large as the largest factor alone would have left them.
        scores = fit.weights * residuals * np.sqrt(left / residual_shares(effects, fit.weights, fit.counts))
        self._scales, self._degrees = _errors_of_means(fit, levels, scores)
        self._replicates = np.zeros((effects.starts[-1], 0))
        if others and (clusters := _clusters_across(fit, others)) is not None:
            self._replicates = _replicates(fit, levels, scores, clusters)
        elif others:
            scores /= np.sqrt(left * fit.counts)
            self._replicates = _replicates(fit, levels, scores, np.arange(len(scores)))

    def sampler(self, draws: Array) -> Callable[[Integers], Array]:
        """Return a function from (term, row) places of effects to (draw, row) errors of their sums.

        A level's random numbers depend only on the draws, so a row has the same in every call.
        """
        seed = int(digest([np.ascontiguousarray(draws)]), 16)
        mixtures = np.random.default_rng([seed, 0]).standard_normal((len(draws), self._replicates.shape[1]))

        def own_error(level: int) -> Array:
            rng = np.random.default_rng([seed, level + 1])
            return self._scales[level] * rng.standard_t(self._degrees[level], len(draws))

        def errors(places: Integers) -> Array:
            levels, of_rows = np.unique(places[self._largest] - self._first_place, return_inverse=True)
            own = np.array([own_error(level) for level in levels.tolist()])
            return own[of_rows].T + mixtures @ self._replicates[places].sum(axis=0).T

        return errors


def _clusters_across(fit: EffectFit, factors: Sequence[Integers]) -> Integers | None:
    """Return the first way of clusters across which most levels of each of these factors reach."""
    for clusters in fit.clusters:
        reaches = (np.bincount(owners_of(crossed([each, clusters]), each)) for each in factors)
        if all(np.median(cells) >= 2 for cells in reaches):
            return clusters
    return None


def _errors_of_means(fit: EffectFit, levels: Integers, scores: Array) -> tuple[Array, Array]:
    """Return the scale and the degrees of freedom of Student's t, for the error of each level's mean."""
    weights, variances, counts = fit.weights, fit.shares * fit.weights / fit.counts, fit.counts
    varies = np.bincount(levels, fit.response != owners_of(levels, fit.response)[levels]) > 0
    if (clusters := _clusters_across(fit, [levels])) is not None:
        cells = crossed([levels, clusters])
        scores, weights, variances = totals_by_group(
            np.array([scores, weights, variances]), np.ones(1), cells
        )
        levels, counts = owners_of(cells, levels), np.ones(len(scores))
    totals, total_variances = np.bincount(levels, weights), np.bincount(levels, variances)
    parts = weights / totals[levels]
    # What the squares would come to if the rows were uncorrelated, with a dispersion of 1.
    expected = np.bincount(
        levels, variances + parts * (parts * total_variances[levels] - 2 * variances) / counts
    )
    effective_units = total_variances**2 / np.bincount(levels, variances**2 / counts)
    has_spread = np.bincount(levels, counts) > 1
    dispersions = np.bincount(levels, scores**2 / counts) / np.where(has_spread, expected, np.inf)
    degrees = np.where(dispersions > 0, np.maximum(effective_units - 1, 1), 0.0)
    # Equal responses, as a few binary ones often are, say little of their variance.
    dispersions, degrees = _moderated(dispersions, degrees * varies if (degrees * varies).any() else degrees)
    return np.sqrt(dispersions * total_variances) / totals, degrees


def _moderated(variances: Array, degrees: Array) -> tuple[Array, Array]:
    """Pull variances together, the more the better chance explains their differences.

    The true ones are taken to be inverse gamma, fitted to the mean and the spread of the logarithms.
    """
    halves = degrees[degrees > 0] / 2
    logs = np.log(variances[degrees > 0]) - special.digamma(halves) + np.log(halves)
    noises = special.polygamma(1, halves)
    centre = np.average(logs, weights=1 / noises)
    excess = np.average((logs - centre) ** 2 * len(logs) / max(len(logs) - 1, 1) - noises, weights=1 / noises)
    # The trigamma function is close to 1 / x + 1 / (2 x ** 2), which is solved for half the degrees.
    half = (1 + np.sqrt(1 + 2 * excess)) / (2 * excess) if excess > 0 else np.inf
    half = min(half, halves.sum())
    squares = 2 * np.exp(centre + special.digamma(half)) + degrees * variances
    # A variance that borrows from the others is known no better than all of them together.
    return squares / (2 * half + degrees), np.minimum(2 * half + degrees, degrees.sum())


def _replicates(fit: EffectFit, levels: Integers, scores: Array, units: Integers) -> Array:
    """Return (place, replicate) errors from random signs for the units, less those of the levels' means."""
    effects, rng, count = fit.effects, np.random.default_rng(0), units.max() + 1
    parts, replicates = fit.weights / np.bincount(levels, fit.weights)[levels], []
    solve = effects.solver(fit.weights)
    tolerance = _TOLERANCE * float(np.sqrt(np.mean(scores**2 / fit.weights)))
    for _ in range(_REPLICATES):
        signed = scores * rng.choice([-1.0, 1.0], count)[units]
        totals = effects.totals(signed - parts * np.bincount(levels, signed)[levels])
        replicates.append(solve(totals, tolerance))
    return np.column_stack(replicates) / np.sqrt(_REPLICATES)
