"""Finds where a posterior's mass lies, by height and then by volume, and says what that leaves in doubt."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.funnels import Funnel, follow_funnel
from bayesel.optimize.initialisation import Initialisation
from bayesel.optimize.modes import Modes, has_one_mode, search_for_modes
from bayesel.optimize.prior_shape import is_function
from bayesel.optimize.rays import distant_mass
from bayesel.posterior.evaluator import prior_evaluator
from bayesel.samplers.product import Product
from bayesel.sampling.proposal.importance import Distribution
from bayesel.sampling.proposal.tempering import Particles, temper

_PARTICLES = 128
# Distant mass has no other check, and is worth more tempering than modes that have all been listed.
_MORE_FOR_DISTANT = 10
# Spikes on more axes than this have too many combinations to list.
_MOST_AXES_LISTED = 3
# The last modes of a search that stopped at a cap are kept from the proposal, to test whether it covers them.
_HELD_OUT_SHARE = 0.2
# A proposal misses a point whose importance weight is this many times the mean.
_MISSED_WEIGHT = 1000.0
# Tempering disagrees if this share of its particles is missed, or its log mass is this much the greater.
_MISSED_SHARE, _LOG_MASS_GAP = 0.1, 3.0


@dataclass(frozen=True)
class Mass:
    """What the searches found. ``distant`` holds points beyond the modes that a proposal should cover."""

    modes: Modes
    funnel: Funnel | None
    distant: Array
    particles: Particles | None = None

    @property
    def is_combinatorial(self) -> bool:
        """Whether there are too many modes to list, so that a sampler must make its own way among them."""
        return (
            not self.modes.is_complete or len({spike.axis for spike in self.modes.spikes}) > _MOST_AXES_LISTED
        )

    @property
    def held_out(self) -> list[Mode]:
        found = self.modes.found
        return [] if self.modes.is_complete else found[-math.ceil(_HELD_OUT_SHARE * len(found)) :]

    @property
    def places(self) -> list[Mode]:
        """The Laplace approximations from which a proposal starts, heaviest first."""
        kept = self.modes.found[: len(self.modes.found) - len(self.held_out)]
        # The search for modes began at one of the funnel's places.
        places = [*self.funnel.places, *kept[1:]] if self.funnel else kept
        return sorted(places, key=lambda place: -place.log_mass)

    def doubts(self, proposal: Distribution, log_mass: float, explorer: Explorer) -> list[str]:
        """Return the problems of a proposal that has this estimate of the mass."""

        def missed_share(points: Array) -> float:
            log_weights = explorer.values(points) - log_mass - proposal.log_density(points)
            return float(np.mean(log_weights > math.log(_MISSED_WEIGHT)))

        if self.held_out and missed_share(np.array([mode.point for mode in self.held_out])) > 0:
            count = len(self.modes.found)
            return [
                f"The search stopped at {count} modes while it was still finding more, so mass is missing. "
                "Rule out modes that mean the same, by the prior's bounds or by ordering the parameters."
            ]
        if self.funnel and not self.funnel.is_complete:
            return ["The search stopped before a scale parameter's mass had ended. Narrow its prior."]
        if self.particles:
            gap = self.particles.log_mass - log_mass
            points, scale = self.particles.points, math.exp(min(gap, 0))
            if gap > _LOG_MASS_GAP or scale * missed_share(points) > _MISSED_SHARE:
                return [
                    "Two estimates of the mass disagree: tempering from the prior found some that "
                    "the fitted proposal misses. Narrow the prior to the values that you think possible."
                ]
        return []


def search_for_mass(explorer: Explorer, initialisation: Initialisation) -> Mass:
    target, dimension = explorer.workers.target, initialisation.centre.size
    funnel = None
    if is_function(target) and initialisation.is_smooth and dimension > 1:
        starts = [initialisation.feasible, initialisation.mode.point]
        funnel = follow_funnel(explorer, prior_evaluator(target.prior, True), starts, initialisation.spread)
    modes = search_for_modes(explorer, initialisation, funnel)
    distant = np.zeros((0, dimension))
    if not has_one_mode(target, initialisation) and not funnel:
        (distant,) = explorer.step(lambda evaluator: [distant_mass(evaluator, modes.by_mass[0])])
    return Mass(modes, funnel, distant)


def with_tempering(explorer: Explorer, initialisation: Initialisation, mass: Mass) -> Mass:
    """Temper from the prior, unless the posterior has shown itself to be one mode and no more."""
    target, dimension = explorer.workers.target, initialisation.centre.size
    work = _PARTICLES * costs.TEMPERING_EVALUATIONS * dimension**1.5 * (target.work + costs.PYTHON_CALL)
    allowed = costs.TEMPERING_WORK * (_MORE_FOR_DISTANT if len(mass.distant) else len(mass.places) > 1)
    if has_one_mode(target, initialisation) or mass.funnel or work > allowed:
        return mass
    if not (particles := temper(explorer, prior_like(explorer, initialisation), _PARTICLES)):
        return mass
    return replace(mass, particles=particles, distant=np.vstack([mass.distant, particles.points]))


def prior_like(explorer: Explorer, initialisation: Initialisation) -> Product:
    """Return a product with the prior's place and spread. A function's spread is only a guess."""
    is_guessed = explorer.workers.target.prior.quantiles is None
    centres = initialisation.centre[:, None]
    widths = np.outer(initialisation.spread, [0.1, 1.0, 10.0] if is_guessed else [0.7])
    return Product.of(centres, widths)
