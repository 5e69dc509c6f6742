"""Hamiltonian trajectories over a posterior's support."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from bayesel.arguments import Array, finite_array, real_array, whole_number
from bayesel.results.plots import style
from bayesel.results.plots.ranges import padded
from bayesel.results.plots.selection import Names

_SUPPORT = "#eef3f8"
_OUTSIDE = "#c9ccd1"
# Falls in log density from the peak. For a normal they are the contours at 4, 3, 2.5, ... 0.5 sd.
_LEVELS = -0.5 * np.array([4, 3, 2.5, 2, 1.5, 1, 0.5, 0]) ** 2


def trajectories(
    paths: Any,
    log_density: Callable[[Array], float] | None = None,
    names: Names = None,
    accepted: Any = None,
    *,
    limits: Any = None,
    max_paths: int = 50,
    resolution: int = 100,
) -> Figure:
    """Plot HMC trajectories over the contours and support of a two-parameter density.

    Parameters
    ----------
    paths : sequence of array_like, or a result of ``elhmc(..., detailed=True)``
        The positions of each trajectory, shaped (steps, 2). One ends at its first row that is not finite.
        A result of `elhmc` also supplies the next three arguments.
    log_density : callable
        Maps a vector of two parameters to the log density. The support is where this is finite.
    names : sequence of str, optional
        The two axis labels.
    accepted : array_like of bool, optional
        Whether each trajectory's end was accepted.
    limits : ((float, float), (float, float)), optional
        The range of each axis. By default they hold the trajectories.
    max_paths : int
        Only this many are drawn, from the first.
    resolution : int
        ``log_density`` is evaluated on a square grid with this many points a side.
    """
    if hasattr(paths, "fit"):
        paths, log_density, names, accepted = _from_elhmc(paths, log_density, names, accepted)
    if not callable(log_density):
        raise TypeError(f"log_density must be a function of a vector of two parameters, not {log_density!r}")
    if names is not None and (isinstance(names, str) or len(names) != 2):
        raise ValueError(f"names must hold two names, not {names!r}")
    if accepted is not None and np.shape(accepted) != (len(paths),):
        raise ValueError(
            f"accepted must have shape ({len(paths)},), one for each path, not {np.shape(accepted)}"
        )
    shown = [_finite_part(path) for path in paths[: whole_number("max_paths", max_paths)]]
    if not any(len(path) for path in shown):
        raise ValueError("paths holds no finite position to plot")
    resolution = whole_number("resolution", resolution, 2)
    grids = [np.linspace(low, high, resolution) for low, high in _limits(limits, shown)]
    heights = np.array([[_height(log_density, x, y) for x in grids[0]] for y in grids[1]])

    figure = style.new_figure(7, 6.6)
    axes = style.panel(figure)
    axes.locator_params(nbins=7)
    _draw_support(axes, grids, heights)
    _draw_paths(axes, shown, accepted)
    axes.set(xlim=grids[0][[0, -1]], ylim=grids[1][[0, -1]])
    for axis, name in zip(
        (axes.xaxis, axes.yaxis), ["theta[0]", "theta[1]"] if names is None else names, strict=True
    ):
        style.set_label(axis, name)
    remark = f"The first {len(shown)} of {len(paths):,} trajectories." if len(shown) < len(paths) else ""
    return style.finish(figure, remarks=[remark])


def _from_elhmc(result: Any, log_density: Any, names: Any, accepted: Any) -> tuple[Any, Any, Any, Any]:
    if getattr(result, "trajectory", None) is None:
        raise ValueError("this result has no trajectories; call elhmc with detailed=True")
    if len(result.fit.names) != 2:
        raise ValueError(f"trajectories are drawn for two parameters, not {len(result.fit.names)}")
    return (
        result.trajectory.q,
        result.fit.model.log_posterior if log_density is None else log_density,
        result.fit.names if names is None else names,
        result.acceptance if accepted is None else accepted,
    )


def _finite_part(path: Any) -> Array:
    positions = real_array("each path", path)
    if positions.ndim != 2 or positions.shape[1] != 2:
        raise ValueError(f"each path must have shape (steps, 2), not {positions.shape}")
    return positions[np.logical_and.accumulate(np.isfinite(positions).all(axis=1))]


def _limits(limits: Any, paths: list[Array]) -> Array:
    if limits is not None:
        ends = finite_array("limits", limits)
        if ends.shape != (2, 2) or np.any(ends[:, 0] >= ends[:, 1]):
            raise ValueError(f"limits must be ((left, right), (bottom, top)), each rising, not {limits!r}")
        return ends
    # A divergent trajectory flies far beyond the chain's own states, and must not set the scale.
    positions = np.concatenate(paths)
    starts = np.array([path[0] for path in paths if len(path)])
    centre = np.median(starts, axis=0)
    reach = np.maximum(
        np.abs(starts - centre).max(axis=0), np.quantile(np.abs(positions - centre), 0.6, axis=0)
    )
    near = positions[(np.abs(positions - centre) <= 10 * reach).all(axis=1)]
    return np.array([padded(column.min(), column.max(), 0.18) for column in near.T])


def _height(log_density: Callable[[Array], float], x: float, y: float) -> float:
    # The grid strays outside the support on purpose.
    with np.errstate(all="ignore"):
        return np.asarray(log_density(np.array([x, y])), dtype=float).item()


def _draw_support(axes: Axes, grids: list[Array], heights: Array) -> None:
    inside = np.isfinite(heights)
    axes.set_facecolor(_OUTSIDE)
    if not inside.all():
        axes.fill([], [], color=_OUTSIDE, label="outside the support")
    if not inside.any():
        return
    axes.contourf(*grids, inside, levels=[0.5, 1.5], colors=[_SUPPORT])
    falls = np.ma.masked_invalid(heights - heights[inside].max())
    shades = LinearSegmentedColormap.from_list("blues", ["#e2ecf5", "#93b8db"])(
        np.linspace(0, 1, len(_LEVELS) - 1)
    )
    axes.contourf(*grids, falls, levels=_LEVELS, colors=shades)
    axes.contour(*grids, falls, levels=_LEVELS[:-1], colors="white", linewidths=0.6, linestyles="solid")


def _draw_paths(axes: Axes, paths: list[Array], accepted: Any) -> None:
    verdicts = np.ones(len(paths), bool) if accepted is None else np.asarray(accepted, bool)[: len(paths)]
    groups = [
        (True, "trajectory" if accepted is None else "accepted", style.INK, "o"),
        (False, "rejected", style.RED, "x"),
    ]
    for verdict, label, colour, marker in groups:
        group = [path for path, flag in zip(paths, verdicts, strict=True) if flag == verdict and len(path)]
        if group:
            axes.add_collection(LineCollection(group, colors=colour, linewidths=0.8, alpha=0.7, label=label))
            axes.plot(*np.transpose([path[-1] for path in group]), marker, color=colour, markersize=3.5)
    start = next(path[0] for path in paths if len(path))
    axes.plot(*start, "*", color=style.ORANGE, markeredgecolor=style.INK, markersize=13, label="start")
