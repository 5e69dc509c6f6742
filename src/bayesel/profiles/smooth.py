"""Profiles of a smooth likelihood: followed from a maximum, and checked from other starts."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.optimize.ascent import IsKnown, Mode, nowhere
from bayesel.profiles.objective import hold
from bayesel.profiles.path import ProfilePath
from bayesel.profiles.profiler import Profiler
from bayesel.profiles.verified_ascent import SAME_VALUE, ascend

# Drops of the log likelihood: where a path is first checked from other starts, and where a test's p-value is
# so small that the support has begun to split, and the check takes so many times the effort.
_FIRST_CHECK, _LARGE_DROP, _EFFORT_AT_A_LARGE_DROP = 3.0, 8, 5
_MOST_RESUMPTIONS = 30  # of a path, each from a higher point that a check found
# Rows for each parameter. With many the likelihood is nearly quadratic, and each start is dear. With few it
# has many local maxima.
_MANY_ROWS, _FEW_ROWS = 200, 15
_FARTHEST_END = 1e12  # in standard errors. A fall beyond it comes from rounding error or overflow.
_RADII = 1.0, 2.0, 0.4, 4.0  # of the rounds of random starts, the likeliest to succeed first


class SmoothProfiler(Profiler):
    resolution, same_maximum = 10 * SAME_VALUE, 0.2

    def local_maximum(self, start: Mode, is_known: IsKnown = nowhere) -> Mode:
        return ascend(self.objective, start, is_known=is_known)

    def verified_maximum(self, start: Mode) -> Mode:
        return ascend(self.objective, start, verify=True)

    def best(self, seed: Mode, indices: Sequence[int], values: Array) -> Mode:
        origin = seed.point[list(indices)]
        path = ProfilePath(self, seed, indices, values - origin, origin)
        target = path.predicted(1.0, values)
        if not target.factor.size or (values == origin).all():
            return self.rechecked(target)
        checked = _FIRST_CHECK
        for _ in path.follow(1.0):
            # Far out the support splits into spikes, and the best of them is found while they are still wide.
            if (drop := seed.value - path.last.value) > checked:
                path.last, checked = self.rechecked(path.last), 2 * drop
        end = path.last if path.places[-1] == 1 else path.predicted(1.0, values)
        return self.rechecked(end, 1 if seed.value - end.value < _LARGE_DROP else _EFFORT_AT_A_LARGE_DROP)

    def end(self, seed: Mode, index: int, sign: int, floor: float) -> tuple[float, Mode]:
        objective, side = self.objective, (sign + 1) // 2
        # Places count from the estimate, so that a path from far away keeps its digits when it arrives.
        origin = objective.estimate.point[[index]]
        path = ProfilePath(self, seed, [index], np.array([float(sign)]), origin)
        limit = sign * (objective.inner_bounds[side, index] - origin[0])
        for _ in range(_MOST_RESUMPTIONS):
            for _ in path.follow(limit, is_cautious=not objective.model.source.has_one_root):
                path.end_at_local_minimum(floor)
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
                is_beyond_reach = path.places[-1] > _FARTHEST_END * objective.errors[index]
                return sign * math.inf if is_beyond_reach else float(path.last.point[index]), path.last
            elif path.places[-1] >= limit:
                return float(objective.bounds[side, index]), path.last
        raise EstimationError(
            f"the end of the interval for {objective.model.names[index]!r} could not be verified near "
            f"{path.last.point[index]:.6g}. The moments may have jumps there. If that value is "
            "implausible, rule it out with a bounded prior"
        )

    def rechecked(self, mode: Mode, effort: int = 1) -> Mode:
        """Return the verified maximum from ``mode``, or a higher one from another start on its axes."""
        if not mode.factor.size:
            return self.unless_higher(mode)
        best = ascend(self.objective, mode, verify=True)
        for start in self._other_starts(best, effort):
            is_known = _near(best, self.same_maximum)
            if start.value == -math.inf:
                start = self.towards_root(start, is_known)
            if (other := ascend(self.objective, start, is_known=is_known)).value > best.value + SAME_VALUE:
                best = ascend(self.objective, other, verify=True)
        return self.unless_higher(best)

    def _other_starts(self, mode: Mode, effort: int) -> Iterator[Mode]:
        objective, rng = self.objective, self.objective.rng
        fixed = np.flatnonzero(~mode.factor.any(axis=1)).tolist()
        for peak in self.peaks[: 8 * effort]:
            tangents, usual = hold(peak.factor, fixed)
            point = peak.point + tangents @ (mode.point - peak.point)[fixed]
            point[fixed] = mode.point[fixed]
            yield objective.best_of([point], usual)
        rows_each = objective.model.observations.rows.total_count / mode.point.size
        rounds, count = (1, 4) if rows_each > _MANY_ROWS and effort == 1 else (4 * effort, 16)
        count *= effort**2 if mode.value == -math.inf else 1
        usual, reach = hold(objective.estimate.factor, fixed)[1], 1 + 0.5 * objective.distance(mode.point)
        for attempt in range(rounds):
            noise = rng.standard_normal((count, usual.shape[1]))
            radius = reach * _RADII[attempt % len(_RADII)] * rng.uniform(0.5, 1.5, (count, 1))
            points = mode.point + radius * noise / np.linalg.norm(noise, axis=1, keepdims=True) @ usual.T
            values = objective.evaluator.values(points)
            # The highest point tends to be near the maximum already known, so others are starts too.
            others = np.flatnonzero(values > -math.inf)[: 2 if rows_each < _FEW_ROWS or effort > 1 else 0]
            if values.max() > -math.inf or effort > 1:
                for row in {int(values.argmax()), *others.tolist()}:
                    yield objective.best_of([points[row]], usual)


def _near(mode: Mode, radius: float) -> IsKnown:
    if mode.value == -math.inf:
        return nowhere
    sizes = np.abs(mode.factor).max(axis=1) + 1e-300
    inverse = np.linalg.pinv(mode.factor / sizes[:, None]) * np.where(sizes > 1e-300, 1 / sizes, 0.0)
    return lambda point: bool(np.square(inverse @ (point - mode.point)).sum() < radius**2)
