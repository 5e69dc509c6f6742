"""Metropolis-Hastings with proposals that do not depend on where the chain is."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.compiled.algebra import copy, row_of
from bayesel.compiled.jit import entry
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import Chain, Geometry, LogDensity, Sampler, Walker, evaluate, record
from bayesel.samplers.distribution import Proposal, methods_of

# Proposals come in batches of a fixed size, so that the draws do not depend on how a run is sliced.
_BATCH_ENTRIES = 8192


@dataclass(frozen=True)
class Independence(Sampler):
    """Independence Metropolis-Hastings.

    Parameters
    ----------
    proposal : frozen SciPy distribution, or similar
        A ``gaussian_kde`` serves too, as does any object with ``rvs(size=, random_state=)`` and
        ``logpdf``. One on numbers is used for each coordinate. Its tails must be at least as heavy
        as the target's, and the fit reports a problem if they are not.
    """

    proposal: Any

    def __post_init__(self) -> None:
        methods_of(self.proposal)

    @property
    def unconstrained(self) -> bool:
        return False

    def identity(self) -> str:
        return f"Independence({Proposal(self.proposal).draw(3, np.random.default_rng(0)).tolist()})"

    def check_dimension(self, dimension: int) -> None:
        Proposal(self.proposal, dimension)

    def default_warmup(self, geometry: Geometry) -> int:
        return 500

    def chain(self, walker: Walker, geometry: Geometry, rng: Generator) -> Chain:
        return IndependenceChain(walker, Proposal(self.proposal, walker.position.size), rng)


class IndependenceState(Struct):
    walker: Walker
    log_proposal: float  # at the walker
    candidates: Matrix
    log_proposals: Vector
    thresholds: Vector
    used: int


class IndependenceChain(Chain):
    def __init__(self, walker: Walker, proposal: Proposal, rng: Generator) -> None:
        self._proposal = proposal
        log_proposal = proposal.log_density(walker.position[None])[0]
        if not log_proposal > -math.inf:
            raise ValueError(
                f"the proposal has no density at the start {walker.position}, so the chain could never "
                "leave it. The proposal must cover the whole support of the target"
            )
        size = max(_BATCH_ENTRIES // proposal.dimension, 256)
        jumps = IndependenceState(
            walker=walker,
            log_proposal=log_proposal,
            candidates=np.zeros((size, proposal.dimension)),
            log_proposals=np.zeros(size),
            thresholds=np.zeros(size),
            used=size,
        )
        super().__init__(jumps, rng)

    def advance(self, density: LogDensity, draws: Array, statistics: Array) -> None:
        jumps, size = self.state, len(self.state.candidates)
        while len(draws) and not density.query.failed:
            if jumps.used == size:
                self._refill(jumps, size)
            count = min(len(draws), size - jumps.used)
            _advance(jumps, density, draws[:count], statistics[:count])
            draws, statistics = draws[count:], statistics[count:]

    def _refill(self, jumps: IndependenceState, size: int) -> None:
        jumps.candidates[:] = self._proposal.draw(size, self.rng)
        jumps.log_proposals[:] = self._proposal.log_density(jumps.candidates)
        impossible = ~(jumps.log_proposals > -math.inf)
        if impossible.any():
            raise ValueError(
                f"the proposal's logpdf is {jumps.log_proposals[impossible][0]} at its own draw "
                f"{jumps.candidates[impossible][0]}"
            )
        self.rng.standard_exponential(out=jumps.thresholds)
        jumps.used = 0


@entry
def _advance(jumps: IndependenceState, density: LogDensity, draws: Matrix, statistics: Matrix) -> None:
    walker = jumps.walker
    if math.isnan(walker.value):
        walker.value = evaluate(density, walker.position, -math.inf)
    for row in range(len(draws)):
        candidate, log_proposal = row_of(jumps.candidates, jumps.used), jumps.log_proposals[jumps.used]
        needed = walker.value - jumps.log_proposal + log_proposal - jumps.thresholds[jumps.used]
        value = evaluate(density, candidate, needed)
        if density.query.failed:
            return
        accepted = value > needed
        if accepted:
            copy(candidate, walker.position)
            walker.value, jumps.log_proposal = value, log_proposal
        jumps.used += 1
        record(walker, 1.0 if accepted else 0.0, row, draws, statistics)
