"""Fits Metropolis within Gibbs to a posterior with too many modes to list, and tests that it crosses them."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode, conditional_widths
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import Initialisation
from bayesel.optimize.modes import leading
from bayesel.optimize.multistart import peaks_of
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.widths import width_along
from bayesel.samplers.coordinate_jumps import CoordinateJumps
from bayesel.samplers.mixture import Mixture
from bayesel.samplers.product import Product
from bayesel.sampling.proposal.fitting import mixture_at
from bayesel.sampling.proposal.mass import Mass
from bayesel.sampling.proposal.population import pilot, product_of, student_of, with_enough_steps
from bayesel.sampling.proposal.tempering import Particles, temper

_PARTICLES, _PILOTS = 256, 64
_KNOWN_PEAKS, _SCALES = 16, 6  # components of each margin of the reference
_WIDER_SHARE = 0.3  # of the reference, for the scales
_POINTS_ON_A_SIDE, _LOG_MASS_RANGE = 60, 20.0
# Proposals from the reference reach the peaks that have too little mass to hold any particle.
_REFERENCE_SHARE = 0.25


def fit_coordinates(
    explorer: Explorer, initialisation: Initialisation, mass: Mass
) -> tuple[CoordinateJumps, Particles] | None:
    """Return None unless chains that start at different modes soon forget which."""
    reference, modes = _reference(explorer, initialisation, mass), mass.modes.by_mass
    if (particles := temper(explorer, reference, _PARTICLES)) is None:
        return None
    heavy = np.array([mode.point for mode in leading(modes)])
    starts = np.vstack([explorer.rng.choice(points, _PILOTS // 2) for points in (heavy, particles.points)])
    points = particles.points
    for _ in range(2):
        sampler = CoordinateJumps(product_of(points, reference, _REFERENCE_SHARE), student_of(points))
        points = np.concatenate(pilot(explorer, sampler, particles.points[:: _PARTICLES // _PILOTS])[0])
    # Jumps among the listed modes would hide that the others cannot be reached, unless there are no others.
    whole = Mixture.join((0.5, sampler.mixture), (0.5, mixture_at(modes)))
    tried = replace(sampler, mixture=whole) if mass.modes.is_complete else sampler
    if (found := with_enough_steps(explorer, tried, starts, costs.MOST_SWEEPS)) is None:
        return None
    return replace(found[0], mixture=whole), Particles(points, particles.log_mass)


def _reference(explorer: Explorer, initialisation: Initialisation, mass: Mass) -> Product:
    """Return a product of the peaks that each parameter is known to have, and of wider and wider ones."""
    modes, dimension = mass.modes.by_mass, initialisation.centre.size
    centres, widths = np.empty((2, dimension, _KNOWN_PEAKS))
    for j in range(dimension):
        spikes = [(spike.place, spike.width) for spike in mass.modes.spikes if spike.axis == j]
        # The search stopped at a cap, perhaps before it had varied this parameter.
        reach = abs(modes[0].point[j] - initialisation.centre[j]) + 3 * initialisation.spread[j]
        (on_axis,) = explorer.step(partial(_peaks_on_axis, modes[0], j, reach))
        of_modes = [(mode.point[j], float(np.linalg.norm(mode.factor[j]))) for mode in modes]
        peaks = _distinct([*spikes, of_modes[0], *on_axis, *of_modes])
        centres[j], widths[j] = np.resize(peaks, (_KNOWN_PEAKS, 2)).T
    heaviest, widest = modes[0].point[:, None], widths.max(axis=1)
    scales = np.geomspace(widest, np.maximum(initialisation.spread, widest), _SCALES, axis=1)
    return Product.of(centres, widths).joined(Product.of(heaviest, scales), _WIDER_SHARE)


def _peaks_on_axis(mode: Mode, j: int, reach: float, evaluator: Evaluator) -> list[Any]:
    """Return the place and width of each peak that has mass, on one axis through a mode."""
    from scipy.optimize import minimize_scalar

    axis, width = np.eye(1, mode.point.size, j)[0], conditional_widths(mode.factor)[j]
    outward = np.geomspace(width, max(reach, 10 * width), _POINTS_ON_A_SIDE)
    offsets, peaks = np.concatenate([-outward[::-1], [0], outward]), []

    def depth(offset: float) -> float:
        return -max(evaluator.value(mode.point + offset * axis), -1e100)

    with evaluator.relaxed():
        for k in peaks_of(evaluator.tolerant_values(mode.point + np.outer(offsets, axis))):
            bounds = offsets[max(k - 1, 0)], offsets[min(k + 1, offsets.size - 1)]
            top = minimize_scalar(depth, bounds=bounds, options={"xatol": 0.1 * width})
            own = width * width_along(evaluator.value, mode.point + top.x * axis, -top.fun, width * axis)
            if 0 < own < math.inf and math.log(own / width) - top.fun + depth(0.0) > -_LOG_MASS_RANGE:
                peaks.append((mode.point[j] + top.x, own))
    return [peaks]


def _distinct(peaks: list[tuple[float, float]]) -> Array:
    """Keep each peak that no earlier one of about its width lies close to."""
    kept: list[tuple[float, float]] = []
    for place, width in peaks:
        if not any(abs(place - other) < 2 * own and own / 3 < width < 3 * own for other, own in kept):
            kept.append((place, width))
    return np.array(kept)
