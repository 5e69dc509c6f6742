"""The plots of draws. `bayesel.plots` describes the arguments that they share."""

from typing import Any

from matplotlib.figure import Figure

from bayesel.arguments import one_of
from bayesel.results.plots.forest import intervals
from bayesel.results.plots.joint import pairs
from bayesel.results.plots.live import LivePlot
from bayesel.results.plots.marginals import density, histogram, overview, qq, quantile_function
from bayesel.results.plots.paths import trajectories
from bayesel.results.plots.series import acceptance, autocorrelation, ranks, trace

__all__ = [
    "LivePlot",
    "acceptance",
    "autocorrelation",
    "density",
    "histogram",
    "intervals",
    "overview",
    "pairs",
    "plot_fit",
    "qq",
    "ranks",
    "trace",
    "trajectories",
]

KINDS: dict[str, Any] = {
    plot.__name__: plot
    for plot in (
        overview,
        intervals,
        trace,
        histogram,
        density,
        autocorrelation,
        qq,
        ranks,
        pairs,
        acceptance,
    )
}


def plot_fit(fit: Any, kind: str = "overview", **options: Any) -> Figure:
    """Return the plot named ``kind``, passing it ``options``. This is `Fit.plot`.

    Where the fit's target is a SciPy distribution, that is the default ``distribution``.
    """
    plot = KINDS[one_of("kind", kind, KINDS)]
    if plot in (histogram, density, qq):
        options.setdefault("distribution", known_distribution(fit))
    return plot(fit, **options)


def known_distribution(fit: Any) -> Any:
    """Return the univariate SciPy distribution that a fit was sampled from, or None."""
    known = getattr(fit.model, "distribution", None)
    return known if len(fit.names) == 1 and hasattr(known, "pdf") and quantile_function(known) else None
