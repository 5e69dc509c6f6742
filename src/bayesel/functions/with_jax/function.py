"""A user's JAX function: in float64, compiled if it can be traced, and differentiated if it can be."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayesel.arguments import Array
from bayesel.functions.derivatives import agree, attempted, check_derivative, nearby
from bayesel.functions.per_row.data import each_row, spread_rows, take_rows
from bayesel.functions.with_jax.data import map_arrays, on_device
from bayesel.posterior.differences import slope

# JAX takes milliseconds for each row that it does not compile.
_ROWS_COMPARED = 8
# A relative step near the best for a central difference, and the size that it takes a zero to have.
_DIFFERENCE_STEP, _SIZE_OF_ZERO = 1e-6, 1e-2


class InFloat64:
    """Calls a function as it is, with JAX in 64-bit mode on the calling thread alone."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.__name__ = getattr(function, "__name__", type(function).__name__)

    def __call__(self, theta: Array, *data: Any) -> Any:
        with jax.enable_x64(True):
            try:
                return self.function(theta, *data)
            except (TypeError, AttributeError) as error:
                # NumPy's arrays come first because they check indices, which JAX's do not.
                try:
                    return self.function(jnp.asarray(theta), *map_arrays(jnp.asarray, data))
                except Exception:
                    raise error from None


class _Program(NamedTuple):
    arrays: list[Any]
    forward: Callable[..., Any]  # gives the transpose
    backward: Callable[..., Any] | None


class JaxFunction:
    """Evaluates ``function(theta, *data)``, or stacks its value on each row of the data."""

    def __init__(
        self, function: Callable[..., Any], theta: Array, data: tuple[Any, ...] = (), per_row: bool = False
    ) -> None:
        self.plain, self.data, self.per_row = InFloat64(function), data, per_row
        self.__name__ = self.plain.__name__
        self._compile(theta)

    def __reduce__(self) -> tuple[Any, ...]:
        return JaxFunction, (self.plain.function, self._checked_at, self.data, self.per_row)

    @property
    def is_compiled(self) -> bool:
        return self._program is not None

    @property
    def has_gradient(self) -> bool:
        return self._program is not None and self._program.backward is not None

    def __call__(self, theta: Array, *_: Any) -> Any:
        if self._program is None:
            return self.plain(theta, *self.data)
        with jax.enable_x64(True):
            return np.asarray(self._program.forward(theta, self._program.arrays)).T

    def is_current(self, theta: Array) -> bool:
        """Return False if a variable that tracing froze is found to have changed."""
        return self._program is None or bool(attempted(lambda: self._matches(theta)))

    def pull_back(self, theta: Array, by_observation: Array, by_moment: Array) -> Array:
        """Return the gradient of the result's sum, weighted by ``by_observation.T @ by_moment``."""
        gradient = self._reverse_pass(theta, by_observation, by_moment)
        if math.isfinite(gradient.sum()):
            return gradient
        # A reverse pass gives NaN at points such as the tip of a norm, where differences do not.
        weighted = partial(self._weighted, by_observation=by_observation, by_moment=by_moment)
        steps = _DIFFERENCE_STEP * np.where(theta, np.abs(theta), _SIZE_OF_ZERO)
        with np.errstate(all="ignore"):
            gradient, value = gradient.copy(), weighted(theta)
            for j in np.flatnonzero(~np.isfinite(gradient)).tolist():
                gradient[j] = slope(weighted, theta, value, np.eye(1, theta.size, j)[0], [steps[j]])
        return gradient

    def _reverse_pass(self, theta: Array, by_observation: Array, by_moment: Array) -> Array:
        assert self._program is not None and self._program.backward is not None
        # Each argument from NumPy costs a transfer, so all travel as one.
        packed = np.concatenate([theta, by_observation.ravel(), by_moment.ravel()])
        with jax.enable_x64(True):
            return np.asarray(self._program.backward(packed, self._program.arrays))

    def _weighted(self, theta: Array, by_observation: Array, by_moment: Array) -> float:
        return np.vdot(by_observation @ self(theta).reshape(by_observation.shape[1], -1), by_moment)

    def _compile(self, theta: Array) -> None:
        self._checked_at = theta
        self._program: _Program | None = None
        with jax.enable_x64(True):
            for arrays, traced in self._ways_to_trace():
                self._program = _Program(arrays, jax.jit(traced), None)
                if attempted(lambda: self._matches(theta)):
                    shape = np.shape(self(theta))
                    backward = _backward(traced, theta.size, shape)
                    self._program = self._program._replace(backward=backward)
                    if not attempted(lambda: self._has_right_gradient(theta, shape)):  # noqa: B023
                        self._program = self._program._replace(backward=None)
                    return
        self._program = None

    def _ways_to_trace(self) -> Iterator[tuple[list[Any], Callable[..., Any]]]:
        function, data = self.plain.function, self.data
        arrays, rebuild = on_device(data, self.per_row)

        def with_arguments(theta: Any, stored: list[Any]) -> Any:
            return _transposed(function(theta, *rebuild(stored)))

        def with_constants(theta: Any, stored: list[Any]) -> Any:
            return _transposed(function(theta, *data))

        if self.per_row:
            yield arrays, jax.vmap(with_arguments, in_axes=(None, -1), out_axes=-1)
        else:
            yield arrays, with_arguments
            # Masks, NumPy's functions and a data frame's methods need the data itself.
            yield [], with_constants

    def _matches(self, theta: Array) -> bool:
        for point in (theta, nearby(theta)):
            found = self(point)
            if self.per_row:
                rows = spread_rows(len(found), _ROWS_COMPARED)
                expected = [self.plain(point.copy(), row) for row in each_row(take_rows(self.data[0], rows))]
                found = found[rows]
            else:
                expected = self.plain(point.copy(), *self.data)
            if not agree(found, np.array(expected, dtype=float)):
                return False
        return True

    def _has_right_gradient(self, theta: Array, shape: tuple[int, ...]) -> bool:
        """Raise if the reverse pass is wrong or always NaN, as after ``stop_gradient`` or ``where``."""
        random = np.random.default_rng(0)
        factors = [random.uniform(0.5, 1, (1, length)) for length in _as_matrix(shape)]
        check_derivative(
            "the reverse pass",
            lambda point: self._weighted(point, *factors),
            lambda point: self._reverse_pass(point, *factors),
            theta,
            (),
        )
        return True


def _transposed(result: Any) -> Any:
    values = jnp.asarray(result)
    if jnp.iscomplexobj(values):
        raise TypeError("the result is complex")
    return values.astype(float).T


def _as_matrix(shape: tuple[int, ...]) -> tuple[int, int]:
    return math.prod(shape[:1]), math.prod(shape[1:])


def _backward(traced: Callable[..., Any], dimension: int, shape: tuple[int, ...]) -> Callable[..., Any]:
    rows, moments = _as_matrix(shape)

    def backward(packed: Any, stored: list[Any]) -> Any:
        terms = (packed.size - dimension) // (rows + moments)
        theta, by_observation, by_moment = jnp.split(packed, [dimension, dimension + terms * rows])
        pairs = zip(by_moment.reshape(terms, moments), by_observation.reshape(terms, rows), strict=True)
        # XLA fuses outer products into their consumer, where a matrix product would be stored.
        cotangent = jnp.asarray(sum(jnp.outer(*pair) for pair in pairs))
        return jax.vjp(lambda point: traced(point, stored), theta)[1](cotangent.reshape(shape[::-1]))[0]

    return jax.jit(backward)
