"""What every plot shares: figures, panels, colours and plain text.

Style is set on each figure and never in ``rcParams``, so the user's own plots are left alone.
"""

import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import Formatter, MaxNLocator

BLUE, ORANGE, GREEN, PINK = "#1f6fb2", "#e69f00", "#009e73", "#cc79a7"
RED, INK, GREY, PALE = "#d1452b", "#222b35", "#6b7580", "#e6e9ed"
# After Okabe and Ito, whose colours stay apart under the common forms of colour blindness.
COLOURS = (BLUE, ORANGE, GREEN, PINK, "#56b4e9", "#8c6d31", "#6a51a3", "#7f7f7f")
# Under these, Matplotlib draws a name as it is, and not as TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_NAME: dict[str, Any] = {"color": INK, "weight": "bold", **PLAIN}

_detached = ContextVar("detached", default=False)


class ShownOnceFigure(Figure):
    """A figure that a notebook shows once, whether or not it is the cell's value."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        # The inline backend shows every figure still open when a cell ends, even one just displayed.
        if self.canvas.manager is not None and "inline" in matplotlib.get_backend():
            from matplotlib import pyplot

            pyplot.close(self)
        return {}


class FullNumbers(Formatter):
    """Tick labels that stand alone, with no offset or multiplier in a corner where the title is."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        rounding_error = 1e-14 * np.ptp(values) if len(values) else 0.0
        return [self.fix_minus(f"{x:,.13g}" if abs(x) > rounding_error else "0") for x in values]


@contextmanager
def detached() -> Iterator[None]:
    """Keep the figures made inside this block away from pyplot: nothing shows them or keeps them alive."""
    token = _detached.set(True)
    try:
        yield
    finally:
        _detached.reset(token)


def new_figure(width: float, height: float) -> Figure:
    """Return an empty figure of this size in inches, known to pyplot unless made under `detached`."""
    layout = ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.05)
    options: dict[str, Any] = {"figsize": (width, height), "layout": layout, "facecolor": "white"}
    if _detached.get():
        return Figure(**options)
    from matplotlib import pyplot

    return pyplot.figure(FigureClass=ShownOnceFigure, **options)


def panel(figure: Figure, place: Any = 111, title: str = "") -> Axes:
    """Add axes with the package's look, at a place in a grid."""
    axes = figure.add_subplot(place, facecolor="white")
    set_title(axes, title)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#aab2bb")
    axes.tick_params(labelsize=8, length=2.5, pad=2, color="#aab2bb", labelcolor=GREY)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(color=GREY, fontsize=9, **PLAIN)
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3))
    axes.yaxis.set_major_formatter(FullNumbers())
    # Long labels would collide on the horizontal axis, so it takes out a power of ten sooner than usual.
    axes.ticklabel_format(axis="x", scilimits=(-3, 5), useMathText=False)
    axes.xaxis.get_offset_text().set(color=GREY, fontsize=8)
    return axes


def panels(titles: Sequence[str], *, wide: bool = False) -> tuple[Figure, list[Axes]]:
    """Return a figure and a panel for each title, in reading order. ``wide`` ones suit long series."""
    count = len(titles)
    if wide:
        columns = 1 if count <= 4 else 2 if count <= 12 else 3
    else:
        columns = count if count <= 3 else min(math.ceil(math.sqrt(count)), 5)
    rows = math.ceil(count / columns)
    if wide:
        width, row_height = 6.5 + 2 * columns, max(2.6 / rows, 1.4)
    else:
        width, row_height = max(6.4, min(4.0 * columns, 12.5)), max(3.4 / rows, 2.7 if count <= 9 else 1.8)
    figure = new_figure(width, rows * row_height + 0.6)
    grid = figure.add_gridspec(rows, columns)
    return figure, [panel(figure, grid[i], title) for i, title in enumerate(titles)]


def colour(index: int) -> str:
    """Return the colour of a chain or series."""
    return COLOURS[index % len(COLOURS)]


def shortened(name: Any, length: int) -> str:
    """Return a name as one line of at most ``length`` characters. It keeps both ends, where names differ."""
    text = "".join(character if character.isprintable() else " " for character in str(name))
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"


def _wrapped(name: Any, width: int) -> str:
    return textwrap.fill(shortened(name, 3 * width), width)


def set_title(axes: Axes, name: Any, span: float = 1.0) -> None:
    """Put a name above a panel, as plain text wrapped to ``span`` times the panel's width."""
    inches = span * axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    text = _wrapped(name, max(int(14 * inches), 16))
    # A fixed y spares Matplotlib a slow search for room.
    axes.set_title(text, x=0, y=1, ha="left", pad=4, fontsize=9.5, **_NAME)


def set_label(axis: Axis, name: Any, inches: float = 6.0) -> None:
    """Label an axis that is about this long with a name, as plain text."""
    axis.set_label_text(_wrapped(name, int(10 * inches)), **_NAME)


def annotate(axes: Axes, text: str, corner: str = "right") -> None:
    """Write a small remark inside the top ``corner`` of a panel."""
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 1}
    x = 0.99 if corner == "right" else 0.03
    place: dict[str, Any] = {"ha": corner, "va": "top", "transform": axes.transAxes, "in_layout": False}
    axes.text(x, 0.99, text, fontsize=7.5, color=GREY, bbox=backing, zorder=5, **place, **PLAIN)


def finish(figure: Figure, *, x: str = "", y: str = "", remarks: Sequence[str] = ()) -> Figure:
    """Add shared axis labels, remarks beneath them, and one legend for all labelled artists."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        rows = math.ceil(sum(0.55 + 0.065 * len(label) for label in entries) / figure.get_figwidth())
        columns = math.ceil(len(entries) / rows)
        look: dict[str, Any] = {"frameon": False, "fontsize": 8.5, "labelcolor": INK, "columnspacing": 1.2}
        legend = figure.legend(entries.values(), entries, loc="outside upper right", ncols=columns, **look)
        for line in legend.get_lines():
            line.set(linewidth=1.8, alpha=1)
    remark = textwrap.fill(" ".join(filter(None, remarks)), int(13 * figure.get_figwidth()))
    if footer := "\n".join(filter(None, [x, remark])):
        figure.supxlabel(footer, fontsize=9, color=GREY, linespacing=1.5, **PLAIN)
    if y:
        figure.supylabel(y, fontsize=9, color=GREY, **PLAIN)
    return figure
