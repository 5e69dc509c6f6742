"""Profiles of a likelihood that is a step function, as those of quantiles are.

With one parameter free, the answer is bisected down to its jump. With more, no local test shows a
maximum to be the highest, so searches are repeated independently until they agree.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.inference.climbing import Mode
from bayesel.inference.estimation.ascent import nowhere
from bayesel.inference.estimation.evolution import Evolution, Expedition
from bayesel.inference.estimation.profiler import Profiler
from bayesel.inference.estimation.surface import FAR, hold

_MOST_SEARCHES = 12
# Two searches agree on the end of an interval to this share of its distance from the estimate.
_SAME_END = 0.02


class SteppedProfiler(Profiler):
    resolution, same_place = 0.025, 5.0

    def summit(self, start: Mode, is_known: Callable[[Array], bool] = nowhere) -> Mode:
        if is_known(start.point):
            return start
        top = self._highest(start, "the maximum of the likelihood")
        # Any point of the top step is as good as any other, and its middle is the least arbitrary.
        for axis in start.factor.T:
            edges = [self._edge(top, sign * axis, top.value - 1e-12).point for sign in (-1, 1)]
            middle = self.surface.best_of([0.5 * (edges[0] + edges[1])], top.factor)
            if (
                middle.value >= top.value - 1e-12
                and np.linalg.norm(self.surface.anchor.inverse @ np.subtract(*edges)) < FAR
            ):
                top = middle
        return top

    def best(self, seed: Mode, indices: Sequence[int], values: Array) -> Mode:
        tangents, free = hold(seed.factor, indices)
        point = seed.point + tangents @ (values - seed.point[list(indices)])
        point[list(indices)] = values
        start = self.surface.best_of([point], free)
        if not free.size:
            return self.noted(start)
        if (landing := self.landed(start)).value > start.value:
            start = replace(landing, factor=free)
        return self.noted(self._highest(start, "the statistic"))

    def end(self, seed: Mode, index: int, sign: int, floor: float) -> tuple[float, Mode]:
        surface = self.surface
        outward = sign * np.eye(seed.point.size)[index] / surface.errors[index]
        line = sign * surface.errors[index] * hold(seed.factor, [index])[0][:, 0]
        shore = self._edge(seed, line, floor)

        def search() -> Mode:
            expedition = Expedition(surface, shore, 1.0, outward, floor)
            found = expedition.run(_generations(seed))
            self.noted(expedition.highest)
            return self._edge(found, 1e-3 * line, floor)

        def reach(mode: Mode) -> float:
            return float((mode.point - seed.point) @ outward)

        if reach(shore) < FAR:
            what = f"the end of the interval for {surface.model.names[index]!r}"
            shore = _agreed(search, reach, lambda best: _SAME_END * max(best, 1.0), seed, what)
        if reach(shore) >= FAR:
            return sign * math.inf, shore
        side, value = (sign + 1) // 2, float(shore.point[index])
        is_at_bound = abs(value - surface.bounds[side, index]) < 1e-8 * surface.errors[index]
        return float(surface.bounds[side, index]) if is_at_bound else value, shore

    def _highest(self, start: Mode, what: str) -> Mode:
        radius = 2 + 0.3 * self.surface.distance(start.point)

        def search() -> Mode:
            return Evolution(self.surface, start, radius).run(_generations(start))

        return _agreed(
            search, lambda mode: mode.value, lambda best: self.resolution * max(1, -best), start, what
        )

    def _edge(self, inside: Mode, line: Array, floor: float) -> Mode:
        """Return the last point above ``floor`` along a line, which is very far away if there is none."""
        surface, low, high, last = self.surface, 0.0, math.inf, inside
        for _ in range(120):
            length = max(2 * low, 0.25) if high == math.inf else 0.5 * (low + high)
            point = inside.point + length * line
            if (value := surface.value(point)) >= floor:
                low, last = length, Mode(point, value, inside.factor)
            else:
                high = length
            if low > 1e4 * FAR or high - low < 1e-13 * max(low, 1.0):
                break
        return last


def _generations(start: Mode) -> int:
    return 10 + 30 * start.factor.shape[1]


def _agreed(
    search: Callable[[], Mode],
    score: Callable[[Mode], float],
    allowed: Callable[[float], float],
    start: Mode,
    what: str,
) -> Mode:
    """Repeat a search until its best result has been matched by another."""
    found = [search() for _ in range(min(start.factor.shape[1] + 1, 4))]
    while True:
        found.sort(key=score, reverse=True)
        best, second = score(found[0]), score(found[1])
        if best == second or best - second <= allowed(best) or second >= FAR:
            return found[0]
        if len(found) == _MOST_SEARCHES:
            raise EstimationError(
                f"{what} could not be verified: the likelihood is a step function, and no two of "
                f"{_MOST_SEARCHES} searches agreed on the best result. Use `sample`, which needs no maximum"
            )
        found.append(search())
