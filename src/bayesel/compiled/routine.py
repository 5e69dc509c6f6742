"""Function pointers, so that each kernel is compiled and cached once, whatever it is joined to."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bayesel.compiled.jit import OPTIONS, cached, kernel
from bayesel.compiled.struct import Struct, address_of

_C_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_C_CALLBACK = ctypes.CFUNCTYPE(None)


class Routine(Struct):
    """A function bound to the struct it works on. Inputs and results pass through that struct."""

    code: int = 0
    context: int = 0

    def __call__(self) -> None:
        vars(self)["_function"](self.context)

    def borrowed(self) -> "Routine":
        """Return a copy that keeps nothing alive, which its own struct can hold without a cycle."""
        return Routine(code=self.code, context=self.context)


def _bound(function: Any, context: int, *kept_alive: Any) -> Routine:
    # ctypes.cast would make a cycle, which keeps a callback's arrays until the next garbage collection.
    bound = Routine(code=ctypes.c_void_p.from_buffer(function).value or 0, context=context)
    vars(bound).update(_function=function, _kept_alive=kept_alive)
    return bound


class routine:
    """Decorate a function of one struct; calling the result with a struct gives a `Routine`.

    The function is compiled, or loaded from the cache, when it is first bound. Pass ``keep=False``
    for a closure over a user's function, which cannot be cached.
    """

    def __init__(self, function: Callable[[Any], None], keep: bool = True) -> None:
        self._function, self._keep = function, keep
        self._compiled: Any = None
        self._lock = threading.Lock()

    def __call__(self, context: Struct) -> Routine:
        with self._lock:
            if self._compiled is None:
                self._compiled = self._compile(types.void(context._numba_type_))
        return _bound(_C_FUNCTION(self._compiled.address), address_of(context), context, self._compiled)

    def _compile(self, signature: Any) -> Any:
        def decorator(keep: bool) -> Any:
            return numba.cfunc(signature, cache=keep, **OPTIONS)

        return cached(self._function, decorator) if self._keep else decorator(False)(self._function)


def callback(function: Callable[[], None]) -> Routine:
    """Let compiled code run a Python function, which must catch its own exceptions."""
    return _bound(_C_CALLBACK(function), 0)


@intrinsic
def jump(typing_context: Any, code: Any, struct: Any) -> Any:
    """Call the function at the address ``code`` with the address of its struct."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        shape = ir.FunctionType(ir.VoidType(), [arguments[1].type])
        builder.call(builder.inttoptr(arguments[0], shape.as_pointer()), [arguments[1]])

    return types.void(types.int64, types.int64), generate


@kernel
def run(bound: Routine) -> None:
    """Run a routine from compiled code. An empty one does nothing."""
    if bound.code:
        jump(bound.code, bound.context)  # type: ignore[call-arg]


class Crew:
    """The threads that one evaluation may use: the caller's, and ``size - 1`` from ``pool``."""

    def __init__(self) -> None:
        self.size = 1
        self.pool: Executor | None = None

    def run(self, routines: Sequence[Routine]) -> None:
        size = min(self.size, len(routines)) if self.pool else 1
        helpers = [self.pool.submit(_run_each, routines[k::size]) for k in range(1, size) if self.pool]
        try:
            _run_each(routines[::size])
        finally:
            for helper in helpers:
                helper.result()


def _run_each(routines: Sequence[Routine]) -> None:
    for each in routines:
        each()
