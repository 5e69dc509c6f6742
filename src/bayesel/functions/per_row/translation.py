"""Turns a plain Python function, with the functions that it calls, into one that Numba compiles."""

import dis
from collections.abc import Callable, Iterator
from enum import Enum
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from bayesel.compiled.rewrites import HELPER_COMPILER, ROW_COMPILER
from bayesel.posterior.target import digest

# Numba has its own versions of what it supports from these.
_LIBRARIES = ("numpy", "numba", "scipy")
# The user's arithmetic must keep its order, and a wrong index must raise.
_OPTIONS = {"fastmath": False, "boundscheck": True, "error_model": "numpy", "forceinline": True}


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
            variables = dict(value.__globals__)
            cells = tuple(CellType() for _ in value.__closure__ or ())
            copy = FunctionType(value.__code__, variables, value.__name__, value.__defaults__, cells)
            copies[value, compiler] = numba.njit(copy, **_OPTIONS, pipeline_class=compiler)
            for name in names_in(value.__code__) & variables.keys():
                variables[name] = translate(variables[name])
            for cell, original in zip(cells, value.__closure__ or (), strict=True):
                cell.cell_contents = translate(original.cell_contents)
        return copies[value, compiler]

    return translate(function, outer_compiler)


def frozen_state(function: Callable[..., Any]) -> tuple[Any, ...]:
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
                used = tuple(sorted(names_in(value.__code__)))
                cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
                yield from walk((value.__defaults__, cells, tuple(map(value.__globals__.get, used))), used)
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


def names_in(code: CodeType) -> set[str]:
    inner = (names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _catches_exceptions(code: CodeType) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    operations = {instruction.opname for instruction in dis.get_instructions(code)}
    return "PUSH_EXC_INFO" in operations or any(map(_catches_exceptions, inner))
