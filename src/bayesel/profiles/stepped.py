"""Profiles of a likelihood that is a step function, as those of quantiles are.

No local test shows a step to be the highest. Where the jumps are known and few, every step is visited,
and otherwise searches are repeated independently until they agree.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.optimize.ascent import IsKnown, Mode, nowhere
from bayesel.profiles.corners import corners_near, every_corner
from bayesel.profiles.evolution import EndpointSearch, Evolution
from bayesel.profiles.objective import FAR, hold, value_of
from bayesel.profiles.profiler import Profiler

# Each search is this much larger than the last, so the final one has over ten times the first's population.
_MOST_SEARCHES, _GROWTH = 14, 1.3
# In standard errors: a first population this wide covers the usual confidence set.
_RADIUS = 2.0
_SAME_STEP = 1e-12  # Values on one step of the likelihood differ by rounding alone.
# Two searches agree on the end of an interval to this share of its distance from the estimate.
_SAME_END = 0.02


class SteppedProfiler(Profiler):
    # A twentieth of a unit of chi-squared moves a p-value little. Nearby steps all count as one maximum.
    resolution, same_maximum = 0.025, 5.0

    def local_maximum(self, start: Mode, is_known: IsKnown = nowhere) -> Mode:
        if is_known(start.point):
            return start
        return Evolution(self.objective, start, _RADIUS).run(_generations(start))

    def verified_maximum(self, start: Mode) -> Mode:
        top = self._highest(start, "the maximum of the likelihood")
        # Any point of the top step is as good as any other, and its middle is the least arbitrary.
        for axis in start.factor.T:
            edges = [self._edge(top, sign * axis, top.value - _SAME_STEP).point for sign in (-1, 1)]
            middle = self.objective.best_of([0.5 * (edges[0] + edges[1])], top.factor)
            if (
                middle.value >= top.value - _SAME_STEP
                and np.linalg.norm(self.objective.estimate.inverse @ np.subtract(*edges)) < FAR
            ):
                top = middle
        return top

    def best(self, seed: Mode, indices: Sequence[int], values: Array) -> Mode:
        tangents, free = hold(seed.factor, indices)
        point = seed.point + tangents @ (values - seed.point[list(indices)])
        point[list(indices)] = values
        start = self.objective.best_of([point], free)
        if not free.size:
            return self.unless_higher(start)
        if (root := self.towards_root(start)).value > start.value:
            start = replace(root, factor=free)
        return self.unless_higher(self._highest(start, "the statistic"))

    def end(self, seed: Mode, index: int, sign: int, floor: float) -> tuple[float, Mode]:
        objective = self.objective
        outward = sign * np.eye(seed.point.size)[index] / objective.errors[index]
        line = sign * objective.errors[index] * hold(seed.factor, [index])[0][:, 0]
        endpoint, corners = self._edge(seed, line, floor), every_corner(objective, seed)

        def farthest(endpoint: Mode, corners: Array | None) -> Mode:
            if corners is None:
                return endpoint
            beyond = corners[(corners - endpoint.point) @ outward > 0]
            inside = beyond[objective.evaluator.values(beyond, np.full(len(beyond), floor)) >= floor]
            if not len(inside):
                return endpoint
            corner = objective.best_of([inside[(inside @ outward).argmax()]], seed.factor)
            return self._edge(corner, 1e-3 * line, floor)

        endpoint = farthest(endpoint, corners)
        # Near a tip the set may be far longer than the standard error says.
        length = max(abs(endpoint.point[index] - seed.point[index]) / objective.errors[index], 1.0)

        def search(effort: float) -> Mode:
            endpoints = EndpointSearch(objective, endpoint, 0.7 * length, outward / length, floor)
            found = endpoints.run(_generations(seed), effort)
            self.unless_higher(endpoints.highest)
            return self._edge(found, 1e-3 * line, floor)

        def reach(mode: Mode) -> float:
            return float((mode.point - seed.point) @ outward)

        if reach(endpoint) < FAR and not self._is_exhaustive(corners):
            what = f"the end of the interval for {objective.model.names[index]!r}"
            endpoint = self._agreed(search, reach, lambda best: _SAME_END * max(best, 1.0), seed, what)
            while (
                reach(endpoint) < FAR
                and reach(further := farthest(endpoint, corners_near(objective, endpoint)))
                > reach(endpoint) + 1e-6
            ):
                endpoint = further
        if reach(endpoint) >= FAR:
            return sign * math.inf, endpoint
        # Bisection stops a hair short of the jump, which for a quantile is one of the data.
        digits = 11 - math.floor(math.log10(max(objective.errors[index], 1e-3 * abs(endpoint.point[index]))))
        side, value = (sign + 1) // 2, round(float(endpoint.point[index]), digits)
        is_at_bound = abs(value - objective.bounds[side, index]) < 1e-8 * objective.errors[index]
        return float(objective.bounds[side, index]) if is_at_bound else value, endpoint

    def _is_exhaustive(self, corners: Array | None) -> bool:
        """Steps that are cut by a bound, or that go on for ever, are more than their corners show."""
        return (
            corners is not None
            and not self.objective.is_bounded
            and self.objective.model.likelihood_record.has_hull
        )

    def _highest(self, start: Mode, what: str) -> Mode:
        if (corners := every_corner(self.objective, start)) is not None:
            values = self.objective.evaluator.values(corners, np.full(len(corners), start.value))
            start = max(start, self.objective.best_of([corners[values.argmax()]], start.factor), key=value_of)
        if self._is_exhaustive(corners):
            return start
        radius = _RADIUS + 0.3 * self.objective.distance(start.point)

        def search(effort: float) -> Mode:
            return Evolution(self.objective, start, radius).run(_generations(start), effort)

        return self._agreed(
            search, lambda mode: mode.value, lambda best: self.resolution * max(1, -best), start, what
        )

    def _edge(self, inside: Mode, line: Array, floor: float) -> Mode:
        """Return the last point above ``floor`` along a line, which is very far away if there is none."""
        objective, low, high, last = self.objective, 0.0, math.inf, inside
        for _ in range(120):
            length = max(2 * low, 0.25) if high == math.inf else 0.5 * (low + high)
            point = inside.point + length * line
            if (value := objective.value(point)) >= floor:
                low, last = length, Mode(point, value, inside.factor)
            else:
                high = length
            if low > 1e4 * FAR or high - low < 1e-13 * max(low, 1.0):
                break
        return last

    def _agreed(
        self,
        search: Callable[[float], Mode],
        score: Callable[[Mode], float],
        allowed: Callable[[float], float],
        start: Mode,
        what: str,
    ) -> Mode:
        """Repeat a search, ever more thoroughly, until its best result has been matched by another."""
        freedom = start.factor.shape[1]
        # Few rows make the steps tall, so that one tiny step can matter, but they also make searching cheap.
        effort = (
            1.0 if freedom == 1 else float(np.clip(costs.CHEAP_SEARCH_WORK / self.objective.model.work, 1, 4))
        )
        found = [search(effort) for _ in range(min(freedom + 1, 4))]
        while True:
            found.sort(key=score, reverse=True)
            best, second = score(found[0]), score(found[1])
            if best == second or best - second <= allowed(best) or second >= FAR:
                return found[0]
            if len(found) == _MOST_SEARCHES:
                raise EstimationError(
                    f"{what} could not be verified: the likelihood is a step function, and none of "
                    f"{_MOST_SEARCHES} searches matched the best. Use `sample`, which needs no maximum"
                )
            found.append(search(effort := _GROWTH * effort))


def _generations(start: Mode) -> int:
    return 10 + 30 * start.factor.shape[1]
