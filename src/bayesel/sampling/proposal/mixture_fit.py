"""Fits a mixture of Student t distributions to weighted points."""

from dataclasses import replace

import numpy as np

from bayesel.arguments import Array
from bayesel.samplers.mixture import Mixture, log_t_constant
from bayesel.sampling.proposal.importance import WeightedSample

# Multiples of the fitted scale that are tried.
_SIZES = np.array([0.8, 0.9, 1.0, 1.1, 1.25, 1.45])
# This share of the weight is spread evenly, so that light components are still explored.
_EVEN_SHARE = 0.12


def evened(weights: Array) -> Array:
    return (1 - _EVEN_SHARE) * weights / weights.sum() + _EVEN_SHARE / len(weights)


def refitted(mixture: Mixture, sample: WeightedSample, steps: int) -> Mixture:
    """Take some steps of the EM algorithm, with the degrees of freedom fixed."""
    # Capping the weights (Ionides 2008) keeps a few points from capturing every component.
    weights = np.minimum(sample.weights, len(sample.weights) ** -0.5)
    weights /= weights.sum()
    whitened, fitted = mixture.whitened(sample.points), mixture
    for _ in range(steps):
        shares, precisions = _memberships(fitted, sample.points)
        masses = shares @ weights
        shares *= weights / np.maximum(masses, 1e-300)[:, None]
        fitted = Mixture(
            evened(masses), *_shapes(mixture, whitened, shares, shares * precisions), mixture.degrees
        )
    kept = masses > 1e-5 / len(mixture)
    return Mixture(evened(masses[kept]), fitted.centres[kept], fitted.factors[kept], fitted.degrees[kept])


def _memberships(mixture: Mixture, points: Array) -> tuple[Array, Array]:
    """Return each component's share of each point, and the latent precision of the t there."""
    whitened, degrees = mixture.whitened(points), mixture.degrees[:, None]
    spreads = 1 + np.einsum("kdn,kdn->kn", whitened, whitened) / degrees
    logs = mixture.log_constants[:, None] - 0.5 * (degrees + points.shape[1]) * np.log(spreads)
    shares = np.exp(np.maximum(logs - logs.max(axis=0), -100.0))
    return shares / shares.sum(axis=0), (1 + points.shape[1] / degrees) / spreads


def _shapes(old: Mixture, whitened: Array, shares: Array, precisions: Array) -> tuple[Array, Array]:
    """Return new centres and factors, found in each old component's coordinates, where no digits are lost."""
    dimension = whitened.shape[1]
    means = whitened @ precisions[:, :, None] / precisions.sum(axis=1)[:, None, None]
    deviations = whitened - means
    scatter = (deviations * precisions[:, None, :]) @ deviations.transpose(0, 2, 1)
    # The old shape counts as one point for each of its parameters, so few points move it little.
    trust = 1 / (1 + dimension * (dimension + 3) / 2 * np.square(shares).sum(axis=1))[:, None, None]
    centres = old.centres + (old.factors @ (trust * means))[:, :, 0]
    return centres, old.factors @ np.linalg.cholesky(trust * scatter + (1 - trust + 1e-9) * np.eye(dimension))


def with_best_tails(mixture: Mixture, sample: WeightedSample, cover: Array) -> tuple[Mixture, float]:
    """Choose the tail weight, down to Cauchy, and the size that make importance weights most even.

    ``cover`` is what the rest of the proposal adds to its density at each point, relative to the
    target's. Also return the target's mean of the weights, which is 1 for a perfect proposal.
    """
    dimension = sample.points.shape[1]
    squared = np.square(mixture.whitened(sample.points)).sum(axis=1) / np.square(_SIZES)[:, None, None]
    scales = mixture.log_scales[:, None] - sample.values - dimension * np.log(_SIZES)[:, None, None]
    # Many components can be fitted too closely to their points, so their tails are kept heavier.
    choices = (
        np.geomspace(1, 16 + 4 * dimension, 7) if len(mixture) == 1 else np.geomspace(1, 6 + 2 * dimension, 4)
    )
    costs = np.empty((len(choices), len(_SIZES)))
    for row, degrees in zip(costs, choices, strict=True):
        logs = (
            scales
            + log_t_constant(degrees, dimension)
            - 0.5 * (degrees + dimension) * np.log(1 + squared / degrees)
        )
        row[:] = 1 / (np.exp(np.minimum(logs, 200.0)).sum(axis=1) + cover + 1e-200) @ sample.weights
    tail, size = np.unravel_index(costs.argmin(), costs.shape)
    best = replace(
        mixture, factors=mixture.factors * _SIZES[size], degrees=np.full(len(mixture), choices[tail])
    )
    return best, costs.min()
