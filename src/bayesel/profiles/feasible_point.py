"""Finds a first point inside the hull, from any start, and the scale of the parameters there."""

import math
from collections.abc import Iterator

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.optimize.ascent import Mode, conditional_widths
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.gauss_newton import Linearisation, descend, is_smooth, linearise
from bayesel.optimize.initialisation import initialise
from bayesel.optimize.starts import prior_region, random_starts, trial_starts
from bayesel.parallel.workers import Workers
from bayesel.profiles.index_slopes import index_slopes
from bayesel.profiles.objective import FAR, Objective
from bayesel.profiles.sandwich import Sandwich, UnidentifiedError, has_jumps, positive_triangle, sandwich

_RANDOM_PAIRS = 3  # of starts, before the sampler's own search, which is slower and surer
_AT_ROOT = 1e-6  # in the log likelihood
# Beyond this, slopes along the parameters' own axes lose digits that `sandwich` keeps.
_WELL_CONDITIONED = 1e5


def sandwich_at(objective: Objective, point: Array, smooth: bool) -> Sandwich:
    steps = conditional_widths(objective.estimate.factor)
    local = linearise(objective.evaluator, point, steps, FAR * steps)
    assert local is not None
    return sandwich(objective, point, local.steps, smooth)


def find_feasible_point(objective: Objective, hints: tuple[Array, ...]) -> bool:
    """Set the estimate where the moments fit well, inside the hull. Return whether they are smooth."""
    if not hints and _starts_at_root(objective):
        return True
    failures: list[tuple[float, UnidentifiedError]] = []
    for point, local in _gauss_newton_ends(objective, hints):
        if (value := objective.value(point)) == -math.inf:
            continue
        smooth = objective.model.source.is_smooth
        if smooth is None:
            smooth = is_smooth(objective.evaluator, local) and not has_jumps(objective, point, local.steps)
        try:
            measured = sandwich(objective, point, local.steps, smooth)
        except UnidentifiedError as error:
            failures.append((value, error))
            continue
        objective.rank = measured.rank
        objective.set_estimate(Mode(point, value, measured.factor))
        return smooth
    if failures:
        raise EstimationError(str(max(failures, key=lambda failure: failure[0])[1]))
    raise EstimationError(
        "the likelihood is positive only where the moments all vanish, so there is no estimate. "
        "Check that the data vary, or give a better initial"
    )


def _starts_at_root(objective: Objective) -> bool:
    """Set the estimate of a built-in model that has solved its own equations, and whose slopes are known."""
    model, evaluator, start = objective.model, objective.evaluator, objective.model.initial.copy()
    if not model.source.has_one_root or (slopes := index_slopes(model, evaluator, start)) is None:
        return False
    found = evaluator.whitened_moments(start)
    if found is None or evaluator.rank != start.size or (value := objective.value(start)) < -_AT_ROOT:
        return False
    whitened = found[1] @ slopes.jacobian
    sizes = np.linalg.norm(whitened, axis=0)
    triangle = positive_triangle(whitened / sizes)
    if not np.linalg.cond(triangle) < _WELL_CONDITIONED:
        return False
    objective.rank = start.size
    objective.set_estimate(Mode(start, value, np.linalg.inv(triangle) / sizes[:, None]))
    return True


def _gauss_newton_ends(
    objective: Objective, hints: tuple[Array, ...]
) -> Iterator[tuple[Array, Linearisation]]:
    """Yield where Gauss-Newton leads from ever more laborious starts, those that settle first."""
    model, unsettled = objective.model, []
    centre, spread = prior_region(model)
    wide = FAR * np.maximum(spread, np.maximum(np.abs(model.initial), 1.0))

    def starts() -> Iterator[Array]:
        yield from hints
        yield from trial_starts(model, objective.evaluator, model.initial.copy(), centre, spread)
        yield from random_starts(model.initial, centre, spread, _RANDOM_PAIRS, objective.rng)
        # The sampler's own search works in free coordinates, and says why if there is no support.
        with Workers(model) as workers:
            yield workers.evaluator.to_parameters(initialise(Explorer(workers, objective.rng)).mode.point)

    for start in starts():
        for longest in (wide, spread):
            point, local, settled = descend(objective.evaluator, start, longest)
            if local is not None and (local := linearise(objective.evaluator, point, local.steps, longest)):
                if settled:
                    yield point, local
                else:
                    unsettled.append((point, local))
    if local := linearise(objective.evaluator, start, 1e-2 * spread, wide):
        unsettled.append((start, local))
    yield from sorted(unsettled, key=lambda end: -objective.value(end[0]))
