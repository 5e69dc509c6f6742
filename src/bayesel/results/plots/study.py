"""The measures of a proposal study, against scale and length."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from bayesel.results.plots import style

_TITLES = {
    "rejection_rate": "Rejection rate",
    "lag1_autocorrelation": "Lag-1 autocorrelation",
    "ess": "Effective sample size",
    "burn_in": "Estimated burn-in",
    "ks_distance": "KS distance",
    "tail_mass": "Tail mass",
    "loss": "Loss",
}
_MOST_TICKS = 9


def measures(table: pd.DataFrame, truths: Mapping[str, float]) -> Figure:
    """Plot a study's table: a panel for each measure against scale, and another against length.

    ``truths`` gives the right values of any measures that have them.
    """
    names = [name for name in _TITLES if name in table]
    views = [
        (x, series) for x, series in (("scale", "length"), ("length", "scale")) if table[x].nunique() > 1
    ]
    views = views or [("scale", "length")]
    columns = 4 if len(names) > 5 else 3
    figure = style.new_figure(2.7 * columns, 4.4 * len(views) + 0.3)
    grid = figure.add_gridspec(2 * len(views), columns)
    for view, (x, series) in enumerate(views):
        cells = iter(range(2 * columns * view, 2 * columns * (view + 1)))
        for name in names:
            axes = style.panel(figure, grid[next(cells)])
            _draw(axes, table, name, x, series)
            if name in truths:
                axes.axhline(truths[name], color=style.RED, linewidth=1, linestyle="--")
                axes.update_datalim([(table[x].min(), 1.2 * truths[name])])
                axes.autoscale_view()
                style.annotate(axes, "dashed: the target's", corner="left")
        key = figure.add_subplot(grid[next(cells)])
        key.set_axis_off()
        handles, labels = axes.get_legend_handles_labels()
        look = {"frameon": False, "fontsize": 8.5, "title_fontsize": 9, "ncols": 1 + len(labels) // 9}
        key.legend(handles, labels, title=series, loc="center", **look)
    figure.supxlabel(
        "Means over the replicates, with bars of two standard errors.", fontsize=9, color=style.GREY
    )
    return figure


def _draw(axes: Axes, table: pd.DataFrame, name: str, x: str, series: str) -> None:
    groups = table.groupby(series)
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(groups))) if len(groups) > 1 else [style.BLUE]
    for shade, (label, rows) in zip(shades, groups, strict=True):
        bars = 2 * rows[f"{name}_se"].fillna(0)
        axes.errorbar(
            rows[x],
            rows[name],
            bars,
            color=shade,
            marker="o",
            markersize=3,
            linewidth=1.2,
            label=f"{label:,.10g}",
        )
    ticks = np.unique(table[x])
    if ticks[-1] >= 10 * ticks[0]:
        axes.set_xscale("log")
        axes.xaxis.set(minor_locator=NullLocator(), major_formatter=style.FullNumbers())
    ticks = ticks[:: -(-ticks.size // _MOST_TICKS)]
    axes.set_xticks([float(f"{tick:.3g}") for tick in ticks])
    axes.set_xlabel(x)
    style.set_title(axes, _TITLES[name])
