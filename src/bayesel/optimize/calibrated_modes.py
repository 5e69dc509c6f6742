"""The places in a posterior that its calibration already knows, so that no search is needed."""

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode
from bayesel.optimize.explorer import Explorer
from bayesel.posterior.calibrated_term import Stretch

# Distances along a plateau, in standard errors. Each place there is half as wide as it is far.
_PLATEAU_DISTANCES = 3.0 ** np.arange(1, 7)


def at_estimate(explorer: Explorer, stretch: Stretch) -> Mode:
    """Return the likelihood's place and shape, moved just inside the prior's bounds."""
    lower, upper = explorer.workers.evaluator.bounds
    inset = 0.1 * np.minimum(np.linalg.norm(stretch.factor, axis=1), upper - lower)
    return _in_free_coordinates(
        explorer, np.clip(stretch.typical, lower + inset, upper - inset), stretch.factor
    )


def along_plateau(explorer: Explorer, stretch: Stretch) -> list[Mode]:
    """Return places ever further out on each weak axis, where the likelihood's tail is a Cauchy's."""
    if stretch.weak is None:
        return []
    (lower, upper), count, places = explorer.workers.evaluator.bounds, len(stretch.weak.parameters), []
    for axis in np.linalg.svd(stretch.weak.cauchy_inverse_root)[2] @ stretch.factor[:, :count].T:
        for distance in (*_PLATEAU_DISTANCES, *-_PLATEAU_DISTANCES):
            theta = stretch.typical + distance * axis
            if ((lower < theta) & (theta < upper)).all():
                widths = np.where(np.arange(theta.size) < count, 0.5 * abs(distance), 1.0)
                places.append(_in_free_coordinates(explorer, theta, stretch.factor * widths))
    return places


def _in_free_coordinates(explorer: Explorer, theta: Array, factor: Array) -> Mode:
    evaluator = explorer.workers.evaluator
    point = evaluator.to_free(theta)
    if evaluator.is_transformed:
        gaps = np.abs(evaluator.bounds - theta)
        factor = factor * np.where(np.isfinite(gaps).any(axis=0), (1 / gaps).sum(axis=0), 1.0)[:, None]
    return Mode(point, explorer.values(point[None])[0], factor)
