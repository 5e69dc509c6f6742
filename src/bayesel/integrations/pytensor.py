"""The log empirical likelihood as a PyTensor operation, for PyMC."""

from functools import cache
from typing import Any

import numba
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.link.numba.dispatch import numba_funcify

from bayesel.integrations.solver import Solver, checked_solver


def log_ratio(g: Any, *, kind: str = "el", counts: ArrayLike | None = None) -> Any:
    """Return the log empirical likelihood ratio of the claim that the rows of ``g`` have mean zero.

    Give it to ``pymc.Potential``. It has first derivatives only.

    Parameters
    ----------
    g : tensor_like
        The moments in float64, shaped (n, q), or (n,) when there is one.
    kind : {"el", "etel", "adjusted"}
        The likelihood, as in `bayesel.empirical_likelihood`.
    counts : array_like, optional
        How many times each row occurs.

    Returns
    -------
    TensorVariable
        Minus infinity outside the hull or if ``g`` is not finite, and NaN if the solver does not
        converge. The derivative is then zero.
    """
    matrix = pt.as_tensor_variable(g)
    if matrix.dtype != "float64":
        raise TypeError(f'g must be float64, not {matrix.dtype}. Leave pytensor.config.floatX at "float64"')
    return LogRatio(checked_solver(matrix.type.shape, kind, counts)).make_node(matrix).outputs[0]


class LogRatio(Op):
    """Gives the log ratio and its derivative from one solve."""

    __props__ = ("solver",)

    def __init__(self, solver: Solver) -> None:
        self.solver = solver

    def __str__(self) -> str:
        return f"LogRatio{{{self.solver.kind}}}"

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [pt.dscalar(), inputs[0].type()])

    def perform(self, node: Any, inputs: Any, output_storage: Any) -> None:
        output_storage[0][0], output_storage[1][0] = self.solver(inputs[0])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            return [grad_not_implemented(self, 0, inputs[0], "log_ratio has first derivatives only")]
        return [cotangents[0] * outputs[1]]

    if not hasattr(Op, "pullback"):
        L_op: Any = pullback  # its name before PyTensor 3


@numba_funcify.register(LogRatio)
def _for_numba(op: LogRatio, node: Any, **options: Any) -> Any:
    """PyTensor would call Python by itself, but with a warning that the user can do nothing about."""
    scalar, matrix = (numba.types.Array(numba.float64, output.ndim, "C") for output in node.outputs)

    def solve(g: Any) -> Any:
        return op.solver(g)

    @numba.njit
    def call_python(g: Any) -> Any:
        with numba.objmode(value=scalar, derivative=matrix):
            value, derivative = solve(g)
        return value, derivative

    return call_python


class _JaxRegistration(GraphRewriter):
    """Waits until a graph is compiled for JAX, since loading that back end changes JAX's settings."""

    def apply(self, fgraph: Any) -> None:
        _register_for_jax()


@cache
def _register_for_jax() -> None:
    import jax
    from pytensor.link.jax.dispatch import jax_funcify

    from bayesel.integrations.jax import log_ratio as in_jax

    @jax_funcify.register(LogRatio)
    def convert(op: LogRatio, **options: Any) -> Any:
        def value(g: Any) -> Any:
            return in_jax(g, kind=op.solver.kind, counts=op.solver.frequencies)

        # JAX drops the second solve from a graph that does not use it.
        return lambda g: (value(g), jax.grad(value)(jax.lax.stop_gradient(g)))


optdb.register("bayesel_register_for_jax", _JaxRegistration(), "jax", position=100)
