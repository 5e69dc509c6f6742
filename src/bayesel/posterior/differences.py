"""Finite differences of a function that may be undefined on one side: for Python, and for kernels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.jit import inlined, kernel
from bayesel.posterior.callbacks import Call

# A step below this part of its parameter would be mostly rounding error.
_SMALLEST_RELATIVE_STEP = 1e-13


def slope(
    function: Callable[[Array], Any],
    point: Array,
    value: Any,
    direction: Array,
    steps: Sequence[float],
    bounds: Array | None = None,
) -> Any:
    """Return the derivative along ``direction`` of a function whose result at ``point`` is ``value``.

    It is central at the first of ``steps`` with both sides defined, or else one-sided at the last with one,
    or else between `ends_within` any bounds, or else zero. A result is a number or an array, and is undefined
    if it is None or not all finite.
    """
    one_sided = None
    for step in steps:
        above, below = function(point + step * direction), function(point - step * direction)
        if _is_defined(above) and _is_defined(below):
            return (above - below) / (2 * step)
        if _is_defined(above) or _is_defined(below):
            one_sided = (above - value if _is_defined(above) else value - below) / step
    if one_sided is None and bounds is not None:
        above, below = map(function, ends_within(bounds, point, step * direction))
        if _is_defined(above) and _is_defined(below):
            return (above - below) / step
    return np.zeros_like(value)[()] if one_sided is None else one_sided


def _is_defined(result: Any) -> bool:
    return result is not None and bool(np.isfinite(result).all())


def ends_within(bounds: Array, point: Array, move: Array) -> tuple[Array, Array]:
    """Return two points that differ by ``move``. Each parameter leaves ``point`` on the side that has room.

    Beside the bounds of two parameters, a line through the point itself can be blocked both ways.
    """
    forward = np.where((bounds[0] < point + move) & (point + move < bounds[1]), move, 0.0)
    return point + forward, point + (forward - move)


def secant(
    function: Callable[[Array], Any], point: Array, value: Any, move: Array, bounds: Array | None = None
) -> Any:
    """Return the function's change over ``move``, by the rules of `slope`."""
    return slope(function, point, value, move, [1.0], bounds)


@inlined  # Numba cannot cache code that still passes a function as an argument.
def add_differences(function: Any, state: Any, call: Call, centre: float, is_central: bool) -> None:
    """Add the gradient of ``function(state, call)``, whose value is ``centre``."""
    for j in range(call.theta.size):
        origin, below, down = call.theta[j], math.nan, 0.0
        up, above = _nudge(call, j, origin, 1.0), function(state, call)
        if is_central or not abs(above) < math.inf:
            down, below = _nudge(call, j, origin, -1.0), function(state, call)
        call.theta[j] = origin
        call.gradient[j] += _quotient(centre, above, up, below, down)


@kernel
def _nudge(call: Call, j: int, origin: float, direction: float) -> float:
    """Move parameter j by its step, and return how far it went after rounding."""
    call.theta[j] = origin + direction * max(call.steps[j], _SMALLEST_RELATIVE_STEP * abs(origin))
    return call.theta[j] - origin


@kernel
def _quotient(centre: float, above: float, up: float, below: float, down: float) -> float:
    """Return the central difference, a one-sided one if a side is not finite, or else zero."""
    has_above, has_below = abs(above) < math.inf, abs(below) < math.inf
    if has_above and has_below:
        return (above - below) / (up - down)
    if has_above:
        return (above - centre) / up
    return (below - centre) / down if has_below else 0.0
