"""Kolmogorov-Smirnov distance and test for one parameter, from draws shaped (chain, draw)."""

from typing import Any, NamedTuple

import numpy as np

from bayesel.arguments import Array, real_array
from bayesel.results.diagnostics.mixing import Mixing, ranks

ROUNDING = 1e-7  # of a CDF that is computed in single precision
GRID_POINTS = 512  # ranks at which resampled CDFs are compared
FEWEST_BLOCKS, MOST_BLOCKS = 8, 200  # Fewer give no usable spread, and more only cost time.
TIMES_PER_BLOCK = 30  # autocorrelation times, which make blocks nearly independent
RESAMPLES = 999  # for p-values down to 0.001


class KSResult(NamedTuple):
    """The largest gap between the draws' CDF and the given one, and its p-value."""

    statistic: float
    p_value: float


def distance(chains: Array, cdf: Any) -> float:
    """Return the largest gap between the CDF of the pooled draws and ``cdf``."""
    points, counts = np.unique(chains, return_counts=True)
    # Just below each draw as well as at it, so that a CDF with jumps is measured correctly.
    both_sides = np.column_stack((np.nextafter(points, -np.inf), points))
    expected = _probabilities(cdf, both_sides.ravel()).reshape(-1, 2)
    up_to = np.cumsum(counts)
    return float(np.abs(np.column_stack((up_to - counts, up_to)) / chains.size - expected).max())


def _probabilities(cdf: Any, points: Array) -> Array:
    """Evaluate ``cdf`` at sorted points, refusing it if it cannot be a CDF."""
    function = getattr(cdf, "cdf", cdf)
    if not callable(function):
        raise TypeError(f"cdf must be a function or a frozen scipy.stats distribution, not {cdf!r}")
    with np.errstate(all="ignore"):
        values = real_array("the result of cdf", function(np.concatenate(([-np.inf], points, [np.inf]))))
    if values.shape != (points.size + 2,):
        raise ValueError(f"cdf must return one value for each point of an array, not shape {values.shape}")
    if fault := _fault(points, values):
        raise ValueError(
            f"cdf is not a cumulative distribution function: {fault}. "
            "If it is a density, pass the distribution's cdf in place of its pdf."
        )
    return values[1:-1]


def _fault(points: Array, values: Array) -> str:
    first, inner, last = values[0], values[1:-1], values[-1]
    valid = (inner >= -ROUNDING) & (inner <= 1 + ROUNDING)
    if not valid.all():
        return f"it is {inner[np.argmin(valid)]:.4g} at {points[np.argmin(valid)]:.4g}, outside 0 to 1"
    falls = np.maximum.accumulate(inner) - inner > ROUNDING
    if falls.any():
        return f"it decreases at {points[np.argmax(falls)]:.4g}"
    # A formula such as 1 - exp(-x**2) holds only on the support, so not every wrong limit is a fault.
    if 0 <= last < 0.999:
        return f"it tends to {last:.4g} on the right, not to 1"
    if 0.001 < first < 0.999 or (values == 1).all():
        return f"it tends to {first:.4g} on the left, not to 0"
    return ""


def bootstrap_test(chains: Array, cdf: Any, generator: np.random.Generator) -> KSResult:
    """Compare the distance from ``cdf`` with the distances of block resamples from the draws themselves."""
    statistic = distance(chains, cdf)
    deviations = _block_deviations(chains)
    blocks = len(deviations)
    weights = generator.multinomial(blocks, np.full(blocks, 1 / blocks), size=RESAMPLES)
    # Few blocks give a spread that is too small on average, and uncertain, so widen it as a t test would.
    resampled = np.abs(weights @ deviations).max(axis=1) * (blocks + 1) / (blocks - 1)
    return KSResult(statistic, float((1 + np.count_nonzero(resampled >= statistic)) / (1 + RESAMPLES)))


def _block_count(chains: Array) -> int:
    """Return a number of blocks such that each spans many autocorrelation times.

    The time is measured on the states visited, without repeats. Otherwise one long stay in a tail, the mark
    of a proposal that is too light, would lengthen the blocks until it passed for chance.
    """
    flat = chains.ravel()
    visited = Mixing(flat[np.concatenate(([True], flat[1:] != flat[:-1]))][None])
    if visited.too_short:
        return FEWEST_BLOCKS
    return int(np.clip(visited.ess_bulk / TIMES_PER_BLOCK, FEWEST_BLOCKS, MOST_BLOCKS))


def _block_deviations(chains: Array) -> Array:
    """Return what each block adds to the empirical CDF beyond its share, as (block, grid point)."""
    size = chains.size
    blocks = _block_count(chains)
    cells = ((ranks(chains).ravel() - 1) * (GRID_POINTS / size)).astype(np.intp)
    cells += np.arange(size) * blocks // size * GRID_POINTS
    below = np.bincount(cells, minlength=blocks * GRID_POINTS).reshape(blocks, -1).cumsum(axis=1) / size
    return below - below[:, -1:] * below.sum(axis=0)
