"""Decides whether a run may sample a polynomial in place of the likelihood."""

import numpy as np

from bayesel.calibration.approximation import Approximation, Check, may_approximate
from bayesel.optimize import prior_shape
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import initialise
from bayesel.optimize.modes import find_modes, leading
from bayesel.parallel.workers import Workers
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.target import Target

# A leading mode of the posterior is checked too if it is this many standard errors out.
_ELSEWHERE = 1.5
_MOST_MODES = 8


@np.errstate(all="ignore")
def approximated(target: Target, draws: int) -> Approximation | None:
    """Return a stand-in whose error is well under the Monte Carlo error of so many draws. It uses no seed."""
    if not may_approximate(target):
        return None
    assert isinstance(target, MomentTarget)
    check = Check(target, draws)
    if (found := check.first_to_pass()) is None or prior_shape.is_mild(target):
        return found
    with Workers(found.model) as workers:
        explorer = Explorer(workers, np.random.default_rng(0))
        heavy = [mode.point for mode in leading(find_modes(explorer, initialise(explorer)))]
        thetas = workers.evaluator.to_parameters(np.array(heavy))
    distances = np.linalg.norm((thetas - check.stretch.typical) @ check.stretch.inverse.T, axis=1)
    farthest = np.argsort(-distances)[:_MOST_MODES]
    return found if check.holds_at(found, thetas[farthest[distances[farthest] > _ELSEWHERE]]) else None
