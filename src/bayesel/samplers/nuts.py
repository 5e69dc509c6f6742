"""The No-U-Turn sampler, with multinomial sampling along the trajectory (Betancourt 2017)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array, whole_number
from bayesel.compiled.algebra import add_scaled, copy, dot, row_of
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import Chain, Geometry, LogDensity, Sampler, Walker, acceptance_probability
from bayesel.samplers.hamiltonian import (
    HamiltonianChain,
    Motion,
    begin_trajectory,
    default_warmup,
    end_trajectory,
    energy_gain,
    new_motion,
)
from bayesel.samplers.leapfrog import Phase, assign, leapfrog, new_phase
from bayesel.samplers.settings import probability


class Tree(Struct):
    walker: Walker
    motion: Motion
    max_depth: int
    backward: Phase
    forward: Phase
    chosen: Phase  # from the subtree being built
    acceptance_total: float = 0.0
    # A stack of finished stretches of the trajectory, each with its first, last and summed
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
        What the step size is tuned for. By default 0.8, or 0.88 for a target far from normal.
    max_depth : int
        A draw takes fewer than ``2 ** max_depth`` steps.
    """

    target_acceptance: float | None = None
    max_depth: int = 10
    uses_gradient: ClassVar[bool] = True

    def __post_init__(self) -> None:
        probability("target_acceptance", self.target_acceptance)
        object.__setattr__(self, "max_depth", whole_number("max_depth", self.max_depth))
        if self.max_depth > 30:
            raise ValueError(f"max_depth must be at most 30, not {self.max_depth}")

    def default_warmup(self, geometry: Geometry) -> int:
        return default_warmup(geometry)

    def chain(self, walker: Walker, geometry: Geometry, rng: Generator) -> Chain:
        dimension = walker.position.size
        firsts, lasts, sums = np.zeros((3, self.max_depth + 2, dimension))
        tree = Tree(
            walker=walker,
            motion=new_motion(walker, geometry, self.target_acceptance),
            max_depth=self.max_depth,
            backward=new_phase(dimension),
            forward=new_phase(dimension),
            chosen=new_phase(dimension),
            firsts=firsts,
            lasts=lasts,
            sums=sums,
        )
        return _NUTSChain(tree, rng)

    def problems(self, chains: list[Chain], statistics: dict[str, Any]) -> list[str]:
        share = np.mean(statistics["depth"] == self.max_depth)
        if share < 0.1:
            return []
        return [
            f"{share:.0%} of trajectories reached the depth limit of {self.max_depth}, so the chains explore "
            "slowly. Reparameterise the model, or raise NUTS(max_depth=...)."
        ]


class _NUTSChain(HamiltonianChain):
    statistics: ClassVar[dict[str, type]] = HamiltonianChain.statistics | {"depth": int}

    def _run(self, density: LogDensity, draws: Array, statistics: Array) -> None:
        _advance(self.state, density, self.rng, draws, statistics)


@entry
def _advance(tree: Tree, density: LogDensity, rng: Generator, draws: Matrix, statistics: Matrix) -> None:
    motion = tree.motion
    for row in range(len(draws)):
        begin_trajectory(motion, density, rng)
        statistics[row, -1] = _grow(tree, density, rng)
        if density.query.failed:
            return
        end_trajectory(motion, tree.walker, tree.acceptance_total / motion.steps, row, draws, statistics)


@kernel
def _grow(tree: Tree, density: LogDensity, rng: Generator) -> int:
    """Double the trajectory until it turns back, move to a point on it, and return its depth."""
    motion = tree.motion
    assign(motion.current, tree.backward)
    assign(motion.current, tree.forward)
    copy(motion.current.momentum, row_of(tree.sums, 0))
    tree.acceptance_total, log_weight = 0.0, 0.0
    for depth in range(tree.max_depth):
        onward = rng.random() < 0.5
        near, far = (tree.forward, tree.backward) if onward else (tree.backward, tree.forward)
        copy(far.momentum, row_of(tree.firsts, 0))
        copy(near.momentum, row_of(tree.lasts, 0))
        step = motion.step.value if onward else -motion.step.value
        new_log_weight = _build_subtree(tree, near, 1 << depth, step, density, rng)
        if new_log_weight == -math.inf:
            return depth
        # Favouring the new half moves the chain further, and keeps detailed balance.
        if rng.random() < acceptance_probability(new_log_weight - log_weight):
            assign(tree.chosen, motion.current)
        log_weight = _log_add(log_weight, new_log_weight)
        if not _join(tree, 0):
            return depth + 1
    return tree.max_depth


@kernel
def _build_subtree(
    tree: Tree, end: Phase, size: int, step: float, density: LogDensity, rng: Generator
) -> float:
    """Extend ``end`` and leave the stretch at level 1. Return its log weight, or minus infinity if void."""
    motion, log_weight, level = tree.motion, -math.inf, 0
    for leaf in range(1, size + 1):
        leapfrog(end, motion.metric, density, step, motion.halfway)
        gain = energy_gain(motion, end)
        if gain == math.inf:
            return -math.inf
        tree.acceptance_total += acceptance_probability(-gain)
        log_weight = _log_add(log_weight, -gain)
        if rng.random() < math.exp(-gain - log_weight):
            assign(end, tree.chosen)
        level += 1
        for stack in (tree.firsts, tree.lasts, tree.sums):
            copy(end.momentum, row_of(stack, level))
        # As in a binary counter, each trailing zero of the leaf's number completes a subtree.
        completed = leaf
        while completed % 2 == 0:
            completed, level = completed // 2, level - 1
            if not _join(tree, level):
                return -math.inf
    return log_weight


@kernel
def _join(tree: Tree, level: int) -> bool:
    """Merge the stretch above ``level`` into it, and return whether the whole is free of U-turns."""
    first, inner_last, old = row_of(tree.firsts, level), row_of(tree.lasts, level), row_of(tree.sums, level)
    above = level + 1
    inner_first, last, new = row_of(tree.firsts, above), row_of(tree.lasts, above), row_of(tree.sums, above)
    # The last two tests span the seam, where a turn could otherwise go unseen.
    is_open = (
        _is_open(first, last, old, new)
        and _is_open(first, inner_first, old, inner_first)
        and _is_open(inner_last, last, inner_last, new)
    )
    add_scaled(1.0, new, old)
    copy(last, inner_last)
    return is_open


@kernel
def _is_open(first: Vector, last: Vector, part: Vector, rest: Vector) -> bool:
    return dot(first, part) + dot(first, rest) > 0.0 and dot(last, part) + dot(last, rest) > 0.0


@kernel
def _log_add(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))
