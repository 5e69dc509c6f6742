"""Maximises a smooth likelihood along a point's free axes, inside the bounds, and verifies the result."""

import math
from dataclasses import replace

import numpy as np

from bayesel.errors import EstimationError
from bayesel.optimize.ascent import IsKnown, Mode, bfgs, curvature_at, nowhere
from bayesel.profiles.evolution import Evolution
from bayesel.profiles.objective import FAR, Objective, hold

# At a verified maximum, the squared slope is below this, and the curvature is within this factor of 1.
_VERIFIED_SLOPE, _VERIFIED_CURVATURE = 1e-9, 1e3
# Log likelihoods that differ by less than this are the same.
SAME_VALUE = 1e-7
_CURVATURE_STEPS = (1e-3, -1e-3, 1e-5, -1e-5)  # in standard errors; the first to stay in the support is used
_LEAST_CURVATURE = 1e-4  # An axis with less is flat, and scaling by it would magnify rounding error.
# The radius, in standard errors, and the generations of the search around a kink. It need only be local.
_POLL_RADIUS, _POLL_GENERATIONS = 0.1, 20
_ROUNDS = 30  # Each meets or leaves a bound, or restarts BFGS. A smooth maximum takes one or two.


def ascend(objective: Objective, start: Mode, verify: bool = False, is_known: IsKnown = nowhere) -> Mode:
    """Return the local maximum that ``start`` leads to, or the first known place on the way there.

    With ``verify``, the result is shown to be one by its slope and its measured curvature or, at a
    kink or on a plateau, by a search around it that finds nothing higher.
    """
    mode = start
    if start.value == -math.inf or not start.factor.size:
        return start
    for _ in range(_ROUNDS):
        before = mode.value
        mode, bounded = bfgs(objective, mode, is_known)
        if bounded is not None:
            mode, is_released = _along_bound(objective, mode, bounded, verify)
            if is_released:
                continue
            return mode
        if not verify or objective.distance(mode.point) > 1e3 * FAR:
            return mode
        mode, is_maximum = _newton_check(objective, mode)
        if is_maximum:
            return mode
        # A supremum at infinity is approached for ever, by ever smaller gains.
        enough = SAME_VALUE if objective.distance(mode.point) < 1e-3 * FAR else 100 * SAME_VALUE
        if mode.value - before < enough:
            polled = Evolution(objective, mode, _POLL_RADIUS).run(_POLL_GENERATIONS)
            if polled.value - mode.value < enough:
                return polled
            mode = polled
    if not verify:
        return mode
    raise EstimationError(
        f"no maximum of the likelihood could be verified near theta = {mode.point.tolist()}. "
        "The moments may be noisy there, or have jumps"
    )


def _along_bound(objective: Objective, mode: Mode, bounded: int, verify: bool) -> tuple[Mode, bool]:
    """Maximise with one parameter on its bound. Also return whether it then paid to leave the bound."""
    tangents, free = hold(mode.factor, [bounded])
    top = ascend(objective, replace(mode, factor=free), verify)
    lower, upper = objective.inner_bounds[:, bounded]
    inward = math.copysign(
        np.linalg.norm(mode.factor[bounded]), (upper - top.point[bounded]) - (top.point[bounded] - lower)
    )
    steps = [size * inward * tangents[:, 0] for size in (1e-1, 1e-2, 1e-3, 1e-4)]
    inside = objective.best_of([top.point + step for step in steps], mode.factor)
    if inside.value > top.value + objective.tolerance:
        return inside, True
    return replace(top, factor=mode.factor), False


def _newton_check(objective: Objective, mode: Mode) -> tuple[Mode, bool]:
    """Measure the curvature. Return the point with axes that fit it, and whether it is a maximum."""
    point, axes = mode.point, mode.factor
    slope = objective.slope(point, mode.value, axes)
    curvatures, directions = np.linalg.eigh(curvature_at(objective, mode, _CURVATURE_STEPS))
    turn = directions / np.sqrt(np.where(curvatures > _LEAST_CURVATURE, curvatures, 1.0))
    axes, slope = axes @ turn, slope @ turn
    has_fitting_axes = 1 / _VERIFIED_CURVATURE < curvatures[0] <= curvatures[-1] < _VERIFIED_CURVATURE
    is_maximum = has_fitting_axes and slope @ slope < _VERIFIED_SLOPE
    # The last step gains less than rounding error, so it is taken on the word of the slope.
    last = Mode(point + axes @ slope, objective.value(point + axes @ slope), axes)
    return last if last.value > mode.value - objective.tolerance else replace(mode, factor=axes), is_maximum
