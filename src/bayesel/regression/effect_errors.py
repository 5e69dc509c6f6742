"""The error of the absorbed effects' estimates given the coefficients, drawn for predictions.

It has two parts. Each level of the main factor has the error of its own mean, which is independent of the
other levels'. The other factors' errors, with what they carry into the main one, come from a wild bootstrap.

Clusters show a factor's error only if its levels reach across them. If the main factor's do not, a level's
rows are taken to be a first-order autoregression in the table's order, and whatever lasts through all of them
is part of its effect. If another factor's do not, the bootstrap takes the rows to be uncorrelated.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayesel.arguments import Array
from bayesel.calibration.groups import totals_by_group
from bayesel.posterior.rows import Integers
from bayesel.regression.added_noise import AddedNoise
from bayesel.regression.effect_levels import EffectFit, crossed, owners_of
from bayesel.regression.effect_leverage import residual_shares
from bayesel.regression.effects import Effects

_REPLICATES = 100  # These are degrees of freedom, which lengthen an interval by at most 1%.
_TOLERANCE = 1e-3  # of a replicate, as a share of the error in one mean of all the rows
# Nearer to 1, a level's errors cannot be told from its effect.
_AUTOCORRELATIONS = np.linspace(0.0, 0.9, 91)


class EffectErrors:
    """The errors' distribution, from each row's residual on the scale of the linear predictor."""

    def __init__(self, fit: EffectFit, residuals: Array) -> None:
        effects, others = fit.effects, list(fit.effects.factors)
        is_within = [bool(fit.clusters) and not _reaches_across(each, fit.clusters[0]) for each in others]
        self._main = max(range(len(others)), key=lambda f: (is_within[f], effects.sizes[f]))
        self._first_place, levels = effects.starts[self._main], others.pop(self._main)
        left = residual_shares(Effects([levels]), fit.weights, fit.counts)
        # These are as large as the main factor alone would have left them.
        scores = fit.weights * residuals * np.sqrt(left / residual_shares(effects, fit.weights, fit.counts))
        self._scales, self._degrees = _errors_of_means(fit, levels, scores, is_within[self._main])
        units = next((way for way in fit.clusters if all(_reaches_across(f, way) for f in others)), None)
        if units is None:
            units, scores = np.arange(len(scores)), scores / np.sqrt(left * fit.counts)
        self._replicates = (
            _replicates(fit, levels, scores, units) if others else np.zeros((len(self._scales), 0))
        )
        self._replicate_degrees = min(units.max(), _REPLICATES)

    def sampler(self, draws: Array) -> Callable[[Integers], Array]:
        """Return a function from (term, row) places of effects to (draw, row) errors of their sums."""
        noise = AddedNoise(draws)
        mixtures = noise.student(self._replicate_degrees, self._replicates.shape[1])

        def errors(places: Integers) -> Array:
            levels, of_rows = np.unique(places[self._main] - self._first_place, return_inverse=True)
            own = np.hstack(
                [self._scales[k] * noise.student(self._degrees[k], 1, k + 1) for k in levels.tolist()]
            )
            return own[:, of_rows] + mixtures @ self._replicates[places].sum(axis=0).T

        return errors


def _reaches_across(levels: Integers, clusters: Integers) -> bool:
    """Say whether most levels have rows in several clusters."""
    return bool(np.median(np.bincount(owners_of(crossed([levels, clusters]), levels))) >= 2)


def _errors_of_means(fit: EffectFit, levels: Integers, scores: Array, is_within: bool) -> tuple[Array, Array]:
    """Return the scale and the degrees of freedom of Student's t, for the error of each level's mean."""
    weights, variances, counts = fit.weights, fit.shares * fit.weights / fit.counts, fit.counts
    varies = np.bincount(levels, fit.response != owners_of(levels, fit.response)[levels]) > 0
    widening = _allowance_for_persistence(levels, scores / np.sqrt(variances)) if is_within else 1.0
    if fit.clusters and not is_within:
        cells = crossed([levels, fit.clusters[0]])
        sums = totals_by_group(np.array([scores, weights, variances]), np.ones(1), cells)
        (scores, weights, variances), levels, counts = sums, owners_of(cells, levels), np.ones(sums.shape[1])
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
    return np.sqrt(widening * dispersions * total_variances) / totals, degrees


def _allowance_for_persistence(levels: Integers, residuals: Array) -> Array:
    """Return how many times the variance of each level's mean is what uncorrelated rows would imply.

    The autocorrelation is that at which the squared changes and the squares are in their expected ratio.
    """
    order = np.argsort(levels, kind="stable")
    changes = np.diff(residuals[order])[np.diff(levels[order]) == 0]
    sizes, of_levels, repeats = np.unique(np.bincount(levels), return_inverse=True, return_counts=True)
    if sizes.max() <= 2:
        return np.ones(1)
    rho = _AUTOCORRELATIONS[:, None]
    # A level's size times the variance of its mean, for rows with a variance of 1.
    in_mean = (1 + rho) / (1 - rho) - 2 * rho * (1 - rho**sizes) / (sizes * (1 - rho) ** 2)
    ratios = 2 * (1 - rho) * (sizes - 1) @ repeats / ((sizes - in_mean) @ repeats)
    in_mean = in_mean[np.abs(ratios - changes @ changes / (residuals @ residuals)).argmin()]
    widenings = np.divide(in_mean * (sizes - 1), sizes - in_mean, out=np.ones(len(sizes)), where=sizes > 1)
    return widenings[of_levels]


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
