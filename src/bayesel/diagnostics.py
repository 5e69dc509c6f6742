"""Diagnostics for draws from any sampler.

Each function takes a `Fit`, or an array shaped (draw,), (chain, draw) or (chain, draw, parameter). It
returns a number for the first two shapes, and otherwise an array with an entry for each parameter.
"""

from bayesel.results.diagnosis import diagnose
from bayesel.results.diagnostics.goodness import KSResult
from bayesel.results.diagnostics.interface import (
    autocorrelation,
    autocorrelation_time,
    burn_in,
    ess,
    ks_distance,
    ks_test,
    mcse,
    r_hat,
    tail_index,
)

__all__ = [
    "KSResult",
    "autocorrelation",
    "autocorrelation_time",
    "burn_in",
    "diagnose",
    "ess",
    "ks_distance",
    "ks_test",
    "mcse",
    "r_hat",
    "tail_index",
]
