"""Decides how the chains will run: with which sampler, from where, and after how much warm-up."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesel.arguments import Array
from bayesel.models.density import Density
from bayesel.models.model import Model
from bayesel.optimize.ascent import Mode
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import Initialisation
from bayesel.optimize.modes import leading
from bayesel.samplers import independence
from bayesel.samplers.base import Geometry, Sampler
from bayesel.sampling.choice import Choice, choose_sampler


@dataclass(frozen=True)
class Plan:
    """Each chain has a start and a Laplace approximation, in the coordinates that the sampler works in."""

    choice: Choice
    warmup: int
    starts: Array
    geometries: list[Geometry]
    notes: list[str]

    @property
    def sampler(self) -> Sampler:
        return self.choice.sampler


def plan_run(
    explorer: Explorer,
    initialisation: Initialisation,
    sampler: Sampler | None,
    chains: int,
    warmup: int | None,
) -> Plan:
    choice = Choice(sampler, "It was asked for.") if sampler else choose_sampler(explorer, initialisation)
    sampler, modes, notes = choice.sampler, choice.modes or [initialisation.mode], []
    # Local samplers start in different modes, so that R-hat shows it if they cannot cross.
    heavy = leading(modes)
    first_modes = [heavy[chain % len(heavy)] for chain in range(chains)]

    if isinstance(sampler, independence.Independence) and _starts_from_proposal(explorer):
        starts = _proposal_starts(explorer, initialisation, sampler, chains)
    elif warmup == 0:
        starts = np.tile(initialisation.start, (chains, 1))
        notes = _moved_start_notes(explorer, initialisation)
    elif choice.starts is not None:
        starts = choice.starts[np.arange(chains) % len(choice.starts)]
    else:
        starts = np.array([_dispersed_start(explorer, mode) for mode in first_modes])

    has_edge = isinstance(explorer.workers.target, Model)
    geometries = [Geometry(mode.factor, initialisation.near_normal, has_edge) for mode in first_modes]
    warmup = sampler.default_warmup(geometries[0]) if warmup is None else warmup
    plan = Plan(choice, warmup, starts, geometries, notes)
    return plan if sampler.unconstrained else _in_natural_units(plan, explorer, initialisation)


def _moved_start_notes(explorer: Explorer, initialisation: Initialisation) -> list[str]:
    evaluator, initial = explorer.workers.evaluator, explorer.workers.target.initial
    if np.array_equal(evaluator.to_free(initial), initialisation.start):
        return []
    start = np.array2string(evaluator.to_parameters(initialisation.start), precision=6, threshold=10)
    return [f"The density is zero at initial, so the chains start from {start} instead."]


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
