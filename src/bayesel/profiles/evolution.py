"""Differential evolution (Storn and Price 1997), for likelihoods with steps or kinks.

SciPy's version needs a box, and spends more on each candidate than the likelihood costs.
"""

import math

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode
from bayesel.profiles.corners import beside_corners
from bayesel.profiles.objective import Objective

# Ten members a dimension, as Storn and Price advise, and enough others for a search along one line.
_MEMBERS, _MEMBERS_FOR_AN_AXIS = 20, 10
# Each trial moves towards a member of the best quarter (Zhang and Sanderson 2009). Its differential weight
# is log-uniform between these powers of ten, as the steps of the likelihood come in all sizes.
_LEADING_SHARE, _LOG_WEIGHTS = 0.25, (-1.2, 0.1)
_HOPELESS_DROP = 10  # A point this far below the floor needs no exact value.


class Evolution:
    """A population that seeks the highest likelihood along the axes of ``start``."""

    def __init__(self, objective: Objective, start: Mode, radius: float) -> None:
        self.objective, self.best, self.radius = objective, start, radius
        self.freedom = start.factor.shape[1]

    def run(self, generations: int, effort: float = 1.0) -> Mode:
        """Return the best point seen, which is never worse than the start."""
        rng, size = self.objective.rng, int(effort * (_MEMBERS + _MEMBERS_FOR_AN_AXIS * self.freedom))
        points = self.best.point + self.radius * self._noise(size, -1.0)
        points[0] = self.best.point
        scores = self._scores(points, np.full(size, -math.inf))
        for generation in range(generations):
            first, second = rng.integers(size, size=(2, size))
            leaders = np.argsort(-scores)[rng.integers(int(_LEADING_SHARE * size), size=size)]
            pull, weight = rng.random((size, 1)) ** 2, 10 ** rng.uniform(*_LOG_WEIGHTS, (size, 1))
            trials = points + pull * (points[leaders] - points) + weight * (points[first] - points[second])
            # Fresh noise keeps a population that has gathered on one step looking at its neighbours.
            trials[::3] += self.radius * self._noise(len(trials[::3]), -1.5 - generation / generations)
            if generation % 2:
                trials = beside_corners(self.objective, trials, self.best.factor)
            trial_scores = self._scores(trials, scores)
            better = trial_scores >= scores
            points[better], scores[better] = trials[better], trial_scores[better]
        return self.best

    def _noise(self, count: int, smallest_power: float) -> Array:
        rng = self.objective.rng
        sizes = 10 ** rng.uniform(smallest_power, 0, (count, 1))
        return sizes * rng.standard_normal((count, self.freedom)) @ self.best.factor.T

    def _scores(self, points: Array, rivals: Array) -> Array:
        values = self.objective.evaluator.values(points, rivals - 1e-9)
        top = int(values.argmax())
        if values[top] > self.best.value and self.objective.value(points[top]) > -math.inf:
            self.best = Mode(points[top].copy(), values[top], self.best.factor)
        return values


class EndpointSearch(Evolution):
    """A population that seeks the farthest point in one direction whose value is at least ``floor``.

    Points a little below the floor stay in the running, because the set may have more pieces further out.
    """

    def __init__(
        self, objective: Objective, start: Mode, radius: float, outward: Array, floor: float
    ) -> None:
        super().__init__(objective, start, radius)
        self.outward, self.floor, self.highest = outward, floor, start
        # A mild penalty reaches separate parts of the set, and a harsh one searches its edge closely.
        self.penalty = 10 ** objective.rng.uniform(0, 0.7)

    def _scores(self, points: Array, rivals: Array) -> Array:
        gains, top = (points - self.objective.estimate.point) @ self.outward, self.objective.estimate.value
        values, hopeful = np.full(len(points), -math.inf), gains >= rivals
        values[hopeful] = self.objective.evaluator.values(
            points[hopeful], np.full(hopeful.sum(), self.floor - _HOPELESS_DROP)
        )
        if values.max() > self.highest.value:
            self.highest = Mode(points[values.argmax()].copy(), values.max(), self.best.factor)
        farthest = int(np.where(values >= self.floor, gains, -math.inf).argmax())
        if values[farthest] >= self.floor and (points[farthest] - self.best.point) @ self.outward > 0:
            self.best = Mode(points[farthest].copy(), values[farthest], self.best.factor)
        excess = np.sqrt((top - np.minimum(values, self.floor)) / (top - self.floor)) - 1
        return gains - self.penalty * excess
