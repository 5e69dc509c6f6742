"""Importance samples from a series of proposals, weighted as one sample."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.inference.explorer import Explorer
from bayesel.samplers.mixture import Mixture

# A point whose log weight is this far below the mean counts for nothing, and need not be solved.
_NEGLIGIBLE = 15.0


@dataclass(frozen=True)
class Sample:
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

    def thinned(self, size: int, rng: Generator) -> "Sample":
        """Return about ``size`` points at most, by dropping light ones at random and reweighting."""
        if len(self.weights) <= size:
            return self
        chance = np.minimum(size * self.weights, 1.0)
        kept = rng.random(chance.size) < chance
        weights = self.weights[kept] / chance[kept]
        return Sample(self.points[kept], self.values[kept], weights / weights.sum())


def draw_batch(
    explorer: Explorer, proposal: Mixture, count: int, log_mass: float
) -> tuple[Array, Array, Array]:
    """Return points from the proposal, with the target's and the proposal's log densities."""
    points = proposal.draw(count, explorer.rng)
    log_proposals = proposal.log_density(points)
    return points, explorer.values(points, log_proposals + log_mass - _NEGLIGIBLE), log_proposals


class Pool:
    """Weighs each point against all proposals so far, as Cornuet et al. (2012) do, which tames the weights."""

    def __init__(self, explorer: Explorer, dimension: int, log_mass: float) -> None:
        self._explorer = explorer
        self._batches: list[tuple[Mixture, int]] = []
        self._points, self._values, self._log_intensities = np.zeros((0, dimension)), np.zeros(0), np.zeros(0)
        self.log_mass = log_mass

    def add(self, proposal: Mixture, count: int) -> Sample | None:
        """Draw from another proposal, and return all points so far, or None if none is in the support."""
        # The first guess at the mass may be far too high, as it is in many dimensions.
        caution = 0.0 if self._batches else 15.0 + self._points.shape[1]
        points, values, log_proposals = draw_batch(self._explorer, proposal, count, self.log_mass - caution)
        inside = values > -math.inf
        points, values, intensities = points[inside], values[inside], log_proposals[inside] + math.log(count)
        for earlier, size in self._batches:
            intensities = np.logaddexp(intensities, earlier.log_density(points) + math.log(size))
        if self._batches:
            added = proposal.log_density(self._points) + math.log(count)
            self._log_intensities = np.logaddexp(self._log_intensities, added)
        self._batches.append((proposal, count))
        self._points, self._values = np.concatenate([self._points, points]), np.append(self._values, values)
        self._log_intensities = np.append(self._log_intensities, intensities)
        if not self._values.size:
            return None
        log_weights = self._values - self._log_intensities
        weights = np.exp(log_weights - log_weights.max())
        self.log_mass = log_weights.max() + math.log(weights.sum())
        return Sample(self._points, self._values - self.log_mass, weights / weights.sum())
