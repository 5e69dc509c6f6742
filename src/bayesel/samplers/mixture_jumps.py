"""Independence Metropolis-Hastings from a fitted mixture, with local moves mixed in."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.compiled.algebra import copy
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import Chain, Geometry, LogDensity, Sampler, Walker, evaluate, record
from bayesel.samplers.mixture import Components, Mixture, choose_component, draw, log_density, perturb
from bayesel.samplers.random_walk import optimal_step

# The share of the whole mass that one proposal may stand for.
_LARGEST_SHARE = 0.03


class MixtureState(Struct):
    walker: Walker
    mixture: Components
    jumps_per_draw: int
    jumps_per_local_move: int
    local_step: float
    candidate: Vector
    log_proposal: float = 0.0  # at the walker
    jumps: int = 0
    largest_log_weight: float = -math.inf


@dataclass(frozen=True, eq=False)
class MixtureJumps(Sampler):
    """Each draw follows a fixed number of jumps and local moves, so the chain is exactly Markov."""

    mixture: Mixture
    log_mass: float  # as estimated in warm-up
    jumps_per_draw: int
    jumps_per_local_move: int

    @property
    def name(self) -> str:
        return "independence Metropolis-Hastings with a fitted proposal"

    def default_warmup(self, geometry: Geometry) -> int:
        return 20

    def chain(self, walker: Walker, geometry: Geometry, rng: Generator) -> Chain:
        state = MixtureState(
            walker=walker,
            mixture=self.mixture.compiled(),
            jumps_per_draw=self.jumps_per_draw,
            jumps_per_local_move=self.jumps_per_local_move,
            local_step=optimal_step(walker.position.size),
            candidate=np.zeros(walker.position.size),
        )
        return _HopChain(state, rng)

    def problems(self, chains: list[Chain], statistics: dict[str, Any]) -> list[str]:
        """Chains that share a proposal can agree and all miss the same mass. A huge weight betrays it."""
        jumps = sum(chain.state.jumps for chain in chains)
        log_weight = max(chain.state.largest_log_weight for chain in chains) - self.log_mass
        weight = math.exp(min(log_weight, 500.0))
        share = weight / (weight + max(jumps, 4000))
        if share < _LARGEST_SHARE:
            return []
        return [
            f"The proposal misses part of the posterior: one proposed point stands for {share:.0%} of the "
            "mass. Run more draws, or compare with sampler=NUTS() and with other values of initial."
        ]


class _HopChain(Chain):
    def advance(self, density: LogDensity, draws: Array, statistics: Array) -> None:
        _advance(self.state, density, self.rng, draws, statistics)


@entry
def _advance(
    state: MixtureState, density: LogDensity, rng: Generator, draws: Matrix, statistics: Matrix
) -> None:
    walker = state.walker
    if math.isnan(walker.value):
        walker.value = evaluate(density, walker.position, -math.inf)
        state.log_proposal = log_density(state.mixture, walker.position)
    for row in range(len(draws)):
        accepted = 0
        for _ in range(state.jumps_per_draw):
            accepted += _jump(state, density, rng)
            if state.jumps % state.jumps_per_local_move == 0:
                _move_locally(state, density, rng)
        if density.query.failed:
            return
        record(walker, accepted / state.jumps_per_draw, row, draws, statistics)


@kernel
def _jump(state: MixtureState, density: LogDensity, rng: Generator) -> bool:
    walker = state.walker
    draw(state.mixture, rng, state.candidate)
    state.jumps += 1
    log_proposal = log_density(state.mixture, state.candidate)
    needed = walker.value - state.log_proposal + log_proposal - rng.standard_exponential()
    value = evaluate(density, state.candidate, needed)
    state.largest_log_weight = max(state.largest_log_weight, value - log_proposal)
    if not value > needed:
        return False
    copy(state.candidate, walker.position)
    walker.value, state.log_proposal = value, log_proposal
    return True


@kernel
def _move_locally(state: MixtureState, density: LogDensity, rng: Generator) -> None:
    """Take a symmetric step, which frees a chain from a point that the mixture under-weights."""
    walker = state.walker
    size = state.local_step * math.exp(0.7 - 3.0 * rng.random())
    perturb(state.mixture, choose_component(state.mixture, rng), size, walker.position, rng, state.candidate)
    needed = walker.value - rng.standard_exponential()
    value = evaluate(density, state.candidate, needed)
    if value > needed:
        copy(state.candidate, walker.position)
        walker.value, state.log_proposal = value, log_density(state.mixture, walker.position)
