"""Random-walk Metropolis, with a proposal that is given, scaled, or learnt in one of two ways."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array, probability, whole_number
from bayesel.compiled.algebra import add_product, add_scaled, clear, copy, dot, flat, rescale
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import Chain, Geometry, LogDensity, Sampler, Walker, evaluate, lower_triangular
from bayesel.samplers.metropolis import accept, acceptance_probability, metropolis
from bayesel.samplers.settings import as_matrix, cholesky_of, frozen_scale, is_symmetric
from bayesel.samplers.step_size import StepSize, tune

_FIXED, _SCALE, _COVARIANCE, _ROBUST = range(4)
_ADAPTATION_MARGIN = 10.0  # Adaptation needs the acceptance probability only down to exp(-10).
# The first covariance counts as this many draws for each parameter, which keeps it positive definite.
_PRIOR_DRAWS = 20.0
# A step tuned below this (the optimum is 2.38) shows that the first covariance was far too wide.
_SMALLEST_STEP = 0.1


class Walk(Struct):
    walker: Walker
    adaptation: int
    thinning: int
    step: StepSize
    factor: Matrix
    mean: Vector
    updates: int = 0
    noise: Vector
    candidate: Vector


@dataclass(frozen=True)
class RandomWalk(Sampler):
    """Random-walk Metropolis with normal steps.

    Parameters
    ----------
    scale : float, vector or matrix, optional
        A step is ``scale`` times a standard normal vector, so a number or a vector gives standard
        deviations, and a matrix is a square root of the covariance, such as its Cholesky factor.
        By default the shape comes from the curvature at the mode and the size is tuned in warm-up.
    """

    scale: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", frozen_scale("scale", self.scale))
        if np.ndim(self.scale) == 2:
            matrix = np.array(self.scale)
            if is_symmetric(matrix):
                cholesky_of("a symmetric scale", matrix)
            elif np.linalg.matrix_rank(matrix / (np.abs(matrix).max(axis=1)[:, None] + 1e-300)) < len(matrix):
                raise ValueError("scale is a singular matrix, so the walk could not reach every point")

    @property
    def unconstrained(self) -> bool:
        return self.scale is None

    def check_dimension(self, dimension: int) -> None:
        if self.scale is not None:
            as_matrix("scale", self.scale, dimension)

    def default_warmup(self, geometry: Geometry) -> int:
        return 1000

    def chain(self, walker: Walker, geometry: Geometry, rng: Generator) -> Chain:
        if self.scale is None:
            return Chain(_iterate, _new_walk(walker, geometry.factor, _SCALE), rng)
        walk = _new_walk(walker, as_matrix("scale", self.scale, walker.position.size), _FIXED)
        walk.step.value = 1.0
        return Chain(_iterate, walk, rng)


@dataclass(frozen=True)
class AdaptiveMetropolis(Sampler):
    """A random walk whose steps follow the chain's covariance (Haario, Saksman and Tamminen 2001).

    The overall size is tuned too, so that it recovers from a start where every step is rejected.
    It adapts in warm-up; with ``warmup=0`` it adapts throughout, ever more slowly, as published.
    """

    def default_warmup(self, geometry: Geometry) -> int:
        return 1500 + 500 * len(geometry.factor)

    def chain(self, walker: Walker, geometry: Geometry, rng: Generator) -> Chain:
        return Chain(_iterate, _new_walk(walker, geometry.factor, _COVARIANCE), rng)


@dataclass(frozen=True)
class RobustAdaptiveMetropolis(Sampler):
    """A random walk that seeks one acceptance rate in every direction (Vihola 2012).

    It needs no finite variance. It adapts in warm-up; with ``warmup=0`` it adapts throughout, ever
    more slowly, as published.

    Parameters
    ----------
    target_acceptance : float
        The acceptance rate to seek.
    thinning : int
        The number of steps for each draw.
    """

    target_acceptance: float = 0.234
    thinning: int = 1

    def __post_init__(self) -> None:
        probability("target_acceptance", self.target_acceptance)
        object.__setattr__(self, "thinning", whole_number("thinning", self.thinning))

    def default_warmup(self, geometry: Geometry) -> int:
        return math.ceil(AdaptiveMetropolis().default_warmup(geometry) / self.thinning)

    def chain(self, walker: Walker, geometry: Geometry, rng: Generator) -> Chain:
        walk = _new_walk(walker, geometry.factor, _ROBUST)
        walk.step.target_acceptance, walk.thinning = self.target_acceptance, self.thinning
        return Chain(_iterate, walk, rng)


def optimal_step(dimension: int) -> float:
    """Return the best step for a normal target, in standard deviations (Gelman, Roberts and Gilks 1996)."""
    return 2.38 / math.sqrt(dimension)


def _new_walk(walker: Walker, factor: Array, adaptation: int) -> Walk:
    dimension = walker.position.size
    return Walk(
        walker=walker,
        adaptation=adaptation,
        thinning=1,
        # The optimal rate falls from 0.44 in one dimension to 0.234 in many.
        step=StepSize(value=optimal_step(dimension), target_acceptance=0.234 + 0.206 / dimension),
        factor=lower_triangular(factor),
        mean=walker.position.copy(),
        noise=np.zeros(dimension),
        candidate=np.zeros(dimension),
    )


@entry
def _iterate(walk: Walk, density: LogDensity, rng: Generator, draws: Matrix, out: Matrix) -> None:
    metropolis(_transition, walk.thinning, walk, density, rng, draws, out)


@kernel
def _transition(walk: Walk, density: LogDensity, rng: Generator) -> bool:
    walker = walk.walker
    for j in range(walk.noise.size):
        walk.noise[j] = rng.standard_normal()
    copy(walker.position, walk.candidate)
    add_product(walk.step.value, walk.factor, walk.noise, walk.candidate)
    threshold = walker.value - rng.standard_exponential()
    adapts = walk.adaptation != _FIXED and (walker.iteration < walker.warmup or walker.warmup == 0)
    value = evaluate(density, walk.candidate, threshold - _ADAPTATION_MARGIN if adapts else threshold)
    log_ratio = value - walker.value
    accepted = accept(walker, walk.candidate, value, threshold)
    if adapts:
        _adapt(walk, acceptance_probability(log_ratio))
    return accepted


@kernel
def _adapt(walk: Walk, acceptance: float) -> None:
    walker = walk.walker
    walk.updates += 1
    if walk.adaptation == _ROBUST:
        _adapt_robustly(walk, acceptance)
    elif walker.warmup:
        tune(walk.step, acceptance, walker.warmup - walker.iteration - 1, walker.warmup)
    elif walk.adaptation == _COVARIANCE:
        tune(walk.step, acceptance, walk.updates, walker.warmup)
    if walk.adaptation == _COVARIANCE:
        _adapt_covariance(walk)


@kernel
def _adapt_covariance(walk: Walk) -> None:
    gain = 1.0 / (walk.updates + _PRIOR_DRAWS * walk.mean.size)
    deviation = walk.candidate
    copy(walk.walker.position, deviation)
    add_scaled(-1.0, walk.mean, deviation)
    add_scaled(gain, deviation, walk.mean)
    _update_factor(walk.factor, gain, deviation)
    rescale(math.sqrt(1.0 - gain), flat(walk.factor))
    # A first covariance that is far too wide would otherwise outweigh the draws for ever.
    if walk.step.value * math.sqrt(walk.mean.size) < _SMALLEST_STEP and not walk.step.averaged:
        rescale(0.5, flat(walk.factor))
        walk.step.value *= 2.0


@kernel
def _adapt_robustly(walk: Walk, acceptance: float) -> None:
    dimension = walk.noise.size
    gain = min(1.0, dimension * (walk.updates + _PRIOR_DRAWS * dimension) ** (-2 / 3))
    direction = walk.candidate
    clear(direction)
    add_product(1.0 / math.sqrt(dot(walk.noise, walk.noise)), walk.factor, walk.noise, direction)
    _update_factor(walk.factor, gain * (acceptance - walk.step.target_acceptance), direction)


@kernel
def _update_factor(lower: Matrix, weight: float, vector: Vector) -> None:
    """Make a rank-one update of a Cholesky factor, with this ``weight``. It overwrites ``vector``."""
    for j in range(vector.size):
        ratio = vector[j] / lower[j, j]
        growth = math.sqrt(1.0 + weight * ratio * ratio)
        lower[j, j] *= growth
        for i in range(j + 1, vector.size):
            vector[i] -= ratio * lower[i, j]
            lower[i, j] = growth * lower[i, j] + weight * ratio / growth * vector[i]
        weight /= growth * growth
