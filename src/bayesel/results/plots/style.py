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
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import Formatter, MaxNLocator

from bayesel.results.plots.text import plain, wrapped

BLUE, ORANGE, GREEN, PINK = "#1f6fb2", "#e69f00", "#009e73", "#cc79a7"
RED, INK, GREY, PALE = "#d1452b", "#222b35", "#6b7580", "#e6e9ed"
# After Okabe and Ito, whose colours stay apart under the common forms of colour blindness.
COLOURS = (BLUE, ORANGE, GREEN, PINK, "#56b4e9", "#8c6d31", "#6a51a3", "#7f7f7f")

_detached = ContextVar("detached", default=False)


class ShownOnceFigure(Figure):
    """A figure that a notebook shows once, whether or not it is the cell's value."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        # The inline backend shows every figure still open when a cell ends, even one just displayed.
        if self.canvas.manager is not None and "inline" in matplotlib.get_backend():
            from matplotlib import pyplot

            pyplot.close(self)
        return {}


class _FullNumbers(Formatter):
    """Tick labels that stand alone, with no offset or multiplier to overlook in a corner."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        rounding_error = 1e-14 * np.ptp(values) if len(values) else 0.0
        values = [value if abs(value) > rounding_error else 0.0 for value in values]
        full = [f"{value:,.13g}" for value in values]
        scientific = [np.format_float_scientific(x, 12, trim="-", exp_digits=1) if x else "0" for x in values]
        usual = 1e-3 <= np.max(np.abs(values), initial=0) < 1e7
        labels = full if usual else min(scientific, full, key=lambda texts: len("".join(texts)))
        labels = [self.fix_minus(label.replace("+", "")) for label in labels]
        return _spaced(self.axis, values, labels) if isinstance(self.axis, XAxis) and values[1:] else labels


def _spaced(axis: XAxis, values: Sequence[float], labels: list[str]) -> list[str]:
    """Blank each label that would run into the one on its left."""
    low, high = sorted(axis.get_view_interval())
    pixels = axis.axes.get_xaxis_transform().transform([(value, 0) for value in values])[:, 0]
    half_digit = 2.6 * axis.axes.figure.dpi / 72
    spaced, taken = list(labels), -math.inf
    for index in np.argsort(pixels):
        reach = half_digit * len(labels[index])
        if pixels[index] - reach < taken:
            spaced[index] = ""
        elif low <= values[index] <= high:
            taken = pixels[index] + reach
    return spaced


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


def tidy(axes: Axes) -> Axes:
    """Give ``axes`` the package's look, and return it."""
    axes.set_facecolor("white")
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#aab2bb")
    axes.tick_params(labelsize=8, length=2.5, pad=2, color="#aab2bb", labelcolor=GREY)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(color=GREY, fontsize=9, **plain())
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3))
        axis.set_major_formatter(_FullNumbers())
    return axes


def panels(count: int, *, wide: bool = False, columns: int | None = None) -> tuple[Figure, list[Axes]]:
    """Return a figure and ``count`` tidy panels in reading order. ``wide`` ones suit long series."""
    if columns is None and wide:
        columns = 1 if count <= 4 else 2 if count <= 12 else 3
    elif columns is None:
        columns = count if count <= 3 else min(math.ceil(math.sqrt(count)), 5)
    rows = math.ceil(count / columns)
    if wide:
        width, row_height = 6.5 + 2 * columns, max(2.6 / rows, 1.4)
    else:
        width, row_height = max(6.4, min(4.0 * columns, 12.5)), max(3.4 / rows, 2.7 if count <= 9 else 1.8)
    figure = new_figure(width, rows * row_height + 0.6)
    grid = figure.add_gridspec(rows, columns)
    return figure, [tidy(figure.add_subplot(grid[i])) for i in range(count)]


def colour(index: int) -> str:
    """Return the colour of a chain or series."""
    return COLOURS[index % len(COLOURS)]


def _name_look(text: str) -> dict[str, Any]:
    keywords = plain(text)
    # Fonts for other scripts often have no bold.
    return {"color": INK, "weight": "normal" if "family" in keywords else "bold", **keywords}


def set_title(axes: Axes, name: Any, span: float = 1.0) -> None:
    """Put a name above a panel, as plain text wrapped to ``span`` times the panel's width."""
    inches = span * axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    text = wrapped(name, max(int(14 * inches), 16))
    # A fixed y spares Matplotlib a slow search for room.
    axes.set_title(text, x=0, y=1, ha="left", pad=4, fontsize=9.5, **_name_look(text))


def set_label(axis: Axis, name: Any, inches: float = 6.0) -> None:
    """Label an axis that is about this long with a name, as plain text."""
    text = wrapped(name, int(10 * inches))
    axis.set_label_text(text, **_name_look(text))


def annotate(axes: Axes, text: str, corner: str = "right") -> None:
    """Write a small remark inside the top ``corner`` of a panel."""
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 1}
    x = 0.99 if corner == "right" else 0.03
    place: dict[str, Any] = {"ha": corner, "va": "top", "transform": axes.transAxes, "in_layout": False}
    axes.text(x, 0.99, text, fontsize=7.5, color=GREY, bbox=backing, zorder=5, **place, **plain())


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
        for text in legend.get_texts():
            text.set(**plain(text.get_text()))
        for line in legend.get_lines():
            line.set(linewidth=1.8, alpha=1)
    remark = textwrap.fill(" ".join(filter(None, remarks)), int(13 * figure.get_figwidth()))
    if footer := "\n".join(filter(None, [x, remark])):
        figure.supxlabel(footer, fontsize=9, color=GREY, linespacing=1.5, **plain())
    if y:
        figure.supylabel(y, fontsize=9, color=GREY, **plain())
    return figure
