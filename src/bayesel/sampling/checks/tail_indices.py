"""Which moments exist, read from the slope of the log density far out."""

import math

import numpy as np

from bayesel.arguments import Array
from bayesel.models.density import Density
from bayesel.optimize.ascent import Mode
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.marginals import is_univariate
from bayesel.posterior.target import Target

_DISTANCES = np.array([1e6, 1e8, 1e10])


def tail_indices(target: Target, mode: Mode) -> Array | None:
    """Return `Fit.tail_indices`, for a target whose marginal tails can be read off its density."""
    if not isinstance(target, Density):
        return None
    dimension, distribution = len(target.names), target.distribution
    if type(distribution).__name__ == "multivariate_t_frozen":
        return np.full(dimension, float(distribution.df))
    if dimension > 1 and not is_univariate(distribution):
        return None
    quantiles = target.prior.quantiles
    if quantiles is None:
        quantiles = mode.point + np.outer([-1, 0, 1], np.abs(mode.factor[0]))
    widths = np.maximum(np.abs(quantiles).max(axis=0), 1.0)
    evaluator, texts = target.evaluator(), target.prior.texts
    with np.errstate(all="ignore"):
        by_text = {
            text: _index_of_axis(evaluator, quantiles[1], j, widths[j])
            for text, j in dict(zip(texts, range(dimension), strict=True)).items()
        }
    return np.array([by_text[text] for text in texts])


def _index_of_axis(evaluator: Evaluator, centre: Array, j: int, width: float) -> float:
    indices = [math.inf]
    for sign, bound in zip((-1, 1), evaluator.bounds[:, j], strict=True):
        if math.isinf(bound):
            points = np.tile(centre, (_DISTANCES.size, 1))
            points[:, j] += sign * width * _DISTANCES
            indices.append(_index(evaluator.tolerant_values(points)))
    # One side without a variance settles the matter, whatever is unknown of the other.
    return float(np.nanmin(indices) if np.nanmin(indices) <= 2.001 else np.min(indices))


def _index(values: Array) -> float:
    """Return the power law's index, infinity for a tail that falls ever faster, or NaN if it is unclear."""
    near, far = -np.diff(values) / np.diff(np.log(_DISTANCES)) - 1
    if abs(far - near) < 1e-3 and far > 0:
        return round(far, 4)
    return math.inf if math.inf > far > max(near, 2.5) else math.nan
