"""Plots of where each parameter lies: histogram, density, Q-Q and the overview."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage, special

from bayesel.arguments import Array, dropped, finite_array, whole_number
from bayesel.results.diagnostics.mixing import settling_time
from bayesel.results.plots import style
from bayesel.results.plots.ranges import COMPRESSED, bulk_range, fit_axis, padded
from bayesel.results.plots.selection import Names, Parameters, select
from bayesel.results.plots.series import chain_style, draw_trace

_GRID = 400
_QQ_POINTS = 300


def overview(draws: Any, *, names: Names = None, parameters: Parameters = None) -> Figure:
    """Plot each parameter's density, chain by chain, beside its trace.

    Parameters
    ----------
    draws, names, parameters
        See `bayesel.plots`.
    """
    selection = select(draws, names, parameters)
    columns = 1 if len(selection.shown) <= 6 else 2
    rows = math.ceil(len(selection.shown) / columns)
    figure = style.new_figure(6.5 + 3 * columns, max(2.4, rows * (1.6 if columns == 1 else 1.25)) + 0.7)
    grid = figure.add_gridspec(rows, 2 * columns, width_ratios=[2, 3] * columns)
    compressed = False
    for index, chains in enumerate(selection.chains):
        left, right = (style.panel(figure, grid[2 * index + side]) for side in (0, 1))
        style.set_title(left, selection.titles[index], span=2.2)
        _draw_chain_densities(left, chains)
        compressed |= draw_trace(right, chains)
    remarks = ["Left: density. Right: trace, by draw.", selection.remark, COMPRESSED * compressed]
    return style.finish(figure, remarks=remarks)


def _draw_chain_densities(axes: Axes, chains: Array) -> None:
    limits = bulk_range(chains)
    _draw_density(axes, chains, limits, color=style.PALE)
    for index, chain in enumerate(chains):
        look = chain_style(index, len(chains))
        if np.ptp(chain) > 0:
            axes.plot(*_smoothed(chain, limits), linewidth=1.1, **look)
        else:
            axes.axvline(chain[0], linewidth=1.5, **look)
    _frame(axes, chains, limits)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def histogram(
    draws: Any,
    distribution: Any = None,
    *,
    names: Names = None,
    parameters: Parameters = None,
    burn_in: float = 0,
    bins: int | None = None,
) -> Figure:
    """Plot a histogram of each parameter, on the scale of a density.

    Far draws are left off the axis, but still counted, and the panel gives their share.

    Parameters
    ----------
    draws, distribution, names, parameters, burn_in
        See `bayesel.plots`.
    bins : int, optional
        The number of bars. By default it grows with the number of draws.
    """
    selection = select(draws, names, parameters)
    first = dropped(burn_in, selection.draws.shape[1])
    bins = None if bins is None else whole_number("bins", bins)
    curves = [_true_density(known) for known in selection.each_known(distribution)]
    figure, panels = style.panels(selection.titles)
    for axes, chains, curve in zip(panels, selection.chains, curves, strict=True):
        draw_histogram(axes, chains[:, first:], bins, curve)
    return style.finish(figure, y="Density", remarks=[selection.remark])


def draw_histogram(axes: Axes, values: Array, bins: int | None = None, curve: Callable | None = None) -> None:
    """Draw a histogram of ``values``, and over it a true density ``curve``."""
    limits = bulk_range(values)
    counts, edges = np.histogram(values, bins or _bin_count(values, limits), limits)
    heights = counts / values.size / np.diff(edges)
    axes.stairs(heights, edges, fill=True, color=style.BLUE, alpha=0.55, label="draws" if curve else None)
    _frame(axes, values, limits, curve)


def _local_scale(values: Array) -> float:
    """Return the sd of a normal with the same gaps between deciles. Far modes and tails do not inflate it."""
    return np.median(np.diff(np.quantile(values, np.linspace(0.1, 0.9, 9)))) / 0.3


def _bin_count(values: Array, limits: tuple[float, float]) -> int:
    """Return the number of bars by Scott's rule, within what a panel can show."""
    width = 3.5 * _local_scale(values) * values.size ** (-1 / 3)
    return int(np.clip((limits[1] - limits[0]) / width, 9, 140)) if width else 25


def density(
    draws: Any,
    distribution: Any = None,
    *,
    names: Names = None,
    parameters: Parameters = None,
    burn_in: float = 0,
    quantiles: Sequence[float] = (0.5, 0.95),
) -> Figure:
    """Plot each parameter's smoothed density, with the true curve where it is known.

    Parameters
    ----------
    draws, distribution, names, parameters, burn_in
        See `bayesel.plots`.
    quantiles : sequence of float
        The quantiles to mark, of the draws and of ``distribution``: the median and 95th percentile.
    """
    selection = select(draws, names, parameters)
    first = dropped(burn_in, selection.draws.shape[1])
    levels = np.ravel(finite_array("quantiles", quantiles))
    if not np.all((levels > 0) & (levels < 1)):
        raise ValueError(f"quantiles must lie between 0 and 1, not {quantiles!r}")
    knowns = selection.each_known(distribution)
    curves = [_true_density(known) for known in knowns]
    figure, panels = style.panels(selection.titles)
    for axes, chains, known, curve in zip(panels, selection.chains, knowns, curves, strict=True):
        values = chains[:, first:]
        inverse = quantile_function(known)
        marks = np.quantile(values, levels)
        true_marks = inverse(levels) if inverse else np.empty(0)
        ends = [*bulk_range(values), *marks, *true_marks]
        limits = min(ends), max(ends)
        _draw_density(axes, values, limits, facecolor="#d2e2f0", edgecolor=style.BLUE, label="draws")
        _frame(axes, values, padded(*limits, 0.03), curve)
        _mark(axes, levels, marks, style.BLUE, "")
        _mark(axes, levels, true_marks, style.RED, "true ")
    return style.finish(figure, y="Density", remarks=[selection.remark])


def _mark(axes: Axes, levels: Array, marks: Array, colour: str, prefix: str) -> None:
    for level, mark in zip(levels, marks, strict=False):
        percent = f"{100 * level:g}"
        suffix = "th" if percent[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(percent[-1], "th")
        label, dashes = ("median", "--") if level == 0.5 else (f"{percent}{suffix} percentile", ":")
        axes.axvline(mark, ymax=0.9, color=colour, linestyle=dashes, linewidth=1.2, label=prefix + label)


def _draw_density(axes: Axes, values: Array, limits: tuple[float, float], **look: Any) -> None:
    if np.ptp(values) > 0:
        axes.fill_between(*_smoothed(values, limits), linewidth=1.2, **look)
    else:
        axes.axvline(values.flat[0], color=style.BLUE, linewidth=1.5)


def _smoothed(values: Array, limits: tuple[float, float]) -> tuple[Array, Array]:
    """Return a binned kernel estimate of the density within ``limits``, reflected where the draws end."""
    low, high = max(limits[0], values.min()), min(limits[1], values.max())
    if low >= high:
        return np.empty(0), np.empty(0)
    counts, edges = np.histogram(values, _GRID, padded(low, high))
    # Silverman's rule, but a rejection's repeated value is no new information.
    distinct = 1 + np.count_nonzero(np.diff(values))
    step = edges[1] - edges[0]
    bandwidth = max(_local_scale(values) * distinct**-0.2 / step, 1.0)
    heights = ndimage.gaussian_filter1d(counts / values.size / step, min(bandwidth, _GRID), mode="reflect")
    return edges[:-1] + step / 2, heights


def _frame(axes: Axes, values: Array, limits: tuple[float, float], curve: Callable | None = None) -> None:
    """Add the true curve, set a density's limits, and say how many draws they leave out."""
    top = axes.dataLim.y1 if axes.dataLim.y1 > 0 else 1.0
    if curve:
        grid = np.linspace(*limits, _GRID + 1)
        heights = np.asarray(curve(grid), dtype=float)
        axes.plot(grid, heights, color=style.RED, linewidth=1.3, label="true density")
        # A density may be unbounded, as a gamma's is at zero.
        top = np.clip(np.nanmax(heights, initial=0), top, 2.5 * top)
    axes.set(xlim=limits, ylim=(0, 1.15 * top))
    if beyond := np.count_nonzero((values < limits[0]) | (values > limits[1])) / values.size:
        style.annotate(axes, f"{100 * beyond:.2g}% beyond the axis")


def _true_density(known: Any) -> Callable | None:
    function = getattr(known, "pdf", known)
    if known is not None and not callable(function):
        raise TypeError(f"distribution must be a continuous SciPy distribution or its pdf, not {known!r}")
    return function


def quantile_function(known: Any) -> Callable | None:
    """Return the inverse CDF of a SciPy distribution of either generation, or None."""
    return getattr(known, "ppf", None) or getattr(known, "icdf", None)


def qq(
    draws: Any,
    distribution: Any,
    *,
    names: Names = None,
    parameters: Parameters = None,
    burn_in: float | None = None,
) -> Figure:
    """Plot the quantiles of the draws against the true ones, with and without the burn-in.

    Parameters
    ----------
    draws, distribution, names, parameters
        See `bayesel.plots`.
    burn_in : int or float, optional
        Draws to drop from each chain, as a count or a fraction. By default it is estimated.
    """
    selection = select(draws, names, parameters)
    length = selection.draws.shape[1]
    given = None if burn_in is None else dropped(burn_in, length)
    inverses = [quantile_function(known) for known in selection.each_known(distribution)]
    if None in inverses:
        name = selection.titles[inverses.index(None)]
        raise TypeError(
            f"a Q-Q plot needs a distribution for {name!r} with a ppf, such as scipy.stats.cauchy()"
        )
    figure, panels = style.panels(selection.titles)
    compressed = False
    for axes, chains, inverse in zip(panels, selection.chains, inverses, strict=True):
        # The estimate for a chain that never moves is its whole length.
        first = min(max(map(settling_time, chains)), length // 2) if given is None else given
        style.annotate(axes, f"{'estimated ' * (given is None)}burn-in: {first:,}", "left")
        compressed |= _draw_qq(axes, chains, first, inverse)
    remarks = [selection.remark, COMPRESSED * compressed]
    return style.finish(figure, x="True quantile", y="Quantile of the draws", remarks=remarks)


def _draw_qq(axes: Axes, chains: Array, first: int, inverse: Any) -> bool:
    series: list[tuple[Array, dict[str, Any]]] = [
        (chains, {"label": "all draws", "color": style.ORANGE, "markersize": 5, "markerfacecolor": "none"}),
        (chains[:, first:], {"label": "after burn-in", "color": style.BLUE, "markersize": 2}),
    ]
    extremes = []
    for values, look in series:
        ordered = np.sort(values, axis=None)
        # Even steps in log-odds keep each of the last few draws, where heavy tails show.
        reach = math.log(2 * ordered.size)
        places = np.unique((special.expit(np.linspace(-reach, reach, _QQ_POINTS)) * ordered.size).astype(int))
        true = inverse((places + 0.5) / ordered.size)
        axes.plot(true, ordered[places], "o", markeredgewidth=0.7, **look)
        extremes += [true[0], true[-1], ordered[0], ordered[-1]]
    ends = [min(extremes), max(extremes)]
    axes.plot(ends, ends, color=style.GREY, linewidth=0.8, zorder=1, label="exact agreement")
    return fit_axis(axes, "xy", np.append(inverse(np.linspace(0.005, 0.995, 199)), ends))
