"""Log densities of all the parameters at once: their interface, and a multivariate normal or t."""

import math
from abc import ABC, abstractmethod

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_product, add_scaled, copy, dot, transposed_product
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.posterior.callbacks import Call, Callbacks, attempt
from bayesel.posterior.differences import add_differences


class JointTerm(Struct):
    """``value`` leaves its result in ``results[0]``, and ``gradient``, if there is one, in the rest."""

    results: Vector
    value: Routine
    gradient: Routine


@kernel
def add_joint(term: JointTerm, call: Call) -> float:
    """Return the term's value, NaN if it has none, and add its gradient if that is wanted."""
    value = joint_value(term, call)
    if not (call.wants_gradient and abs(value) < math.inf):
        return value
    if term.gradient.code and attempt(term.gradient, call):
        add_scaled(1.0, term.results[1:], call.gradient)
        return value
    add_differences(joint_value, term, call, value, True)
    return value


@kernel
def joint_value(term: JointTerm, call: Call) -> float:
    return term.results[0] if attempt(term.value, call) else math.nan


class Joint(ABC):
    """A log density that can be joined to a compiled posterior."""

    calls_python = False
    has_gradient = True

    @abstractmethod
    def bind(self, callbacks: Callbacks) -> JointTerm: ...

    def check(self, theta: Array) -> None:  # noqa: B027
        """Raise if what the user gave is found to be wrong at ``theta``."""

    def for_run(self, evaluations: int, theta: Array) -> "Joint":
        """Return the same density, compiled if so many evaluations repay that. No clock may decide."""
        return self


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

    def bind(self, callbacks: Callbacks) -> JointTerm:
        size = self.centre.size
        ellipse = _Ellipse(
            call=callbacks.call,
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
    squared, exponent = dot(term.whitened, term.whitened), term.degrees + term.offset.size
    is_normal = term.degrees == math.inf
    term.results[:] = 0.0
    term.results[0] = term.constant - 0.5 * (
        squared if is_normal else exponent * math.log1p(squared / term.degrees)
    )
    if term.call.wants_gradient:
        pull = 1.0 if is_normal else exponent / (term.degrees + squared)
        add_product(-pull, term.whitening, term.whitened, term.results[1:])
