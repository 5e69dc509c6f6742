"""The Metropolis-Hastings loop. A sampler supplies the transition, which proposes one point."""

import math
from typing import Any

from numpy.random import Generator

from bayesel.compiled.algebra import copy
from bayesel.compiled.jit import inlined, kernel
from bayesel.compiled.struct import Matrix, Vector
from bayesel.samplers.base import LogDensity, Walker, evaluate, record


@inlined  # Numba cannot cache code that still passes a function as an argument.
def metropolis(
    transition: Any, steps: int, state: Any, density: LogDensity, rng: Generator, draws: Matrix, out: Matrix
) -> None:
    """Make ``steps`` transitions for each row of ``draws``, and put their statistics in ``out``."""
    walker = state.walker
    if math.isnan(walker.value):
        walker.value = evaluate(density, walker.position, -math.inf)
    for row in range(len(draws)):
        accepted = 0.0
        for _ in range(steps):
            accepted += transition(state, density, rng)
        if density.query.failed:
            return
        record(walker, accepted / steps, row, draws, out)


@kernel
def accept(walker: Walker, candidate: Vector, value: float, threshold: float) -> bool:
    """Move to the candidate if its log density exceeds the threshold, and say whether it did.

    The threshold is drawn first, so that the solver can stop once a candidate is sure to fall short.
    """
    if not value > threshold:
        return False
    copy(candidate, walker.position)
    walker.value = value
    return True


@kernel
def acceptance_probability(log_ratio: float) -> float:
    if log_ratio >= 0.0:
        return 1.0
    return math.exp(log_ratio) if log_ratio > -math.inf else 0.0
