"""Finds out whether a user's functions write to memory that outlives a call, which threads would share."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from bayesel.compiled.struct import Struct
from bayesel.models.data import is_pandas, leaves
from bayesel.models.per_row.translation import names_in
from bayesel.models.target import digest

# These keep their own state safe, and are too large to walk.
_LIBRARIES = {"numpy", "scipy", "numba", "jax", "jaxlib", "pandas", "polars", "builtins", "_thread"}
_LONGEST_WALK = 100_000


def changes_state(roots: Iterable[Any], call: Callable[[], Any]) -> bool:
    """Return whether ``call`` changes any array, number or container that ``roots`` can reach."""
    roots = list(roots)
    before = digest(_state(roots))
    call()
    return digest(_state(roots)) != before


def _state(roots: list[Any]) -> Iterator[Any]:
    waiting, seen = list(roots), dict[int, Any]()
    while waiting and len(seen) < _LONGEST_WALK:
        value = waiting.pop()
        if isinstance(value, int | float | str | np.generic):
            yield repr(value)
        elif id(value) not in seen:
            seen[id(value)] = value
            if is_pandas(value):
                yield from leaves(value)
            elif not isinstance(value, np.ndarray):
                waiting += _parts(value)
            elif value.flags.writeable:
                yield value


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [len(value), *value.values()]
    if isinstance(value, list | tuple | set):
        return [len(value), *value]
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    owner = value.__module__ if isinstance(value, FunctionType) else type(value).__module__
    if isinstance(value, ModuleType | Struct | type) or (owner or "").split(".")[0] in _LIBRARIES:
        return []
    parts = list(getattr(value, "__dict__", {}).values())
    if isinstance(value, FunctionType):
        parts += [value.__defaults__, value.__kwdefaults__, *inspect.getclosurevars(value).nonlocals.values()]
        parts += [value.__globals__.get(name) for name in sorted(names_in(value.__code__))]
    return parts
