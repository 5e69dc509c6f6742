"""The log empirical likelihood as a JAX function, for NumPyro and BlackJAX."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from bayesel.integrations.solver import Solver, checked_solver


def log_ratio(g: Any, *, kind: str = "el", counts: ArrayLike | None = None) -> jax.Array:
    """Return the log empirical likelihood ratio of the claim that the rows of ``g`` have mean zero.

    It works under ``jit``, ``grad`` and ``vmap``, and has first derivatives only.

    Parameters
    ----------
    g : jax.Array
        The moments, shaped (n, q), or (n,) when there is one. JAX must be in 64-bit mode.
    kind : {"el", "etel", "adjusted"}
        The likelihood, as in `bayesel.empirical_likelihood`.
    counts : array_like, optional
        How many times each row occurs. They are fixed, and cannot be traced.

    Returns
    -------
    jax.Array
        Minus infinity outside the hull or if ``g`` is not finite, and NaN if the solver does not
        converge. The derivative is then zero.
    """
    if jnp.result_type(float) != np.float64:
        raise ValueError(
            "JAX is computing in float32, which loses digits that the likelihood needs. "
            'Call jax.config.update("jax_enable_x64", True) before making any array'
        )
    matrix = jnp.asarray(g)
    if jnp.iscomplexobj(matrix):
        raise TypeError(f"g must hold real numbers: its type is {matrix.dtype}")
    return _log_ratio(checked_solver(matrix.shape, kind, counts), matrix.astype(float))


def _callback(solver: Solver, words: Any) -> Any:
    """Solve for numbers that cross as pairs of 32-bit words.

    JAX may run a callback on a thread of its own, and would round floats there to float32 when 64-bit
    mode comes from a ``with`` block.
    """
    g = np.ascontiguousarray(words).view(np.float64)[..., 0]
    return np.append(*solver(g)).view(np.uint32).reshape(-1, 2)


@partial(jax.jit, static_argnums=0)
def _value_and_derivative(solver: Solver, g: jax.Array) -> tuple[jax.Array, jax.Array]:
    words = jax.pure_callback(
        partial(_callback, solver),
        jax.ShapeDtypeStruct((1 + g.size, 2), np.uint32),
        jax.lax.bitcast_convert_type(g, np.uint32),
        vmap_method="sequential",
    )
    results = jax.lax.bitcast_convert_type(words, np.float64)
    return results[0], results[1:].reshape(g.shape)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _log_ratio(solver: Solver, g: jax.Array) -> jax.Array:
    return _value_and_derivative(solver, g)[0]


@_log_ratio.defjvp
def _log_ratio_tangent(solver: Solver, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    value, derivative = _with_no_second_derivative(solver, primals[0])
    return value, jnp.vdot(derivative, tangents[0])


_with_no_second_derivative = jax.custom_jvp(_value_and_derivative, nondiff_argnums=(0,))


@_with_no_second_derivative.defjvp
def _refuse(solver: Solver, primals: Any, tangents: Any) -> Any:
    raise NotImplementedError("log_ratio has first derivatives only")
