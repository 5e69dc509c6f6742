"""The No-U-Turn sampler, with multinomial sampling along the trajectory (Betancourt 2017)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from bayesel.arguments import probability, whole_number
from bayesel.compiled.algebra import add_scaled, copy, dot, row_of
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import Chain, Geometry, LogDensity, Sampler, Walker
from bayesel.samplers.hamiltonian import (
    Dynamics,
    HamiltonianChain,
    begin_trajectory,
    default_warmup,
    end_trajectory,
    energy_error,
    new_dynamics,
)
from bayesel.samplers.leapfrog import PhasePoint, assign, leapfrog, new_phase
from bayesel.samplers.metropolis import acceptance_probability

_LARGEST_DEPTH = 30  # a billion steps for one draw
_SHARE_AT_MAX_DEPTH = 0.1  # A few trajectories that are cut short cost little.


class Tree(Struct):
    walker: Walker
    dynamics: Dynamics
    max_depth: int
    backward: PhasePoint
    forward: PhasePoint
    chosen: PhasePoint  # from the subtree being built
    acceptance_total: float = 0.0
    # A stack of finished subtrees of the trajectory, each with its first, last and summed
    # momentum. Level 0 is the whole tree before the current doubling.
    firsts: Matrix
    lasts: Matrix
    sums: Matrix


@dataclass(frozen=True)
class NUTS(Sampler):
    """The No-U-Turn sampler. Its metric starts from the Laplace approximation, and is tuned in warm-up.

    A step out of the support discards the unfinished subtree, and is not a divergence.

    Parameters
    ----------
    target_acceptance : float, optional
        The acceptance rate that the step size is tuned for. By default it is 0.8, or 0.88 for a target
        that is far from normal.
    max_depth : int
        A draw takes fewer than ``2 ** max_depth`` steps.
    """

    target_acceptance: float | None = None
    max_depth: int = 10
    uses_gradient: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.target_acceptance is not None:
            probability("target_acceptance", self.target_acceptance)
        object.__setattr__(self, "max_depth", whole_number("max_depth", self.max_depth))
        if self.max_depth > _LARGEST_DEPTH:
            raise ValueError(f"max_depth must be at most {_LARGEST_DEPTH}, not {self.max_depth}")

    def default_warmup(self, geometry: Geometry) -> int:
        return default_warmup(geometry)

    def chain(self, walker: Walker, geometry: Geometry, rng: Generator) -> Chain:
        dimension = walker.position.size
        firsts, lasts, sums = np.zeros((3, self.max_depth + 2, dimension))
        tree = Tree(
            walker=walker,
            dynamics=new_dynamics(walker, geometry, self.target_acceptance),
            max_depth=self.max_depth,
            backward=new_phase(dimension),
            forward=new_phase(dimension),
            chosen=new_phase(dimension),
            firsts=firsts,
            lasts=lasts,
            sums=sums,
        )
        return _NUTSChain(_iterate, tree, rng)

    def problems(self, chains: list[Chain], statistics: dict[str, Any]) -> list[str]:
        share = np.mean(statistics["depth"] == self.max_depth)
        if share < _SHARE_AT_MAX_DEPTH:
            return []
        return [
            f"{share:.0%} of trajectories reached the depth limit of {self.max_depth}, so the chains explore "
            "slowly. Reparameterise the model, or raise NUTS(max_depth=...)."
        ]


class _NUTSChain(HamiltonianChain):
    statistics: ClassVar[dict[str, type]] = HamiltonianChain.statistics | {"depth": int}


@entry
def _iterate(tree: Tree, density: LogDensity, rng: Generator, draws: Matrix, out: Matrix) -> None:
    dynamics = tree.dynamics
    for row in range(len(draws)):
        begin_trajectory(dynamics, density, rng)
        out[row, -1] = _grow(tree, density, rng)
        if density.query.failed:
            return
        end_trajectory(tree, tree.acceptance_total / dynamics.steps, row, draws, out)


@kernel
def _grow(tree: Tree, density: LogDensity, rng: Generator) -> int:
    """Double the trajectory until it turns back, move to a point on it, and return its depth."""
    dynamics = tree.dynamics
    assign(dynamics.current, tree.backward)
    assign(dynamics.current, tree.forward)
    copy(dynamics.current.momentum, row_of(tree.sums, 0))
    tree.acceptance_total, log_weight = 0.0, 0.0
    for depth in range(tree.max_depth):
        onward = rng.random() < 0.5
        near, far = (tree.forward, tree.backward) if onward else (tree.backward, tree.forward)
        copy(far.momentum, row_of(tree.firsts, 0))
        copy(near.momentum, row_of(tree.lasts, 0))
        step = dynamics.step.value if onward else -dynamics.step.value
        new_log_weight = _build_subtree(tree, near, 1 << depth, step, density, rng)
        if new_log_weight == -math.inf:
            return depth
        # Favouring the new half moves the chain further, and keeps detailed balance.
        if rng.random() < acceptance_probability(new_log_weight - log_weight):
            assign(tree.chosen, dynamics.current)
        log_weight = np.logaddexp(log_weight, new_log_weight)
        if not _merge(tree, 0):
            return depth + 1
    return tree.max_depth


@kernel
def _build_subtree(
    tree: Tree, end: PhasePoint, size: int, step: float, density: LogDensity, rng: Generator
) -> float:
    """Extend ``end`` and leave the subtree at level 1. Return its log weight: minus infinity if invalid."""
    dynamics, log_weight, level = tree.dynamics, -math.inf, 0
    for leaf in range(1, size + 1):
        leapfrog(end, dynamics.metric, density, step, dynamics.halfway)
        error = energy_error(dynamics, end)
        if error == math.inf:
            return -math.inf
        tree.acceptance_total += acceptance_probability(-error)
        log_weight = np.logaddexp(log_weight, -error)
        if rng.random() < math.exp(-error - log_weight):
            assign(end, tree.chosen)
        level += 1
        for stack in (tree.firsts, tree.lasts, tree.sums):
            copy(end.momentum, row_of(stack, level))
        # As in a binary counter, each trailing zero of the leaf's number completes a subtree.
        completed = leaf
        while completed % 2 == 0:
            completed, level = completed // 2, level - 1
            if not _merge(tree, level):
                return -math.inf
    return log_weight


@kernel
def _merge(tree: Tree, level: int) -> bool:
    """Merge the subtree above ``level`` into it, and return whether the whole is free of U-turns."""
    first, inner_last, old = row_of(tree.firsts, level), row_of(tree.lasts, level), row_of(tree.sums, level)
    above = level + 1
    inner_first, last, new = row_of(tree.firsts, above), row_of(tree.lasts, above), row_of(tree.sums, above)
    # The last two tests span the two subtrees, where a turn could otherwise go unseen.
    continues = (
        _no_u_turn(first, last, old, new)
        and _no_u_turn(first, inner_first, old, inner_first)
        and _no_u_turn(inner_last, last, inner_last, new)
    )
    add_scaled(1.0, new, old)
    copy(last, inner_last)
    return continues


@kernel
def _no_u_turn(first: Vector, last: Vector, part: Vector, rest: Vector) -> bool:
    return dot(first, part) + dot(first, rest) > 0.0 and dot(last, part) + dot(last, rest) > 0.0
