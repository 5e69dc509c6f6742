"""Turns a plain Python function, with the functions that it calls, into one that Numba compiles."""

import dis
import threading
from collections.abc import Callable, Iterator
from enum import Enum
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from bayesel.compiled.rewrites import HELPER_COMPILER, ROW_COMPILER
from bayesel.functions.derivatives import attempted
from bayesel.posterior.target import digest
from bayesel.signals import uninterrupted

# Numba has its own versions of what it supports from these.
_LIBRARIES = ("numpy", "numba", "scipy")
# The user's arithmetic must keep its order, and a wrong index must raise.
_OPTIONS = {"fastmath": False, "boundscheck": True, "error_model": "numpy", "forceinline": True}
# Results are kept by all that was frozen into them, so that the replicates of a study compile once.
_RESULTS_KEPT = 64
_results: dict[Any, Any] = {}
_lock = threading.Lock()


def compiled_once(build: Callable[..., Any], function: Callable[..., Any], *settings: Any) -> Any:
    """Return ``build(function, *settings)``, or None if Numba refuses the function. Either is remembered."""

    def look_up() -> Any:
        key = build, _frozen_state(function), settings
        with _lock:
            if key not in _results:
                if len(_results) == _RESULTS_KEPT:
                    del _results[next(iter(_results))]
                _results[key] = attempted(lambda: build(function, *settings))
            return _results[key]

    return attempted(lambda: uninterrupted(look_up))


def translated(function: Callable[..., Any], outer_compiler: type = ROW_COMPILER) -> Any:
    """Return a lazily compiled copy of ``function``, with the present values of its variables."""
    if is_jitted(function):
        return function
    copies: dict[tuple[FunctionType, type], Any] = {}

    def translate(value: Any, compiler: type = HELPER_COMPILER) -> Any:
        if not _is_plain_function(value):
            return value
        if (value, compiler) not in copies:
            if _catches_exceptions(value.__code__):
                raise NotImplementedError("compiled code does not raise all that Python does")
            used, enclosed = _outer_variables(value)
            variables, cells = dict(value.__globals__), tuple(CellType() for _ in enclosed)
            copy = FunctionType(value.__code__, variables, value.__name__, value.__defaults__, cells)
            copies[value, compiler] = numba.njit(copy, **_OPTIONS, pipeline_class=compiler)
            variables.update({name: translate(variable) for name, variable in used.items()})
            for cell, variable in zip(cells, enclosed, strict=True):
                cell.cell_contents = translate(variable)
        return copies[value, compiler]

    return translate(function, outer_compiler)


def _frozen_state(function: Callable[..., Any]) -> tuple[Any, ...]:
    """Return a key that changes whenever the code, or a value that compiling would freeze, does."""
    seen: set[Any] = set()

    def walk(value: Any, names: tuple[str, ...]) -> Iterator[Any]:
        if isinstance(value, tuple):
            yield type(value), len(value)
            for part in value:
                yield from walk(part, names)
        elif isinstance(value, np.ndarray):
            yield digest([value.copy()])
        elif isinstance(value, int | float | complex | str | bytes | np.generic | None):
            yield repr(value)
        elif _is_plain_function(value):
            yield value.__code__
            if value not in seen:
                seen.add(value)
                used, enclosed = _outer_variables(value)
                attributes = tuple(sorted(_names_in(value.__code__)))
                yield from walk((value.__defaults__, enclosed, tuple(used.items())), attributes)
        elif isinstance(value, ModuleType):
            yield value
            if (value, names) not in seen:
                seen.add((value, names))
                yield from walk(tuple(map(vars(value).get, names)), names)
        else:
            # Numba freezes no other container or object.
            yield value if callable(value) or isinstance(value, Enum) else type(value)

    return tuple(walk(function, ()))


def _is_plain_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and (value.__module__ or "").split(".")[0] not in _LIBRARIES


def _outer_variables(function: FunctionType) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """Return the global variables that a function names, and the values in its closure."""
    names = sorted(_names_in(function.__code__) & function.__globals__.keys())
    enclosed = tuple(cell.cell_contents for cell in function.__closure__ or ())
    return {name: function.__globals__[name] for name in names}, enclosed


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _catches_exceptions(code: CodeType) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    operations = {instruction.opname for instruction in dis.get_instructions(code)}
    return "PUSH_EXC_INFO" in operations or any(map(_catches_exceptions, inner))
