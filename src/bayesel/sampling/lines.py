"""Follows a density outwards along a line, at geometrically growing distances, for as long as it has mass."""

import math
from dataclasses import dataclass

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.evaluator import Evaluator

# Distances are even near the origin, and then grow by 13% a step. They are tried a stage at a time.
_STAGES = np.sinh((np.arange(768) + 0.5) / 8).reshape(-1, 12)
# A line ends where its log mass, for each factor of e in distance, is this far below the peak.
_LOG_MASS_RANGE = 18.0
_HALVINGS = 40


@dataclass(frozen=True)
class HalfLine:
    """Points in order of distance, the log density at each, and the log mass that each stands for."""

    points: Array
    values: Array
    log_masses: Array


def follow(evaluator: Evaluator, origin: Array, step: Array, dimension: int = 1) -> HalfLine:
    """Probe ``origin + distance * step``. Mass is that of a narrow cone in a space of this ``dimension``."""
    stages, peak = [], -math.inf
    for distances in _STAGES:
        volumes = dimension * np.log(distances)
        values = evaluator.tolerant_values(
            origin + np.outer(distances, step), peak - volumes - 2 * _LOG_MASS_RANGE
        )
        stages.append(values)
        peak = max(peak, (values + volumes).max())
        if not values[-1] + volumes[-1] > peak - _LOG_MASS_RANGE:
            break
    values = np.concatenate(stages)
    distances = _STAGES.ravel()[: values.size]
    last = np.flatnonzero(values > -math.inf).max(initial=0)
    if last + 1 < values.size and values[last] + dimension * math.log(distances[last]) > peak - 5:
        near_edge = _towards_edge(evaluator, origin, step, *distances[last : last + 2])
        distances = np.concatenate([distances[:last], near_edge])
        values = np.concatenate(
            [values[:last], evaluator.tolerant_values(origin + np.outer(near_edge, step))]
        )
    log_masses = values + (dimension - 1) * np.log(distances) + np.log(np.gradient(distances))
    return HalfLine(origin + np.outer(distances, step), values, log_masses)


def _towards_edge(evaluator: Evaluator, origin: Array, step: Array, inside: float, outside: float) -> Array:
    """Return distances that close in on the end of the support, where the density may have a pole."""
    first = inside
    for _ in range(_HALVINGS):
        middle = 0.5 * (inside + outside)
        if evaluator.tolerant_values((origin + middle * step)[None])[0] > -math.inf:
            inside = middle
        else:
            outside = middle
    return inside - (inside - first) * 0.6 ** np.arange(_HALVINGS)
