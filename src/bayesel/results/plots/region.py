"""A confidence region for two parameters."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from bayesel.arguments import Array
from bayesel.results.plots.style import BLUE, INK, finish, new_figure, panel, set_label


def confidence_region(
    outlines: Sequence[Array], estimate: Array, names: Sequence[str], level: float, is_bounded: bool
) -> Figure:
    """Return a figure of closed outlines, each shaped (m, 2), with the estimate marked."""
    figure = new_figure(6.0, 5.0)
    axes = panel(figure)
    for outline in outlines:
        axes.fill(*outline.T, color=BLUE, alpha=0.15, linewidth=0)
        axes.plot(*outline.T, color=BLUE, linewidth=1.5, label=f"{100 * level:.10g}% confidence region")
    axes.plot(*estimate, "o", color=INK, markersize=4.5, label="estimate")
    set_label(axes.xaxis, names[0])
    set_label(axes.yaxis, names[1], inches=4.0)
    return finish(figure, remarks=[] if is_bounded else ["The region is unbounded, and is cut off here."])
