"""Moves many points at once by a sampler, and fits proposals to where they lie."""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.optimize.explorer import Explorer
from bayesel.posterior.evaluator import Evaluator
from bayesel.samplers.autoregressive import Autoregressive
from bayesel.samplers.base import Geometry, LogDensity, Sampler, Walker, lower_triangular
from bayesel.samplers.coordinate_jumps import CoordinateJumps
from bayesel.samplers.mixture import Mixture
from bayesel.samplers.product import Product

Repeated = TypeVar("Repeated", Autoregressive, CoordinateJumps)

_KERNELS = 24  # for each margin, at evenly spaced quantiles
# A coordinate whose entropy is this far below a normal's has peaks, which a shear would blur.
_PEAKED_NEGENTROPY = 0.35
_ENTROPY_OF_TAILS = 0.1  # what a normal loses without its outer hundredths
# A coefficient of the shear must be this many standard errors from zero, since noise in it costs acceptance.
_SIGNIFICANT = 2.5
# Draws with this lag-one autocorrelation have an effective size of about half their number.
_WANTED_CORRELATION, _TOLERATED_CORRELATION = 0.3, 0.4
_PILOT_DRAWS = 8
_MOST_GROWTH = 4  # of the steps between trials, and so how far off a trial's forecast may be


def advanced(
    sampler: Sampler, evaluator: Evaluator, density: LogDensity, points: Array, draws: int, rng: Generator
) -> tuple[Array, float]:
    """Return some draws from each point, shaped (point, draw, coordinate), and the acceptance rate."""
    walker = Walker(position=points[0].copy(), warmup=0)
    chain = sampler.chain(walker, Geometry(np.eye(points.shape[1])), rng)
    traces, statistics = np.empty((len(points), draws, points.shape[1])), np.zeros((len(points), draws, 2))
    for point, trace, own in zip(points, traces, statistics, strict=True):
        walker.position[:], walker.value = point, math.nan
        chain.advance(density, trace, own)
        evaluator.raise_failure()
    return traces, float(statistics[:, :, 1].mean())


def pilot(explorer: Explorer, sampler: Sampler, points: Array) -> tuple[Array, float]:
    """Run short chains on the explorer's target, as `advanced` does, with the points as their first draws."""
    parts = []
    for some in explorer.batches(points, _PILOT_DRAWS * points.shape[1]):
        rng = explorer.rng.spawn(1)[0]
        parts.append(explorer.step(lambda at: advanced(sampler, at, at.density, some, _PILOT_DRAWS, rng)))  # noqa: B023
    traces, rates = zip(*parts, strict=True)
    return np.hstack([points[:, None], np.vstack(traces)]), float(np.mean(rates))


def autocorrelation(traces: Array) -> float:
    """Return the largest lag-one autocorrelation of a coordinate. Chains that stay apart give one."""
    deviations = traces - traces.mean(axis=(0, 1))
    squared_steps = np.square(np.diff(traces, axis=1)).mean(axis=(0, 1))
    return float(1 - (0.5 * squared_steps / (np.square(deviations).mean(axis=(0, 1)) + 1e-300)).min())


def with_enough_steps(
    explorer: Explorer, sampler: Repeated, points: Array, most_steps: int
) -> tuple[Repeated, Array] | None:
    """Return the sampler with enough steps to a draw, and the points after its trials, or else None."""
    while sampler.steps <= most_steps:
        traces, _ = pilot(explorer, sampler, points)
        points, correlation = traces[:, -1], autocorrelation(traces)
        if correlation < _TOLERATED_CORRELATION:
            return sampler, points
        growth = math.log(_WANTED_CORRELATION) / math.log(min(correlation, 1 - 1e-9))
        if sampler.steps * growth > _MOST_GROWTH * most_steps:
            break
        sampler = replace(sampler, steps=math.ceil(sampler.steps * min(growth, _MOST_GROWTH)))
    return None


def student_of(points: Array) -> Mixture:
    """Return one Student t with the points' mean and covariance."""
    centre, (count, dimension) = points.mean(axis=0), points.shape
    # Repeated points would leave the covariance singular.
    ridge = np.diag(1e-6 * points.std(axis=0) + 1e-13 * np.abs(centre) + 1e-100)
    factor = lower_triangular(np.hstack([(points - centre).T / math.sqrt(count), ridge]))
    return Mixture(np.ones(1), centre[None], factor[None], np.array([8.0 + 2 * dimension]))


def product_of(points: Array, defensive: Product, defensive_share: float) -> Product:
    """Return kernel estimates of the points' margins, with a share of another product's where it fits."""
    shear = _shear(points)
    centres, widths = _kernels(points @ shear.T)
    fitted = replace(Product.of(centres, widths), shear=shear)
    # A sheared coordinate is the parameter less what the others predict, which is about a constant.
    shifts = (shear - np.eye(len(shear))) @ np.median(points, axis=0)
    return fitted.joined(replace(defensive, centres=defensive.centres + shifts[:, None]), defensive_share)


def _kernels(points: Array) -> tuple[Array, Array]:
    """Return centres at the quantiles of each column, each as wide as it is far from its nearer neighbour."""
    levels = (np.arange(_KERNELS) + 0.5) / _KERNELS
    centres = np.quantile(points, levels, axis=0, method="nearest").T
    gaps = np.diff(centres, prepend=-math.inf, append=math.inf)
    gaps[gaps == 0] = math.inf
    widths = np.minimum(gaps[:, :-1], gaps[:, 1:])
    fallback = points.std(axis=0)[:, None] + 1e-13 * np.abs(centres) + 1e-100
    return centres, np.where(np.isfinite(widths), widths, fallback)


def _shear(points: Array) -> Array:
    """Regress each coordinate that is about normal on the peaked ones, and on the normal ones before it."""
    spreads = points.std(axis=0) + 1e-100
    standard, shear = (points - points.mean(axis=0)) / spreads, np.eye(points.shape[1])
    gaps = np.diff(np.quantile(standard, np.linspace(0.01, 0.99, _KERNELS + 1), axis=0), axis=0)
    entropies = np.log(_KERNELS * gaps + 1e-300).mean(axis=0)
    is_predictor = 0.5 * math.log(2 * math.pi * math.e) - _ENTROPY_OF_TAILS - entropies > _PEAKED_NEGENTROPY
    for j in np.flatnonzero(~is_predictor):
        if (used := np.flatnonzero(is_predictor)).size:
            inverse = np.linalg.pinv(standard[:, used])
            slopes = inverse @ standard[:, j]
            errors = (standard[:, j] - standard[:, used] @ slopes).std() * np.linalg.norm(inverse, axis=1)
            shear[j, used] = -np.where(np.abs(slopes) > _SIGNIFICANT * errors, slopes, 0.0)
        is_predictor[j] = True
    return spreads[:, None] * shear / spreads
