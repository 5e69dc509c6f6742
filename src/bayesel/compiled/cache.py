"""Numba's cache on disk, keyed on all of the kernels, and never a cause of failure."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import event
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys

_PACKAGES_WITH_KERNELS = ("compiled", "likelihood", "samplers", "posterior", "functions", "regression")


def disk_cache(function: Callable[..., Any]) -> Any:
    """Return the cache for a function, which keeps nothing where no folder can be written."""
    # Numba names cache files after the function, and misses edits to callees in other files.
    function.__qualname__ += "_" + _source_digest()
    try:
        return _TolerantCache(function)
    except (OSError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "no locator available" not in str(error):
            raise
        if function.__module__.startswith("bayesel."):  # and not a user's kernel that has no file
            _CompilationNotice.outlook = "there is nowhere to keep them, so set NUMBA_CACHE_DIR to a folder"
        return NullCache()


class _TolerantCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            if not self._py_func.__module__.startswith("bayesel."):
                return super().load_overload(signature, context)
            # Numba would first import all that it needs to compile. Our machine code needs only its runtime.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:
            # A damaged pickle raises errors of many types. Saving reads the index too, so it is emptied.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # The disk may be full, or the index both damaged and read-only.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, compiled)


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for package in _PACKAGES_WITH_KERNELS:
        for path in sorted((Path(__file__).parents[1] / package).rglob("*.py")):
            source = path.read_bytes()
            if package == "compiled" or b"bayesel.compiled" in source:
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
