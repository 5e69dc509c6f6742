"""Random-walk Metropolis-Hastings with steps from any distribution."""

import math

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_scaled, copy, row_of
from bayesel.compiled.jit import entry
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import Chain, LogDensity, Walker, evaluate, record
from bayesel.samplers.distribution import Proposal


class Steps(Struct):
    walker: Walker
    steps: Matrix
    allowances: Vector  # how far the log density may fall in each step
    candidate: Vector


class SteppingChain(Chain):
    """A chain of at most ``length`` iterations, whose steps are all drawn at the start."""

    def __init__(self, walker: Walker, proposal: Proposal, length: int, rng: Generator) -> None:
        steps = proposal.draw(length, rng)
        # Hastings's correction, which is zero for steps that are symmetric.
        correction = proposal.log_density(-steps) - proposal.log_density(steps)
        allowances = rng.standard_exponential(length) + correction
        super().__init__(
            Steps(walker=walker, steps=steps, allowances=allowances, candidate=np.zeros(proposal.dimension)),
            rng,
        )

    def advance(self, density: LogDensity, draws: Array, statistics: Array) -> None:
        _advance(self.state, density, draws, statistics)


@entry
def _advance(walk: Steps, density: LogDensity, draws: Matrix, statistics: Matrix) -> None:
    walker = walk.walker
    if math.isnan(walker.value):
        walker.value = evaluate(density, walker.position, -math.inf)
    for row in range(len(draws)):
        copy(walker.position, walk.candidate)
        add_scaled(1.0, row_of(walk.steps, walker.iteration), walk.candidate)
        needed = walker.value - walk.allowances[walker.iteration]
        value = evaluate(density, walk.candidate, needed)
        if density.query.failed:
            return
        accepted = value > needed
        if accepted:
            copy(walk.candidate, walker.position)
            walker.value = value
        record(walker, 1.0 if accepted else 0.0, row, draws, statistics)
