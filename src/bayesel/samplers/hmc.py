"""Hamiltonian Monte Carlo with a fixed number of leapfrog steps."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array, whole_number
from bayesel.compiled.algebra import copy, rescale, row_of
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.struct import Matrix, Struct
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
from bayesel.samplers.settings import as_matrix, cholesky_of, frozen_scale

# What tuning counts for leaving the support. Shorter steps cure an energy error, but not that.
_ACCEPTANCE_AT_BOUNDARY = 0.65


class HMCState(Struct):
    walker: Walker
    dynamics: Dynamics
    steps: int
    jitters: bool
    moving: PhasePoint
    # Where these are not empty, iteration k leaves its path in the k-th run of steps + 2 rows.
    traced_positions: Matrix
    traced_momenta: Matrix


@dataclass(frozen=True)
class HMC(Sampler):
    """Hamiltonian Monte Carlo. A trajectory that leaves the support is rejected.

    Parameters
    ----------
    step_size : float or vector, optional
        The leapfrog step, or one for each parameter, in which case ``mass`` is 1 unless it is given. By
        default it is tuned in warm-up, and varied at random so that trajectories cannot fall into a cycle.
    steps : int
        The number of leapfrog steps for each draw.
    mass : float, vector or matrix, optional
        The covariance of the momentum, or its diagonal. By default it is tuned towards the inverse
        of the target's covariance, so that ``step_size`` is in standard deviations.
    """

    step_size: Any = None
    steps: int = 10
    mass: Any = None
    uses_gradient: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "step_size", frozen_scale("step_size", self.step_size, max_dimensions=1))
        object.__setattr__(self, "steps", whole_number("steps", self.steps))
        object.__setattr__(self, "mass", frozen_scale("mass", self.mass))
        if np.ndim(self.mass) == 2:
            cholesky_of("mass", np.array(self.mass))
        if np.ndim(self.step_size) == 1 and self.mass is None:
            object.__setattr__(self, "mass", 1.0)

    @property
    def unconstrained(self) -> bool:
        return self.mass is None

    def check_dimension(self, dimension: int) -> None:
        for name, setting in (("step_size", self.step_size), ("mass", self.mass)):
            if setting is not None:
                as_matrix(name, setting, dimension)

    def default_warmup(self, geometry: Geometry) -> int:
        return 2 * default_warmup(geometry)

    def mass_root(self, dimension: int) -> Array:
        """Return the matrix that takes the integrator's standard momentum to one of covariance ``mass``."""
        return cholesky_of("mass", as_matrix("mass", self.mass, dimension))

    def chain(self, walker: Walker, geometry: Geometry, rng: Generator) -> Chain:
        dimension, empty = walker.position.size, np.zeros((0, 0))
        if self.mass is None:
            dynamics = new_dynamics(walker, geometry, None)
        else:
            root = np.ascontiguousarray(np.linalg.inv(self.mass_root(dimension)).T)
            dynamics = new_dynamics(walker, replace(geometry, factor=root), None, dense=True)
            dynamics.past_positions = dynamics.past_forces = empty
            dynamics.step.value /= np.linalg.norm(np.linalg.solve(geometry.factor, root), 2)
        if self.step_size is not None:
            self._fix_step(dynamics, dimension)
        state = HMCState(
            walker=walker,
            dynamics=dynamics,
            steps=self.steps,
            jitters=self.step_size is None,
            moving=new_phase(dimension),
            traced_positions=empty,
            traced_momenta=empty,
        )
        return HamiltonianChain(_iterate, state, rng)

    def _fix_step(self, dynamics: Dynamics, dimension: int) -> None:
        dynamics.tunes_step, dynamics.step.value = False, np.max(self.step_size)
        if np.ndim(self.step_size):
            dynamics.metric.root[:] = as_matrix("step_size", self.step_size, dimension) @ dynamics.metric.root
            dynamics.metric.root /= dynamics.step.value
        # Settings that the user chose are followed unless the kick is far too large.
        dynamics.metric.largest_kick *= 2


@entry
def _iterate(state: HMCState, density: LogDensity, rng: Generator, draws: Matrix, out: Matrix) -> None:
    dynamics = state.dynamics
    for row in range(len(draws)):
        begin_trajectory(dynamics, density, rng)
        step = dynamics.step.value * (0.4 + 1.2 * rng.random() if state.jitters else 1.0)
        acceptance = acceptance_probability(-_integrate(state, density, step))
        if density.query.failed:
            return
        accepted = rng.random() < acceptance
        if accepted:
            assign(state.moving, dynamics.current)
        for_tuning = _ACCEPTANCE_AT_BOUNDARY if dynamics.left_support else acceptance
        end_trajectory(state, for_tuning, row, draws, out)
        out[row, 1] = accepted


@kernel
def _integrate(state: HMCState, density: LogDensity, step: float) -> float:
    """Move ``moving`` to the proposal, and return the energy error."""
    dynamics, moving = state.dynamics, state.moving
    assign(dynamics.current, moving)
    copy(moving.momentum, dynamics.halfway)
    _trace(state)
    error = 0.0
    for _ in range(state.steps):
        leapfrog(moving, dynamics.metric, density, step, dynamics.halfway)
        error = energy_error(dynamics, moving)
        _trace(state)
        if dynamics.left_support:
            return math.inf
    rescale(-1.0, moving.momentum)
    if state.traced_momenta.size:
        copy(moving.momentum, row_of(state.traced_momenta, _trace_row(state) + 1))
    return error


@kernel
def _trace_row(state: HMCState) -> int:
    return state.walker.iteration * (state.steps + 2) + state.dynamics.steps


@kernel
def _trace(state: HMCState) -> None:
    if state.traced_positions.size:
        copy(state.moving.position, row_of(state.traced_positions, _trace_row(state)))
        copy(state.dynamics.halfway, row_of(state.traced_momenta, _trace_row(state)))
