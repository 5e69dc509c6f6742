"""Root finders in natural units, for starts from which a line search goes nowhere."""

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.differences import secant
from bayesel.posterior.evaluator import Evaluator


def newton_root(evaluator: Evaluator, start: Array, spread: Array) -> Array:
    """Take whole Newton steps, each cut short at the bounds one parameter at a time.

    A mean far from its start makes every cautious step towards it spoil the equation for a variance.
    """
    point, (lower, upper) = start, evaluator.bounds
    for _ in range(12):
        if (totals := evaluator.moment_totals(point)) is None:
            break
        steps = 1e-6 * np.maximum(np.abs(point), spread)
        slopes = np.array([secant(evaluator.moment_totals, point, totals, move) for move in np.diag(steps)]).T
        sizes = np.abs(slopes).max(axis=1) + 1e-300
        scaled = np.nan_to_num(totals / sizes, posinf=0, neginf=0)
        goal = point - steps * np.linalg.lstsq(slopes / sizes[:, None], scaled, rcond=1e-13)[0]
        point = np.where((lower < goal) & (goal < upper), goal, 0.5 * (point + np.clip(goal, lower, upper)))
    return point


def bisected_root(evaluator: Evaluator, start: Array, spread: Array) -> Array:
    """Bisect each parameter in turn. Beyond the data, step functions have no slope to follow."""
    point = start.copy()
    for j in range(point.size):
        point[j] = _sign_change(evaluator, point, j, spread[j])
    return point


def _sign_change(evaluator: Evaluator, point: Array, j: int, scale: float) -> float:
    """Return a value of one parameter at which the moments that it moves change sign, or its own value."""
    from scipy.optimize import bisect

    def totals(value: float) -> Array:
        found = evaluator.moment_totals(np.where(np.arange(point.size) == j, value, point))
        return np.zeros_like(here) if found is None else found

    if (here := evaluator.moment_totals(point)) is None:
        return point[j]
    for far in point[j] + scale * np.outer(10.0 ** np.arange(16), [1, -1]).ravel():
        change = totals(far) - here
        if here @ change < 0 < (here + change) @ change:
            return bisect(
                lambda value, along: totals(value) @ along, point[j], far, args=(change,), disp=False
            )
    return point[j]
