"""A user's log density, which Numba compiles for a run that is long enough to repay it."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import is_jitted

from bayesel import costs
from bayesel.arguments import Array, real_array
from bayesel.compiled.jit import return_type
from bayesel.compiled.routine import Routine, jump, routine
from bayesel.compiled.struct import Struct, Vector
from bayesel.functions.derivatives import agree, attempted, check_derivative, nearby
from bayesel.posterior.callbacks import Call, Callbacks, call_at
from bayesel.posterior.joint import Joint, JointTerm
from bayesel.signals import relayed_signals


class FunctionJoint(Joint):
    """A user's log density. One compiled by Numba is called without passing through Python."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        gradient: Callable[..., Any] | None = None,
        gradient_name: str = "gradient",
    ) -> None:
        self.gradient_name = gradient_name
        self.name, self.function, self.given_gradient = name, function, gradient
        self.has_gradient = gradient is not None
        self.jitted = function if is_jitted(function) else None
        self.calls_python = self.jitted is None or self.has_gradient

    def for_run(self, evaluations: int, theta: Array) -> Joint:
        if self.jitted or self.has_gradient or evaluations < costs.DENSITY_CALLS_THAT_REPAY_COMPILING:
            return self
        return compiled_joint(self, theta)

    def value(self, theta: Array) -> float:
        return self._as_number(self.function(theta))

    def gradient(self, theta: Array) -> Array:
        assert self.given_gradient is not None
        return self._as_vector(self.given_gradient(theta), theta.size)

    def _as_number(self, result: Any) -> float:
        value = real_array(f"what {self.name} returns", result)
        if value.size != 1:
            raise ValueError(
                f"{self.name} must return one number, the joint log density, not shape {value.shape}"
            )
        return value.item()

    def _as_vector(self, result: Any, size: int) -> Array:
        gradient = real_array(self.gradient_name, result)
        if gradient.size != size:
            raise ValueError(f"{self.gradient_name} must return shape ({size},), not {gradient.shape}")
        return gradient.ravel()

    def bind(self, callbacks: Callbacks) -> JointTerm:
        results = np.zeros(1 + callbacks.call.theta.size)
        function, slopes = self.function, results[1:]
        store: Any = results.data

        def evaluate(theta: Array) -> None:
            value = function(theta)
            store[0] = value if isinstance(value, float) else self._as_number(value)

        def differentiate(theta: Array) -> None:
            slopes[:] = self.gradient(theta)

        value = callbacks.wrap(evaluate)
        if self.jitted and (direct := direct_caller(self.jitted)):
            value = direct(_Jitted(call=callbacks.call, results=results, retry=value))
        gradient = callbacks.wrap(differentiate) if self.has_gradient else Routine()
        return JointTerm(results=results, value=value, gradient=gradient)

    def check(self, theta: Array) -> None:
        with np.errstate(all="ignore"):
            call_at(self.value, theta)
        if self.given_gradient is not None:
            check_derivative(self.gradient_name, self.value, self.gradient, theta, ())


class _Jitted(Struct):
    call: Call
    results: Vector
    retry: Routine


@lru_cache(maxsize=64)
def direct_caller(function: Any) -> routine | None:
    """Return a routine that calls a compiled density, if that returns a number or an array."""
    from bayesel.compiled.flatten import flatten

    if not isinstance(return_type(function, types.float64[::1]), types.Number | types.Array):
        return None

    def caller(term: _Jitted) -> None:
        try:
            if flatten(function(term.call.theta.copy()), term.results, 0) != 1:
                term.results[0] = math.nan
        except Exception:
            term.results[0] = math.nan
        if math.isnan(term.results[0]):
            # Only Python can carry an exception or explain a wrong shape, so it makes the call again.
            jump(term.retry.code, term.retry.context)

    return routine(caller, keep=False)


class CompiledJoint(FunctionJoint):
    """Equals ``plain``, whose function has the last word wherever the compiled one raises or gives NaN."""

    def __init__(self, plain: FunctionJoint, theta: Array, jitted: Any) -> None:
        super().__init__(plain.name, plain.function)
        self.plain, self.theta, self.jitted, self.calls_python = plain, theta, jitted, False

    def __reduce__(self) -> tuple[Any, ...]:
        return compiled_joint, (self.plain, self.theta)

    def for_run(self, evaluations: int, theta: Array) -> FunctionJoint:
        again = compiled_joint(self.plain, theta)
        return self if again.jitted is self.jitted else again


@relayed_signals()
def compiled_joint(plain: FunctionJoint, theta: Array) -> FunctionJoint:
    """Return the compiled form, or ``plain`` if Numba cannot take it or changes what it gives."""
    from bayesel.functions.per_row.translation import compiled_once

    def agrees_at(point: Array) -> bool:
        return agree(jitted(point.copy()), np.array(plain.value(point.copy())))

    jitted = compiled_once(_jitted, plain.function)
    is_same = jitted and attempted(lambda: agrees_at(theta) and agrees_at(nearby(theta)))
    return CompiledJoint(plain, theta, jitted) if is_same else plain


def _jitted(function: Any) -> Any:
    from bayesel.compiled.rewrites import HELPER_COMPILER
    from bayesel.functions.per_row.translation import translated

    jitted = translated(function, HELPER_COMPILER)
    return jitted if direct_caller(jitted) else None
