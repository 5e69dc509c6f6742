"""Each parameter's median and interval, on one axis."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesel.arguments import probability
from bayesel.results.plots.selection import Names, Parameters, select
from bayesel.results.plots.style import BLUE, GREY, INK, PLAIN, finish, new_figure, panel, shortened

_LONGEST_NAME = 44


def intervals(
    draws: Any, *, names: Names = None, parameters: Parameters = None, level: float = 0.95
) -> Figure:
    """Plot each parameter's median, its central half, and its interval of probability ``level``."""
    level, selection = probability("level", level), select(draws, names, parameters)
    shares = [(1 - level) / 2, 0.25, 0.5, 0.75, (1 + level) / 2]
    lower, first, median, third, upper = np.array([np.quantile(each, shares) for each in selection.chains]).T
    places = np.arange(len(median))
    figure = new_figure(7.5, 1.2 + 0.26 * len(places))
    axes = panel(figure)
    axes.hlines(places, lower, upper, color=BLUE, linewidth=1.2)
    axes.hlines(places, first, third, color=BLUE, linewidth=3.5)
    axes.plot(median, places, "o", color=BLUE, markerfacecolor="white", markersize=5.5)
    # Zero is marked unless it is so far away that the intervals would shrink to points.
    reach = upper.max() - lower.min()
    if lower.min() - reach <= 0 <= upper.max() + reach:
        axes.axvline(0, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    labels = [shortened(title, _LONGEST_NAME) for title in selection.titles]
    axes.set_yticks(places, labels, color=INK, fontsize=9, **PLAIN)
    axes.set_ylim(len(places) - 0.5, -0.5)
    return finish(figure, x=f"Median, with central 50% and {100 * level:.10g}%", remarks=[selection.remark])
