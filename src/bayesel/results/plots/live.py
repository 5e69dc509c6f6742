"""A figure that follows a running chain."""

import sys
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from bayesel.arguments import finite_array
from bayesel.results.plots import style
from bayesel.results.plots.marginals import draw_histogram
from bayesel.results.plots.selection import SHOWN_BY_DEFAULT, Parameters, positions
from bayesel.results.plots.series import draw_acceptance, draw_trace


class LivePlot:
    """One figure, redrawn in place: the latter half of a chain, and its running acceptance rate.

    Parameters
    ----------
    names : sequence of str
        The names of all the parameters.
    which : str, int or a sequence of them, optional
        The parameters to show, by name or position. None shows nothing.

    Attributes
    ----------
    figure : matplotlib.figure.Figure or None
        None until the first update.
    """

    def __init__(self, names: Sequence[str], which: Parameters) -> None:
        self.names = list(names)
        self.which = [] if which is None else positions("which", which, self.names, SHOWN_BY_DEFAULT)
        self.figure: Figure | None = None
        self._output: Any = None

    def update(self, samples: Any, accepted: Any) -> None:
        """Redraw from the (n, d) samples so far, and whether each of the n - 1 updates was accepted."""
        if not self.which:
            return
        samples = finite_array("samples", samples)
        if samples.shape[1:] != (len(self.names),) or np.shape(accepted) != (len(samples) - 1,):
            raise ValueError(
                f"samples and accepted must have shapes (n, {len(self.names)}) and (n - 1,), "
                f"not {samples.shape} and {np.shape(accepted)}"
            )
        first = self.figure is None
        figure = self.figure = self.figure or style.new_figure(9, 1.7 * len(self.which) + 1.9)
        figure.clear()
        grid = figure.add_gridspec(len(self.which) + 1, 2, width_ratios=[3, 2])
        half = len(samples) // 2
        for row, index in enumerate(self.which):
            left, right = (style.panel(figure, grid[row, side]) for side in (0, 1))
            style.set_title(left, self.names[index])
            draw_trace(left, samples[None, half:, index], half)
            draw_histogram(right, samples[half:, index])
        draw_acceptance(style.panel(figure, grid[-1, :]), np.asarray(accepted, bool)[None])
        self._show(figure, first)

    def _show(self, figure: Figure, first: bool) -> None:
        if "inline" in matplotlib.get_backend() and "IPython" in sys.modules:
            from IPython.display import DisplayHandle

            self._output = self._output or DisplayHandle()
            (self._output.display if first else self._output.update)(figure)
        elif figure.canvas.required_interactive_framework or hasattr(figure.canvas, "send_event"):
            # A window or a browser's canvas. Backends that only write files have nothing to refresh.
            if first:
                figure.show()
            figure.canvas.draw()
            figure.canvas.flush_events()
