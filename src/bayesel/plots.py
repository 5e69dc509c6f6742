"""Plots of a fit, or of anyone's draws. Each returns a Matplotlib figure.

They share these arguments.

draws : Fit or array_like
    An array is shaped (draw,), (chain, draw) or (chain, draw, parameter). A data frame has a column for
    each parameter.
names : sequence of str, optional
    A name for each parameter.
parameters : str, int or a sequence of them, optional
    The parameters to show, by name or position; at most 120. By default, the first 36.
distribution : optional
    The true distribution: a SciPy one for every parameter, a list of them, or a dict by name.
burn_in : int or float
    Draws to drop from the start of each chain, as a count or a fraction.
"""

from bayesel.results.plots import *  # noqa: F403
from bayesel.results.plots import __all__ as __all__
