"""Where to look for a first point of the support."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.optimize.root_finding import bisected_root, newton_root
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.target import Target

# With no quantiles to go by, the region reaches this many times the size of the start.
_GUESSED_SPREAD = 100.0
# A normal's mass, for each factor of e in distance, is within this range of its most up to about 2.5 sd.
_LOG_MASS_RANGE = 4.0
_DISTANCES = 2.5 ** -np.arange(-1.0, 24.0)


def prior_region(target: Target, evaluator: Evaluator | None = None) -> tuple[Array, Array]:
    """Return a centre and a spread for starts, in the coordinates of ``evaluator`` if one is given."""
    guess = _GUESSED_SPREAD * np.maximum(np.abs(target.initial), 1.0)
    if (quantiles := target.prior.quantiles) is None:
        return target.initial.copy(), guess
    below, centre, above = evaluator.to_free(quantiles) if evaluator else quantiles
    spread = np.where(np.isfinite(above - below), 0.5 * (above - below), guess)
    return np.nan_to_num(centre, posinf=0, neginf=0), spread


def extent(density: Evaluator, point: Array, longest: Array) -> Array:
    """Return how far along each axis a density has mass, in the units of a normal's standard deviation.

    Unlike a width from the curvature, this is that of the slab when the point is on a spike.
    """
    extents = longest.copy()
    for j, axis in enumerate(np.diag(longest)):
        sides = [density.tolerant_values(point + np.outer(sign * _DISTANCES, axis)) for sign in (-1, 1)]
        log_masses = np.maximum(*sides) + np.log(_DISTANCES)
        extents[j] *= _DISTANCES[np.argmax(log_masses >= log_masses.max() - _LOG_MASS_RANGE)] / _DISTANCES[0]
    return extents


def trial_starts(
    target: Target, evaluator: Evaluator, initial: Array, centre: Array, spread: Array, rng: Generator
) -> Iterator[Array]:
    """Yield ever more laborious starts, without end, in the coordinates of ``evaluator``."""
    yield from (initial, centre)
    if isinstance(target, MomentTarget):
        natural = target.evaluator() if evaluator.is_transformed else evaluator
        # A wide spread on a log scale would overflow.
        theta, moved = evaluator.to_parameters(np.array([initial, initial + np.minimum(spread, 1e6)]))
        for solve in (newton_root, bisected_root):
            root = evaluator.to_free(solve(natural, theta, np.minimum(moved - theta, 1e3 * spread)))
            yield np.where(np.isfinite(root), root, initial)
    while True:
        yield initial + 10 ** rng.uniform(-4, 1) * spread * rng.standard_normal(initial.size)
        yield centre + spread * rng.standard_normal(initial.size)
