"""Follows a smooth likelihood's maximum as some parameters move, by predictor-corrector continuation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.optimize.ascent import Mode
from bayesel.profiles.objective import FAR_FROM_DATA, LEVEL, SAME_LIMIT, hold, value_of
from bayesel.profiles.profiler import Profiler
from bayesel.profiles.verified_ascent import SAME_VALUE, ascend

_MOST_STEPS = 2000
# In standard errors. Two such steps pass the usual end of a 95% interval, and so bracket it.
_FIRST_STEP = 1.1
# What multiplies a step after a success, a success far from the data, a sharp turn, and leaving the support.
_GROWTH, _FAR_GROWTH, _AFTER_A_TURN, _AFTER_AN_EXIT = 1.5, 4, 0.5, 0.3
# The longest step, as a multiple of the distance from the estimate, and how much longer on the way far out.
_LONGEST_STEP, _LONGER_IF_LEAVING = 0.5, 6
# Steps of these parts of the path's length show the edge of the support, and a jump of the moments.
_STEP_AT_AN_EDGE, _STEP_AT_A_JUMP = 1e-9, 1e-6
_LEAST_COSINE = 0.95  # between a moment's values before and after a step, which is a turn of 18 degrees
# Beyond this many standard errors, a profile may follow a ray from the estimate better than its own tangent.
_ALONG_A_RAY = 5
_STRETCHED = 10  # Axes that grow this much in one step no longer fit the likelihood behind them.


class ProfilePath:
    """The maxima with the held parameters at ``origin + place * direction``, each started from the last."""

    def __init__(
        self, profiler: Profiler, seed: Mode, indices: Sequence[int], direction: Array, origin: Array
    ) -> None:
        self.profiler, self.objective, self.held = profiler, profiler.objective, list(indices)
        tangents, free = hold(seed.factor, indices)
        self.origin, self.direction, self.tangent = origin, direction, tangents @ direction
        first = (seed.point[self.held] - origin) @ direction / (direction @ direction + 1e-300)
        self.places, self.modes = [float(first)], [replace(seed, factor=free)]
        # The change of place that is one standard error.
        self.unit = 1 / (np.abs(direction / np.linalg.norm(seed.factor[self.held], axis=1)).max() + 1e-300)
        self.is_stuck = False

    @property
    def last(self) -> Mode:
        return self.modes[-1]

    @last.setter
    def last(self, mode: Mode) -> None:
        self.modes[-1] = mode

    def drop_last(self) -> None:
        del self.places[-1], self.modes[-1]

    def predicted(self, place: float, values: Array | None = None) -> Mode:
        """Return the best guess along the latest secant, the first tangent, or a ray from the estimate."""
        last, step = self.last.point, place - self.places[-1]
        guesses = [last + step * self.tangent]
        if len(self.places) > 1:
            guesses.append(last + step * (last - self.modes[-2].point) / (self.places[-1] - self.places[-2]))
        ray, lead = last - self.objective.estimate.point, int(np.abs(self.direction).argmax())
        if abs(ray[self.held[lead]]) > _ALONG_A_RAY * self.objective.errors[self.held[lead]]:
            guesses.append(last + step * self.direction[lead] * ray / ray[self.held[lead]])
        return self._best_guess(guesses, place, values)

    def _best_guess(self, guesses: list[Array], place: float, values: Array | None = None) -> Mode:
        is_free = self.last.factor.any(axis=1)
        fixed = self.last.point.copy()
        fixed[self.held] = self.origin + place * self.direction if values is None else values
        return self.objective.best_of(
            [np.where(is_free, guess, fixed) for guess in guesses], self.last.factor
        )

    def follow(self, limit: float, is_cautious: bool = False) -> Iterator[None]:
        """Add maxima up to ``limit``, pausing after each. Stop early at the edge of the support.

        When the moments say little, a fall and a rise can lie within one standard error. So a cautious
        step is also short enough that each moment keeps much the same direction.
        """
        directions = self.objective.moment_directions(self.last.point) if is_cautious else None
        step, self.is_stuck = _FIRST_STEP * self.unit, False
        for _ in range(_MOST_STEPS):
            here = self.places[-1]
            if here >= limit:
                return
            scale = min(max(abs(here - self.places[0]), self.unit), self._longest_step())
            if step < max(_STEP_AT_AN_EDGE * scale, 1e-15 * abs(here)):
                self.is_stuck = True
                return
            guess = self.predicted(place := min(here + step, limit))
            if guess.value == -math.inf:
                step = _AFTER_AN_EXIT * (place - here)
                continue
            if directions is not None:
                later = self.objective.moment_directions(guess.point)
                cosines = (directions * later).sum(axis=1)
                if (cosines < _LEAST_COSINE).any() and step > _STEP_AT_A_JUMP * scale:
                    step = _AFTER_A_TURN * (place - here)
                    continue
                directions = later
            self.places.append(place)
            self.modes.append(self.profiler.unless_higher(ascend(self.objective, guess)))
            yield
            step = self._next_step(step)
        raise EstimationError(
            f"the profile could not be followed beyond theta = {self.last.point.tolist()}. "
            "If that is implausible, rule it out with a bounded prior"
        )

    def _distance(self) -> float:
        offsets = (self.last.point - self.objective.estimate.point) / self.objective.errors
        return float(np.abs(offsets[self.held]).max())

    def _longest_step(self) -> float:
        """Steps grow with the distance from the estimate, but never so fast as to skip a local minimum."""
        one_error = 1 / np.abs(self.direction / self.objective.errors[self.held]).max()
        return float(one_error * max(_FIRST_STEP, _LONGEST_STEP * self._distance()))

    def _is_leaving(self) -> bool:
        return bool((self.last.point - self.objective.estimate.point)[self.held] @ self.direction > 0)

    def _next_step(self, step: float) -> float:
        if self._distance() < FAR_FROM_DATA:
            return min(_GROWTH * step, self._longest_step())
        allowance = _LONGER_IF_LEAVING if self._is_leaving() else 1
        return min(_FAR_GROWTH * step, self._longest_step() * allowance)

    def has_levelled_off(self) -> bool:
        distance, change = self._distance(), abs(self.last.value - self.modes[-2].value)
        return self._is_leaving() and (distance > 1e100 or (distance > LEVEL and change < SAME_LIMIT))

    def end_at_local_minimum(self, floor: float) -> None:
        """If the last steps passed a local minimum that is below ``floor``, end the path there."""
        from scipy.optimize import minimize_scalar

        values = [mode.value for mode in self.modes[-3:]]
        if len(values) < 3 or not values[1] < min(values[0], values[2], floor + 1) - SAME_VALUE:
            return
        places, points = self.places[-3:], np.array([mode.point for mode in self.modes[-3:]])

        def between(place: float) -> Mode:
            guess = np.array([np.interp(place, places, column) for column in points.T])
            return ascend(self.objective, self._best_guess([guess], place))

        place = minimize_scalar(
            lambda place: max(between(place).value, floor - 1e3),
            bounds=places[::2],
            options={"xatol": 1e-3 * (places[2] - places[0])},
        ).x
        if (bottom := between(place)).value < floor:
            while self.places[-1] > place:
                self.drop_last()
            self.places.append(place)
            self.modes.append(bottom)

    def end_at_crossing(self, floor: float) -> None:
        """Replace the last maximum, which is below ``floor``, by the one at which the profile meets it."""
        from scipy.optimize import brentq

        top, outside = self.objective.estimate.value, (self.places.pop(), self.modes.pop())
        tried = {self.places[-1]: self.last, outside[0]: outside[1]}
        ends = list(tried)

        def axes_near(outer: Mode) -> Array:
            # BFGS soon lengthens short axes, but it stalls on those that a plateau has stretched.
            inner, errors = self.last.factor, self.objective.errors[:, None]
            sizes = [np.linalg.norm(axes / errors) for axes in (inner, outer.factor)]
            return outer.factor if sizes[1] <= _STRETCHED * sizes[0] else inner

        def excess(place: float) -> float:
            if place not in tried:
                known = sorted(at for at, mode in tried.items() if mode.value > -math.inf or at in ends)
                low, high = next(pair for pair in pairwise(known) if pair[0] < place < pair[1])
                move = (tried[high].point - tried[low].point) * (place - low) / (high - low)
                guess = self._best_guess([tried[low].point + move], place)
                if guess.value <= tried[high].value:
                    guess = max(guess, self.predicted(place), key=value_of)
                tried[place] = ascend(self.objective, replace(guess, factor=axes_near(tried[high])))
            # The root of the statistic is close to linear, so that secants converge at once.
            gap = math.sqrt(min(max(top - tried[place].value, 0.0), 1e6)) - math.sqrt(top - floor)
            return 0.0 if abs(gap) < 1e-10 else gap

        place = self.places[-1]
        if excess(place) < 0:
            place = brentq(excess, place, outside[0], xtol=1e-11 * (outside[0] - place))
        if tried[place].value < floor - self.profiler.resolution:
            # The profile jumps here, so the last place above the floor is the one to go on from.
            place = max(at for at, mode in tried.items() if mode.value >= floor or at == self.places[-1])
            self.is_stuck = not self.last.factor.size
        if place > self.places[-1]:
            self.places.append(place)
            self.modes.append(tried[place])
