"""Finds out whether a user's function computes with JAX, without importing JAX."""

import sys
from collections.abc import Callable
from typing import Any

from bayesel.arguments import Array
from bayesel.functions.derivatives import attempted, nearby


def uses_jax(function: Callable[..., Any], theta: Array, *data: Any) -> bool:
    """Return whether ``function(theta, *data)`` hands anything to JAX, or needs JAX's arrays.

    What it returns cannot tell, since NumPy may finish what JAX began in float32. A function that
    fails is left for the ordinary checks to report.
    """
    if "jax" not in sys.modules:
        # The function may import JAX itself.
        _runs(function, theta, data)
        if "jax" not in sys.modules:
            return False
    jax = sys.modules["jax"]
    for point in (theta, nearby(theta)):
        with jax.enable_x64(True), jax.transfer_guard_host_to_device("disallow_explicit"):
            if _runs(function, point, data):
                continue
        from bayesel.functions.with_jax.function import InFloat64

        return _runs(InFloat64(function), point, data)
    return False


def _runs(function: Callable[..., Any], theta: Array, data: tuple[Any, ...]) -> bool:
    return attempted(lambda: [function(theta.copy(), *data)]) is not None
