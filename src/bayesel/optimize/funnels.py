"""Covers a funnel with Laplace approximations, each given one value of its scale parameter.

A hierarchy's density is highest where its scale is zero, and its mass is elsewhere. Given the scale, the
other parameters are about normal, and their Laplace mass is the scale's margin (Tierney and Kadane 1986).
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.ascent import Differentiable, Mode, bfgs, difference_steps
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.laplace import principal_axes, with_axis_widths
from bayesel.posterior.evaluator import Evaluator

# In a funnel, one conditional width of the scale changes the other log widths by about 0.7 in all.
_LEAST_CHANGE = 0.25
# Neighbours differ by this much in their log widths, which leaves them overlapping.
_CHANGE_IN_A_STEP = 1.0
_WIDTH_OF_A_STEP = 0.6  # as a standard deviation
# The path ends where its log mass is this far below the most. The tails of the last component cover the rest.
_LOG_MASS_RANGE = 7.5
_FIRST_ROUNDS, _MOST_STEPS, _MOST_RETREATS = 4, 150, 8


@dataclass(frozen=True)
class Funnel:
    """Overlapping places along the scale. It is not complete if the mass had not ended when the steps did."""

    scale: int
    places: list[Mode]
    is_complete: bool

    def accounts_for(self, point: Array) -> bool:
        """Say whether a point is in the funnel, or at a scale that it has shown to have no mass."""
        scales = [place.point[self.scale] for place in self.places]
        is_inside = any(place.distances(point) < math.sqrt(point.size) + 2 for place in self.places)
        return is_inside or not min(scales) < point[self.scale] < max(scales)


def scale_parameter(prior: Evaluator, point: Array, spread: Array) -> tuple[float, int]:
    """Return the most that a step in one parameter changes the others' prior widths, and which one."""
    widths = np.diag(with_axis_widths(prior, point, spread).factor)
    signs, changes = np.random.default_rng(0).choice([-1, 1], point.size), np.zeros(point.size)
    for k, step in enumerate(np.diag(0.5 * widths)):
        across = np.where(step == 0, 0.3 * signs * widths / math.sqrt(point.size), 0.0)
        points = point + np.array(
            [[shift * step + side * across for side in (-1, 0, 1)] for shift in (-1, 1)]
        )
        curvatures = prior.tolerant_values(points.reshape(6, -1)).reshape(2, 3) @ [-1, 2, -1]
        if (curvatures > 1e-6).all() and np.isfinite(curvatures).all():
            changes[k] = 0.5 * abs(math.log(curvatures[0] / curvatures[1])) * math.sqrt(point.size - 1)
    return float(changes.max()), int(changes.argmax())


def follow_funnel(explorer: Explorer, prior: Evaluator, starts: list[Array], spread: Array) -> Funnel | None:
    """Return the funnel through the first start, if the prior shows a scale parameter at any."""
    (found,) = explorer.step(lambda _: [max(scale_parameter(prior, point, spread) for point in starts)])
    if found[0] < _LEAST_CHANGE:
        return None
    scale, start = int(found[1]), explorer.mode(lambda at: with_axis_widths(at, starts[0], spread))
    step = 0.5 * start.factor[scale, scale]
    first = start
    # From deep in the neck, the axes' widths are far from the true shape.
    for _ in range(_FIRST_ROUNDS):
        first = explorer.mode(partial(_conditional_mode, scale, first.point, first.factor))
    if first.value == -math.inf:
        return None
    path, is_complete = [first], True
    for _ in range(2):
        is_complete &= _extend(explorer, path, scale, step)
        path, step = path[::-1], -step
    return Funnel(scale, _as_places(path, scale), is_complete) if len(path) > 2 else None


def _conditional_mode(scale: int, point: Array, factor: Array, evaluator: Evaluator) -> Mode:
    """Maximise with the scale held. The factor's row and column for it are those of the identity."""
    evaluator.difference_steps[:] = difference_steps(factor)
    free = np.arange(point.size) != scale
    top = Mode(point, evaluator.value(point), factor[:, free])
    if top.value == -math.inf:
        return replace(top, factor=factor)
    top = replace(bfgs(Differentiable(evaluator), top)[0], factor=top.factor)
    fitted = np.eye(point.size)
    fitted[:, free] = principal_axes(evaluator, top)
    return replace(top, factor=fitted)


def _extend(explorer: Explorer, path: list[Mode], scale: int, step: float) -> bool:
    """Add conditional modes to the end of the path, and say whether the mass ended in time."""
    retreats = 0
    for _ in range(_MOST_STEPS):
        guess = path[-1].point + step * _tangents(path[-2:], scale)[-1]
        later = explorer.mode(partial(_conditional_mode, scale, guess, path[-1].factor))
        excess = _excess(path[-2:], later, scale) if later.value > -math.inf else math.inf
        if not excess < 2:
            if (retreats := retreats + 1) == _MOST_RETREATS:
                return later.value == -math.inf
            step *= 0.3
            continue
        path.append(later)
        log_masses = _log_masses(path, scale)
        if log_masses[-1] < log_masses.max() - _LOG_MASS_RANGE:
            return True
        step /= max(excess, 0.5)
    return False


def _excess(last: list[Mode], later: Mode, scale: int) -> float:
    """Return a step's length over the longest that changes the shape, or the margin's slope, by little."""
    log_widths = np.log(np.linalg.svd(last[-1].inverse @ later.factor, compute_uv=False))
    excess = float(np.linalg.norm(log_widths)) / _CHANGE_IN_A_STEP
    if len(last) == 1:
        return excess
    steps = np.diff([mode.point[scale] for mode in (*last, later)])
    slopes = np.diff([mode.log_mass for mode in (*last, later)]) / steps
    return max(excess, math.sqrt(abs((slopes[1] - slopes[0]) / steps.mean())) * abs(steps[1]))


def _tangents(path: list[Mode], scale: int) -> Array:
    points = np.array([mode.point for mode in path])
    return np.gradient(points, points[:, scale], axis=0) if len(path) > 1 else np.eye(1, points.size, scale)


def _log_masses(path: list[Mode], scale: int) -> Array:
    return np.log(np.abs(np.gradient([mode.point[scale] for mode in path]))) + [
        mode.log_mass for mode in path
    ]


def _as_places(path: list[Mode], scale: int) -> list[Mode]:
    """Give each conditional mode a width along the path, and drop those with no mass."""
    widths = _WIDTH_OF_A_STEP * np.abs(np.gradient([mode.point[scale] for mode in path]))
    places = []
    for mode, tangent, width in zip(path, _tangents(path, scale), widths, strict=True):
        factor = mode.factor.copy()
        factor[:, scale] = width * tangent
        places.append(replace(mode, factor=factor))
    least = max(place.log_mass for place in places) - _LOG_MASS_RANGE - 1
    return [place for place in places if place.log_mass > least]
