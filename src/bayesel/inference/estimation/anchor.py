"""Finds a first point inside the hull, from any start, and the scale of the parameters there."""

import math
from collections.abc import Iterator

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.inference.estimation.ascent import nowhere
from bayesel.inference.estimation.sandwich import Sandwich, UnidentifiedError, has_jumps, sandwich
from bayesel.inference.estimation.surface import FAR, Surface
from bayesel.inference.exploration.climbing import Mode, conditional_widths
from bayesel.inference.exploration.explorer import Explorer
from bayesel.inference.exploration.last_resorts import bisected_root, newton_root
from bayesel.inference.exploration.moment_descent import Linearisation, descend, is_smooth, linearise
from bayesel.inference.exploration.terrain import survey
from bayesel.inference.workers import Workers
from bayesel.models.model import Model


def prior_region(model: Model) -> tuple[Array, Array]:
    """Return a centre and a spread for starts. This is all that the prior's density is used for."""
    wide = 100 * np.maximum(np.abs(model.initial), 1.0)
    if model.prior.quantiles is None:
        return model.initial.copy(), wide
    below, centre, above = model.prior.quantiles
    return centre, np.where(np.isfinite(above - below), 0.5 * (above - below), wide)


def sandwich_at(surface: Surface, point: Array, smooth: bool) -> Sandwich:
    steps = conditional_widths(surface.anchor.factor)
    local = linearise(surface.evaluator, point, steps, FAR * steps)
    assert local is not None
    return sandwich(surface, point, local.steps, smooth)


def find_anchor(surface: Surface, hints: tuple[Array, ...]) -> bool:
    """Anchor the surface where the moments fit well, inside the hull. Return whether they are smooth."""
    failures: list[tuple[float, UnidentifiedError]] = []
    for point, local in _landings(surface, hints):
        if (value := surface.value(point)) == -math.inf:
            continue
        smooth = surface.model.source.is_smooth
        if smooth is None:
            smooth = is_smooth(surface.evaluator, local) and not has_jumps(surface, point, local.steps)
        try:
            measured = sandwich(surface, point, local.steps, smooth)
        except UnidentifiedError as error:
            failures.append((value, error))
            continue
        surface.rank = measured.rank
        surface.set_anchor(Mode(point, value, measured.factor))
        return smooth
    if failures:
        raise EstimationError(str(max(failures, key=lambda failure: failure[0])[1]))
    raise EstimationError(
        "the likelihood is positive only where the moments all vanish, so there is no estimate. "
        "Check that the data vary, or give a better initial"
    )


def _landings(surface: Surface, hints: tuple[Array, ...]) -> Iterator[tuple[Array, Linearisation]]:
    """Yield where Gauss-Newton leads from ever more laborious starts, those that settle first."""
    model, unsettled = surface.model, []
    centre, spread = prior_region(model)
    wide = FAR * np.maximum(spread, np.maximum(np.abs(model.initial), 1.0))

    def starts() -> Iterator[Array]:
        yield from (*hints, model.initial.copy(), centre)
        for size in (1e-3, 1e-2, 0.1, 1.0):
            yield model.initial + size * spread * surface.rng.standard_normal(centre.size)
        yield newton_root(surface.evaluator, model.initial, spread)
        yield bisected_root(surface.evaluator, model.initial, spread)
        # The sampler's own search works in free coordinates, and says why if there is no support.
        with Workers(model) as workers:
            yield workers.evaluator.to_parameters(survey(Explorer(workers, surface.rng)).mode.point)

    for start in starts():
        for longest in (wide, spread):
            point, local, settled = descend(surface.evaluator, start, longest, nowhere)
            if local is not None and (local := linearise(surface.evaluator, point, local.steps, longest)):
                if settled:
                    yield point, local
                else:
                    unsettled.append((point, local))
    if local := linearise(surface.evaluator, start, 1e-2 * spread, wide):
        unsettled.append((start, local))
    yield from sorted(unsettled, key=lambda landing: -surface.value(landing[0]))
