"""Profiles of a smooth likelihood: followed from a maximum, and checked from other starts."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.inference.climbing import Mode
from bayesel.inference.estimation.ascent import SAME_VALUE, ascend, nowhere
from bayesel.inference.estimation.path import ProfilePath
from bayesel.inference.estimation.profiler import Profiler
from bayesel.inference.estimation.surface import hold


class SmoothProfiler(Profiler):
    resolution, same_place = 10 * SAME_VALUE, 0.2

    def summit(self, start: Mode, is_known: Callable[[Array], bool] = nowhere) -> Mode:
        top = ascend(self.surface, start, is_known=is_known)
        return top if is_known(top.point) else ascend(self.surface, top, verify=True)

    def best(self, seed: Mode, indices: Sequence[int], values: Array) -> Mode:
        path = ProfilePath(self, seed, indices, values - seed.point[list(indices)])
        target = path.extended(1.0, values)
        if not target.factor.size or (values == seed.point[list(indices)]).all():
            return self.rechecked(target)
        checked = 3.0
        for _ in path.march(1.0):
            # Far out the support splits into spikes, and the best of them is found while they are still wide.
            if (fall := seed.value - path.last.value) > checked:
                path.last, checked = self.rechecked(path.last), 2 * fall
        end = path.last if path.places[-1] == 1 else path.extended(1.0, values)
        return self.rechecked(end, effort=1 if seed.value - end.value < 8 else 5)

    def end(self, seed: Mode, index: int, sign: int, floor: float) -> tuple[float, Mode]:
        surface, side = self.surface, (sign + 1) // 2
        path = ProfilePath(self, seed, [index], np.array([float(sign)]))
        limit = abs(surface.walls[side, index] - seed.point[index])
        for _ in range(30):
            for _ in path.march(limit):
                if path.last.value < floor:
                    path.end_at_crossing(floor)
                    break
                if path.has_levelled_off():
                    return sign * math.inf, path.last
            before, path.last = path.last, self.rechecked(path.last)
            if path.last.value < floor - self.resolution:
                path.drop_last()
            elif path.last.value <= max(before.value, floor) + self.resolution and (
                path.last.value <= floor + self.resolution or path.is_stuck
            ):
                return float(path.last.point[index]), path.last
            elif path.places[-1] >= limit:
                return float(surface.bounds[side, index]), path.last
        raise EstimationError(
            f"the end of the interval for {surface.model.names[index]!r} could not be verified near "
            f"{path.last.point[index]:.6g}. The moments may have jumps there"
        )

    def rechecked(self, mode: Mode, effort: int = 1) -> Mode:
        """Return the verified maximum from ``mode``, or a higher one from another start with the same held values."""
        if not mode.factor.size:
            return self.noted(mode)
        best = ascend(self.surface, mode, verify=True)
        for start in self._other_starts(best, effort):
            is_known = _near(best, self.same_place)
            if start.value == -math.inf:
                start = self.landed(start, is_known)
            if (other := ascend(self.surface, start, is_known=is_known)).value > best.value + SAME_VALUE:
                best = ascend(self.surface, other, verify=True)
        return self.noted(best)

    def _other_starts(self, mode: Mode, effort: int) -> Iterator[Mode]:
        surface, rng = self.surface, self.surface.rng
        fixed = np.flatnonzero(~mode.factor.any(axis=1)).tolist()
        for peak in self.peaks[: 8 * effort]:
            tangents, usual = hold(peak.factor, fixed)
            point = peak.point + tangents @ (mode.point - peak.point)[fixed]
            point[fixed] = mode.point[fixed]
            yield surface.best_of([point], usual)
        # With many rows the likelihood is close to quadratic, and each try is dear.
        is_large = surface.term.dual.total_count > 200 * mode.point.size and effort == 1
        usual = hold(surface.anchor.factor, fixed)[1]
        reach = 1 + 0.5 * surface.distance(mode.point)
        for attempt in range(1 if is_large else 4 * effort):
            count = 4 if is_large else 16 * effort**2 if mode.value == -math.inf else 16
            noise = rng.standard_normal((count, usual.shape[1]))
            radius = reach * (1.0, 2.0, 0.5, 4.0)[attempt % 4] * rng.uniform(0.6, 1.4, (count, 1))
            points = mode.point + radius * noise / np.linalg.norm(noise, axis=1, keepdims=True) @ usual.T
            values = surface.evaluator.values(points)
            if values.max() > -math.inf or effort > 1:
                yield surface.best_of([points[values.argmax()]], usual)


def _near(mode: Mode, radius: float) -> Callable[[Array], bool]:
    if mode.value == -math.inf:
        return nowhere
    sizes = np.abs(mode.factor).max(axis=1) + 1e-300
    inverse = np.linalg.pinv(mode.factor / sizes[:, None]) * np.where(sizes > 1e-300, 1 / sizes, 0.0)
    return lambda point: bool(np.square(inverse @ (point - mode.point)).sum() < radius**2)
