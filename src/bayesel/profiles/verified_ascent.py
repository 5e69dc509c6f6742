"""Maximises a smooth likelihood along a point's free axes, inside the bounds, and verifies the result."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.optimize.ascent import Mode, bfgs_updated
from bayesel.profiles.evolution import Evolution
from bayesel.profiles.objective import FAR, Objective, hold

# Squared slopes, in standard errors. Half of one is about the log likelihood left to gain.
_SETTLED, _VERIFIED = 1e-11, 1e-9
# Log likelihoods that differ by less than this are the same.
SAME_VALUE = 1e-7
_CURVATURE_STEPS = (1e-3, -1e-3, 1e-5, -1e-5)
_ROUNDS = 30


def nowhere(point: Array) -> bool:
    return False


def ascend(
    objective: Objective, start: Mode, verify: bool = False, is_known: Callable[[Array], bool] = nowhere
) -> Mode:
    """Return the top of the hill that ``start`` is on, or the first known place on the way there.

    With ``verify``, the top is shown to be one by its slope and its measured curvature or, at a
    kink or on a plateau, by a search around it that finds nothing higher.
    """
    mode = start
    if start.value == -math.inf or not start.factor.size:
        return start
    for _ in range(_ROUNDS):
        before = mode.value
        mode, wall = _quasi_newton(objective, mode, is_known)
        if wall is not None:
            mode, is_released = _along_wall(objective, mode, wall, verify)
            if is_released:
                continue
            return mode
        if not verify or objective.distance(mode.point) > 1e3 * FAR:
            return mode
        mode, is_top = _newton_check(objective, mode)
        if is_top:
            return mode
        # A supremum at infinity is approached for ever, by ever smaller gains.
        enough = SAME_VALUE if objective.distance(mode.point) < 1e-3 * FAR else 100 * SAME_VALUE
        if mode.value - before < enough:
            polled = Evolution(objective, mode, 0.1).run(20)
            if polled.value - mode.value < enough:
                return polled
            mode = polled
    if not verify:
        return mode
    raise EstimationError(
        f"no maximum of the likelihood could be verified near theta = {mode.point.tolist()}. "
        "The moments may be noisy there, or have jumps"
    )


def _quasi_newton(
    objective: Objective, start: Mode, is_known: Callable[[Array], bool]
) -> tuple[Mode, int | None]:
    """Return where BFGS stops, and the parameter whose bound stopped it, if any."""
    point, value, axes = start.point, start.value, start.factor
    slope, wall = objective.slope(point, value, axes), None
    for _ in range(100 + 2 * slope.size):
        promised = float(slope @ slope)
        if not _SETTLED < promised < math.inf or is_known(point):
            break
        move = axes @ slope
        room, wall = _room(objective, point, move)
        if wall is not None and room * math.sqrt(promised) < 1e-8:
            break
        length, gain = _line_search(objective, point, value, move, promised, min(room, 1.0))
        point, value, wall = point + length * move, value + gain, None
        if gain < 0.01 * _SETTLED and length < room:
            break
        later = objective.slope(point, value, axes)
        # The update acts on the right of the axes, and so turns the slope along them in the same way.
        turn = bfgs_updated(np.eye(slope.size), length * slope, slope - later)
        axes, slope = axes @ turn, later @ turn
    return Mode(point, value, axes), wall


def _room(objective: Objective, point: Array, move: Array) -> tuple[float, int | None]:
    """Return the multiple of ``move`` that reaches a bound, and whose bound that is."""
    if not objective.is_bounded:
        return math.inf, None
    lengths = np.where(move == 0, math.inf, (np.where(move > 0, *objective.walls[::-1]) - point) / move)
    first = int(lengths.argmin())
    return max(lengths[first], 0.0), first


def _line_search(
    objective: Objective, point: Array, value: float, move: Array, promised: float, length: float
) -> tuple[float, float]:
    while length * promised > 1e-3 * _SETTLED:
        gain = objective.value(point + length * move) - value
        if gain >= 0.01 * length * promised:
            return length, gain
        length *= max(0.1, 0.5 * length * promised / (length * promised - gain))
    return 0.0, 0.0


def _along_wall(objective: Objective, mode: Mode, wall: int, verify: bool) -> tuple[Mode, bool]:
    """Maximise with one parameter on its bound. Also return whether it then paid to leave the bound."""
    tangents, free = hold(mode.factor, [wall])
    top = ascend(objective, replace(mode, factor=free), verify)
    lower, upper = objective.walls[:, wall]
    inward = math.copysign(
        np.linalg.norm(mode.factor[wall]), (upper - top.point[wall]) - (top.point[wall] - lower)
    )
    steps = [size * inward * tangents[:, 0] for size in (1e-1, 1e-2, 1e-3, 1e-4)]
    inside = objective.best_of([top.point + step for step in steps], mode.factor)
    if inside.value > top.value + _SETTLED:
        return inside, True
    return replace(top, factor=mode.factor), False


def _newton_check(objective: Objective, mode: Mode) -> tuple[Mode, bool]:
    """Measure the curvature. Return the point with axes that fit it, and whether it is a maximum."""
    point, axes = mode.point, mode.factor
    slope = objective.slope(point, mode.value, axes)
    curvature = np.zeros((slope.size, slope.size))
    for j, axis in enumerate(axes.T):
        for step in _CURVATURE_STEPS:
            if (value := objective.value(point + step * axis)) > -math.inf:
                curvature[j] = (slope - objective.slope(point + step * axis, value, axes)) / step
                break
    if not np.isfinite(curvature).all():
        return mode, False
    bends, directions = np.linalg.eigh(0.5 * (curvature + curvature.T))
    turn = directions / np.sqrt(np.where(bends > 1e-4, bends, 1.0))
    axes, slope = axes @ turn, slope @ turn
    is_top = bends[0] > 1e-3 and bends[-1] < 1e3 and slope @ slope < _VERIFIED
    # The last step gains less than rounding error, so it is taken on the word of the slope.
    last = Mode(point + axes @ slope, objective.value(point + axes @ slope), axes)
    return last if last.value > mode.value - _SETTLED else replace(mode, factor=axes), is_top
