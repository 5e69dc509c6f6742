"""Function pointers, so that each kernel is compiled and cached once, whatever it is joined to."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, wait
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.ccallback import CFunc
from numba.core.compiler import Compiler
from numba.extending import intrinsic

from bayesel.compiled.cache import disk_cache
from bayesel.compiled.jit import OPTIONS, kernel
from bayesel.compiled.pipeline import Pipeline
from bayesel.compiled.struct import Struct, address_of
from bayesel.signals import pending, raise_pending, uninterrupted

_C_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Routine(Struct):
    """A function bound to the struct it works on. Inputs and results pass through that struct."""

    code: int = 0
    context: int = 0

    def __call__(self) -> None:
        if pending:
            raise_pending()
        vars(self)["_function"](self.context)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a routine cannot be copied, since it is only the addresses of its code and data")

    def borrowed(self) -> "Routine":
        """Return a copy that keeps nothing alive, which its own struct can hold without a cycle."""
        return Routine(code=self.code, context=self.context)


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
        if self._compiled is None:
            uninterrupted(lambda: self._compile(context))
        bound = Routine(code=self._compiled.address, context=address_of(context))
        vars(bound).update(_function=_C_FUNCTION(bound.code), _kept_alive=(context, self._compiled))
        return bound

    def _compile(self, context: Struct) -> None:
        with self._lock:
            if self._compiled is None:
                # A user's function may count references, and needs all of Numba's passes to be rid of that.
                pipeline = Pipeline if self._keep else Compiler
                compiled = CFunc(self._function, ((context._numba_type_,), types.void), {}, OPTIONS, pipeline)
                if self._keep:
                    compiled._cache = disk_cache(self._function)
                compiled.compile()
                self._compiled = compiled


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


class RowThreads:
    """The threads that one evaluation may use: the caller's, and ``size - 1`` from ``pool``."""

    def __init__(self) -> None:
        self.size = 1
        self.pool: Executor | None = None

    def run(self, routines: Sequence[Routine]) -> None:
        pool, size = self.pool, min(self.size, len(routines))
        if pool is None or size <= 1:
            _run_each(routines)
        else:
            # No thread may still be at work on the memory when the caller goes on.
            uninterrupted(lambda: _run_shared(routines, pool, size))


def _run_shared(routines: Sequence[Routine], pool: Executor, size: int) -> None:
    helpers = [pool.submit(_run_each, routines[k::size]) for k in range(1, size)]
    try:
        _run_each(routines[::size])
    finally:
        wait(helpers)
    for helper in helpers:
        helper.result()


def _run_each(routines: Sequence[Routine]) -> None:
    for each in routines:
        each()
