"""Finds the planes on which step-function moments jump, so that their corners can be visited."""

from dataclasses import dataclass

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.functions.derivatives import if_defined
from bayesel.functions.vectorised import FunctionSource
from bayesel.optimize.ascent import Mode
from bayesel.posterior.moment_target import MomentTarget

_HALVINGS = 50  # for each jump, beyond those that it shares with others
_REACH, _PRECISION = 1e6, 1e-12  # in standard errors
# Lines start about this many standard errors apart, so that their crossings of a plane are well apart too.
_SCATTER = 3


@dataclass(frozen=True)
class Jumps:
    """The moments are constant, but for a jump where an entry of ``theta @ normals - levels`` is zero."""

    normals: Array
    levels: Array
    cost: int  # of evaluating the likelihood, in rows of a compiled model


def find_jumps(model: MomentTarget, estimate: Mode) -> Jumps | None:
    """Return the jumps, or None if the moments are not of that form or it would take too long to tell."""
    source, dimension, cost = model.source, estimate.point.size, model.work + costs.PYTHON_CALL
    if planes := source.jumps():
        return Jumps(*planes, source.rows + costs.WORK_IN_ANY_EVALUATION)
    if not isinstance(source, FunctionSource) or dimension == 1:
        return None
    if (dimension + 1) * source.rows * _HALVINGS * cost > costs.JUMP_MAPPING_WORK:
        return None
    # A plane is fixed by its crossings of d lines, and one more shows whether it is a plane.
    origins, directions = np.random.default_rng(0).standard_normal((2, dimension + 1, dimension))
    origins, crossings = _SCATTER * origins, []
    for origin, direction in zip(origins, directions, strict=True):
        found = _crossings(source, estimate.point + estimate.factor @ origin, estimate.factor @ direction)
        if found is None:
            return None
        crossings.append(found)
    lengths = np.transpose(crossings)
    lengths = np.unique(lengths[np.isfinite(lengths).any(axis=1)], axis=0)
    if not len(lengths) or not np.isfinite(lengths).all():
        return None
    points = origins + lengths[:, :, None] * directions
    centres = points.mean(axis=1)
    _, sizes, axes = np.linalg.svd(points - centres[:, None])
    if (sizes[:, -1] > 100 * _PRECISION * np.maximum(sizes[:, 0], 1)).any():
        return None
    normals = (axes[:, -1] @ estimate.inverse).T
    return Jumps(normals, estimate.point @ normals + (axes[:, -1] * centres).sum(axis=1), cost)


def _crossings(source: FunctionSource, origin: Array, direction: Array) -> Array | None:
    """Return how far along a line each entry of the matrix jumps, or None if any takes a third value."""

    def at(length: float) -> Array:
        return if_defined(source.matrix, origin + length * direction).ravel()

    lengths = np.full(source.rows * source.moments, np.inf)
    brackets = [(-_REACH, at(-_REACH), _REACH, at(_REACH))]
    while brackets:
        low, below, high, above = brackets.pop()
        middle = 0.5 * (low + high)
        if high - low < _PRECISION * max(1e-2 * abs(middle), 1):
            lengths[below != above] = middle
            continue
        between = at(middle)
        is_past, is_short = between != below, between != above
        if (is_past & is_short).any():
            return None
        if is_past.any():
            brackets.append((low, below, middle, between))
        if is_short.any():
            brackets.append((middle, between, high, above))
    return lengths
