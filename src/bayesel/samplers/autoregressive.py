"""Metropolis-Hastings with an autoregressive proposal, which leaves a fitted mixture invariant.

This is the preconditioned Crank-Nicolson move, with a change of component. It is accepted by importance
weight, as an independent draw is, but changes that weight less. So it serves where the mixture has the
target's rough shape and not its detail: step functions, and hierarchies, in many dimensions.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from bayesel.compiled.algebra import dot, row_of
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import (
    Chain,
    FittedSampler,
    Geometry,
    LogDensity,
    Walker,
    evaluate,
    lower_triangular,
)
from bayesel.samplers.metropolis import accept, metropolis
from bayesel.samplers.mixture import Components, Mixture, choose_component, log_density

# Innovations vary from half to twice the tuned size. Short ones free a chain from a high weight.
_LOG_SIZE_RANGE = 0.7


class AutoregressiveState(Struct):
    walker: Walker
    mixture: Components
    innovation: float
    steps_per_draw: int
    normal: Vector
    candidate: Vector


@dataclass(frozen=True, eq=False)
class Autoregressive(FittedSampler):
    """``innovation`` is the standard deviation of the fresh part of a proposal. At 1 it is all fresh."""

    mixture: Mixture
    innovation: float
    steps: int = 1
    name = "Metropolis-Hastings with a fitted autoregressive proposal"

    def chain(self, walker: Walker, geometry: Geometry, rng: Generator) -> Chain:
        # With triangular roots, the same deviates mean much the same in similar components.
        roots = np.array([lower_triangular(factor) for factor in self.mixture.factors])
        state = AutoregressiveState(
            walker=walker,
            mixture=replace(self.mixture, factors=roots).compiled(),
            innovation=self.innovation,
            steps_per_draw=self.steps,
            normal=np.zeros(walker.position.size),
            candidate=np.zeros(walker.position.size),
        )
        return Chain(_iterate, state, rng)


@entry
def _iterate(
    state: AutoregressiveState, density: LogDensity, rng: Generator, draws: Matrix, out: Matrix
) -> None:
    metropolis(_step, state.steps_per_draw, state, density, rng, draws, out)


@kernel
def _step(state: AutoregressiveState, density: LogDensity, rng: Generator) -> bool:
    walker, mixture, normal = state.walker, state.mixture, state.normal
    log_proposal = log_density(mixture, walker.position)
    old, new = _responsible_component(mixture, log_proposal, rng), choose_component(mixture, rng)
    precision = _normal_deviates(mixture, old, walker.position, rng, normal)
    size = min(state.innovation * math.exp(_LOG_SIZE_RANGE * (2.0 * rng.random() - 1.0)), 1.0)
    for j in range(normal.size):
        normal[j] = math.sqrt(1.0 - size * size) * normal[j] + size * rng.standard_normal()
    if mixture.degrees[new] != mixture.degrees[old]:
        precision = rng.standard_gamma(0.5 * mixture.degrees[new]) / (0.5 * mixture.degrees[new])
    for j in range(normal.size):
        offset = dot(row_of(mixture.factors, new * normal.size + j), normal)
        state.candidate[j] = mixture.centres[new, j] + offset / math.sqrt(precision)
    log_proposal_ratio = log_density(mixture, state.candidate) - log_proposal
    threshold = walker.value + log_proposal_ratio - rng.standard_exponential()
    return accept(walker, state.candidate, evaluate(density, state.candidate, threshold), threshold)


@kernel
def _responsible_component(mixture: Components, log_total: float, rng: Generator) -> int:
    """Draw a component, given the point at which the mixture was last evaluated."""
    share, last = rng.random(), mixture.degrees.size - 1
    for k in range(last):
        share -= math.exp(mixture.log_terms[k] - log_total)
        if share < 0.0:
            return k
    return last


@kernel
def _normal_deviates(mixture: Components, k: int, point: Vector, rng: Generator, out: Vector) -> float:
    """A t is a normal over the root of a gamma precision. Draw that given the point, and store the normal."""
    offset = mixture.scratch
    for j in range(point.size):
        offset[j] = point[j] - mixture.centres[k, j]
    for j in range(point.size):
        out[j] = dot(row_of(mixture.inverses, k * point.size + j), offset)
    degrees = mixture.degrees[k]
    precision = 2.0 * rng.standard_gamma(0.5 * (degrees + point.size)) / (degrees + dot(out, out))
    for j in range(point.size):
        out[j] *= math.sqrt(precision)
    return precision
