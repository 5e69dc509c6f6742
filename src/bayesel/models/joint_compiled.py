"""A plain Python log density, compiled by Numba for a run that is long enough to repay it."""

import warnings
from functools import lru_cache
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.models.derivatives import agree, nearby
from bayesel.models.joint import FunctionJoint, direct_caller
from bayesel.models.per_row.rewrites import HELPER_COMPILER
from bayesel.models.per_row.translation import frozen_state, translated
from bayesel.signals import relayed_signals, uninterrupted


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
    # Numba refuses code with errors of many types, and the run itself reports the function's own.
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            jitted = uninterrupted(lambda: _jitted(plain.function, frozen_state(plain.function)))
            points = theta, nearby(theta)
            is_same = jitted and all(
                agree(jitted(point.copy()), np.array(plain.value(point.copy()))) for point in points
            )
    except Exception:
        return plain
    return CompiledJoint(plain, theta, jitted) if is_same else plain


@lru_cache(maxsize=64)
def _jitted(function: Any, state: Any) -> Any:
    """Return None for a failure, so that it too is remembered."""
    try:
        jitted = translated(function, HELPER_COMPILER)
        return jitted if direct_caller(jitted) else None
    except Exception:
        return None
