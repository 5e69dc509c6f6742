"""Brings every kind of distribution that can serve as a proposal to one form."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array, real_array

_TRIAL_DRAWS = 3


def methods_of(distribution: Any) -> tuple[Callable[[int, Generator], Any], Callable[[Array], Any]]:
    """Return functions that draw so many points, one a row, and that give the log density of such rows."""

    def has(method: str) -> bool:
        return callable(getattr(distribution, method, None))

    if has("logpdf") and has("resample"):  # gaussian_kde, which keeps its points in columns
        return lambda count, rng: distribution.resample(count, rng).T, lambda x: distribution.logpdf(x.T)
    if has("logpdf") and has("sample") and has("icdf"):  # SciPy's newer kind, such as stats.Normal
        return lambda count, rng: distribution.sample(count, rng=rng), distribution.logpdf
    if missing := [method for method in ("rvs", "logpdf") if not has(method)]:
        raise TypeError(
            "proposal must be a continuous distribution with rvs and logpdf, such as "
            f"stats.t(3), but {type(distribution).__name__} has no {missing[0]}"
        )
    if has("freeze") and distribution.shapes:
        raise TypeError(f"proposal must be frozen: write stats.{distribution.name}(...) with its parameters")
    try:
        inspect.signature(distribution.rvs).bind(size=1, random_state=None)
    except TypeError:
        raise TypeError("the proposal's rvs must take size and random_state, as SciPy's does") from None
    # With vector parameters, SciPy's distributions on numbers want the whole shape.
    is_scipy = hasattr(distribution, "dist") and has("support")
    shape = np.shape(distribution.support()[0]) if is_scipy else ()
    return (
        lambda count, rng: distribution.rvs(size=(count, *shape) if shape else count, random_state=rng),
        distribution.logpdf,
    )


class Proposal:
    """A user's distribution, seen as one on points of a given dimension.

    A distribution on numbers serves for each coordinate.
    """

    def __init__(self, distribution: Any, dimension: int | None = None) -> None:
        self._sample, self._logpdf = methods_of(distribution)
        trial = self._draws(_TRIAL_DRAWS, np.random.default_rng(0))
        self._shape, self._width = trial.shape[1:], trial[0].size
        self.dimension = dimension or self._width
        if self._width not in (1, self.dimension):
            raise ValueError(
                f"the proposal has {self._width} dimensions, but there are {dimension} parameters"
            )
        # SciPy's own take many points at once. Another's may not, and may say nothing of it.
        self._takes_many = type(distribution).__module__.startswith("scipy.") or self._agrees_on_many(trial)

    def _draws(self, count: int, rng: Generator) -> Array:
        points = real_array("the proposal's draws", self._sample(count, rng))
        if points.shape[:1] != (count,) or not points.size:
            raise ValueError(
                f"the proposal's rvs(size={count}) must return a row for each point, not shape {points.shape}"
            )
        return points

    def _agrees_on_many(self, trial: Array) -> bool:
        try:
            together = self._together(trial)
        except (TypeError, ValueError, IndexError):
            return False
        try:
            return np.allclose(together, self._one_by_one(trial))
        except (TypeError, ValueError, IndexError):
            return True

    def _together(self, points: Array) -> Array:
        values = real_array("the proposal's logpdf", self._logpdf(points))
        if values.size not in (len(points), points.size):
            raise ValueError(
                f"the proposal's logpdf must give a value for each point, but returned shape {values.shape} "
                f"for {len(points)}"
            )
        return values.reshape(len(points), -1).sum(axis=1)

    def _one_by_one(self, points: Array) -> Array:
        values = real_array("the proposal's logpdf", [self._logpdf(point) for point in points])
        if values[0].size not in (1, self._width):
            raise ValueError(
                f"the proposal's logpdf must give one value for a point, not shape {values[0].shape}"
            )
        return values.reshape(len(points), -1).sum(axis=1)

    def draw(self, count: int, rng: Generator) -> Array:
        """Return ``count`` points, one a row."""
        needed = count * self.dimension // self._width
        # SciPy drops the first axis of a single draw.
        points = self._draws(max(needed, 2), rng)[:needed]
        return np.ascontiguousarray(points.reshape(count, self.dimension))

    def log_density(self, points: Array) -> Array:
        """Return the log density at each row."""
        with np.errstate(all="ignore"):
            values = (self._together if self._takes_many else self._one_by_one)(
                points.reshape(-1, *self._shape)
            )
        return values if len(values) == len(points) else values.reshape(len(points), -1).sum(axis=1)
