"""The solver as another library's sampler needs it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.arguments import Array, one_of
from bayesel.likelihood.matrix import checked_counts, log_ratio_and_derivative
from bayesel.likelihood.registry import LIKELIHOODS


@dataclass(frozen=True)
class Solver:
    """The counts are bytes, so that equal solvers hash alike and share one compilation."""

    kind: str
    counts: bytes | None

    @property
    def frequencies(self) -> Array | None:
        return None if self.counts is None else np.frombuffer(self.counts)

    def __call__(self, g: Array) -> tuple[Array, Array]:
        """Return the log ratio and its derivative, shaped like ``g``. Undefined moments reject the point."""
        if not np.isfinite(g).all():
            return np.array(-np.inf), np.zeros(g.shape)
        value, derivative = log_ratio_and_derivative(g, kind=self.kind, counts=self.frequencies)
        return np.array(value), derivative.reshape(g.shape)


def checked_solver(shape: tuple[int | None, ...], kind: str, counts: Any) -> Solver:
    """Return the solver, and raise now what would otherwise surface inside compiled code.

    A length that is not known yet is None.
    """
    one_of("kind", kind, LIKELIHOODS)
    if len(shape) not in (1, 2) or 0 in shape:
        raise ValueError(f"g must be shaped (n, q) or (n,), with at least one entry, not {shape}")
    rows, moments = shape[0], shape[-1]
    if counts is None and rows and moments and rows < moments:
        raise ValueError(
            f"g must have more rows than columns, but is shaped {shape}. If that is (q, n), transpose it"
        )
    if counts is None:
        return Solver(kind, None)
    return Solver(kind, checked_counts(counts, shape[0] or np.size(counts)).tobytes())
