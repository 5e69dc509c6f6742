"""Metropolis-Hastings with proposals that do not depend on where the chain is."""

import inspect
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array, real_array
from bayesel.compiled.algebra import copy, row_of
from bayesel.compiled.jit import entry
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import Chain, Geometry, LogDensity, Sampler, Walker, evaluate, record

# Proposals come in batches of a fixed size, so that the draws do not depend on how a run is sliced.
_BATCH_ENTRIES = 8192


class Proposal:
    """A user's distribution, seen as one on points of a given dimension."""

    def __init__(self, distribution: Any, dimension: int | None = None) -> None:
        self._distribution = distribution
        pair = real_array("the proposal's draws", self._rvs(1, np.random.default_rng(0)))
        self.dimension = dimension or pair.size
        # A distribution on numbers serves for each coordinate, as does SciPy's with vector parameters.
        self._by_coordinate = pair.size == 1 < self.dimension or np.size(distribution.logpdf(pair)) > 1
        if pair.size not in (1, self.dimension):
            raise ValueError(f"the proposal has {pair.size} dimensions, but there are {dimension} parameters")
        self._is_scalar = pair.size == 1 and pair.ndim < 2

    def _rvs(self, count: Any, rng: Generator) -> Any:
        if count == 1 and hasattr(self._distribution, "dist"):
            count = None
        return self._distribution.rvs(size=count, random_state=rng)

    def draw(self, count: int, rng: Generator) -> Array:
        """Return ``count`` points, one a row."""
        size: Any = count
        if self._by_coordinate:
            size = count * self.dimension if self._is_scalar else (count, self.dimension)
        points = real_array("the proposal's draws", self._rvs(size, rng))
        if points.size != count * self.dimension:
            raise ValueError(f"the proposal's rvs(size={size}) returned shape {points.shape}")
        return np.ascontiguousarray(points.reshape(count, self.dimension))

    def log_density(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            values = self._distribution.logpdf(points.ravel() if self._is_scalar else points)
        values = real_array("the proposal's logpdf", values)
        if values.size != (points.size if self._by_coordinate else len(points)):
            raise ValueError(
                f"the proposal's logpdf must give a value for each of {len(points)} points, "
                f"but returned shape {values.shape}"
            )
        return values.reshape(len(points), -1).sum(axis=1)


@dataclass(frozen=True)
class Independence(Sampler):
    """Independence Metropolis-Hastings.

    Parameters
    ----------
    proposal : frozen SciPy distribution, or similar
        It needs ``rvs(size=, random_state=)`` and a ``logpdf`` that takes many points at once. One
        on numbers is used for each coordinate. Its tails must be at least as heavy as the target's.
    """

    proposal: Any

    def __post_init__(self) -> None:
        for method in ("rvs", "logpdf"):
            if not callable(getattr(self.proposal, method, None)):
                raise TypeError(
                    "proposal must be a continuous distribution with rvs and logpdf, such as "
                    f"stats.t(3), but {type(self.proposal).__name__} has no {method}"
                )
        try:
            inspect.signature(self.proposal.rvs).bind(size=1, random_state=None)
        except TypeError:
            raise TypeError("the proposal's rvs must take size and random_state, as SciPy's does") from None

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
        return _IndependenceChain(walker, Proposal(self.proposal, walker.position.size), rng)


class Jumps(Struct):
    walker: Walker
    log_proposal: float  # at the walker
    candidates: Matrix
    log_proposals: Vector
    thresholds: Vector
    used: int


class _IndependenceChain(Chain):
    def __init__(self, walker: Walker, proposal: Proposal, rng: Generator) -> None:
        self._proposal = proposal
        log_proposal = proposal.log_density(walker.position[None])[0]
        if not log_proposal > -math.inf:
            raise ValueError(
                f"the proposal has no density at the start {walker.position}, so the chain could never "
                "leave it. The proposal must cover the whole support of the target"
            )
        size = max(_BATCH_ENTRIES // proposal.dimension, 256)
        jumps = Jumps(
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

    def _refill(self, jumps: Jumps, size: int) -> None:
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
def _advance(jumps: Jumps, density: LogDensity, draws: Matrix, statistics: Matrix) -> None:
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
        record(walker, float(accepted), row, draws, statistics)
