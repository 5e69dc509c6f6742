"""A factor that keeps a posterior out of places where nonlinear moments say nothing of the parameters.

Far from the estimate a curve can flatten, or its moments can grow so noisy that the data cannot reject them,
and such a place has room enough to hold the whole posterior. So the likelihood is multiplied by the root
determinant of the moments' information, J' H^-1 J, which makes it the density of their root. A few rows can
give a root by chance, so it is also discounted where far fewer rows carry the moments.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.routine import Routine, routine, run
from bayesel.compiled.struct import Struct
from bayesel.likelihood.dual import RELAXED, SOLVED, TOTALS
from bayesel.posterior.callbacks import Callbacks
from bayesel.posterior.differences import add_differences
from bayesel.posterior.joint import JointTerm, joint_value
from bayesel.posterior.likelihood_term import LikelihoodTerm

_DIFFERENCE_STEP = 1e-3  # standard errors: above rounding, and below curvature
# The most that the log factor can be, so that the solver may still give up on a hopeless point.
_MOST_GAIN = 3.0
# The log of the rows that carry the moments varies this much within the bulk. A further fall is discounted
# at a power that is enough to outweigh roots by chance.
_USUAL_CHANGE, _DISCOUNT = 0.5, 3.0


@dataclass(frozen=True)
class VolumeFactor:
    """It is 1 at the estimate, whose covariance has the root ``axes``. ``whitening`` is for the moments."""

    axes: Array
    whitening: Array
    counts: Array
    log_volume: float = 0.0
    log_concentration: float = 0.0

    def relative_to(self, evaluator: Any, estimate: Array) -> "VolumeFactor":
        log_volume, log_concentration = self._measures(evaluator, estimate)
        return replace(self, log_volume=log_volume, log_concentration=log_concentration)

    def log_value(self, evaluator: Any, theta: Array) -> float:
        """Return the log of the factor, given an `Evaluator` of the textbook likelihood."""
        log_volume, log_concentration = self._measures(evaluator, theta)
        discount = _DISCOUNT * max(log_concentration - self.log_concentration - _USUAL_CHANGE, 0.0)
        value = min(log_volume - self.log_volume, _MOST_GAIN) - discount
        return value if value > -math.inf else -math.inf

    @np.errstate(all="ignore")
    def _measures(self, evaluator: Any, theta: Array) -> tuple[float, float]:
        """Return the logs of the information's root determinant, and of the sum of squared leverages."""
        if (moments := _moments_at(evaluator, theta)) is None:
            return -math.inf, 0.0
        whitened = self.whitening @ moments
        try:
            inverse_root = np.linalg.inv(np.linalg.cholesky((whitened * self.counts) @ whitened.T))
        except np.linalg.LinAlgError:
            return -math.inf, 0.0
        whitened = inverse_root @ whitened
        # These weights meet the moments, so the slopes do not depend on how the moments are scaled or mixed.
        weights = self.counts * (1 - whitened @ self.counts @ whitened)
        here, changes = moments @ weights, []
        for step in _DIFFERENCE_STEP * self.axes.T:
            moved = _moments_at(evaluator, theta + step)
            if moved is None and (moved := _moments_at(evaluator, theta - step)) is None:
                return -math.inf, 0.0
            changes.append(moved @ weights - here)
        slopes, leverages = inverse_root @ self.whitening @ np.transpose(changes), np.square(whitened).sum(0)
        return 0.5 * np.linalg.slogdet(slopes.T @ slopes)[1], np.log(np.square(leverages) @ self.counts)


def _moments_at(evaluator: Any, theta: Array) -> Array | None:
    return None if evaluator.moment_totals(theta) is None else evaluator.multiplied_moments


class _Multiplied(Struct):
    term: LikelihoodTerm
    likelihood: Routine
    log_factor: JointTerm


def multiplied(
    likelihood: Routine, term: LikelihoodTerm, log_factor: Callable[[Array], float], callbacks: Callbacks
) -> Routine:
    """Return a stand-in for a likelihood's routine, which adds the log factor to it."""
    results = np.zeros(1)
    value = callbacks.wrap(lambda theta: results.fill(log_factor(theta)))
    joint = JointTerm(results=results, value=value, gradient=Routine())
    return _multiplied(_Multiplied(term=term, likelihood=likelihood, log_factor=joint))


@routine
def _multiplied(state: _Multiplied) -> None:
    call, dual = state.term.buffers.call, state.term.dual
    call.floor -= _MOST_GAIN
    run(state.likelihood)
    if dual.status != SOLVED or TOTALS <= dual.task < RELAXED:
        return
    value = joint_value(state.log_factor, call)
    dual.log_ratio += value if value > -math.inf else -math.inf
    if call.wants_gradient and value > -math.inf:
        add_differences(joint_value, state.log_factor, call, value, call.central)
