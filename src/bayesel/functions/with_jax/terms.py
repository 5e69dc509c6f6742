"""JAX functions as the moments and the log densities of a posterior."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.functions.log_density import FunctionJoint
from bayesel.functions.per_row.source import RowSource, as_matrix_of_rows
from bayesel.functions.vectorised import FunctionSource
from bayesel.functions.with_jax.function import InFloat64, JaxFunction

_ONE = np.ones((1, 1))


class JaxSource(FunctionSource):
    """Moments that JAX compiles, with their gradient from one reverse pass where that works."""

    function: JaxFunction

    def __init__(
        self,
        function: JaxFunction,
        jacobian: Callable[..., Any] | None,
        initial: Array,
        labels: tuple[str, str],
    ) -> None:
        super().__init__(function, jacobian, function.data[0], initial, labels)
        self.has_gradient = self.has_gradient or function.has_gradient

    def pull_back(self, theta: Array, by_observation: Array, by_moment: Array) -> Array:
        differentiate = self.function.pull_back if self.function.has_gradient else super().pull_back
        return differentiate(theta, by_observation, by_moment)

    def for_run(self, evaluations: int, theta: Array) -> FunctionSource:
        stale = self.function
        if stale.is_current(theta):
            return self
        return jax_source(stale.plain.function, self.jacobian, self.data, theta, stale.per_row, self.labels)


class JaxRowSource(JaxSource, RowSource):
    """The same for a function of one row, which ``vmap`` applies to them all."""

    work_per_row = FunctionSource.work_per_row

    def raw_moments(self, theta: Array) -> Any:
        return as_matrix_of_rows(self.function(theta), self.labels[0])


def jax_source(
    moments: Callable[..., Any],
    jacobian: Callable[..., Any] | None,
    data: Any,
    initial: Array,
    per_row: bool,
    labels: tuple[str, str],
) -> FunctionSource:
    """Return the source for moments, or a Jacobian, that use JAX."""
    function = JaxFunction(moments, initial, (data,), per_row)
    jacobian = jacobian and InFloat64(jacobian)
    if function.is_compiled:
        return (JaxRowSource if per_row else JaxSource)(function, jacobian, initial, labels)
    return (RowSource if per_row else FunctionSource)(function.plain, jacobian, data, initial, labels)


class JaxJoint(FunctionJoint):
    """A log density that uses JAX. Its gradient is the user's, or else comes from a reverse pass."""

    function: JaxFunction

    def __init__(self, plain: FunctionJoint, theta: Array) -> None:
        self.plain = plain
        self._parts = [JaxFunction(part, theta) for part in (plain.function, plain.given_gradient) if part]
        given = self._parts[1] if plain.given_gradient else None
        super().__init__(plain.name, self._parts[0], given, plain.gradient_name)
        self.has_gradient = self.has_gradient or self.function.has_gradient

    def gradient(self, theta: Array) -> Array:
        return super().gradient(theta) if self.given_gradient else self.function.pull_back(theta, _ONE, _ONE)

    def for_run(self, evaluations: int, theta: Array) -> FunctionJoint:
        """Compile again if a variable that JAX froze has changed."""
        return self if all(part.is_current(theta) for part in self._parts) else JaxJoint(self.plain, theta)
