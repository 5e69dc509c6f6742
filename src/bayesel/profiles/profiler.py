"""What intervals, tests and regions ask of an optimiser."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import cast

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.ascent import IsKnown, Mode, nowhere
from bayesel.optimize.gauss_newton import SEARCH_STEPS, descend
from bayesel.posterior.evaluator import Evaluator
from bayesel.profiles.objective import FAR, Objective, Slice


class HigherPoint(Exception):
    """A profile rose above the estimate, which was therefore not the maximum."""

    def __init__(self, point: Array) -> None:
        self.point = point


class Profiler(ABC):
    """Maximises the likelihood with some parameters held. ``peaks`` are its known local maxima."""

    # The differences of log likelihood, and the distances in standard errors, that it can tell apart.
    resolution: float
    same_maximum: float

    def __init__(self, objective: Objective, peaks: Sequence[Mode] = (), ceiling: float = math.inf) -> None:
        self.objective, self.peaks, self.ceiling = objective, peaks, ceiling

    @abstractmethod
    def local_maximum(self, start: Mode, is_known: IsKnown = nowhere) -> Mode:
        """Return an unverified maximum near ``start``, or a known place on the way."""

    @abstractmethod
    def verified_maximum(self, start: Mode) -> Mode:
        """Return the verified maximum near ``start``."""

    @abstractmethod
    def best(self, seed: Mode, indices: Sequence[int], values: Array) -> Mode:
        """Return the highest point that is found from ``seed`` with these parameters at these values."""

    @abstractmethod
    def end(self, seed: Mode, index: int, sign: int, floor: float) -> tuple[float, Mode]:
        """Return the value at which a profile from ``seed`` falls below ``floor``, and the point there."""

    def unless_higher(self, mode: Mode) -> Mode:
        """Return ``mode``, or raise if it lies above what was taken for the maximum."""
        if mode.value > self.ceiling + self.resolution:
            raise HigherPoint(mode.point)
        return mode

    def towards_root(self, start: Mode, is_known: IsKnown = nowhere, floor: float = -math.inf) -> Mode:
        """Return where Gauss-Newton leads along the free axes. It works outside the hull too."""
        point, axes, ones = start.point, start.factor, np.ones(start.factor.shape[1])
        view = cast(Evaluator, Slice(self.objective, point, axes))
        position, local, _ = descend(
            view, 0 * ones, FAR * ones, lambda at: is_known(point + axes @ at), ones, SEARCH_STEPS
        )
        point = point + axes @ position
        axes = axes if local is None else axes @ local.factor(1e3 * ones)
        return Mode(point, self.objective.value(point, floor), axes)
