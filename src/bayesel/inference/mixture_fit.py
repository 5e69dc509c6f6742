"""Fits a mixture of Student t distributions to weighted points."""

from dataclasses import replace

import numpy as np

from bayesel.arguments import Array
from bayesel.inference.importance import Sample
from bayesel.samplers.mixture import Mixture, log_t_constant

_STRETCHES = np.array([0.8, 0.9, 1.0, 1.1, 1.25, 1.45])
# This share of the weight is spread evenly, so that light components are still explored.
_EVEN_SHARE = 0.12


def evened(weights: Array) -> Array:
    return (1 - _EVEN_SHARE) * weights / weights.sum() + _EVEN_SHARE / len(weights)


def refitted(mixture: Mixture, sample: Sample, steps: int) -> Mixture:
    """Take some steps of the EM algorithm, with the degrees of freedom fixed."""
    # Capping the weights (Ionides 2008) keeps a few points from capturing every component.
    weights = np.minimum(sample.weights, len(sample.weights) ** -0.5)
    for _ in range(steps):
        mixture = _em_step(mixture, sample.points, weights / weights.sum())
    return mixture


def _em_step(mixture: Mixture, points: Array, weights: Array) -> Mixture:
    """Update each component in its own whitened coordinates, where no conditioning is lost."""
    dimension, degrees = points.shape[1], mixture.degrees[:, None]
    whitened = mixture.whitened(points)
    squared = np.einsum("kdn,kdn->kn", whitened, whitened)
    logs = mixture.log_constants[:, None] - 0.5 * (degrees + dimension) * np.log1p(squared / degrees)
    shares = np.exp(logs - logs.max(axis=0))
    shares *= weights / shares.sum(axis=0)
    masses = shares.sum(axis=1)
    kept = masses > 1e-4 / len(mixture)
    shares, whitened = shares[kept] / masses[kept, None], whitened[kept]
    pulls = shares * ((degrees + dimension) / (degrees + squared))[kept]
    means = whitened @ pulls[:, :, None] / pulls.sum(axis=1)[:, None, None]
    whitened -= means
    scatter = (whitened * pulls[:, None, :]) @ whitened.transpose(0, 2, 1)
    # A component that rests on few points moves only part of the way.
    trust = 1 / (1 + (dimension + 2) * np.square(shares).sum(axis=1))[:, None, None]
    factors = mixture.factors[kept]
    return Mixture(
        evened(masses[kept]),
        mixture.centres[kept] + (factors @ (trust * means))[:, :, 0],
        factors @ np.linalg.cholesky(trust * scatter + (1 - trust) * np.eye(dimension)),
        mixture.degrees[kept],
    )


def calibrated(mixture: Mixture, sample: Sample, cover: Array) -> tuple[Mixture, float]:
    """Choose the tail weight, down to Cauchy, and the size that make importance weights most even.

    ``cover`` is what the rest of the proposal adds to its density at each point, relative to the
    target's. Also return the target's mean of the weights, which is 1 for a perfect proposal.
    """
    dimension = sample.points.shape[1]
    squared = np.square(mixture.whitened(sample.points)).sum(axis=1) / np.square(_STRETCHES)[:, None, None]
    scales = mixture.log_scales[:, None] - sample.values - dimension * np.log(_STRETCHES)[:, None, None]
    choices = np.geomspace(1, 16 + 4 * dimension, 7)
    costs = np.empty((len(choices), len(_STRETCHES)))
    for row, degrees in zip(costs, choices, strict=True):
        logs = (
            scales
            + log_t_constant(degrees, dimension)
            - 0.5 * (degrees + dimension) * np.log(1 + squared / degrees)
        )
        row[:] = 1 / (np.exp(np.minimum(logs, 200.0)).sum(axis=1) + cover + 1e-200) @ sample.weights
    tail, size = np.unravel_index(costs.argmin(), costs.shape)
    best = replace(
        mixture, factors=mixture.factors * _STRETCHES[size], degrees=np.full(len(mixture), choices[tail])
    )
    return best, costs.min()
