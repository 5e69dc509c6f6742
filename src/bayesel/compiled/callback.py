"""Calls Python from compiled code, and keeps whatever it raises.

No ``try`` in the function could do that: a signal handler can raise before it begins, or in its ``except``.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Indices, Struct


class _Callback(Struct):
    function: int  # the address of a Python object, as is the next
    errors: int
    outcome: Indices
    failure: int


def callback(
    function: Callable[[], None], errors: list[BaseException], outcome: Indices, failure: int
) -> Routine:
    """Return a routine that runs a Python function, and appends any exception to ``errors``.

    It first sets ``outcome[0]`` to ``failure``, so the function's last act must be to mark its success.
    """
    call = _Callback(function=id(function), errors=id(errors), outcome=outcome, failure=failure)
    vars(call)["_kept_alive"] = function, errors
    return _run_callback(call)


@routine
def _run_callback(call: _Callback) -> None:
    call.outcome[0] = call.failure
    _call_python(call.function, call.errors)  # type: ignore[call-arg]


@intrinsic
def _call_python(typing_context: Any, function: Any, errors: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        python = context.get_python_api(builder)
        function, errors = (builder.inttoptr(address, python.pyobj) for address in arguments)
        gil = python.gil_ensure()
        result = python.call_function_objargs(function, ())
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            _move_exception_to(errors, python, builder)
        python.decref(result)
        python.gil_release(gil)

    return types.void(types.int64, types.int64), generate


def _move_exception_to(errors: Any, python: Any, builder: Any) -> None:
    def call(name: str, returns: Any, arguments: list[Any]) -> None:
        shape = ir.FunctionType(returns, [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)

    slots = [cgutils.alloca_once(builder, python.pyobj) for _ in range(3)]
    python.err_fetch(*slots)
    call("PyErr_NormalizeException", ir.VoidType(), slots)
    kind, error, traceback = map(builder.load, slots)
    with python.if_object_ok(traceback):
        call("PyException_SetTraceback", ir.IntType(32), [error, traceback])
    python.list_append(errors, error)
    for part in (kind, error, traceback):
        python.decref(part)
