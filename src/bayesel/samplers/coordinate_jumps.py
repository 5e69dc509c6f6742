"""Metropolis within Gibbs, which proposes each coordinate from an estimate of its margin.

It crosses between modes that differ in one coordinate at a time, however many they are in all.
"""

from dataclasses import dataclass

from numpy.random import Generator

from bayesel.compiled.algebra import add_scaled, copy, dot, row_of
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.struct import Matrix, Struct
from bayesel.samplers.base import Chain, FittedSampler, Geometry, LogDensity, Walker, evaluate
from bayesel.samplers.metropolis import accept, metropolis
from bayesel.samplers.mixture import Mixture, log_density
from bayesel.samplers.mixture_jumps import MixtureState, jump, mixture_state
from bayesel.samplers.product import Margins, Product, draw_margin, log_margin


class CoordinateState(Struct):
    walker: Walker
    whole: MixtureState
    product: Margins
    sweeps_per_draw: int


@dataclass(frozen=True, eq=False)
class CoordinateJumps(FittedSampler):
    """Each sweep over the coordinates ends with a jump from the mixture and a local move, of all at once."""

    product: Product
    mixture: Mixture
    steps: int = 1
    name = "Metropolis within Gibbs with fitted proposals"

    def chain(self, walker: Walker, geometry: Geometry, rng: Generator) -> Chain:
        whole, product = mixture_state(walker, self.mixture, 1, 1), self.product.compiled()
        state = CoordinateState(walker=walker, whole=whole, product=product, sweeps_per_draw=self.steps)
        return Chain(_iterate, state, rng)


@entry
def _iterate(state: CoordinateState, density: LogDensity, rng: Generator, draws: Matrix, out: Matrix) -> None:
    metropolis(_sweep, state.sweeps_per_draw, state, density, rng, draws, out)


@kernel
def _sweep(state: CoordinateState, density: LogDensity, rng: Generator) -> float:
    """Return the share of the coordinates that moved."""
    accepted, position = 0, state.walker.position
    for j in range(position.size):
        accepted += _jump_along(state, j, density, rng)
    state.whole.log_proposal = log_density(state.whole.mixture, position)
    jump(state.whole, density, rng)
    return accepted / position.size


@kernel
def _jump_along(state: CoordinateState, j: int, density: LogDensity, rng: Generator) -> bool:
    walker, product, candidate = state.walker, state.product, state.whole.candidate
    here, there = dot(row_of(product.shear, j), walker.position), draw_margin(product, j, rng)
    copy(walker.position, candidate)
    add_scaled(there - here, row_of(product.moves, j), candidate)
    log_proposal_ratio = log_margin(product, j, there) - log_margin(product, j, here)
    threshold = walker.value + log_proposal_ratio - rng.standard_exponential()
    return accept(walker, candidate, evaluate(density, candidate, threshold), threshold)
