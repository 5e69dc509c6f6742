"""Plots of draws, each returned as a Matplotlib figure."""

from bayesel.results.plots import *  # noqa: F403
from bayesel.results.plots import __all__ as __all__
