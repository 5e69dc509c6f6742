"""Moments from a user's NumPy function of all the rows."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bayesel import costs
from bayesel.arguments import Array, real_array
from bayesel.compiled.routine import Routine
from bayesel.errors import ResultShapeError
from bayesel.functions.data import leaves, row_count
from bayesel.functions.derivatives import check_derivative
from bayesel.likelihood.matrix import transposed
from bayesel.posterior.callbacks import Callbacks, call_at
from bayesel.posterior.source import MomentBuffers, Source


class FunctionSource(Source):
    """Calls ``function(theta, data)``, and ``jacobian(theta, data)`` if there is one.

    ``labels`` are what messages call the two.
    """

    calls_python = True

    def __init__(
        self,
        function: Callable[..., Any],
        jacobian: Callable[..., Any] | None,
        data: Any,
        initial: Array,
        labels: tuple[str, str] = ("moments", "jacobian"),
    ) -> None:
        self.function, self.jacobian, self.data, self.labels = function, jacobian, data, labels
        self.has_gradient = jacobian is not None
        with np.errstate(all="ignore"):
            first = real_array(f"what {labels[0]} returns", call_at(self.raw_moments, initial))
        self._shape = first.shape
        self._check_first_shape()
        self.rows, self.moments = len(first), first[0].size

    def raw_moments(self, theta: Array) -> Any:
        return self.function(theta, self.data)

    def raw_jacobian(self, theta: Array) -> Any:
        assert self.jacobian is not None
        return self.jacobian(theta, self.data)

    def _check_first_shape(self) -> None:
        shape, lengths = self._shape, row_count(self.data)
        rule = f"{self.labels[0]} must return a row for each observation and a column for each moment"
        if len(shape) not in (1, 2) or 0 in shape:
            expected = f"({max(lengths)}, q)" if lengths else "(n, q)"
            raise ValueError(f"{rule}, shaped {expected}, but returned shape {shape}")
        if shape[0] < shape[-1] and (shape[0] not in lengths or shape[-1] in lengths):
            raise ValueError(
                f"{rule}, but returned shape {shape}. If that is (q, n), transpose it to {shape[::-1]}. "
                "Otherwise note that there must be more rows than independent moments"
            )

    def matrix(self, theta: Array) -> Array:
        """Return the (n, q) moments."""
        return self._checked(self.raw_moments(theta)).reshape(self.rows, self.moments)

    def _checked(self, result: Any) -> Array:
        values = real_array(f"what {self.labels[0]} returns", result)
        if values.shape != self._shape:
            raise ResultShapeError(
                f"{self.labels[0]} must always return shape {self._shape}, as it did at first, "
                f"but returned shape {values.shape}"
            )
        return values

    def derivatives(self, theta: Array) -> Array:
        """Return the (n, q, d) Jacobian. Axes of length one may be left out of the user's."""
        expected = (self.rows, self.moments, theta.size)
        values = real_array(f"what {self.labels[1]} returns", self.raw_jacobian(theta))
        if values.shape == expected:
            return values
        if [length for length in values.shape if length > 1] != [length for length in expected if length > 1]:
            raise ValueError(self.jacobian_shape_message(expected, values.shape))
        return values.reshape(expected)

    def jacobian_shape_message(self, expected: tuple[int, ...], found: tuple[int, ...]) -> str:
        return f"{self.labels[1]} must return shape (n, q, d) = {expected}, but returned shape {found}"

    def pull_back(self, theta: Array, by_observation: Array, by_moment: Array) -> Array:
        """Return the gradient, given the two factors of the derivative in the moments."""
        summed = by_observation.dot(self.derivatives(theta).reshape(self.rows, -1))
        return by_moment.ravel().dot(summed.reshape(-1, theta.size))

    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        gradient = buffers.call.gradient
        factors = [
            (buffers.by_observation[:terms], buffers.by_moment[:terms, : self.moments]) for terms in range(3)
        ]

        def add_gradient(theta: Array) -> None:
            np.add(gradient, self.pull_back(theta, *factors[buffers.terms]), gradient)

        fill = (
            self._lending(buffers)
            if buffers.values.size >= costs.ENTRIES_WORTH_LENDING
            else self._copying(buffers)
        )
        return callbacks.wrap(fill), callbacks.wrap(add_gradient) if self.has_gradient else Routine()

    def _copying(self, buffers: MomentBuffers) -> Callable[[Array], None]:
        out, shape = buffers.values.T.reshape(self._shape), self._shape
        raw_moments, floats = self.raw_moments, out.dtype

        def fill(theta: Array) -> None:
            values = raw_moments(theta)
            is_plain = type(values) is np.ndarray and values.shape == shape and values.dtype is floats
            out[...] = values if is_plain else self._checked(values)

        return fill

    def _lending(self, buffers: MomentBuffers) -> Callable[[Array], None]:
        nothing = np.empty((self.moments, 0))

        def fill(theta: Array) -> None:
            buffers.lend(nothing)  # frees the last result before the next is made
            buffers.lend(transposed(self.matrix(theta)))

        return fill

    def check(self, theta: Array) -> None:
        if self.jacobian is not None:
            check_derivative(self.labels[1], self.matrix, self.derivatives, theta, ("row", "moment"))

    def identity(self) -> Iterable[Any]:
        return leaves(self.data)
