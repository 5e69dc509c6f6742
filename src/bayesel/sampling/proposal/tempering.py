"""Tempered sequential Monte Carlo (Del Moral, Doucet and Jasra 2006), which finds mass by its volume.

The particles move from a reference density to the posterior with a relaxed likelihood, which has no hull
for them to fall outside. The last stage reweights them to the posterior itself.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.optimize.explorer import Explorer
from bayesel.posterior.evaluator import Evaluator
from bayesel.samplers.annealed import annealed
from bayesel.samplers.base import LogDensity
from bayesel.samplers.coordinate_jumps import CoordinateJumps
from bayesel.samplers.product import Product
from bayesel.sampling.proposal.population import advanced, product_of, student_of

_EFFECTIVE_SHARE = 0.5  # of the particles, which each stage keeps
_MOST_STAGES = 100
# Each stage sweeps until a coordinate has had about this many moves, up to a limit.
_MOVES_WANTED, _MOST_SWEEPS = 0.7, 4
_REFERENCE_SHARE = 0.15  # of the proposals, so that a peak that has lost its particles can regain them


@dataclass(frozen=True)
class Particles:
    """Equally weighted points of the posterior, and an estimate of its log mass."""

    points: Array
    log_mass: float


def temper(explorer: Explorer, reference: Product, count: int) -> Particles | None:
    """Return the particles, or None if all lose their weight, never arrive, or make a function raise."""
    points, exponent, log_mass = reference.draw(count, explorer.rng), 0.0, 0.0
    for _ in range(_MOST_STAGES):
        is_last, rng = exponent == 1, explorer.rng.spawn(1)[0]
        if not (results := explorer.step(partial(_guarded_stage, reference, points, exponent, rng))):
            return None
        points, exponent, log_mass = results[0], float(results[1]), log_mass + float(results[2])
        if is_last:
            return Particles(points, log_mass)
    return None


def _guarded_stage(
    reference: Product, points: Array, exponent: float, rng: Generator, evaluator: Evaluator
) -> list[Any]:
    try:
        return _stage(reference, points, exponent, rng, evaluator)
    except (ValueError, ArithmeticError):
        return []


def _stage(
    reference: Product, points: Array, exponent: float, rng: Generator, evaluator: Evaluator
) -> list[Any]:
    """Return the next points, their exponent, and the log of their mass over that of the last."""
    with evaluator.relaxed():
        relaxed = evaluator.values(points)
    if exponent == 1:
        points, gain = _resampled(points, evaluator.values(points) - relaxed, rng)
        return [_moved(points, reference, evaluator, evaluator.density, rng), 1.0, gain]
    log_ratios = relaxed - reference.log_density(points)
    later = min(exponent + _increment(log_ratios[log_ratios > -math.inf]), 1.0)
    points, gain = _resampled(points, (later - exponent) * log_ratios, rng)
    with evaluator.relaxed():
        density = annealed(evaluator.density, reference, later)
        return [_moved(points, reference, evaluator, density, rng), later, gain]


def _increment(log_ratios: Array) -> float:
    """Return the largest rise in the exponent that keeps enough particles effective, by bisecting its log."""
    below_best, low, high = log_ratios - log_ratios.max(), -100.0, 0.1
    for _ in range(16):
        middle = 0.5 * (low + high)
        weights = np.exp(math.exp(middle) * below_best)
        is_enough = weights.mean() ** 2 > _EFFECTIVE_SHARE * np.square(weights).mean()
        low, high = (middle, high) if is_enough else (low, middle)
    return math.exp(low)


def _resampled(points: Array, log_weights: Array, rng: Generator) -> tuple[Array, float]:
    """Resample systematically, and also return the log of the mean weight."""
    if not abs(largest := log_weights.max()) < math.inf:
        raise ArithmeticError("no particle has any weight")
    totals = np.cumsum(np.exp(log_weights - largest))
    levels = (np.arange(len(points)) + rng.random()) / len(points) * totals[-1]
    return points[np.searchsorted(totals, levels)], largest + math.log(totals[-1] / len(points))


def _moved(
    points: Array, reference: Product, evaluator: Evaluator, density: LogDensity, rng: Generator
) -> Array:
    sampler, moves = CoordinateJumps(product_of(points, reference, _REFERENCE_SHARE), student_of(points)), 0.0
    for _ in range(_MOST_SWEEPS):
        traces, acceptance = advanced(sampler, evaluator, density, points, 1, rng)
        points, moves = traces[:, 0], moves + acceptance
        if moves > _MOVES_WANTED:
            break
    return points
