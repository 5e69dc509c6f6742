"""Decides how the chains will run: with which sampler, from where, and after how much warm-up."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.models.density import Density
from bayesel.models.model import Model
from bayesel.optimize.ascent import Mode
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import Initialisation
from bayesel.optimize.modes import find_modes
from bayesel.samplers import independence
from bayesel.samplers.base import Geometry, Sampler
from bayesel.samplers.mixture_jumps import MixtureJumps
from bayesel.samplers.nuts import NUTS
from bayesel.samplers.random_walk import RobustAdaptiveMetropolis
from bayesel.sampling.proposal.fitting import (
    FittedProposal,
    fit_proposal,
)

# Up to so many parameters a mixture can fit any shape, and up to so many it can still beat NUTS.
_FEW_PARAMETERS, _MANY_PARAMETERS = 6, 20
# Rounds of fitting the mixture: with few parameters, when NUTS would not do, and when it would.
_MOST_ROUNDS, _ROUNDS_WITHOUT_NUTS, _FEW_ROUNDS = 25, 10, 3
# With an autocorrelation time below this, one proposal for each draw gives a least ESS of half the draws.
_TIME_FOR_ONE_JUMP = 1.8
_MOST_JUMPS_PER_DRAW = 60
# A mode within this much log mass of the heaviest gets chains of its own.
_RIVAL_LOG_MASS = 4.0
# If this share of short steps from the posterior leave its support, the support ends in a cliff.
_CLIFF_SHARE = 0.02


@dataclass(frozen=True)
class Plan:
    """Starts and geometries, one for each chain, are in the coordinates that the sampler works in."""

    sampler: Sampler
    reason: str
    warmup: int
    starts: Array
    geometries: list[Geometry]
    modes: list[Mode] | None  # if they were searched for
    notes: list[str]


def plan_run(
    explorer: Explorer,
    initialisation: Initialisation,
    sampler: Sampler | None,
    chains: int,
    warmup: int | None,
) -> Plan:
    reason, modes, proposal = "It was asked for.", None, None
    homes, notes = [initialisation.mode] * chains, []
    if sampler is None:
        modes = find_modes(explorer, initialisation)
        proposal = fit_proposal(explorer, initialisation, modes, fitting_rounds(initialisation, modes))
        sampler, reason = _choose(explorer, initialisation, modes, proposal)
        if isinstance(sampler, NUTS) and proposal is not None and _has_cliff(explorer, proposal):
            proposal = fit_proposal(explorer, initialisation, modes, _ROUNDS_WITHOUT_NUTS) or proposal
            sampler, reason = _choose(explorer, initialisation, modes, proposal, has_cliff=True)
        # Local samplers start in different modes, so that R-hat shows it if they cannot cross.
        rivals = [mode for mode in modes if mode.log_mass > modes[0].log_mass - _RIVAL_LOG_MASS]
        homes = [rivals[chain % len(rivals)] for chain in range(chains)]

    if isinstance(sampler, independence.Independence) and _starts_from_proposal(explorer):
        starts = _proposal_starts(explorer, initialisation, sampler, chains)
    elif warmup == 0:
        starts, notes = (
            np.tile(initialisation.start, (chains, 1)),
            _moved_start_notes(explorer, initialisation),
        )
    elif proposal is not None and isinstance(sampler, MixtureJumps):
        starts = _resampled_starts(explorer, proposal, chains)
    else:
        starts = np.array([_dispersed_start(explorer, home) for home in homes])

    has_edge = isinstance(explorer.workers.target, Model)
    geometries = [Geometry(home.factor, initialisation.near_normal, has_edge) for home in homes]
    warmup = sampler.default_warmup(geometries[0]) if warmup is None else warmup
    plan = Plan(sampler, reason, warmup, starts, geometries, modes, notes)
    return plan if sampler.unconstrained else _in_natural_units(plan, explorer, initialisation)


def _moved_start_notes(explorer: Explorer, initialisation: Initialisation) -> list[str]:
    evaluator, initial = explorer.workers.evaluator, explorer.workers.target.initial
    if np.array_equal(evaluator.to_free(initial), initialisation.start):
        return []
    start = np.array2string(evaluator.to_parameters(initialisation.start), precision=6, threshold=10)
    return [f"The density is zero at initial, so the chains start from {start} instead."]


def fitting_rounds(initialisation: Initialisation, modes: list[Mode]) -> int:
    """Mixtures soon stop paying as the dimension grows, unless nothing else would work."""
    dimension = initialisation.centre.size
    if dimension <= _FEW_PARAMETERS:
        return _MOST_ROUNDS
    has_alternative = initialisation.is_smooth and len(modes) == 1
    if dimension <= _MANY_PARAMETERS:
        return _FEW_ROUNDS if has_alternative else _ROUNDS_WITHOUT_NUTS
    return 0 if has_alternative else _FEW_ROUNDS


def _has_cliff(explorer: Explorer, proposal: FittedProposal) -> bool:
    """Say whether the support ends abruptly within the mass, as where a probability reaches 1.

    No gradient warns of such an edge, so most trajectories fall over it. A mixture can do better
    only in the middling dimensions at which it was given few rounds.
    """
    sample = proposal.sample
    if not _FEW_PARAMETERS < sample.points.shape[1] <= _MANY_PARAMETERS:
        return False
    here, first, second = np.random.default_rng(0).choice(sample.points, (3, 300), p=sample.weights)
    return bool(np.mean(explorer.values(here + 0.1 * (first - second)) == -math.inf) > _CLIFF_SHARE)


def _choose(
    explorer: Explorer,
    initialisation: Initialisation,
    modes: list[Mode],
    proposal: FittedProposal | None,
    has_cliff: bool = False,
) -> tuple[Sampler, str]:
    dimension, is_smooth = initialisation.centre.size, initialisation.is_smooth
    walk_cost = costs.RANDOM_WALK_EVALUATIONS_FOR_A_PARAMETER * dimension
    if not is_smooth:
        other_cost: float = walk_cost
    elif dimension <= _FEW_PARAMETERS or len(modes) > 1 or has_cliff:
        other_cost = costs.UNRELIABLE_NUTS_EVALUATIONS
    elif explorer.workers.target.has_gradient:
        other_cost = costs.NUTS_EVALUATIONS
    else:
        other_cost = min(costs.NUTS_EVALUATIONS_FOR_A_PARAMETER * dimension, costs.MOST_NUTS_EVALUATIONS)
    if proposal is not None and proposal.autocorrelation_time <= other_cost:
        return _mixture_sampler(proposal)
    failure = f"No fitted proposal was good enough in {dimension} dimensions"
    if is_smooth:
        return NUTS(), f"{failure}, and the density has a gradient."
    return RobustAdaptiveMetropolis(thinning=walk_cost), f"{failure}, and the density has no gradient."


def _mixture_sampler(proposal: FittedProposal) -> tuple[Sampler, str]:
    time, count = proposal.autocorrelation_time, proposal.components
    is_plain = proposal.is_first_try and proposal.shortfall <= 1
    jumps = min(math.ceil(2 * max(proposal.shortfall, 1.0)), _MOST_JUMPS_PER_DRAW)
    if is_plain and time < _TIME_FOR_ONE_JUMP:
        jumps = 1
    sampler = MixtureJumps(proposal.mixture, proposal.log_mass, jumps, 20 if is_plain else 2)
    shape = "one Student t" if count == 1 else f"a mixture of {count} Student t's"
    return sampler, f"In warm-up, {shape} gave an independent draw every {time:.1f} proposals."


def _starts_from_proposal(explorer: Explorer) -> bool:
    target = explorer.workers.target
    return isinstance(target, Density) and not target.has_initial


def _proposal_starts(
    explorer: Explorer, initialisation: Initialisation, sampler: independence.Independence, chains: int
) -> Array:
    proposal = independence.Proposal(sampler.proposal, initialisation.centre.size)
    for count in (chains, 10 * chains, 1000 * chains):
        points = explorer.workers.evaluator.to_free(proposal.draw(count, explorer.rng))
        points = points[explorer.values(points) > -math.inf]
        if len(points) >= chains:
            return points[:chains]
    raise ValueError(f"almost none of {count:,} draws from the proposal is in the target's support")


def _resampled_starts(explorer: Explorer, proposal: FittedProposal, chains: int) -> Array:
    """Draw from the warm-up's points, favouring the outskirts so that the starts are over-dispersed."""
    sample = proposal.sample
    priority = (
        np.log(sample.weights + 1e-300) - 0.3 * sample.values + explorer.rng.gumbel(size=sample.weights.size)
    )
    return sample.points[np.resize(np.argsort(-priority), chains)]


def _dispersed_start(explorer: Explorer, mode: Mode) -> Array:
    """Return a draw from a widened Laplace approximation, pulled in until the density is fair."""
    noise = explorer.rng.standard_normal(mode.point.size) * (2.0 if mode.point.size <= 10 else 1.3)
    for share in 0.6 ** np.arange(20):
        point = mode.point + share * (mode.factor @ noise)
        if explorer.values(point[None])[0] > mode.value - 3 - 0.7 * (noise @ noise):
            return point
    return mode.point


def _in_natural_units(plan: Plan, explorer: Explorer, initialisation: Initialisation) -> Plan:
    """Leave the free coordinates, for a sampler whose settings are in the parameters' own units."""
    evaluator, steps = explorer.workers.evaluator, initialisation.tuning.steps
    starts = evaluator.to_parameters(plan.starts)
    theta, moved = evaluator.to_parameters(initialisation.mode.point + np.outer([0, 1e3], steps))
    slopes = (
        np.maximum((moved - theta) / (1e3 * steps), 1e-300)
        if evaluator.is_transformed
        else np.ones(steps.size)
    )
    geometries = [replace(shape, factor=slopes[:, None] * shape.factor) for shape in plan.geometries]
    explorer.workers.tune(replace(initialisation.tuning, steps=steps * slopes, unconstrained=False))
    return replace(plan, starts=starts, geometries=geometries)
