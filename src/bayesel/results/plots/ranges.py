"""Axes on which a few far draws do not flatten all the others."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator

from bayesel.arguments import Array
from bayesel.results.plots.style import FullNumbers

COMPRESSED = "Axes with uneven ticks are compressed in the tails."

# Some draws are far out when the range exceeds this many central 95% intervals, or this many half
# interquartile ranges. Ten million normal draws reach 2.7 and 16.
_FAR = 3.5
_FAR_IN_QUARTILES = 30
_TICKS = 5


def padded(low: float, high: float, share: float = 0.0) -> tuple[float, float]:
    """Widen a range by a share of its length at each end, and give a single point some room."""
    size = max(abs(low), abs(high))
    margin = share * (high - low) if high - low > 1e-12 * size else 0.05 * size or 0.5
    return low - margin, high + margin


def has_far_draws(values: Array) -> bool:
    """Say whether a few draws lie so far out that they would dominate a variance."""
    return bulk_range(values) != padded(values.min(), values.max())


def bulk_range(values: Array) -> tuple[float, float]:
    """Return the range of ``values``, or of somewhat more than their central 95% when some lie far out."""
    least, low, high, most = np.quantile(values, [0, 0.025, 0.975, 1])
    if low < high and most - least > _FAR * (high - low):
        low, high = padded(low, high, 0.15)
        return max(low, least), min(high, most)
    return padded(least, most)


def fit_axis(axes: Axes, which: str, values: Array) -> bool:
    """Show all of ``values`` on each axis in ``which`` ("x", "y" or "xy"); say if that took compression.

    A compressed axis is linear near the median and logarithmic far from it, on both sides.
    """
    least, low, first, median, third, high, most = np.quantile(values, [0, 0.025, 0.25, 0.5, 0.75, 0.975, 1])
    unit = (third - first) / 2 or (high - low) / 4
    if unit <= 1e-12 * abs(median) or most - least < _FAR_IN_QUARTILES * unit:
        axes.set(**{f"{name}lim": padded(least, most, 0.04) for name in which})
        return False

    def forward(x: Array | float) -> Array:
        return np.arcsinh((x - median) / unit)

    def inverse(x: Array) -> Array:
        return median + unit * np.sinh(np.clip(x, -700, 700))

    ends = padded(float(forward(least)), float(forward(most)), 0.04)
    # Evenly spaced places, each rounded at the first digit of its distance from the median.
    places = inverse(np.linspace(*ends, _TICKS + 2)[1:-1]).tolist()
    ticks = {round(x, -math.floor(math.log10(max(abs(x - median), unit)))) for x in places}
    for name in which:
        axis = getattr(axes, f"{name}axis")
        getattr(axes, f"set_{name}scale")("function", functions=(forward, inverse))
        axis.set(major_locator=FixedLocator(sorted(ticks)), major_formatter=FullNumbers())
        axes.set(**{f"{name}lim": tuple(inverse(np.array(ends)))})
    return True
