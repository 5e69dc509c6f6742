"""Metropolis-Hastings with proposals from a user's distribution, drawn in advance."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_scaled, row_of
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import Chain, Geometry, LogDensity, Sampler, Walker, evaluate
from bayesel.samplers.distribution import Proposal, methods_of
from bayesel.samplers.metropolis import accept, metropolis

# Proposals come in batches of a fixed size, so that the draws do not depend on how a run is sliced.
_BATCH_ENTRIES, _SMALLEST_BATCH = 8192, 256


@dataclass(frozen=True)
class Independence(Sampler):
    """Independence Metropolis-Hastings.

    Parameters
    ----------
    proposal : frozen SciPy distribution, or similar
        A ``gaussian_kde`` serves too, as does any object with ``rvs(size=, random_state=)`` and
        ``logpdf``. A univariate one is used for each coordinate. Its tails must be at least as heavy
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
        return ProposalChain(walker, Proposal(self.proposal, walker.position.size), rng)


class ProposalState(Struct):
    walker: Walker
    are_steps: bool
    log_proposal: float  # at the walker
    proposals: Matrix
    log_proposals: Vector
    exponentials: Vector
    used: int


class ProposalChain(Chain):
    """The proposals are the candidates themselves, or if they ``are_steps``, the steps of a random walk.

    A batch holds at ``most`` so many, which spares a short chain those that it would never use.
    """

    def __init__(
        self,
        walker: Walker,
        proposal: Proposal,
        rng: Generator,
        are_steps: bool = False,
        most: float = math.inf,
    ) -> None:
        self._proposal = proposal
        log_proposal = 0.0 if are_steps else proposal.log_density(walker.position[None])[0]
        if not log_proposal > -math.inf:
            raise ValueError(
                f"the proposal has no density at the start {walker.position}, so the chain could never "
                "leave it. The proposal must cover the whole support of the target"
            )
        size = int(min(max(_BATCH_ENTRIES // proposal.dimension, _SMALLEST_BATCH), most))
        state = ProposalState(
            walker=walker,
            are_steps=are_steps,
            log_proposal=log_proposal,
            proposals=np.zeros((size, proposal.dimension)),
            log_proposals=np.zeros(size),
            exponentials=np.zeros(size),
            used=size,
        )
        super().__init__(_iterate, state, rng)

    def advance(self, density: LogDensity, draws: Array, statistics: Array) -> None:
        state, size = self.state, len(self.state.proposals)
        while len(draws) and not density.query.failed:
            if state.used == size:
                self._refill(state, size)
            count = min(len(draws), size - state.used)
            super().advance(density, draws[:count], statistics[:count])
            draws, statistics = draws[count:], statistics[count:]

    def _refill(self, state: ProposalState, size: int) -> None:
        state.proposals[:] = self._proposal.draw(size, self.rng)
        state.log_proposals[:] = self._proposal.log_density(state.proposals)
        impossible = ~(state.log_proposals > -math.inf)
        if impossible.any():
            raise ValueError(
                f"the proposal's logpdf is {state.log_proposals[impossible][0]} at its own draw "
                f"{state.proposals[impossible][0]}"
            )
        if state.are_steps:  # Hastings's correction, which is zero for symmetric steps.
            state.log_proposals -= self._proposal.log_density(-state.proposals)
        self.rng.standard_exponential(out=state.exponentials)
        state.used = 0


@entry
def _iterate(state: ProposalState, density: LogDensity, rng: Generator, draws: Matrix, out: Matrix) -> None:
    metropolis(_transition, 1, state, density, rng, draws, out)


@kernel
def _transition(state: ProposalState, density: LogDensity, rng: Generator) -> bool:
    walker, k = state.walker, state.used
    state.used += 1
    candidate = row_of(state.proposals, k)
    if state.are_steps:
        add_scaled(1.0, walker.position, candidate)
    threshold = walker.value - state.log_proposal + state.log_proposals[k] - state.exponentials[k]
    accepted = accept(walker, candidate, evaluate(density, candidate, threshold), threshold)
    if accepted and not state.are_steps:
        state.log_proposal = state.log_proposals[k]
    return accepted
