"""A factor on the likelihood of nonlinear moments with instruments, for how noisy the moments are.

Far from the estimate, moments such as z (y exp(-x b) - 1) are so noisy that the data cannot reject them, and
that region has room enough to hold the whole posterior. Two things mark it. The moments' covariance grows, so
the likelihood is divided by its root determinant, as the density of their total would be. And a few rows come
to carry them, which gives roots by chance, so it is multiplied by the square of the share that still do.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import Routine, routine, run
from bayesel.compiled.struct import Struct, Vector
from bayesel.likelihood.dual import RELAXED, SOLVED, TOTALS
from bayesel.posterior.callbacks import Call, Callbacks, attempt
from bayesel.posterior.differences import add_differences
from bayesel.posterior.likelihood_term import LikelihoodTerm

# The most that the log factor can be. Moments that merely shrink to nothing must not draw the posterior.
_MOST_GAIN = 3.0


@dataclass(frozen=True)
class Noise:
    """The moments at the estimate: a matrix that whitens them, and their sum of squared leverages."""

    whitening: Array
    concentration: float

    @staticmethod
    def of(whitening: Array, moments: Array, counts: Array) -> "Noise":
        return Noise(whitening, _spread_and_concentration(whitening @ moments, counts)[1])

    def log_factor(self, moments: Array, counts: Array) -> float:
        try:
            log_spread, concentration = _spread_and_concentration(self.whitening @ moments, counts)
        except np.linalg.LinAlgError:
            return -math.inf
        value = min(-log_spread, _MOST_GAIN) - 2 * max(math.log(concentration / self.concentration), 0.0)
        return value if value > -math.inf else -math.inf


def _spread_and_concentration(moments: Array, counts: Array) -> tuple[float, float]:
    """Return the log of the root determinant of the cross products, and the sum of squared leverages."""
    root = np.linalg.cholesky((moments * counts) @ moments.T)
    leverages = np.square(np.linalg.inv(root) @ moments).sum(axis=0)
    return float(np.log(root.diagonal()).sum()), float(np.square(leverages) @ counts) + 1e-300


class _Weighed(Struct):
    term: LikelihoodTerm
    likelihood: Routine
    measure: Routine  # sets the one entry of ``log_factor`` from the latest moments
    log_factor: Vector


def with_noise_factor(
    likelihood: Routine, term: LikelihoodTerm, noise: Noise, callbacks: Callbacks
) -> Routine:
    dual, log_factor = term.dual, np.zeros(1)
    counts = dual.counts if dual.counts.size else np.ones(dual.values.shape[1])

    @np.errstate(all="ignore")
    def measure() -> None:
        moments = dual.values * dual.factors if dual.factors.size else dual.values
        log_factor[0] = noise.log_factor(moments, counts)

    measuring = callbacks.wrap_own(measure)
    return _weighed(_Weighed(term=term, likelihood=likelihood, measure=measuring, log_factor=log_factor))


@routine
def _weighed(weighed: _Weighed) -> None:
    term = weighed.term
    call = term.buffers.call
    call.floor -= _MOST_GAIN
    run(weighed.likelihood)
    if term.dual.status != SOLVED or TOTALS <= term.task < RELAXED:
        return
    # Differences for the likelihood's own gradient leave other moments behind.
    centre = _refilled(weighed, call) if call.wants_gradient else _measured(weighed, call)
    term.dual.log_ratio += centre
    if call.wants_gradient:
        add_differences(_refilled, weighed, call, centre, call.central)


@kernel
def _refilled(weighed: _Weighed, call: Call) -> float:
    if not attempt(weighed.term.fill, call):
        return -math.inf
    run(weighed.term.assemble)
    return _measured(weighed, call)


@kernel
def _measured(weighed: _Weighed, call: Call) -> float:
    return weighed.log_factor[0] if attempt(weighed.measure, call) else -math.inf
