"""What HMC and NUTS share: their state, their statistics, and the tuning of the metric."""

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_scaled, clear, copy, row_of
from bayesel.compiled.jit import kernel
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import Chain, Geometry, LogDensity, Walker, record
from bayesel.samplers.leapfrog import (
    DIVERGENT_ENERGY,
    Metric,
    Phase,
    capped,
    energy,
    measure,
    new_phase,
    refresh_momentum,
)
from bayesel.samplers.step_size import StepSize, tune

# Above this, a dense metric's products cost more than most gradients.
_MAX_DENSE = 400


class Motion(Struct):
    metric: Metric
    step: StepSize
    tunes_step: bool
    current: Phase
    halfway: Vector
    # Warm-up positions and forces, from which the metric is estimated.
    past_positions: Matrix
    past_forces: Matrix
    # Of the latest trajectory.
    first_energy: float = 0.0
    steps: int = 0
    diverged: bool = False
    left_support: bool = False


def default_warmup(geometry: Geometry) -> int:
    return 150 if geometry.near_normal else 700


def new_motion(
    walker: Walker, geometry: Geometry, target_acceptance: float | None, dense: bool = False
) -> Motion:
    """Return a state that starts from the Laplace approximation, and tunes everything."""
    dimension = walker.position.size
    metric = Metric(
        root=geometry.factor.copy() if dense or dimension <= _MAX_DENSE else np.zeros((0, 0)),
        diagonal=np.linalg.norm(geometry.factor, axis=1),
        largest_kick=2 + 2 * dimension**0.25 if geometry.has_edge else math.inf,
    )
    step = StepSize(
        value=dimension**-0.25, target_acceptance=target_acceptance or (0.8 if geometry.near_normal else 0.88)
    )
    current = new_phase(dimension)
    current.position[:] = walker.position
    return Motion(
        metric=metric,
        step=step,
        tunes_step=True,
        current=current,
        halfway=np.zeros(dimension),
        past_positions=np.zeros((walker.warmup, dimension)),
        past_forces=np.zeros((walker.warmup, dimension)),
    )


@kernel
def begin_trajectory(motion: Motion, density: LogDensity, rng: Generator) -> None:
    if math.isnan(motion.current.value):
        measure(motion.current, motion.metric, density)
    refresh_momentum(motion.current, rng)
    motion.first_energy = energy(motion.current)
    motion.steps, motion.diverged, motion.left_support = 0, False, False


@kernel
def energy_gain(motion: Motion, phase: Phase) -> float:
    """Count a step and return its energy error, which is infinite if the trajectory must stop."""
    motion.steps += 1
    gain = energy(phase) - motion.first_energy
    motion.left_support = phase.value == -math.inf
    motion.diverged = not motion.left_support and not gain < DIVERGENT_ENERGY
    return gain if gain < DIVERGENT_ENERGY else math.inf


@kernel
def end_trajectory(
    motion: Motion, walker: Walker, chance: float, row: int, draws: Matrix, statistics: Matrix
) -> None:
    current, extra = motion.current, row_of(statistics, row)
    copy(current.position, walker.position)
    walker.value = current.value
    extra[2], extra[3], extra[4] = motion.step.value, motion.steps, energy(current)
    extra[5], extra[6] = motion.diverged, motion.left_support
    if walker.iteration < len(motion.past_positions):
        copy(current.position, row_of(motion.past_positions, walker.iteration))
        force = row_of(motion.past_forces, walker.iteration)
        clear(force)
        add_scaled(capped(current, motion.metric, motion.step.value), current.force, force)
    if motion.tunes_step and walker.iteration < walker.warmup:
        tune(motion.step, chance, walker.warmup - walker.iteration - 1, walker.warmup)
    record(walker, chance, row, draws, statistics)


class HamiltonianChain(Chain):
    statistics: ClassVar[dict[str, type]] = Chain.statistics | {
        "step_size": float,
        "steps": int,
        "energy": float,
        "diverged": bool,
        "left_support": bool,
    }

    def __init__(self, state: Any, rng: Generator) -> None:
        super().__init__(state, rng)
        self._windows = _metric_windows(len(state.motion.past_positions))

    @abstractmethod
    def _run(self, density: LogDensity, draws: Array, statistics: Array) -> None: ...

    def advance(self, density: LogDensity, draws: Array, statistics: Array) -> None:
        while len(draws) and not density.query.failed:
            now = self.walker.iteration
            count = min([len(draws), *(end - now for end in self._windows if end > now)])
            self._run(density, draws[:count], statistics[:count])
            if self.walker.iteration in self._windows:
                _refit_metric(self.state.motion, slice(self._windows[now + count], now + count))
            draws, statistics = draws[count:], statistics[count:]


def _metric_windows(warmup: int) -> dict[int, int]:
    """Return each window's start by its end. They double, and leave both ends of warm-up to the step size."""
    windows, first, end = {}, warmup // 15, warmup * 7 // 10
    while end - first >= 20:
        start = (first + end) // 2 if end - first >= 50 else first
        windows[end], end = start, start
    return windows


def _refit_metric(motion: Motion, window: slice) -> None:
    """Match the spread of positions to the inverse spread of forces.

    For a normal target this is exact from few draws, since the two estimates err in step.
    """
    metric, forces = motion.metric, motion.past_forces[window]
    positions = motion.past_positions[window] - motion.past_positions[window].mean(axis=0)
    forces = forces - forces.mean(axis=0)
    if metric.root.size:
        metric.root[:] = metric.root @ _dense_correction(np.linalg.solve(metric.root, positions.T).T, forces)
    else:
        spread, stiffness = (np.square(x).sum(axis=0) + 1 for x in (positions / metric.diagonal, forces))
        metric.diagonal *= (spread / stiffness) ** 0.25
    motion.current.value = math.nan
    motion.step.reversals = min(motion.step.reversals, 4)


def _dense_correction(positions: Array, forces: Array) -> Array:
    """Return a root of the geometric mean of the positions' covariance and the forces' inverse one."""
    covariance = _shrunk_covariance(positions)
    spread = np.linalg.cholesky(covariance)
    values, vectors = np.linalg.eigh(spread.T @ _shrunk_covariance(forces) @ spread)
    root = spread @ vectors * np.maximum(values, 1e-12 * values[-1]) ** -0.25
    # Where the density is flat between walls, forces say nothing, and the positions decide.
    excess = np.linalg.norm(root, axis=1) / np.sqrt(2 * np.diag(covariance))
    return root / np.maximum(excess, 1.0)[:, None]


def _shrunk_covariance(deviations: Array) -> Array:
    """Return a covariance drawn towards its diagonal, which stays positive if the chain has not moved."""
    count, dimension = deviations.shape
    covariance = deviations.T @ deviations / count
    anchor = (1 + dimension / 2) / (1 + dimension / 2 + count)
    return (1 - anchor) * covariance + anchor * np.diag(np.diag(covariance) + 1e-3)
