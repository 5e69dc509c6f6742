"""Parameters against each other."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesel.arguments import Array
from bayesel.results.diagnostics.mixing import ranks
from bayesel.results.plots import style
from bayesel.results.plots.marginals import draw_histogram
from bayesel.results.plots.ranges import bulk_range
from bayesel.results.plots.selection import Names, Parameters, select

_ALL_PAIRS_UP_TO = 8
_MOST_CORRELATED = 6
_CHOSEN_AT_MOST = 15
_POINTS = 4000
_NAMED_UP_TO = 40


def pairs(draws: Any, *, names: Names = None, parameters: Parameters = None) -> Figure:
    """Plot parameters against each other, with a fit's divergent draws in red.

    With more than 8 parameters, a map gives the rank correlation of every pair, and the 6 most strongly
    correlated parameters are plotted. Long chains are thinned evenly to 4,000 points.

    Parameters
    ----------
    draws, names, parameters
        See `bayesel.plots`. Up to 15 parameters may be chosen.
    """
    selection = select(draws, names, parameters, most=_CHOSEN_AT_MOST)
    array, shown = selection.draws, selection.shown
    points = _thinned(array, np.arange(array.shape[0] * array.shape[1]))
    diverged = _thinned(array, np.flatnonzero(getattr(draws, "statistics", {}).get("diverged", [])))
    with_map = parameters is None and len(shown) > _ALL_PAIRS_UP_TO
    if with_map:
        correlation = _rank_correlation(points)
        shown = _most_correlated(correlation)
    side = max(5.5, min(2.0 * len(shown), 11.0), 1.1 * len(shown))
    figure = style.new_figure(side, side)
    grid = figure.add_gridspec(len(shown), len(shown))
    limits = {i: bulk_range(array[:, :, i]) for i in shown}
    for row, i in enumerate(shown):
        for column, j in enumerate(shown[: row + 1]):
            axes = style.panel(figure, grid[row, column])
            if row == column:
                draw_histogram(axes, array[:, :, i])
                axes.set_yticks([])
                axes.spines["left"].set_visible(False)
            else:
                _draw_scatter(axes, points[:, [j, i]], diverged[:, [j, i]], len(shown))
                axes.set(xlim=limits[j], ylim=limits[i])
            x = selection.names[j] if row == len(shown) - 1 else None
            _label_edges(axes, x, selection.names[i] if column == 0 < row else None, side / len(shown))
    figure.align_labels()
    if not with_map:
        return style.finish(figure)
    _draw_map(figure.add_subplot(grid[:3, 3:]), correlation, selection.names)
    remark = f"The {len(shown)} most correlated of {len(correlation)}; parameters= picks others."
    return style.finish(figure, remarks=[remark])


def _thinned(draws: Array, places: np.ndarray) -> Array:
    """Return evenly spaced rows of parameters, from these places in the pooled chains."""
    return draws[np.divmod(places[:: math.ceil(len(places) / _POINTS) or 1], draws.shape[1])]


def _draw_scatter(axes: Axes, points: Array, diverged: Array, count: int) -> None:
    alpha = float(np.clip(12 / math.sqrt(len(points)), 0, 0.8))
    look: dict[str, Any] = {"markeredgewidth": 0, "markersize": 3.2 if count <= 3 else 2.2}
    axes.plot(*points.T, "o", color=style.BLUE, alpha=alpha, rasterized=True, **look)
    if len(diverged):
        axes.plot(*diverged.T, "x", color=style.RED, markersize=3.5, label="diverged")


def _label_edges(axes: Axes, x: str | None, y: str | None, inches: float) -> None:
    for axis, name in ((axes.xaxis, x), (axes.yaxis, y)):
        if name is not None:
            style.set_label(axis, name, inches)
    axes.xaxis.labelpad = 14  # room for a power of ten or an offset, above the name
    axes.tick_params(labelbottom=x is not None, labelleft=y is not None)


def _rank_correlation(points: Array) -> Array:
    """Return Spearman's correlations, which need no finite variance. A constant parameter has NaN."""
    if len(points) < 2:
        return np.full((points.shape[1],) * 2, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.corrcoef([ranks(column) for column in points.T])


def _most_correlated(correlation: Array) -> list[int]:
    strength = np.nan_to_num(np.abs(correlation))
    np.fill_diagonal(strength, 0)
    return sorted(np.argsort(-strength.max(axis=0), kind="stable")[:_MOST_CORRELATED].tolist())


def _draw_map(axes: Axes, correlation: Array, names: list[str]) -> None:
    # Labels and the colour bar overhang the empty cells beside the map, and must not stretch the grid.
    axes.set_axis_off()
    inset = axes.inset_axes((0.06, 0.08, 0.84, 0.86), in_layout=False)
    image = inset.imshow(correlation, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    inset.spines[:].set_color("#aab2bb")
    inset.tick_params(labelsize=7, length=0, labelcolor=style.GREY)
    inset.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(names) <= _NAMED_UP_TO:
        labels = [f"{style.shortened(name, 22)}  {i}" for i, name in enumerate(names)]
        inset.set_yticks(range(len(names)), labels, **style.PLAIN)
    style.set_title(inset, "Rank correlation, by position")
    bar = axes.figure.colorbar(image, axes.inset_axes((0.92, 0.08, 0.025, 0.86), in_layout=False))
    bar.set_ticks([-1, -0.5, 0, 0.5, 1])
    bar.ax.tick_params(labelsize=7, length=0, labelcolor=style.GREY)
    bar.ax.spines[:].set_visible(False)
