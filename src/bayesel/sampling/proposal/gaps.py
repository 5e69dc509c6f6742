"""Searches for mass that a proposal misses.

Importance sampling sees only where the proposal goes. Maximising the importance weight itself
follows a thin tail or a ridge out past that.
"""

import math

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.explorer import Explorer
from bayesel.samplers.mixture import Mixture
from bayesel.sampling.proposal.importance import WeightedSample

_CHAINS, _TRIES, _STEPS = 24, 3, 14
# The chains stay where the log density is within this of the highest seen.
_DEPTH = 14.0


def find_gaps(
    explorer: Explorer, proposal: Mixture, core: Mixture, sample: WeightedSample, log_mass: float
) -> tuple[Array, Array]:
    """Return points where the target is high for the proposal, and their log importance weights."""
    rng, dimension = explorer.rng, sample.points.shape[1]
    floor = sample.values.max() - _DEPTH - dimension / 2
    log_weights = np.where(
        sample.values > floor, sample.values - proposal.log_density(sample.points), -math.inf
    )
    # Start from heavy weights, and from the outskirts, where an unseen tail would begin.
    priority = log_weights - 0.3 * sample.values + rng.gumbel(size=log_weights.size)
    eligible = np.flatnonzero(log_weights > -math.inf)
    extents = sample.points[eligible, :_CHAINS]
    priority[eligible[[*extents.argmin(axis=0), *extents.argmax(axis=0)]]] = math.inf
    chosen = np.argsort(-priority)[:_CHAINS]
    points, log_weights = sample.points[chosen], log_weights[chosen]
    chains, strides = np.arange(len(points)), np.zeros_like(points)
    for _ in range(_STEPS):
        noise = rng.standard_normal((len(points), dimension, _TRIES)) * np.exp(
            rng.uniform(-1.5, 1, (len(points), 1, _TRIES))
        )
        moves = (core.factors[core.nearest(points)] @ noise).transpose(0, 2, 1) / math.sqrt(dimension)
        moves += strides[:, None] * np.linspace(0, 1.5, _TRIES)[:, None]
        tries = (points[:, None] + moves).reshape(-1, dimension)
        values = explorer.values(tries, np.full(len(tries), floor + log_mass)) - log_mass
        scores = np.where(values > floor, values - proposal.log_density(tries), -math.inf).reshape(-1, _TRIES)
        best = scores.argmax(axis=1)
        improves = scores[chains, best] > log_weights
        strides = np.where(improves[:, None], moves[chains, best], 0.5 * strides)
        points = points + strides * improves[:, None]
        log_weights = np.maximum(log_weights, scores[chains, best])
    return points, log_weights
