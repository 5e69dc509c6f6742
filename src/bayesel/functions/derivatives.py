"""Trials of a user's function: against another form of it, and its derivative against differences."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.callbacks import call_at
from bayesel.posterior.differences import slope

# Far above the error of a good difference, and far below that of a wrong formula.
_TOLERANCE = 1e-4
# No one step suits all units, so an entry is right if it agrees at any of these.
_STEPS = np.array([1e-6, 1e-4, 1e-8, 1e-2, 1e-10, 1.0, 1e-12, 1e2, 1e-14])
# The relative error of a computed value: a few units in the last place.
_ROUNDING = 1e-15


def nearby(theta: Array) -> Array:
    """Return a point close to ``theta`` with nothing round or symmetric about it."""
    return theta + 0.01 * (np.abs(theta) + 1e-3) * np.random.default_rng(0).uniform(0.5, 1, theta.size)


def agree(found: Array, expected: Array, tolerance: float = 1e-9) -> bool:
    """Return whether two ways to compute the same rows differ by no more than rounding."""
    if np.size(found) != expected.size:
        return False
    expected = np.atleast_1d(expected)
    sizes = np.where(np.isfinite(expected), np.abs(expected), 0.0).mean(axis=0)
    close = np.isclose(np.reshape(found, expected.shape), expected, tolerance, tolerance * sizes, True)
    return bool(close.all())


def check_derivative(
    name: str,
    function: Callable[[Array], Any],
    derivative: Callable[[Array], Array],
    theta: Array,
    axes: Sequence[str],
) -> None:
    """Raise if ``derivative``, whose last axis is the parameter, is wrong at ``theta`` or near it.

    A point nearby is tried too, because wrong terms often vanish at a round start such as zero.
    """
    undefined = 0
    with np.errstate(all="ignore"):
        for point in (theta, nearby(theta)):
            value = np.array(call_at(function, point)) if point is theta else if_defined(function, point)
            if not np.isfinite(value).all():
                continue
            claimed = call_at(derivative, point)
            if not np.isfinite(claimed).all():
                undefined += 1
                continue
            for j in range(theta.size):
                _check_parameter(name, function, value, claimed[..., j], point, j, axes)
    if undefined == 2:
        raise ValueError(
            f"{name} is NaN or infinite at theta = {theta.tolist()} and near it, where the function is finite"
        )


def if_defined(function: Callable[[Array], Any], point: Array) -> Array:
    """A trial step may leave the function's domain, which is no fault of the function."""
    try:
        return np.array(function(point.copy()), dtype=float)
    except (ValueError, ArithmeticError):
        return np.array(np.nan)


def attempted(work: Callable[[], Any]) -> Any:
    """Return the result of a trial, made without warnings, or None if it raises.

    Compiling and tracing fail in many ways. The run itself reports any error that is the function's own.
    """
    with suppress(Exception), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return work()
    return None


def _check_parameter(
    name: str,
    function: Callable[[Array], Any],
    value: Array,
    claimed: Array,
    point: Array,
    j: int,
    axes: Sequence[str],
) -> None:
    allowed = _TOLERANCE * (np.abs(claimed) + (np.abs(claimed).mean(axis=0) if claimed.ndim else 0.0))
    defined, axis = partial(if_defined, function), np.eye(1, point.size, j)[0]
    # Each step is what is left of it after rounding.
    step, *other_steps = (point[j] + max(abs(point[j]), 1.0) * _STEPS) - point[j]
    forward, backward = ((defined(point + move * axis) - value) / move for move in (step, -step))
    # Anything between the one-sided slopes is right, which allows for kinks.
    slack = allowed + _ROUNDING * np.abs(value) / step
    agreed = (np.fmin(forward, backward) - slack <= claimed) & (claimed <= np.fmax(forward, backward) + slack)
    for step in other_steps:
        if agreed.all():
            return
        central = slope(defined, point, value, axis, [step])
        # A step lost to rounding gives a slope of zero, which proves nothing.
        agreed |= (np.abs(central - claimed) <= allowed) & (central != 0)
    if not agreed.all():
        index = np.unravel_index(np.argmin(agreed), agreed.shape)
        entry = ", ".join(f"{axis} {i}" for axis, i in zip([*axes, "parameter"], [*index, j], strict=True))
        raise ValueError(
            f"{name} is wrong for {entry}: it gives {claimed[index]:.6g}, but differences give "
            f"{((forward + backward) / 2)[index]:.6g}, at theta = {point.tolist()}"
        )
