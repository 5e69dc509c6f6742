"""Independence Metropolis-Hastings from a fitted mixture, with local moves mixed in."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import Chain, FittedSampler, Geometry, LogDensity, Walker, evaluate
from bayesel.samplers.metropolis import accept, metropolis
from bayesel.samplers.mixture import Components, Mixture, choose_component, draw, log_density, perturb
from bayesel.samplers.random_walk import optimal_step

# One proposal may stand for this share of the mass. A short run is judged as one of the default length.
_LARGEST_SHARE, _FEWEST_JUMPS = 0.03, 4000
# Local steps are log-uniform, from twice the optimal size to a tenth, since the local scale is unknown.
_LOG_LARGEST_STEP, _LOG_STEP_RANGE = 0.7, 3.0


class MixtureState(Struct):
    walker: Walker
    mixture: Components
    jumps_per_draw: int
    jumps_per_local_move: int
    local_step: float
    candidate: Vector
    log_proposal: float  # at the walker
    jumps: int = 0
    largest_log_weight: float = -math.inf


@dataclass(frozen=True, eq=False)
class MixtureJumps(FittedSampler):
    """Each draw follows a fixed number of jumps and local moves, so the chain is exactly Markov."""

    mixture: Mixture
    log_mass: float  # as estimated in warm-up
    jumps_per_draw: int
    jumps_per_local_move: int

    def chain(self, walker: Walker, geometry: Geometry, rng: Generator) -> Chain:
        state = mixture_state(walker, self.mixture, self.jumps_per_draw, self.jumps_per_local_move)
        return Chain(_iterate, state, rng)

    def problems(self, chains: list[Chain], statistics: dict[str, Any]) -> list[str]:
        """Chains that share a proposal can agree and all miss the same mass. A huge weight shows it."""
        jumps = sum(chain.state.jumps for chain in chains)
        log_weight = max(chain.state.largest_log_weight for chain in chains) - self.log_mass
        weight = math.exp(min(log_weight, 500.0))
        share = weight / (weight + max(jumps, _FEWEST_JUMPS))
        if share < _LARGEST_SHARE:
            return []
        return [
            f"The proposal misses part of the posterior: one proposed point stands for {share:.0%} of the "
            "mass. Run more draws, or compare with sampler=NUTS() and with other values of initial."
        ]


def mixture_state(
    walker: Walker, mixture: Mixture, jumps_per_draw: int, jumps_per_local_move: int
) -> MixtureState:
    return MixtureState(
        walker=walker,
        mixture=mixture.compiled(),
        jumps_per_draw=jumps_per_draw,
        jumps_per_local_move=jumps_per_local_move,
        local_step=optimal_step(walker.position.size),
        candidate=np.zeros(walker.position.size),
        log_proposal=mixture.log_density(walker.position[None])[0],
    )


@entry
def _iterate(state: MixtureState, density: LogDensity, rng: Generator, draws: Matrix, out: Matrix) -> None:
    metropolis(jump, state.jumps_per_draw, state, density, rng, draws, out)


@kernel
def jump(state: MixtureState, density: LogDensity, rng: Generator) -> bool:
    draw(state.mixture, rng, state.candidate)
    state.jumps += 1
    log_proposal = log_density(state.mixture, state.candidate)
    threshold = state.walker.value - state.log_proposal + log_proposal - rng.standard_exponential()
    value = evaluate(density, state.candidate, threshold)
    state.largest_log_weight = max(state.largest_log_weight, value - log_proposal)
    accepted = accept(state.walker, state.candidate, value, threshold)
    if accepted:
        state.log_proposal = log_proposal
    if state.jumps % state.jumps_per_local_move == 0:
        _move_locally(state, density, rng)
    return accepted


@kernel
def _move_locally(state: MixtureState, density: LogDensity, rng: Generator) -> None:
    """Take a symmetric step, which frees a chain from a point that the mixture under-weights."""
    walker = state.walker
    size = state.local_step * math.exp(_LOG_LARGEST_STEP - _LOG_STEP_RANGE * rng.random())
    perturb(state.mixture, choose_component(state.mixture, rng), size, walker.position, rng, state.candidate)
    threshold = walker.value - rng.standard_exponential()
    if accept(walker, state.candidate, evaluate(density, state.candidate, threshold), threshold):
        state.log_proposal = log_density(state.mixture, walker.position)
