"""Numba decorators with the package's settings, and a disk cache keyed on all of its kernels.

``kernel`` marks a function that only compiled code calls, and ``entry`` one that Python calls.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Reassociation lets sums vectorise. The flags that assume away NaN and infinity must stay off,
# because both carry meaning here.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_ROOMS_WITH_KERNELS = ("compiled", "likelihood", "samplers", "models")


def kernel(function: Function) -> Function:
    """Compile a function for use by other compiled functions. Python must not call it."""
    return _once_for_all_constants(numba.njit(**OPTIONS, **_INTERNAL)(function))


def inlined(function: Function) -> Function:
    """Like ``kernel``, for the body of a loop that must vectorise. Its arithmetic keeps its order."""
    return numba.njit(**OPTIONS | {"fastmath": {"contract"}}, **_INTERNAL, forceinline=True)(function)


def in_python(function: Function) -> Function:
    """Return a kernel's uncompiled form, which Python may call if it calls no other kernel."""
    return function.py_func  # type: ignore[attr-defined]


def _once_for_all_constants(dispatcher: Any) -> Any:
    """Stop Numba from compiling a function again for each constant that it is called with."""
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda arguments, keywords: template_for(
        tuple(map(numba.types.unliteral, arguments)), keywords
    )
    return dispatcher


def entry(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    options = OPTIONS | {"nogil": True, "no_cfunc_wrapper": True}
    dispatcher = cached(function, lambda keep: numba.njit(**options, cache=keep))
    save = dispatcher._cache.save_overload

    def save_if_there_is_room(*arguments: Any) -> None:
        with suppress(OSError):
            save(*arguments)

    dispatcher._cache.save_overload = save_if_there_is_room
    return dispatcher


def cached(function: Callable[..., Any], decorator: Callable[[bool], Any]) -> Any:
    """Apply ``decorator(True)``, or ``decorator(False)`` where the cache cannot be written."""
    # Numba names cache files after the function, and misses edits to callees in other files.
    function.__qualname__ += "_" + _source_digest()
    try:
        return decorator(True)(function)
    except (OSError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "no locator available" not in str(error):
            raise
        _CompilationNotice.outlook = "there is nowhere to keep them, so set NUMBA_CACHE_DIR to a folder"
        return decorator(False)(function)


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for room in _ROOMS_WITH_KERNELS:
        for path in sorted((Path(__file__).parents[1] / room).rglob("*.py")):
            source = path.read_bytes()
            if room == "compiled" or b"bayesel.compiled" in source:
                digest.update(source)
    return digest.hexdigest()[:12]


class _CompilationNotice(event.Listener):
    """Explains the wait, once, when the cache does not have a kernel."""

    shown, outlook = False, "later runs reuse them"

    def on_start(self, started: event.Event) -> None:
        dispatcher = started.data["dispatcher"]
        # Code around a user's function lacks the package's options, and no later run reuses it.
        is_ours = str(dispatcher.py_func.__module__).startswith("bayesel.")
        if not self.shown and is_ours and getattr(dispatcher, "targetoptions", {}).get("fastmath"):
            self.shown = True
            print(f"bayesel is compiling its kernels; {self.outlook}.", file=sys.stderr, flush=True)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
