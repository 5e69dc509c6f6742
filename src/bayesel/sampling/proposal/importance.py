"""Importance samples from a series of proposals, weighted as one sample."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.optimize.explorer import Explorer
from bayesel.samplers.mixture import Mixture

# A point whose log weight is this far below the mean counts for nothing, and need not be solved.
_LOG_WEIGHT_RANGE = 15.0
_BATCHES_POOLED = 4


class Distribution(Protocol):
    def draw(self, count: int, rng: Generator) -> Array: ...

    def log_density(self, points: Array) -> Array: ...


@dataclass(frozen=True)
class WeightedSample:
    """Weighted points that stand for the target. ``values`` are its log density, normalised."""

    points: Array
    values: Array
    weights: Array

    @property
    def effective_size(self) -> float:
        return 1 / np.square(self.weights).sum()

    def ratios(self, proposal: Mixture) -> Array:
        """Return the target's density over the proposal's at each point."""
        return np.exp(np.minimum(self.values - proposal.log_density(self.points), 200.0))

    def shuffled(self, rng: Generator, dispersion: float = 0.0) -> Array:
        """Order the points at random by weight, over the target's density to the power ``dispersion``."""
        log_weights = np.log(self.weights + 1e-300) - dispersion * self.values
        return self.points[np.argsort(-log_weights - rng.gumbel(size=log_weights.size))]

    def thinned(self, size: int, rng: Generator) -> "WeightedSample":
        """Return about ``size`` points at most, by dropping light ones at random and reweighting."""
        if len(self.weights) <= size:
            return self
        chance = np.minimum(size * self.weights, 1.0)
        kept = rng.random(chance.size) < chance
        weights = self.weights[kept] / chance[kept]
        return WeightedSample(self.points[kept], self.values[kept], weights / weights.sum())


def draw_batch(
    explorer: Explorer, proposal: Distribution, count: int, log_mass: float
) -> tuple[Array, Array, Array]:
    """Return points from the proposal, with the target's and the proposal's log densities."""
    points = proposal.draw(count, explorer.rng)
    log_proposals = proposal.log_density(points)
    return points, explorer.values(points, log_proposals + log_mass - _LOG_WEIGHT_RANGE), log_proposals


@dataclass
class _Batch:
    proposal: Mixture
    count: int
    points: Array  # those in the support
    values: Array
    log_intensities: list[Array]  # of each batch in the pool, at these points

    def log_intensity(self, points: Array) -> Array:
        return self.proposal.log_density(points) + math.log(self.count)


class ImportancePool:
    """Weighs each point against all the recent proposals together (Cornuet et al. 2012)."""

    def __init__(self, explorer: Explorer, log_mass: float) -> None:
        self._explorer, self.log_mass = explorer, log_mass
        self._batches: list[_Batch] = []

    def add(self, proposal: Mixture, count: int) -> WeightedSample | None:
        """Draw from another proposal. Return the recent points, or None if none is in the support."""
        # The first guess at the mass may be far too high, as it is in many dimensions.
        caution = 0.0 if self._batches else 15.0 + proposal.centres.shape[1]
        points, values, log_proposals = draw_batch(self._explorer, proposal, count, self.log_mass - caution)
        inside, earlier = values > -math.inf, self._batches[1 - _BATCHES_POOLED :]
        new = _Batch(proposal, count, points[inside], values[inside], [])
        for batch in earlier:
            batch.log_intensities = [*batch.log_intensities[-len(earlier) :], new.log_intensity(batch.points)]
            new.log_intensities.append(batch.log_intensity(new.points))
        new.log_intensities.append(log_proposals[inside] + math.log(count))
        self._batches = [*earlier, new]

        points, values, log_weights = map(np.concatenate, zip(*map(_weighted, self._batches), strict=True))
        if not values.size:
            return None
        weights = np.exp(log_weights - log_weights.max())
        self.log_mass = log_weights.max() + math.log(weights.sum())
        return WeightedSample(points, values - self.log_mass, weights / weights.sum())


def _weighted(batch: _Batch) -> tuple[Array, Array, Array]:
    return batch.points, batch.values, batch.values - np.logaddexp.reduce(batch.log_intensities)
