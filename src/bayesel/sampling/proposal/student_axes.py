"""The calibration's own Student t's as a proposal. They need no fitting, however many the parameters."""

import math

import numpy as np
from numpy.random import Generator
from scipy import special

from bayesel.arguments import Array
from bayesel.optimize.explorer import Explorer
from bayesel.posterior.calibrated_term import Stretch
from bayesel.samplers.base import FittedSampler
from bayesel.samplers.independence import Independence
from bayesel.samplers.mixture import Mixture

_DEFENSIVE_SHARE = 0.02  # for a Cauchy, which bounds the importance weights
_FIRST_TRIALS, _TRIALS = 40, 260
_TAIL = 1e-3  # the probability beyond each far point that is tried
# If importance weights scatter less than this, and none is this large, half the draws are effective.
_MOST_SCATTER, _MOST_WEIGHT = 0.4, 4.0
_LEAST_START = 0.5  # the least weight, over the median, of a point that starts a chain


class StudentAxes:
    """Independent t's along the axes of a stretch, with the methods of a SciPy distribution."""

    def __init__(self, stretch: Stretch) -> None:
        self.stretch, dimension = stretch, stretch.degrees.size
        # Tails a little heavier than a normal's cost almost nothing, in sum, and allow for some skewness.
        self.degrees = np.minimum(stretch.degrees, 10 + 10 * math.sqrt(dimension))
        self.defensive = Mixture(
            np.ones(1), np.zeros((1, dimension)), 1.5 * np.eye(dimension)[None], np.ones(1)
        )
        self._log_scale = np.linalg.slogdet(stretch.factor)[1]
        self._log_constant = -(special.betaln(0.5, self.degrees / 2) + 0.5 * np.log(self.degrees)).sum()

    def rvs(self, size: int, random_state: Generator, share: float = _DEFENSIVE_SHARE) -> Array:
        coordinates = random_state.standard_t(self.degrees, (size, self.degrees.size))
        is_defensive = random_state.random(size) < share
        coordinates[is_defensive] = self.defensive.draw(int(is_defensive.sum()), random_state)
        return self.stretch.typical + coordinates @ self.stretch.factor.T

    def tails(self) -> Array:
        """Return a far quantile on each side of each axis."""
        moves = (self.stretch.factor * special.stdtrit(self.degrees, _TAIL)).T
        return self.stretch.typical + np.vstack([moves, -moves])

    def logpdf(self, points: Array) -> Array:
        coordinates = (points.reshape(-1, self.degrees.size) - self.stretch.typical) @ self.stretch.inverse.T
        own = self._log_constant - 0.5 * np.log1p(coordinates**2 / self.degrees) @ (self.degrees + 1)
        defensive = math.log(_DEFENSIVE_SHARE) + self.defensive.log_density(coordinates)
        return np.logaddexp(math.log1p(-_DEFENSIVE_SHARE) + own, defensive) - self._log_scale


class StudentJumps(FittedSampler, Independence):
    """Independent proposals from `StudentAxes`."""


@np.errstate(all="ignore")
def try_student_axes(explorer: Explorer, stretch: Stretch) -> tuple[StudentJumps, Array] | None:
    """Return the sampler and some starts, or None if the importance weights are too uneven."""
    proposal, log_weights = StudentAxes(stretch), np.zeros(0)
    for count in (_FIRST_TRIALS, _TRIALS):
        thetas = proposal.rvs(count, explorer.rng, share=0.0)
        log_weights = np.append(log_weights, _log_weights(explorer, proposal, thetas))
        relative = np.exp(log_weights - np.median(log_weights))
        if not (relative.std() < _MOST_SCATTER and relative.max() < _MOST_WEIGHT):
            return None
    # So few trials seldom reach a long tail, in which a chain would stick.
    in_tails = _log_weights(explorer, proposal, proposal.tails()) - np.median(log_weights)
    if in_tails.max() > math.log(_MOST_WEIGHT):
        return None
    starts = explorer.workers.evaluator.to_free(thetas[relative[-_TRIALS:] > _LEAST_START])
    return StudentJumps(proposal), starts


def _log_weights(explorer: Explorer, proposal: StudentAxes, thetas: Array) -> Array:
    evaluator = explorer.workers.evaluator
    points = evaluator.to_free(thetas)
    values = explorer.values(points) - evaluator.constrain_in_place(points.copy())
    return np.fmax(values - proposal.logpdf(thetas), -math.inf)
