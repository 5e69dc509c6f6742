"""Chooses and fits the default sampler."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import Initialisation
from bayesel.optimize.rays import endless_parameter
from bayesel.samplers.base import Sampler
from bayesel.samplers.mixture_jumps import MixtureJumps
from bayesel.samplers.nuts import NUTS
from bayesel.samplers.random_walk import RobustAdaptiveMetropolis
from bayesel.sampling.proposal.coordinates import fit_coordinates
from bayesel.sampling.proposal.fitting import FittedProposal, fit_proposal
from bayesel.sampling.proposal.innovation import fit_autoregressive
from bayesel.sampling.proposal.mass import Mass, search_for_mass, with_tempering
from bayesel.sampling.proposal.student_axes import try_student_axes

# Up to so many parameters a mixture can fit any shape, and up to so many it can still beat NUTS.
_FEW_PARAMETERS, _MANY_PARAMETERS = 6, 20
# Rounds of fitting the mixture: with few parameters, when NUTS would not do, and when it would.
_MOST_ROUNDS, _ROUNDS_WITHOUT_NUTS, _FEW_ROUNDS = 25, 10, 3
# With an autocorrelation time below this, one proposal for each draw gives a least ESS of half the draws.
_TIME_FOR_ONE_JUMP = 1.8
_MOST_JUMPS_PER_DRAW = 60
_JUMPS_FOR_A_LOCAL_MOVE = {True: 20, False: 2}  # by whether the first proposal was good
# If this share of short steps from the posterior leave its support, the support ends abruptly.
_LEAVING_SHARE, _SHORT_STEP, _TRIAL_STEPS = 0.02, 0.1, 300
_DISPERSION = 0.3  # favours the outskirts, so that the chains start apart


@dataclass(frozen=True)
class Choice:
    """A sampler, with points of the posterior to start from if it was fitted, best first."""

    sampler: Sampler
    reason: str
    modes: list[Mode] = field(default_factory=list)  # if they were searched for
    starts: Array | None = None
    problems: list[str] = field(default_factory=list)


def choose_sampler(explorer: Explorer, initialisation: Initialisation) -> Choice:
    if _is_improper(explorer, initialisation.mode):
        sampler = RobustAdaptiveMetropolis()
        return Choice(sampler, "No proposal can be fitted to an improper density.", [initialisation.mode])
    mass, stretch = search_for_mass(explorer, initialisation), explorer.workers.target.stretch
    modes = mass.modes.by_mass
    is_one_mode = len(mass.places) == 1 and not len(mass.distant) and not mass.modes.spikes
    if stretch and not stretch.weak and is_one_mode and (tried := try_student_axes(explorer, stretch)):
        students, starts = tried
        reason = "In warm-up, the posterior was close to Student's t."
        return Choice(students, reason, modes, starts)
    if mass.is_combinatorial and (fitted := fit_coordinates(explorer, initialisation, mass)):
        gibbs, particles = fitted
        reason = "There are too many modes to list, and in warm-up it crossed them one parameter at a time."
        return Choice(gibbs, reason, modes, explorer.rng.permutation(particles.points))
    return _by_mixture(explorer, initialisation, with_tempering(explorer, initialisation, mass))


def _by_mixture(explorer: Explorer, initialisation: Initialisation, mass: Mass) -> Choice:
    """Fit a mixture, and choose by how well it does."""
    modes, dimension = mass.modes.by_mass, initialisation.centre.size
    fit = partial(fit_proposal, explorer, initialisation, mass.places, mass.distant)
    if (proposal := fit(fitting_rounds(initialisation, mass))) is None:
        return Choice(*_local_sampler(initialisation), modes)
    if _suits_nuts(initialisation, mass) and proposal.autocorrelation_time > _cost_of_nuts(explorer):
        if not _has_abrupt_edge(explorer, proposal):
            return Choice(*_local_sampler(initialisation), modes)
        proposal = fit(_ROUNDS_WITHOUT_NUTS) or proposal
    problems, jumps = mass.doubts(proposal.mixture, proposal.log_mass, explorer), _jumps_for_a_draw(proposal)
    if not initialisation.is_smooth and dimension > _FEW_PARAMETERS:
        # A small sample seldom shows the high steps on which independent proposals would stick.
        jumps = max(jumps, costs.RANDOM_WALK_EVALUATIONS_FOR_A_PARAMETER * dimension)
    is_worth_tuning = jumps > costs.JUMPS_WORTH_TUNING and dimension > _FEW_PARAMETERS
    if is_worth_tuning and (tuned := fit_autoregressive(explorer, proposal, min(jumps, costs.MOST_STEPS))):
        local, starts = tuned
        reason = f"The mixture fits only roughly, and in warm-up this needed {local.steps} steps for a draw."
        return Choice(local, reason, modes, starts, problems)
    if proposal.autocorrelation_time > costs.MOST_AUTOCORRELATION_TIME:
        return Choice(*_local_sampler(initialisation), modes, None, problems)
    starts = proposal.sample.shuffled(explorer.rng, _DISPERSION)
    return Choice(*_mixture_sampler(proposal, jumps), modes, starts, problems)


def _is_improper(explorer: Explorer, mode: Mode) -> bool:
    if explorer.workers.target.prior.is_normalised:
        return False
    return bool(explorer.step(lambda evaluator: [endless_parameter(evaluator, mode) is not None])[0])


def _suits_nuts(initialisation: Initialisation, mass: Mass) -> bool:
    is_one_mode = len(mass.places) == 1 and not mass.particles
    return initialisation.is_smooth and is_one_mode and initialisation.centre.size > _FEW_PARAMETERS


def fitting_rounds(initialisation: Initialisation, mass: Mass) -> int:
    """Mixtures soon stop paying as the dimension grows, unless nothing else would work."""
    dimension = initialisation.centre.size
    if dimension <= _FEW_PARAMETERS:
        return _MOST_ROUNDS
    if mass.funnel:
        return 1
    if len(mass.places) == 1 and not initialisation.is_smooth:
        return 0
    if dimension <= _MANY_PARAMETERS:
        return _FEW_ROUNDS if _suits_nuts(initialisation, mass) else _ROUNDS_WITHOUT_NUTS
    return 0 if _suits_nuts(initialisation, mass) else _FEW_ROUNDS


def _cost_of_nuts(explorer: Explorer) -> float:
    target = explorer.workers.target
    by_differences = costs.NUTS_EVALUATIONS_FOR_A_PARAMETER * len(target.names)
    return costs.NUTS_EVALUATIONS if target.has_gradient else min(by_differences, costs.MOST_NUTS_EVALUATIONS)


def _has_abrupt_edge(explorer: Explorer, proposal: FittedProposal) -> bool:
    """Say whether the support ends abruptly within the mass, as where a probability reaches 1.

    No gradient warns of such an edge, so most trajectories cross it. A mixture can do better
    only in the middling dimensions at which it was given few rounds.
    """
    sample = proposal.sample
    if not _FEW_PARAMETERS < sample.points.shape[1] <= _MANY_PARAMETERS:
        return False
    here, first, second = np.random.default_rng(0).choice(sample.points, (3, _TRIAL_STEPS), p=sample.weights)
    return bool(np.mean(explorer.values(here + _SHORT_STEP * (first - second)) == -math.inf) > _LEAVING_SHARE)


def _local_sampler(initialisation: Initialisation) -> tuple[Sampler, str]:
    dimension = initialisation.centre.size
    failure = f"No fitted proposal was good enough in {dimension} dimensions"
    if initialisation.is_smooth:
        return NUTS(), f"{failure}, and the density has a gradient."
    thinning = costs.RANDOM_WALK_EVALUATIONS_FOR_A_PARAMETER * dimension
    return RobustAdaptiveMetropolis(thinning=thinning), f"{failure}, and the density has no gradient."


def _is_plain(proposal: FittedProposal) -> bool:
    return bool(proposal.is_first_try and proposal.shortfall <= 1)


def _jumps_for_a_draw(proposal: FittedProposal) -> int:
    if _is_plain(proposal) and proposal.autocorrelation_time < _TIME_FOR_ONE_JUMP:
        return 1
    return math.ceil(2 * np.clip(proposal.shortfall, 1, 1e6))


def _mixture_sampler(proposal: FittedProposal, jumps: int) -> tuple[Sampler, str]:
    jumps, count, time = min(jumps, _MOST_JUMPS_PER_DRAW), len(proposal.core), proposal.autocorrelation_time
    between = _JUMPS_FOR_A_LOCAL_MOVE[_is_plain(proposal)]
    sampler = MixtureJumps(proposal.mixture, proposal.log_mass, jumps, between)
    shape = "one Student t" if count == 1 else f"a mixture of {count} Student t's"
    return sampler, f"In warm-up, {shape} gave an independent draw every {time:.1f} proposals."
