"""Roots of moments that are the gradient of a criterion, as in least squares or maximum likelihood.

Such moments also fade away wherever a curve goes flat, and those places attract a root finder. Going uphill
leads away from them. The criterion itself is unknown, so only its slopes are used.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.evaluator import Evaluator

# Marquardt's damping for each step. The first steps are the least sure of their direction.
_DAMPINGS = np.maximum(0.1 ** np.arange(40), 1e-6)
# Squared whitened totals: at a root, and near enough for Gauss-Newton to finish.
_AT_ROOT, _NEAR_ROOT = 0.01, 1.0
_TOWARDS_BOUND = 0.8  # the share of the way that one step may go
_RUNAWAY = 100.0  # spreads from the start, where an ascent with no top is given up
_GROWTH, _MOST_LENGTHS = 3.0, 25  # in a line search


def scored_root(evaluator: Evaluator, start: Array, spread: Array, sign: int) -> Array | None:
    """Follow ``sign`` times the moments uphill to a root, in natural units, or return None.

    The curvature is the sum of the moments' outer products (Berndt, Hall, Hall and Hausman 1974).
    """
    point, length = start, 1.0
    for damping in _DAMPINGS:
        if (found := evaluator.whitened_moments(point)) is None:
            return None
        misfit, gradient = np.square(found[1] @ found[0]).sum(), sign * found[0]
        direction = _direction(evaluator, gradient, damping)
        if misfit < _AT_ROOT or not 0 < (rise := float(gradient @ direction)) < np.inf:
            break
        reach = np.maximum(spread, np.abs(point))
        box = point + np.clip(_TOWARDS_BOUND * (evaluator.bounds - point), -reach, reach)
        slope = partial(_slope, evaluator, sign, point, direction, box)
        length = _first_top(slope, rise, min(length, 1 / np.abs(direction / reach).max()))
        if length == 0:
            break
        point = np.clip(point + length * direction, *box)
        if (np.abs(point - start) > _RUNAWAY * np.maximum(spread, np.abs(start))).any():
            return None
    return point if misfit < _NEAR_ROOT else None


def _direction(evaluator: Evaluator, gradient: Array, damping: float) -> Array:
    """Return the direction at the point that was evaluated last."""
    rows = evaluator.multiplied_moments
    sizes = np.linalg.norm(rows, axis=1) + 1e-150
    rows = np.nan_to_num(rows / sizes[:, None])
    return np.linalg.solve(rows @ rows.T + damping * np.eye(sizes.size), gradient / sizes) / sizes


def _slope(
    evaluator: Evaluator, sign: int, point: Array, direction: Array, box: Array, length: float
) -> float:
    """Return the criterion's slope on a line that bends at the sides of a box, or zero where it has none."""
    goal = point + length * direction
    totals = evaluator.moment_totals(inside := np.clip(goal, *box))
    return 0.0 if totals is None else sign * float(totals @ np.where(goal == inside, direction, 0.0))


def _first_top(slope: Callable[[float], float], rise: float, guess: float) -> float:
    """Return where a slope that starts at ``rise`` first turns, or 0. Beyond it may be a plateau."""
    rising, length = 0.0, guess / _GROWTH
    for _ in range(_MOST_LENGTHS):
        if (latest := slope(length)) > 0:
            rising, rise, length = length, latest, length * _GROWTH
        elif rising == 0:
            length /= _GROWTH**2
        else:
            return rising + (length - rising) * rise / (rise - latest) if latest < 0 else rising
    return 0.0
