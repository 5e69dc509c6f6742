"""Log densities of all the parameters at once: a function, or a multivariate normal or t."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import is_jitted, overload

from bayesel.arguments import Array, real_array
from bayesel.compiled.algebra import add_product, add_scaled, copy, dot, transposed_product
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import Routine, jump, routine
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.models.guard import Call, Guard, attempt, call_at, difference_quotient, nudge

_CALLS_THAT_REPAY_COMPILING = 200_000


class JointTerm(Struct):
    """``value`` leaves its result in ``results[0]``, and ``gradient``, if there is one, in the rest."""

    results: Vector
    value: Routine
    gradient: Routine


@kernel
def add_joint(term: JointTerm, call: Call) -> float:
    """Return the term's value, NaN if it has none, and add its gradient if that is wanted."""
    value = _value(term, call)
    if not (call.wants_gradient and abs(value) < math.inf):
        return value
    if term.gradient.code and attempt(term.gradient, call):
        add_scaled(1.0, term.results[1:], call.gradient)
        return value
    for j in range(call.theta.size):
        origin = call.theta[j]
        up, above = nudge(call, j, origin, 1.0), _value(term, call)
        down, below = nudge(call, j, origin, -1.0), _value(term, call)
        call.theta[j] = origin
        call.gradient[j] += difference_quotient(value, above, up, below, down)
    return value


@kernel
def _value(term: JointTerm, call: Call) -> float:
    return term.results[0] if attempt(term.value, call) else math.nan


class Joint(ABC):
    """A log density that can be joined to a compiled posterior."""

    calls_python = False
    has_gradient = True

    @abstractmethod
    def bind(self, guard: Guard) -> JointTerm: ...

    def for_run(self, evaluations: int, theta: Array) -> "Joint":
        """Return an equivalent density that suits a run of about this length, judging by sizes alone."""
        return self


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
        if self.jitted or self.has_gradient or evaluations < _CALLS_THAT_REPAY_COMPILING:
            return self
        from bayesel.models.joint_compiled import compiled_joint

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

    def bind(self, guard: Guard) -> JointTerm:
        results = np.zeros(1 + guard.call.theta.size)
        function, slopes = self.function, results[1:]
        store: Any = results.data

        def evaluate(theta: Array) -> None:
            value = function(theta)
            store[0] = value if isinstance(value, float) else self._as_number(value)

        def differentiate(theta: Array) -> None:
            slopes[:] = self.gradient(theta)

        value = guard.wrap(evaluate)
        if self.jitted and (direct := direct_caller(self.jitted)):
            value = direct(_Jitted(call=guard.call, results=results, retry=value))
        gradient = guard.wrap(differentiate) if self.has_gradient else Routine()
        return JointTerm(results=results, value=value, gradient=gradient)

    def first_value(self, theta: Array) -> float:
        with np.errstate(all="ignore"):
            return call_at(self.value, theta)


class _Jitted(Struct):
    call: Call
    results: Vector
    retry: Routine


@lru_cache(maxsize=64)
def direct_caller(function: Any) -> routine | None:
    """Return a routine that calls a compiled density, if that returns a number or an array."""
    signature = function.get_call_template((types.float64[::1],), {})[0].cases[-1]
    if not isinstance(signature.return_type, types.Number | types.Array):
        return None

    def caller(term: _Jitted) -> None:
        try:
            term.results[0] = _only_entry(function(term.call.theta.copy()))
        except Exception:
            term.results[0] = math.nan
        if math.isnan(term.results[0]):
            # Only Python can carry an exception or explain a wrong shape, so it makes the call again.
            jump(term.retry.code, term.retry.context)

    return routine(caller, keep=False)


def _only_entry(result: Any) -> float:
    raise NotImplementedError("only compiled code calls this")


@overload(_only_entry)
def _compiled_only_entry(result: Any) -> Callable[[Any], float]:
    def of_number(result: Any) -> Any:
        return result

    def of_array(result: Any) -> Any:
        return result.sum() if result.size == 1 else math.nan

    return of_array if isinstance(result, types.Array) else of_number


class _Ellipse(Struct):
    call: Call
    results: Vector
    centre: Vector
    whitening: Matrix
    degrees: float
    constant: float
    offset: Vector
    whitened: Vector


class EllipticalJoint(Joint):
    """A multivariate t, or a normal when ``degrees`` is infinite."""

    def __init__(self, centre: Array, factor: Array, degrees: float, peak: float) -> None:
        self.centre, self.degrees, self.peak = centre, degrees, peak
        self.whitening = np.ascontiguousarray(np.linalg.inv(factor).T)

    def bind(self, guard: Guard) -> JointTerm:
        size = self.centre.size
        ellipse = _Ellipse(
            call=guard.call,
            results=np.zeros(1 + size),
            centre=self.centre,
            whitening=self.whitening,
            degrees=self.degrees,
            constant=self.peak,
            offset=np.zeros(size),
            whitened=np.zeros(size),
        )
        both = _elliptical(ellipse)
        return JointTerm(results=ellipse.results, value=both, gradient=both)


@routine
def _elliptical(term: _Ellipse) -> None:
    copy(term.call.theta, term.offset)
    add_scaled(-1.0, term.centre, term.offset)
    transposed_product(term.whitening, term.offset, term.whitened)
    squared, power = dot(term.whitened, term.whitened), term.degrees + term.offset.size
    is_normal = term.degrees == math.inf
    term.results[:] = 0.0
    term.results[0] = term.constant - 0.5 * (
        squared if is_normal else power * math.log1p(squared / term.degrees)
    )
    if term.call.wants_gradient:
        pull = 1.0 if is_normal else power / (term.degrees + squared)
        add_product(-pull, term.whitening, term.whitened, term.results[1:])
