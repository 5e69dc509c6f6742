"""The search for local maxima, from spread-out starts and along lines through those already known."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bayesel import costs
from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode

_STARTS_FOR_A_MAXIMUM = 8
# A peak on a line must rise this far above the valley between it and any higher one.
_PROMINENCE = 0.5
_POINTS_ON_A_SIDE = (10, 300)  # of a maximum, on one line
# A mirror image this many standard deviations away would be far lower, if it were on the same peak.
_CLEARLY_APART = 8.0
_MOST_LINES, _RANDOM_LINES = 44, 8


@dataclass
class Multistart(ABC):
    """Collects local maxima in ``peaks``. Starts come from the region with this ``centre`` and ``spread``."""

    peaks: list[Mode]
    centre: Array
    spread: Array
    rng: Generator
    work: int  # of one evaluation
    least_reach: float  # of a scan, in standard deviations

    @abstractmethod
    def visit(self, start: Array) -> None:
        """Record the maximum that ``start`` leads to, if it is new and not negligible."""

    @abstractmethod
    def rough_values(self, points: Array) -> Array:
        """Return values that have peaks near the maxima, and are finite outside the hull too."""

    def contenders(self) -> list[Mode]:
        """Return the maxima that are a reason to search on."""
        return self.peaks

    def search(self, is_done: Callable[[], bool]) -> bool:
        """Scan each maximum, and try starts until many in a row find nothing new.

        Return False if ``is_done`` cut the search short.
        """
        scanned: set[int] = set()
        tries = fruitless = 0
        starts, fewest = self._starts(), self._first_starts()
        while not is_done():
            known = self.contenders()
            waiting = [peak for peak in known if id(peak) not in scanned]
            # Scans and starts take turns, so that neither uses up a budget.
            if waiting and _STARTS_FOR_A_MAXIMUM * len(scanned) <= tries:
                for peak in self.scanned(waiting[0]):
                    if not is_done():
                        self.visit(peak)
                scanned.add(id(waiting[0]))
            elif waiting or fruitless < (_STARTS_FOR_A_MAXIMUM * len(known) if len(known) > 1 else fewest):
                last = known[-1]
                self.visit(next(starts))
                tries, fruitless = tries + 1, fruitless + 1 if self.contenders()[-1] is last else 0
            else:
                return True
        return False

    def _first_starts(self) -> float:
        """Return the starts to try while only one maximum is known. The dearest model gets two pairs."""
        affordable = costs.STARTS_WORK / (self.work + costs.PYTHON_CALL)
        return max(affordable, _STARTS_FOR_A_MAXIMUM / (2 if self.work >= costs.DEAR_WORK else 1))

    def _mirror_images(self, maximum: Mode) -> list[Array]:
        """Return the maximum with one parameter negated, wherever that leaves its value much the same."""
        images = maximum.point * (1 - 2 * np.eye(maximum.point.size))
        images = images[maximum.distances(images) > _CLEARLY_APART]
        values = self.rough_values(np.vstack([maximum.point, images]))
        return list(images[values[1:] > values[0] - _CLEARLY_APART**2 / 4])

    def _reach(self, maximum: Mode) -> Array:
        """Return how far from a maximum to look, in each parameter."""
        across_region = np.abs(maximum.point - self.centre) + 3 * self.spread
        return np.maximum(across_region, self.least_reach * np.linalg.norm(maximum.factor, axis=1))

    def _starts(self) -> Iterator[Array]:
        """Yield antithetic pairs, which try each parameter on both sides of the centre, or of a maximum."""
        while True:
            noise = self.rng.standard_normal((2, self.centre.size))
            yield from (self.centre + sign * self.spread * noise[0] for sign in (1, -1))
            maximum = self.peaks[self.rng.integers(len(self.peaks))]
            distance = 3 * 30 ** self.rng.random()
            yield from (maximum.point + sign * distance * maximum.factor @ noise[1] for sign in (1, -1))

    def _lines(self, maximum: Mode) -> Array:
        """Return directions to a mirrored or shifted copy, along each parameter, and at random."""
        if maximum.point.size == 1:
            return maximum.factor
        to_copies = maximum.point + 1e-100, np.ones(maximum.point.size)
        alone, with_the_rest = np.eye(maximum.point.size), maximum.factor @ maximum.factor.T
        oblique = self.rng.standard_normal((_RANDOM_LINES, maximum.point.size)) @ maximum.factor.T
        return np.array([*to_copies, *alone, *with_the_rest, *oblique][:_MOST_LINES])

    def scanned(self, maximum: Mode) -> list[Array]:
        """Return the highest of the other peaks on lines through a maximum."""
        lines = self._lines(maximum)[: max(2, int(costs.LINES_WORK / (self.work + costs.PYTHON_CALL)))]
        affordable = costs.SCAN_WORK / (self.work + costs.PYTHON_CALL) / (len(lines) * maximum.point.size)
        count = int(np.clip(affordable, *_POINTS_ON_A_SIDE))
        near = 1 / np.linalg.norm(lines @ maximum.inverse.T, axis=1)
        far = 1 / (np.abs(lines) / self._reach(maximum)).max(axis=1)
        outward = near * (far / near) ** ((np.arange(count)[:, None] + self.rng.random(len(lines))) / count)
        offsets = np.concatenate([-outward[::-1], np.zeros((1, len(lines))), outward]).T
        points = maximum.point + offsets[:, :, None] * lines[:, None, :]
        values = self.rough_values(points.reshape(-1, maximum.point.size)).reshape(offsets.shape)
        peaks = [(row[k], j, k) for j, row in enumerate(values) for k in peaks_of(row) if k != count]
        highest = sorted(peaks, reverse=True)[: _STARTS_FOR_A_MAXIMUM + len(lines) // 2]
        return [*self._mirror_images(maximum), *(points[j, k] for _, j, k in highest)]


def peaks_of(values: Array) -> list[int]:
    """Return where a log density on a line has prominent peaks, which may be at its ends."""
    from scipy.signal import find_peaks

    padded = np.concatenate([[-math.inf], values, [-math.inf]])
    return (find_peaks(padded, prominence=_PROMINENCE)[0] - 1).tolist()
