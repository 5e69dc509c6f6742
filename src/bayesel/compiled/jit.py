"""Numba decorators with the package's settings.

``kernel`` marks a function that only compiled code calls, and ``entry`` one that Python calls.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numba
from numpy.random import Generator

from bayesel.compiled.cache import disk_cache
from bayesel.compiled.generator import LentGenerator
from bayesel.compiled.pipeline import Pipeline
from bayesel.signals import pending, raise_pending, uninterrupted

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ValueError("bayesel cannot run while NUMBA_DISABLE_JIT is set, as its kernels must be compiled")

Function = TypeVar("Function", bound=Callable[..., Any])

# Reassociation lets sums vectorise. The flags that assume away NaN and infinity must stay off,
# because both carry meaning here.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": Pipeline}


def kernel(function: Function) -> Function:
    """Compile a function for use by other compiled functions. Python must not call it."""
    return _once_for_all_constants(numba.njit(**OPTIONS, **_INTERNAL)(function))


def inlined(function: Function) -> Function:
    """Like ``kernel``, for the body of a loop that must vectorise. Its arithmetic keeps its order."""
    return numba.njit(**OPTIONS | {"fastmath": {"contract"}}, **_INTERNAL, forceinline=True)(function)


def in_python(function: Function) -> Function:
    """Return a kernel's uncompiled form, which Python may call if it calls no other kernel."""
    return function.py_func  # type: ignore[attr-defined]


def return_type(jitted: Any, *argument_types: Any) -> Any:
    """Compile a user's Numba function for these arguments, and give the type of its result."""
    return jitted.get_call_template(argument_types, {})[0].cases[-1].return_type


def _once_for_all_constants(dispatcher: Any) -> Any:
    """Stop Numba from compiling a function again for each constant that it is called with."""
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda arguments, keywords: template_for(
        tuple(map(numba.types.unliteral, arguments)), keywords
    )
    return dispatcher


def entry(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(**OPTIONS, nogil=True, no_cfunc_wrapper=True, pipeline_class=Pipeline)(function)
    dispatcher._cache = disk_cache(function)
    compile_for = dispatcher._compile_for_args
    dispatcher._compile_for_args = lambda *arguments: uninterrupted(lambda: compile_for(*arguments))
    takes_generator = Generator in function.__annotations__.values()

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if pending:
            raise_pending()
        if takes_generator:
            return dispatcher(*(LentGenerator(x) if isinstance(x, Generator) else x for x in arguments))
        return dispatcher(*arguments)

    return call  # type: ignore[return-value]
