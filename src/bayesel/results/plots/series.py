"""Plots of how chains move: traces, autocorrelation, ranks and acceptance."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayesel.arguments import Array, dropped, whole_number
from bayesel.results.diagnostics import mixing
from bayesel.results.plots import style
from bayesel.results.plots.ranges import COMPRESSED, fit_axis, has_far_draws
from bayesel.results.plots.selection import Names, Parameters, select
from bayesel.results.record import FitRecord

_TRACE_POINTS = 8000  # for all the chains of a panel: several to a pixel
_RANK_BINS = 20


def trace(
    draws: Any, *, names: Names = None, parameters: Parameters = None, window: tuple[int, int] | None = None
) -> Figure:
    """Plot each chain against time. However long the chain, every extreme is drawn.

    Parameters
    ----------
    draws, names, parameters
        See `bayesel.plots`.
    window : (int, int), optional
        Show only draws ``start`` to ``stop - 1``. The first draw is 0.
    """
    selection = select(draws, names, parameters)
    start, stop = _checked_window(window, selection.draws.shape[1])
    figure, panels = style.panels(selection.titles, wide=True)
    compressed = False
    for axes, chains in zip(panels, selection.chains, strict=True):
        compressed |= draw_trace(axes, chains[:, start:stop], start)
    return style.finish(figure, x="Draw", remarks=[selection.remark, COMPRESSED * compressed])


def _checked_window(window: Any, length: int) -> tuple[int, int]:
    if window is None:
        return 0, length
    if np.shape(window) != (2,):
        raise TypeError(f"window must be a pair (start, stop), not {window!r}")
    start, stop = (whole_number("each end of window", end, minimum=0) for end in window)
    if start >= min(stop, length):
        raise ValueError(f"window={window!r} holds none of each chain's {length} draws")
    return start, min(stop, length)


def chain_style(index: int, count: int) -> dict[str, Any]:
    """Return a chain's colour, and a label where the colour tells it from the others."""
    labelled = 1 < count <= len(style.COLOURS)
    return {"color": style.colour(index), "label": f"chain {index}" if labelled else None}


def draw_trace(axes: Axes, chains: Array, start: int = 0) -> bool:
    """Draw chains whose first draw is number ``start``; return whether the axis is compressed."""
    count, length = chains.shape
    look: dict[str, Any] = {"linewidth": 0.5 if length > 300 else 1.0, "alpha": 0.65 if count > 1 else 1.0}
    for index, chain in enumerate(chains):
        kept = _outline(chain, max(_TRACE_POINTS // count, 1000))
        marker = "." if length <= 60 else None
        axes.plot(start + kept, chain[kept], marker=marker, **look, **chain_style(index, count))
    _count_along(axes, start, start + length - 1)
    return fit_axis(axes, "y", chains)


def _outline(chain: Array, points: int) -> np.ndarray:
    """Return the times of the lowest and highest draw of each stretch, which keeps a line's look."""
    if len(chain) <= points:
        return np.arange(len(chain))
    stretch = math.ceil(2 * len(chain) / points)
    blocks = np.pad(chain, (0, -len(chain) % stretch), mode="edge").reshape(-1, stretch)
    starts = stretch * np.arange(len(blocks))
    return np.unique(
        [0, len(chain) - 1, *(starts + blocks.argmin(axis=1)), *(starts + blocks.argmax(axis=1))]
    )


def _count_along(axes: Axes, first: int, last: int) -> None:
    axes.set_xlim(first, max(last, first) + 1)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=True))


def autocorrelation(
    draws: Any,
    *,
    names: Names = None,
    parameters: Parameters = None,
    max_lag: int = 50,
    burn_in: float = 0,
    of_ranks: bool | None = None,
) -> Figure:
    """Plot each chain's autocorrelation, with their mean as bars.

    Parameters
    ----------
    draws, names, parameters, burn_in
        See `bayesel.plots`.
    max_lag : int
        The last lag shown.
    of_ranks : bool, optional
        Whether to correlate the ranks of the draws. By default this is done, and the panel says so, when
        some draws lie far out, since one outlier drives the ordinary autocorrelation to zero.
    """
    selection = select(draws, names, parameters)
    length = selection.draws.shape[1]
    first = dropped(burn_in, length)
    max_lag = min(whole_number("max_lag", max_lag), length - first - 1)
    figure, panels = style.panels(selection.titles)
    for axes, chains in zip(panels, selection.chains, strict=True):
        _draw_autocorrelation(axes, chains[:, first:], max_lag, of_ranks)
    return style.finish(figure, x="Lag", y="Autocorrelation", remarks=[selection.remark])


def _draw_autocorrelation(axes: Axes, chains: Array, max_lag: int, of_ranks: bool | None) -> None:
    remarks = []
    if has_far_draws(chains) if of_ranks is None else of_ranks:
        chains = np.array([mixing.ranks(chain) for chain in chains])
        remarks.append("of ranks")
    count, lags = len(chains), np.arange(max_lag + 1)
    curves = {i: mixing.Mixing(c[None]).autocorrelation(max_lag) for i, c in enumerate(chains) if np.ptp(c)}
    if len(curves) < count:
        remarks.append(f"{count - len(curves)} of {count} chains never moved")
    if remarks:
        style.annotate(axes, "\n".join(remarks))
    if curves:
        mean = np.mean(list(curves.values()), axis=0)
        colour, label = ("#c5ced8", "mean") if count > 1 else (style.BLUE, None)
        axes.stairs(mean, np.append(lags, max_lag + 1) - 0.5, fill=True, color=colour, label=label)
    for index, curve in curves.items() if count > 1 else ():
        axes.plot(lags, curve, linewidth=1, **chain_style(index, count))
    axes.axhline(0, color=style.GREY, linewidth=0.6)
    _count_along(axes, 0, max_lag)
    lowest = np.min(list(curves.values()), initial=-0.1)
    axes.set(xlim=(-0.5, max_lag + 0.5), ylim=(lowest - 0.03, 1.03))


def ranks(draws: Any, *, names: Names = None, parameters: Parameters = None) -> Figure:
    """Plot each chain's histogram of ranks among all draws. Chains that agree have flat ones.

    A single chain is compared with itself, in four quarters.

    Parameters
    ----------
    draws, names, parameters
        See `bayesel.plots`.
    """
    selection = select(draws, names, parameters)
    figure, panels = style.panels(selection.titles)
    single = len(selection.draws) == 1 and selection.draws.shape[1] >= 4
    for axes, chains in zip(panels, selection.chains, strict=True):
        _draw_ranks(axes, chains[0, : chains.size // 4 * 4].reshape(4, -1) if single else chains)
    remarks = ["Bars follow the dashed lines when all agree.", selection.remark]
    y = "Quarter of the chain" if single else "Chain"
    return style.finish(figure, x="Rank among all draws", y=y, remarks=remarks)


def _draw_ranks(axes: Axes, chains: Array) -> None:
    edges = np.linspace(0, 1, _RANK_BINS + 1)
    shares = _rank_shares(chains, edges)
    scale = 0.88 / max(shares.max(), 1.5 / _RANK_BINS)
    bases = np.arange(len(chains)) + 0.45
    for index, (base, share) in enumerate(zip(bases, shares, strict=True)):
        axes.stairs(
            base - scale * share, edges, baseline=base, fill=True, color=style.colour(index), alpha=0.8
        )
    axes.hlines(bases - scale / _RANK_BINS, 0, 1, color=style.INK, linewidth=0.7, linestyle=(0, (3, 2)))
    if np.ptp(chains) == 0:
        style.annotate(axes, "all draws are equal")
    axes.set(xlim=(0, 1), ylim=(len(chains) - 0.5, -0.5), xticks=[0, 0.5, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))


def _rank_shares(chains: Array, edges: Array) -> Array:
    """Return each chain's share of draws between rank edges. Ties are spread over the ranks they span."""
    values = np.quantile(chains, edges, method="inverted_cdf")
    ordered = np.sort(chains, axis=1)
    below = np.array([np.searchsorted(chain, values, "left") for chain in ordered])
    tied = np.array([np.searchsorted(chain, values, "right") for chain in ordered]) - below
    passed = (edges * chains.size - below.sum(axis=0)) / tied.sum(axis=0)
    return np.diff(below + passed * tied) / chains.shape[1]


def acceptance(draws: Any) -> Figure:
    """Plot each chain's acceptance rate so far.

    Parameters
    ----------
    draws : Fit or array_like
        A fit gives its recorded acceptance. Booleans, shaped (draw,) or (chain, draw), say which
        proposals were accepted. For any other draws, a move counts as an acceptance.
    """
    array = select(draws, None, None).draws
    if isinstance(draws, FitRecord) and "acceptance" in draws.statistics:
        accepted = draws.statistics["acceptance"]
    elif not isinstance(draws, FitRecord) and np.asarray(draws).dtype == bool:
        accepted = array[:, :, 0]
    else:
        accepted = (array[:, 1:] != array[:, :-1]).any(axis=2)
    figure, (axes,) = style.panels([""], wide=True)
    draw_acceptance(axes, accepted)
    return style.finish(figure, x="Draw")


def draw_acceptance(axes: Axes, accepted: np.ndarray) -> None:
    """Draw the running mean of each row of ``accepted``."""
    count, length = accepted.shape
    for index, chain in enumerate(accepted):
        rate = np.cumsum(chain, dtype=float) / np.arange(1, length + 1)
        kept = _outline(rate, 2000)
        axes.plot(kept + 1, rate[kept], linewidth=1.2, **chain_style(index, count))
    style.set_title(axes, f"Running acceptance rate: {accepted.mean():.1%}" if length else "No proposals yet")
    _count_along(axes, 0, length - 1)
    axes.set(ylim=(-0.02, 1.02), yticks=np.linspace(0, 1, 5))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color=style.PALE, linewidth=0.8)
