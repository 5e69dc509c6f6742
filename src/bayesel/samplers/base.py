"""What every sampler is given, and what it must provide."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.compiled.algebra import copy, row_of
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import Routine, run
from bayesel.compiled.struct import Matrix, Struct, Vector


class Query(Struct):
    """A point, and what the density says of it. ``value`` is finite or minus infinity, never NaN."""

    position: Vector
    wants_gradient: bool = False
    floor: float = -math.inf  # a value below this may be given as minus infinity, which is quicker
    value: float = 0.0
    gradient: Vector
    failed: bool = False  # the user's function raised, so the chain must stop


class LogDensity(Struct):
    query: Query
    evaluate: Routine


@kernel
def evaluate(density: LogDensity, position: Vector, floor: float) -> float:
    """Return the log density, or perhaps minus infinity if it is below ``floor``."""
    query = density.query
    copy(position, query.position)
    query.wants_gradient, query.floor = False, floor
    run(density.evaluate)
    return query.value


@kernel
def differentiate(density: LogDensity, position: Vector) -> float:
    """Return the log density, and leave its gradient in ``density.query.gradient``."""
    query = density.query
    copy(position, query.position)
    query.wants_gradient, query.floor = True, -math.inf
    run(density.evaluate)
    return query.value


@dataclass(frozen=True)
class Geometry:
    """What is known of a target before warm-up: its covariance is roughly ``factor @ factor.T``."""

    factor: Array
    near_normal: bool = False
    has_edge: bool = False  # the gradient blows up at the boundary of the support


class Walker(Struct):
    """Where a chain is."""

    position: Vector
    value: float = math.nan  # NaN until the first evaluation
    iteration: int = 0
    warmup: int


@kernel
def record(walker: Walker, acceptance: float, row: int, draws: Matrix, statistics: Matrix) -> None:
    """End an iteration."""
    copy(walker.position, row_of(draws, row))
    statistics[row, 0], statistics[row, 1] = walker.value, acceptance
    walker.iteration += 1


class Chain:
    """One chain. All that changes lives in ``state`` and ``rng``, so those two can resume it."""

    statistics: ClassVar[dict[str, type]] = {"log_density": float, "acceptance": float}

    def __init__(self, iterate: Callable[..., None], state: Any, rng: Generator) -> None:
        self._iterate, self.state, self.rng = iterate, state, rng

    @property
    def walker(self) -> Walker:
        return self.state.walker

    def advance(self, density: LogDensity, draws: Array, statistics: Array) -> None:
        """Make one iteration for each row of the outputs. How a run is sliced must not change it."""
        self._iterate(self.state, density, self.rng, draws, statistics)


class Sampler(ABC):
    """Immutable settings of a Markov transition."""

    uses_gradient: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def unconstrained(self) -> bool:
        """Whether bounded parameters may be mapped to the real line: not if settings are in their units."""
        return True

    @abstractmethod
    def default_warmup(self, geometry: Geometry) -> int: ...

    @abstractmethod
    def chain(self, walker: Walker, geometry: Geometry, rng: Generator) -> Chain: ...

    def identity(self) -> str:
        """Return text that differs between samplers that would give different draws."""
        return repr(self)

    def check_dimension(self, dimension: int) -> None:  # noqa: B027
        """Refuse a target that the settings do not fit."""

    def problems(self, chains: list[Chain], statistics: dict[str, Any]) -> list[str]:
        """Return what only this sampler can know to be wrong with a run."""
        return []


class FittedSampler(Sampler):
    """One that the default fits to its target. Its chains start in the posterior, and tune nothing."""

    name = "independence Metropolis-Hastings with a fitted proposal"

    def default_warmup(self, geometry: Geometry) -> int:
        return 20


def lower_triangular(factor: Array) -> Array:
    """Return the Cholesky factor of ``factor @ factor.T``, without forming that product."""
    upper = np.asarray(np.linalg.qr(factor.T, mode="r"))
    return np.ascontiguousarray(upper.T * np.sign(np.diag(upper)))
