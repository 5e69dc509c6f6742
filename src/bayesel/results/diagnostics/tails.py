"""Which moments exist, judged from the draws of one parameter, shaped (chain, draw)."""

import numpy as np

from bayesel.arguments import Array
from bayesel.results.diagnostics.mixing import Mixing, split

FEWEST_TAIL_DRAWS = 10  # Hill's estimate then has a relative error of a third.
STANDARD_ERRORS = 2.5  # of evidence, before a variance is called infinite
LEAST_FAR_SHAPE = 0.4  # among the furthest draws: a little below the 0.5 at which the variance ends


def _tail_size(mixing: Mixing) -> int:
    """Return how many draws count as the tail: more when they are dependent, and at most a tenth."""
    size = mixing.chains.size
    return 0 if mixing.too_short else int(min(2 * size / np.sqrt(min(mixing.ess_bulk, size)), size / 10))


def _log_excess(chains: Array, count: int) -> Array:
    """Return how far each draw lies past the start of the tail, in log distance from the median."""
    distance = np.abs(chains - np.median(chains))
    threshold = np.partition(distance, -count - 1, axis=None)[-count - 1]
    if threshold == 0:
        return np.zeros_like(distance)
    return np.log(np.maximum(distance, threshold)) - np.log(threshold)


def _no_heavier_than_lognormal(chains: Array, count: int, margin: float) -> bool:
    """Say whether a lognormal explains the tail: a wide one resembles a power law, yet has every moment."""
    from scipy.special import ndtri

    if not ((chains > 0).all() or (chains < 0).all()):
        return False
    logs = np.sort(np.log(np.abs(chains)), axis=None)
    upper_half = logs[logs.size // 2 :]
    log_sd = (upper_half.mean() - upper_half[0]) * np.sqrt(np.pi / 2)
    share = count / logs.size
    start = -ndtri(share)
    density = np.exp(-(start**2) / 2) / np.sqrt(2 * np.pi)
    expected_excess = log_sd * (density / share - start)
    return bool(logs[-count:].mean() - logs[-count - 1] <= margin * expected_excess)


def hill_index(mixing: Mixing) -> float:
    """Return Hill's estimate of the tail index, or NaN where there are too few draws."""
    count = _tail_size(mixing)
    if count < FEWEST_TAIL_DRAWS or not mixing.moves.all():
        return np.nan
    total = _log_excess(mixing.chains, count).sum()
    return float(count / total) if total else np.inf


def finite_moments(mixing: Mixing) -> int:
    """Return 2 unless the draws show clearly that there is no variance (1), or perhaps no mean either (0)."""
    count = _tail_size(mixing)
    if count < FEWEST_TAIL_DRAWS:
        return 2
    excess = _log_excess(mixing.chains, count)
    shape = excess.sum() / count  # The reciprocal of the tail index.
    if shape <= 0.5:
        return 2
    independent = count * min(1.0, mixing.ess_of(split(excess)) / excess.size)
    margin = 1 + STANDARD_ERRORS / np.sqrt(independent)
    # A power law goes on. A small, distant mode or a skewed light tail ends among the furthest draws.
    furthest = max(count // 4, FEWEST_TAIL_DRAWS)
    goes_on = _log_excess(mixing.chains, furthest).sum() / furthest > LEAST_FAR_SHAPE
    if shape <= 0.5 * margin or not goes_on or _no_heavier_than_lognormal(mixing.chains, count, margin):
        return 2
    return 0 if shape * margin >= 1 else 1
