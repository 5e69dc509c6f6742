"""Where to look for a first point of the support."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, product

import numpy as np
from numpy.random import Generator

from bayesel import costs
from bayesel.arguments import Array
from bayesel.optimize.root_finding import bisected_root, newton_root
from bayesel.optimize.scoring import scored_root
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.target import Target

# With no quantiles to go by, the region reaches this many times the size of the start.
_GUESSED_SPREAD = 100.0
# A normal's mass, for each factor of e in distance, is within this range of its most up to about 2.5 sd.
_LOG_MASS_RANGE = 4.0
_DISTANCES = 2.5 ** -np.arange(-1.0, 24.0)
_SCORING_STARTS = 10, 3  # for a cheap model and for a dear one
_ORDERS_OF_MAGNITUDE = 4
# What a user's function raises when it leaves its domain.
OUT_OF_DOMAIN = (ValueError, ArithmeticError)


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
    target: Target, evaluator: Evaluator, initial: Array, centre: Array, spread: Array
) -> Iterator[Array]:
    """Yield ever more laborious starts, in the coordinates of ``evaluator``. They need no seed."""
    yield from (initial, centre)
    if not isinstance(target, MomentTarget):
        return
    natural = target.evaluator() if evaluator.is_transformed else evaluator
    # A wide spread on a log scale would overflow.
    theta, moved = evaluator.to_parameters(np.array([initial, initial + np.minimum(spread, 1e6)]))
    scale = np.minimum(moved - theta, 1e3 * spread)
    roots = (solve(natural, theta, scale) for solve in (newton_root, bisected_root))
    for root in map(evaluator.to_free, chain(roots, _scored_roots(target, natural, theta))):
        yield np.where(np.isfinite(root), root, initial)


def random_starts(
    initial: Array, centre: Array, spread: Array, pairs: int, rng: Generator
) -> Iterator[Array]:
    for _ in range(pairs):
        yield initial + 10 ** rng.uniform(-4, 1) * spread * rng.standard_normal(initial.size)
        yield centre + spread * rng.standard_normal(initial.size)


def may_have_false_roots(model: MomentTarget) -> bool:
    """Say whether the moments could be a criterion's gradient, which is small in many places."""
    source = model.source
    return (
        model.moment_count == len(model.names) and source.is_smooth is not False and not source.has_one_root
    )


def _scored_roots(model: MomentTarget, natural: Evaluator, initial: Array) -> Iterator[Array]:
    """Yield the roots that lie uphill or downhill of some starts, if the moments are a gradient."""
    if not may_have_false_roots(model):
        return
    (centre, spread), rng = prior_region(model), np.random.default_rng(0)
    shape = _SCORING_STARTS[model.work >= costs.DEAR_WORK], initial.size
    # Under a wide prior a rate or a scale can be orders of magnitude nearer to zero, or to its bound.
    origin = np.clip(0.0, *natural.bounds)
    sizes = np.abs(rng.standard_normal(shape)) * 10 ** rng.uniform(-_ORDERS_OF_MAGNITUDE, 0, shape)
    shrunk = origin + sizes * np.where(centre < origin, -1, 1) * np.maximum(np.abs(centre - origin), spread)
    for start, sign in product((initial, centre, *shrunk), (1, -1)):
        with suppress(*OUT_OF_DOMAIN):
            if (root := scored_root(natural, start, spread, sign)) is not None:
                yield root
