"""Copies out the numbers in whatever a user's compiled function returns."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import overload

from bayesel.compiled.rewrites import Scaled
from bayesel.compiled.struct import Vector


def flatten(value: Any, out: Vector, position: int) -> int:
    """Write the numbers in ``value`` from ``position`` on, as far as they fit, and return where they end."""
    raise NotImplementedError("only compiled code calls this")


@overload(flatten, jit_options={"forceinline": True})
def _compiled_flatten(value: Any, out: Any, position: Any) -> Callable[..., Any] | None:
    def number(value: Any, out: Any, position: Any) -> Any:
        if position < out.size:
            out[position] = value
        return position + 1

    def array(value: Any, out: Any, position: Any) -> Any:
        if position + value.size <= out.size:
            for k, entry in enumerate(value.flat):
                out[position + k] = entry
        return position + value.size

    def scaled(value: Any, out: Any, position: Any) -> Any:
        if position + value.entries.size <= out.size:
            for k, entry in enumerate(value.entries.flat):
                out[position + k] = entry * value.factor
        return position + value.entries.size

    def sequence(value: Any, out: Any, position: Any) -> Any:
        for part in value:
            position = flatten(part, out, position)
        return position

    def mixed(value: Any, out: Any, position: Any) -> Any:
        return flatten(value[1:], out, flatten(value[0], out, position))

    if isinstance(value, types.Float | types.Integer | types.Boolean):
        return number
    if isinstance(value, types.Array):
        return array
    if getattr(value, "instance_class", None) is Scaled:
        return scaled
    if isinstance(value, types.List | types.UniTuple | types.NamedUniTuple):
        return sequence
    return mixed if isinstance(value, types.BaseTuple) else None
