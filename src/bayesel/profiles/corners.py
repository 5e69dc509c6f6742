"""The corners of a likelihood's steps, where its moments jump on planes as a quantile regression's do.

A random point falls on a step in proportion to its size, and so misses tiny ones. But every step has
corners, where the fit passes through as many rows as there are free parameters.
"""

import math
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from bayesel import costs
from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode
from bayesel.profiles.jumps import Jumps
from bayesel.profiles.objective import Objective

# With more rows the steps are so low that the tiny ones hardly matter.
MOST_ROWS = 1000
_INSET = 1e-8  # in standard errors: beyond rounding error, and inside the smallest step


def every_corner(objective: Objective, start: Mode) -> Array | None:
    """Return a point on every side of every corner, or None if they are unknown or too many."""
    jumps = objective.jumps
    if jumps is None or not has_few_corners(jumps, start.factor.shape[1]):
        return None
    return _nearest_corners(jumps, start, jumps.levels.size)


def has_few_corners(jumps: Jumps | None, freedom: int) -> bool:
    return jumps is not None and 0 < _work(jumps, jumps.levels.size, freedom) <= costs.EVERY_CORNER_WORK


def corners_near(objective: Objective, start: Mode) -> Array | None:
    """Like `every_corner`, but of as many of the planes nearest to ``start`` as can be afforded."""
    jumps, freedom = objective.jumps, start.factor.shape[1]
    if jumps is None:
        return None
    count = freedom
    while count < jumps.levels.size and _work(jumps, count + 1, freedom) <= costs.NEARBY_CORNER_WORK:
        count += 1
    return _nearest_corners(jumps, start, count) if count > freedom else None


def _work(jumps: Jumps, planes: int, freedom: int) -> int:
    return math.comb(planes, freedom) * 2**freedom * jumps.cost


def _nearest_corners(jumps: Jumps, start: Mode, planes: int) -> Array | None:
    freedom = start.factor.shape[1]
    normals, gaps = _planes(jumps, start.point, start.factor)
    rows = np.array(list(combinations(np.sort(np.argsort(np.abs(gaps))[:planes]), freedom)))
    rows = rows[_are_independent(normals[rows])]
    sides = _INSET * np.array(list(product((-1, 1), repeat=freedom))).T
    moves = np.linalg.solve(normals[rows], gaps[rows, None] + sides)
    return start.point + moves.transpose(0, 2, 1).reshape(-1, freedom) @ start.factor.T if len(rows) else None


def beside_corners(objective: Objective, points: Array, axes: Array) -> Array:
    """Move each point to just off a corner near it, if the corners are known."""
    jumps, freedom, rng = objective.jumps, axes.shape[1], objective.rng
    if jumps is None or not freedom <= jumps.levels.size <= MOST_ROWS:
        return points
    normals, gaps = _planes(jumps, points, axes)
    rows = np.argpartition(np.abs(gaps) * rng.random(gaps.shape), freedom - 1, axis=1)[:, :freedom]
    goals = np.take_along_axis(gaps, rows, axis=1) + _INSET * rng.standard_normal(rows.shape)
    solvable, moved = _are_independent(normals[rows]), points.copy()
    moved[solvable] += np.linalg.solve(normals[rows[solvable]], goals[solvable, :, None])[..., 0] @ axes.T
    return moved


def _planes(jumps: Jumps, points: Array, axes: Array) -> tuple[Array, Array]:
    """Return each row's unit normal along the axes, and its signed distance from each point."""
    normals = jumps.normals.T @ axes
    lengths = np.linalg.norm(normals, axis=1) + 1e-300
    return normals / lengths[:, None], (jumps.levels - points @ jumps.normals) / lengths


def _are_independent(normals: Array) -> NDArray[np.bool_]:
    return np.abs(np.linalg.det(normals)) > 1e-9
