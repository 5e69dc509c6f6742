"""What HMC and NUTS share: their state, their statistics, and the tuning of the metric."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_scaled, clear, copy, row_of
from bayesel.compiled.jit import kernel
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import Chain, Geometry, LogDensity, Walker, record
from bayesel.samplers.leapfrog import Metric, PhasePoint, capped, energy, new_phase, update_force
from bayesel.samplers.step_size import StepSize, tune

# Above this, a dense metric's products cost more than most gradients.
_MAX_DENSE = 400
_DIVERGENT_ENERGY = 1000.0  # Stan's limit on the energy error
_SHORTEST_WINDOW = 20  # draws; fewer say too little of a covariance


class Dynamics(Struct):
    metric: Metric
    step: StepSize
    tunes_step: bool
    current: PhasePoint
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


def new_dynamics(
    walker: Walker, geometry: Geometry, target_acceptance: float | None, dense: bool = False
) -> Dynamics:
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
    return Dynamics(
        metric=metric,
        step=step,
        tunes_step=True,
        current=current,
        halfway=np.zeros(dimension),
        past_positions=np.zeros((walker.warmup, dimension)),
        past_forces=np.zeros((walker.warmup, dimension)),
    )


@kernel
def begin_trajectory(dynamics: Dynamics, density: LogDensity, rng: Generator) -> None:
    if math.isnan(dynamics.current.value):
        update_force(dynamics.current, dynamics.metric, density)
    for j in range(dynamics.current.momentum.size):
        dynamics.current.momentum[j] = rng.standard_normal()
    dynamics.first_energy = energy(dynamics.current)
    dynamics.steps, dynamics.diverged, dynamics.left_support = 0, False, False


@kernel
def energy_error(dynamics: Dynamics, phase: PhasePoint) -> float:
    """Count a step and return its energy error, which is infinite if the trajectory must stop."""
    dynamics.steps += 1
    error = energy(phase) - dynamics.first_energy
    dynamics.left_support = phase.value == -math.inf
    dynamics.diverged = not dynamics.left_support and not error < _DIVERGENT_ENERGY
    return error if error < _DIVERGENT_ENERGY else math.inf


@kernel
def end_trajectory(state: Any, acceptance: float, row: int, draws: Matrix, statistics: Matrix) -> None:
    dynamics, walker = state.dynamics, state.walker
    current, extra = dynamics.current, row_of(statistics, row)
    copy(current.position, walker.position)
    walker.value = current.value
    extra[2], extra[3], extra[4] = dynamics.step.value, dynamics.steps, energy(current)
    extra[5], extra[6] = dynamics.diverged, dynamics.left_support
    if walker.iteration < len(dynamics.past_positions):
        copy(current.position, row_of(dynamics.past_positions, walker.iteration))
        force = row_of(dynamics.past_forces, walker.iteration)
        clear(force)
        add_scaled(capped(current, dynamics.metric, dynamics.step.value), current.force, force)
    if dynamics.tunes_step and walker.iteration < walker.warmup:
        tune(dynamics.step, acceptance, walker.warmup - walker.iteration - 1, walker.warmup)
    record(walker, acceptance, row, draws, statistics)


class HamiltonianChain(Chain):
    statistics: ClassVar[dict[str, type]] = Chain.statistics | {
        "step_size": float,
        "steps": int,
        "energy": float,
        "diverged": bool,
        "left_support": bool,
    }

    def advance(self, density: LogDensity, draws: Array, statistics: Array) -> None:
        windows = _metric_windows(len(self.state.dynamics.past_positions))
        while len(draws) and not density.query.failed:
            now = self.walker.iteration
            count = min([len(draws), *(end - now for end in windows if end > now)])
            super().advance(density, draws[:count], statistics[:count])
            if self.walker.iteration in windows:
                _refit_metric(self.state.dynamics, slice(windows[now + count], now + count))
            draws, statistics = draws[count:], statistics[count:]


def _metric_windows(warmup: int) -> dict[int, int]:
    """Return each window's start by its end. They double, and leave both ends of warm-up to the step size."""
    windows, first, end = {}, warmup // 15, warmup * 7 // 10
    while end - first >= _SHORTEST_WINDOW:
        start = (first + end) // 2 if end - first >= 2.5 * _SHORTEST_WINDOW else first
        windows[end], end = start, start
    return windows


def _refit_metric(dynamics: Dynamics, window: slice) -> None:
    """Match the spread of positions to the inverse spread of forces.

    For a normal target this is exact from few draws, since the two estimates have the same errors.
    """
    metric, forces = dynamics.metric, dynamics.past_forces[window]
    positions = dynamics.past_positions[window] - dynamics.past_positions[window].mean(axis=0)
    forces = forces - forces.mean(axis=0)
    if metric.root.size:
        metric.root[:] = metric.root @ _dense_correction(np.linalg.solve(metric.root, positions.T).T, forces)
    else:
        spread, precision = (np.square(x).sum(axis=0) + 1 for x in (positions / metric.diagonal, forces))
        metric.diagonal *= (spread / precision) ** 0.25
    dynamics.current.value = math.nan
    # The step size must be free to follow the new metric.
    dynamics.step.reversals = min(dynamics.step.reversals, 4)


def _dense_correction(positions: Array, forces: Array) -> Array:
    """Return a root of the geometric mean of the positions' covariance and the forces' inverse one."""
    covariance = _shrunk_covariance(positions)
    spread = np.linalg.cholesky(covariance)
    values, vectors = np.linalg.eigh(spread.T @ _shrunk_covariance(forces) @ spread)
    root = spread @ vectors * np.maximum(values, 1e-12 * values[-1]) ** -0.25
    # Where the density is flat between bounds, forces say nothing, and the positions decide.
    excess = np.linalg.norm(root, axis=1) / np.sqrt(2 * np.diag(covariance))
    return root / np.maximum(excess, 1.0)[:, None]


def _shrunk_covariance(deviations: Array) -> Array:
    """Return a covariance drawn towards its diagonal, which stays positive if the chain has not moved."""
    count, dimension = deviations.shape
    covariance = deviations.T @ deviations / count
    shrinkage = (1 + dimension / 2) / (1 + dimension / 2 + count)
    return (1 - shrinkage) * covariance + shrinkage * np.diag(np.diag(covariance) + 1e-3)
