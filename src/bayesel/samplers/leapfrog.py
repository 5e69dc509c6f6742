"""The leapfrog integrator, in coordinates where the momentum is standard normal."""

import math

import numpy as np

from bayesel.compiled.algebra import add_product, add_scaled, copy, dot, transposed_product
from bayesel.compiled.jit import kernel
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.samplers.base import LogDensity, differentiate


class Metric(Struct):
    """Velocity is ``root @ momentum``, or ``diagonal * momentum`` when ``root`` is empty."""

    root: Matrix
    diagonal: Vector
    # The most that one step may change the momentum. Near the hull's edge the gradient blows up,
    # and would throw every trajectory out. Leapfrog is exact under any force that depends on
    # position alone, so capping it changes the proposals and not the posterior.
    largest_kick: float


class PhasePoint(Struct):
    position: Vector
    momentum: Vector
    force: Vector
    value: float = math.nan


def new_phase(dimension: int) -> PhasePoint:
    return PhasePoint(position=np.zeros(dimension), momentum=np.zeros(dimension), force=np.zeros(dimension))


@kernel
def assign(source: PhasePoint, out: PhasePoint) -> None:
    copy(source.position, out.position)
    copy(source.momentum, out.momentum)
    copy(source.force, out.force)
    out.value = source.value


@kernel
def energy(phase: PhasePoint) -> float:
    return 0.5 * dot(phase.momentum, phase.momentum) - phase.value


@kernel
def update_force(phase: PhasePoint, metric: Metric, density: LogDensity) -> None:
    """Evaluate the density and the force at the phase's position."""
    phase.value = differentiate(density, phase.position)
    gradient, force = density.query.gradient, phase.force
    if metric.root.size:
        transposed_product(metric.root, gradient, force)
    else:
        for j in range(force.size):
            force[j] = metric.diagonal[j] * gradient[j]
    if not dot(force, force) < math.inf:
        for j in range(force.size):
            force[j] = 0.0


@kernel
def capped(phase: PhasePoint, metric: Metric, step: float) -> float:
    """Return the part of the force that a step of this size may use."""
    kick_size = abs(step) * math.sqrt(dot(phase.force, phase.force))
    return metric.largest_kick / kick_size if kick_size > metric.largest_kick else 1.0


@kernel
def half_kick(phase: PhasePoint, metric: Metric, step: float) -> None:
    add_scaled(0.5 * step * capped(phase, metric, step), phase.force, phase.momentum)


@kernel
def drift(phase: PhasePoint, metric: Metric, step: float) -> None:
    if metric.root.size:
        add_product(step, metric.root, phase.momentum, phase.position)
    else:
        for j in range(phase.position.size):
            phase.position[j] += step * metric.diagonal[j] * phase.momentum[j]


@kernel
def leapfrog(phase: PhasePoint, metric: Metric, density: LogDensity, step: float, halfway: Vector) -> None:
    """Take one step, and leave the momentum that made the move in ``halfway``."""
    half_kick(phase, metric, step)
    copy(phase.momentum, halfway)
    drift(phase, metric, step)
    update_force(phase, metric, density)
    if phase.value > -math.inf:
        half_kick(phase, metric, step)
