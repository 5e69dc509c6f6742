"""Fits the default sampler's proposal by adaptive importance sampling, and measures how good it is."""

import math
from dataclasses import dataclass

import numpy as np

from bayesel.arguments import Array
from bayesel.inference.climbing import Mode, reshaped
from bayesel.inference.explorer import Explorer
from bayesel.inference.importance import Pool, Sample
from bayesel.inference.mixture_fit import calibrated, evened, refitted
from bayesel.inference.terrain import Terrain
from bayesel.models.model import Model
from bayesel.samplers.base import lower_triangular
from bayesel.samplers.mixture import Mixture

# Steps of the chain for each independent draw, at which no more fitting is worth its cost.
GOOD_DELAY = 2.4
_MAX_COMPONENTS = 96
_DEFENSIVE_SHARE = 0.025
_POINTS_FITTED = 3000


@dataclass(frozen=True)
class Proposal:
    mixture: Mixture
    components: int  # not counting the defensive ones
    delay: float  # the estimated steps for each independent draw, in the bulk or in the worst tail
    is_simple: bool  # the first try was good enough
    log_mass: float
    sample: Sample


def fit_proposal(explorer: Explorer, terrain: Terrain, modes: list[Mode], rounds: int) -> Proposal | None:
    """Grow a mixture from the modes until it is good or stops improving. None means that it never hit the support."""
    dimension = terrain.centre.size
    log_masses = np.array([mode.log_mass for mode in modes])
    core = _at(modes, evened(np.exp(log_masses - log_masses.max())), 4 + dimension / 2)
    pool = Pool(explorer, dimension, log_masses.max())
    proposal = _defended(core, explorer, terrain)
    sample = pool.add(proposal, 350 + 20 * min(dimension, 20) + 60 * (len(modes) - 1))
    if sample is None:
        return None
    core, proposal = _improved(core, sample, explorer, terrain)
    delay = _delay(proposal, sample)
    if rounds == 0 or (delay <= GOOD_DELAY and len(modes) == 1 and sample.effective_size > 150):
        return Proposal(proposal, len(core), delay, delay <= GOOD_DELAY, pool.log_mass, sample)

    delays: list[float] = []
    while True:
        # A proposal is judged only once it has drawn points that it was not fitted to.
        sample = pool.add(proposal, 800 + 100 * dimension + 30 * len(core))
        assert sample is not None
        delays.append(_delay(proposal, sample))
        has_stalled = len(delays) > 3 and min(delays[-3:]) > 0.9 * min(delays[:-3])
        is_settled = has_stalled and (delays[-1] < 1.3 * min(delays) < 15 or len(core) >= _MAX_COMPONENTS)
        if delays[-1] <= GOOD_DELAY or is_settled or len(delays) == rounds:
            return Proposal(proposal, len(core), delays[-1], False, pool.log_mass, sample)
        core = _grown(core, sample, sample.ratios(proposal), explorer, terrain)
        core, proposal = _improved(core, sample.thinned(_POINTS_FITTED, explorer.rng), explorer, terrain)


def _at(modes: list[Mode], weights: Array, degrees: float) -> Mixture:
    centres, factors = np.array([mode.point for mode in modes]), np.array([mode.factor for mode in modes])
    return Mixture(weights, centres, factors, np.full(len(modes), degrees))


def overall_shape(mixture: Mixture) -> tuple[Array, Array]:
    """Return a mixture's centre, and a root of its overall scale matrix."""
    if len(mixture) == 1:
        return mixture.centres[0], mixture.factors[0]
    centre = mixture.weights @ mixture.centres
    parts = np.concatenate([mixture.factors, (mixture.centres - centre)[:, :, None]], axis=2)
    return centre, lower_triangular(np.hstack(list(parts * np.sqrt(mixture.weights)[:, None, None])))


def _defences(core: Mixture, explorer: Explorer, terrain: Terrain) -> Mixture:
    """Return two wide components that bound the weights: a Cauchy around the fit, and one like the prior."""
    centre, factor = overall_shape(core)
    has_prior = isinstance(explorer.workers.target, Model)
    far_centre, far_factor = (terrain.centre, np.diag(terrain.spread)) if has_prior else (centre, 10 * factor)
    return Mixture(
        np.full(2, 0.5),
        np.array([centre, far_centre]),
        np.array([1.5 * factor, far_factor]),
        np.array([1.0, 2.0 if has_prior else 0.5]),
    )


def _defended(core: Mixture, explorer: Explorer, terrain: Terrain) -> Mixture:
    return Mixture.join(
        (1 - 2 * _DEFENSIVE_SHARE, core), (2 * _DEFENSIVE_SHARE, _defences(core, explorer, terrain))
    )


def _improved(core: Mixture, sample: Sample, explorer: Explorer, terrain: Terrain) -> tuple[Mixture, Mixture]:
    """Return a better core, and the whole proposal around it."""
    dimension = sample.points.shape[1]
    cover = 2 * _DEFENSIVE_SHARE / (sample.ratios(_defences(core, explorer, terrain)) + 1e-200)
    if len(core) > 1:
        core = calibrated(refitted(core, sample, 5), sample, cover)[0]
    else:
        # The Laplace approximation is often better than any estimate from so few points.
        kept, cost = calibrated(core, sample, cover)
        optimism = math.exp(min(dimension * (dimension + 3) / sample.effective_size, 100.0))
        if cost > 1.1 * optimism:
            moved, moved_cost = calibrated(refitted(kept, sample, 2), sample, cover)
            kept = moved if moved_cost * optimism < cost else kept
        core = kept
    return core, _defended(core, explorer, terrain)


def _delay(proposal: Mixture, sample: Sample) -> float:
    """Estimate the autocorrelation time: a chain stays at a point for about its importance weight."""
    stays = sample.weights * sample.ratios(proposal)
    order = np.argsort(sample.points, axis=0)
    below, stays_below = np.cumsum(sample.weights[order], axis=0), np.cumsum(stays[order], axis=0)
    worst = total = stays.sum()
    for shares, sums in zip(below.T, stays_below.T, strict=True):
        lower, upper = np.interp([0.05, 0.95], shares, sums)
        worst = max(worst, lower / 0.05, (total - upper) / 0.05)
    # Few effective points cannot show a proposal to be good.
    return max(2 * worst - 1, 100 / sample.effective_size)


def _grown(core: Mixture, sample: Sample, ratios: Array, explorer: Explorer, terrain: Terrain) -> Mixture:
    """Add components where the proposal falls shortest, each with the target's own shape there."""
    count, rng = min(2 + len(core) // 2, 16, _MAX_COMPONENTS - len(core)), explorer.rng
    priority = np.log(sample.weights * ratios + 1e-300) + rng.gumbel(size=ratios.size)
    added: list[Mode] = []
    for _ in range(count):
        if priority.max() == -math.inf:
            break
        point = sample.points[priority.argmax()]
        nearest = core.factors[np.square(core.whitened(point[None])).sum(axis=(1, 2)).argmin()]

        def measure(evaluator, point=point, nearest=nearest):  # type: ignore[no-untyped-def]
            return [
                reshaped(evaluator, Mode(point, evaluator.value(point), nearest), terrain.is_smooth).factor
            ]

        factor = explorer.step(measure)[0]
        added.append(Mode(point, 0.0, factor if np.isfinite(factor).all() else nearest))
        priority[added[-1].distances(sample.points) < 1 + math.sqrt(point.size)] = -math.inf
    if not added:
        return core
    return Mixture.join(
        (len(core), core), (len(added), _at(added, np.full(len(added), 1 / len(added)), core.degrees[0]))
    )
