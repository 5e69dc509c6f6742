"""The corners of a quantile regression's steps.

A random point falls on a step in proportion to its size, and so misses tiny ones. But every step has
corners, where the fit passes through as many rows as there are free parameters.
"""

import math
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array
from bayesel.inference.estimation.surface import Surface
from bayesel.inference.exploration.climbing import Mode
from bayesel.models.builtin.index_source import IndexSource

# With more rows the steps are so low that the tiny ones hardly matter.
_MOST_ROWS = 1000
# Points times rows, up to which every step is visited.
_MOST_WORK = 1e8
_INSET = 1e-8  # in standard errors


def _quantile_source(surface: Surface) -> IndexSource | None:
    source = surface.model.source
    return source if isinstance(source, IndexSource) and source.quantile is not None else None


def every_corner(surface: Surface, start: Mode) -> Array | None:
    """Return a point on every side of every corner, or None if they are unknown or too many."""
    source, freedom = _quantile_source(surface), start.factor.shape[1]
    if source is None or math.comb(source.rows, freedom) * 2**freedom * (source.rows + 100) > _MOST_WORK:
        return None
    normals, gaps = _planes(source, start.point, start.factor)
    rows = np.array(list(combinations(range(source.rows), freedom)))
    rows = rows[_are_independent(normals[rows])]
    sides = _INSET * np.array(list(product((-1, 1), repeat=freedom))).T
    moves = np.linalg.solve(normals[rows], gaps[rows, None] + sides)
    return start.point + moves.transpose(0, 2, 1).reshape(-1, freedom) @ start.factor.T if len(rows) else None


def beside_corners(surface: Surface, points: Array, axes: Array) -> Array:
    """Move each point to just off a corner near it, if the corners are known."""
    source, freedom, rng = _quantile_source(surface), axes.shape[1], surface.rng
    if source is None or source.rows > _MOST_ROWS:
        return points
    normals, gaps = _planes(source, points, axes)
    rows = np.argpartition(np.abs(gaps) * rng.random(gaps.shape), freedom - 1, axis=1)[:, :freedom]
    goals = np.take_along_axis(gaps, rows, axis=1) + _INSET * rng.standard_normal(rows.shape)
    solvable, moved = _are_independent(normals[rows]), points.copy()
    moved[solvable] += np.linalg.solve(normals[rows[solvable]], goals[solvable, :, None])[..., 0] @ axes.T
    return moved


def _planes(source: IndexSource, points: Array, axes: Array) -> tuple[Array, Array]:
    """Return each row's unit normal along the axes, and its signed distance from each point."""
    normals = source.design.T @ axes
    lengths = np.linalg.norm(normals, axis=1) + 1e-300
    return normals / lengths[:, None], (source.response - points @ source.design) / lengths


def _are_independent(normals: Array) -> NDArray[np.bool_]:
    return np.abs(np.linalg.det(normals)) > 1e-9
