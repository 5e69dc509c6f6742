"""Fits the default sampler's proposal by adaptive importance sampling, and measures how good it is."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesel.arguments import Array
from bayesel.models.model import Model
from bayesel.optimize.ascent import Mode
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import Initialisation
from bayesel.optimize.laplace import is_sound, with_local_shape
from bayesel.posterior.evaluator import Evaluator
from bayesel.samplers.base import lower_triangular
from bayesel.samplers.mixture import Mixture
from bayesel.sampling.proposal.gaps import find_gaps
from bayesel.sampling.proposal.importance import ImportancePool, WeightedSample
from bayesel.sampling.proposal.mixture_fit import evened, refitted, with_best_tails

# A proposal is good if it takes at most this many steps for an independent draw, and if a chain
# stays at most this many steps at any point outside the worst ten-thousandth of the mass.
GOOD_AUTOCORRELATION_TIME, _GOOD_HOLDING_TIME = 2.4, 20.0
_IGNORED_MASS = 1e-4
_MAX_COMPONENTS = 128
# Fitting this many more components costs about as much as one more proposal for each draw.
_COMPONENTS_FOR_A_JUMP = 10
_POINTS_FITTED = 2000
# A point whose importance weight is above this marks a place for another component.
_UNDERWEIGHTED = 1.3
# Shares of a proposal: for the two widest components, and for a widened copy of the fitted ones.
_DEFENSIVE_SHARE = 0.04
_WIDENED_SHARE, _WIDENED_SHARE_IN_FITTING = 0.1, 0.5
_GAP_SHARE = 0.1  # of an average component's weight


@dataclass(frozen=True)
class FittedProposal:
    """A mixture, and how it fared on a sample. A chain stays at a point for about its importance weight."""

    mixture: Mixture
    core: Mixture  # without the defensive components
    log_mass: float
    sample: WeightedSample
    autocorrelation_time: float  # steps for each independent draw, in the bulk or in the worst tail
    longest_holding_time: float
    is_first_try: bool = False

    @property
    def shortfall(self) -> float:
        """At most 1 for a good proposal."""
        return max(
            self.autocorrelation_time / GOOD_AUTOCORRELATION_TIME,
            self.longest_holding_time / _GOOD_HOLDING_TIME,
        )


def fit_proposal(
    explorer: Explorer, initialisation: Initialisation, modes: list[Mode], distant: Array, rounds: int
) -> FittedProposal | None:
    """Grow a mixture from the modes until it is good and covers the ``distant`` points, or stops improving.

    Return None if no draw falls in the support.
    """
    fitter, dimension = _Fitter(explorer, initialisation, modes), initialisation.centre.size
    if not fitter.draw_widely(400 + 20 * min(dimension, 20) + 60 * (len(modes) - 1)):
        return None
    fitter.distant = distant, explorer.values(distant) if len(distant) else np.zeros(0)
    if len(distant) and (missed := fitter.missed_distant()):
        fitter.add(missed, share=1.0)
        fitter.draw_widely(400 + 60 * len(fitter.core))
    fitter.refit()
    first = fitter.judged(fitter.core, widened_share=0.0)
    is_plain = initialisation.near_normal and len(fitter.core) == 1 and fitter.core.degrees[0] > 3
    if rounds == 0 or (
        is_plain
        and first.autocorrelation_time <= GOOD_AUTOCORRELATION_TIME
        and first.longest_holding_time <= _GOOD_HOLDING_TIME / 2
    ):
        return replace(first, is_first_try=True)
    return _refined(fitter, rounds)


def _refined(fitter: "_Fitter", rounds: int) -> FittedProposal:
    best_core, rounds_without_gain, first_size = fitter.core, 0, len(fitter.core)
    for remaining in reversed(range(rounds)):
        # A mixture is judged only once it has drawn points that it was not fitted to.
        fitter.draw_widely(900 + 150 * fitter.dimension + 30 * len(fitter.core))
        proposal, best = fitter.judged(fitter.core), fitter.judged(best_core)
        if proposal.shortfall <= best.shortfall:
            rounds_without_gain = 0 if proposal.shortfall < 0.9 * best.shortfall else rounds_without_gain
            best_core, best = fitter.core, proposal
        rounds_without_gain += 1
        if not remaining:
            break
        # Rounds grow dear with the mixture, until more jumps for each draw are the cheaper cure.
        tolerated = max(1.0, (len(fitter.core) - first_size) / _COMPONENTS_FOR_A_JUMP)
        # A poor proposal gets longer, since it may still be creeping along a ridge.
        if best.shortfall > tolerated and rounds_without_gain <= (3 if best.shortfall < 3 else 6):
            fitter.add(fitter.missed_distant() + fitter.shortfalls(proposal), share=1.0)
            fitter.refit()
            continue
        fitter.core = best_core
        if not (gaps := fitter.missed_distant() or fitter.gaps(best)):
            break
        fitter.add(gaps, share=_GAP_SHARE)
        best_core = fitter.core
    return best


class _Fitter:
    """Holds the fitted components, called the core, and the weighted points drawn so far."""

    sample: WeightedSample
    distant: tuple[Array, Array]  # and their log densities

    def __init__(self, explorer: Explorer, initialisation: Initialisation, modes: list[Mode]) -> None:
        self.explorer, self.initialisation = explorer, initialisation
        self.dimension = initialisation.centre.size
        self.core, self.pool = mixture_at(modes), ImportancePool(explorer, modes[0].log_mass)

    def draw_widely(self, count: int) -> bool:
        """Draw well beyond the core, since its own draws would seldom show where it is too light."""
        sample = self.pool.add(self._with_defensive(self.core, _WIDENED_SHARE_IN_FITTING), count)
        if sample is not None:
            self.sample = sample
        return sample is not None

    def _with_defensive(self, core: Mixture, widened_share: float) -> Mixture:
        parts = [(1 - widened_share - _DEFENSIVE_SHARE, core), (_DEFENSIVE_SHARE, self._defensive(core))]
        if widened_share:
            widened = core.factors * (1 + 1.5 / math.sqrt(self.dimension))
            degrees = np.minimum(core.degrees, 2 + self.dimension / 2)
            parts.append(
                (widened_share, Mixture(evened(np.sqrt(core.weights)), core.centres, widened, degrees))
            )
        return Mixture.join(*parts)

    def _defensive(self, core: Mixture) -> Mixture:
        """Return two components that bound the weights: a Cauchy around the core, and one like the prior."""
        centre, factor = _overall_shape(core)
        far_centre, far_factor, far_degrees = centre, 10 * factor, 0.5
        if isinstance(self.explorer.workers.target, Model):
            far_centre, far_degrees = self.initialisation.centre, 2.0
            far_factor = np.diag(self.initialisation.spread)
        centres, factors = np.array([centre, far_centre]), np.array([1.5 * factor, far_factor])
        return Mixture(np.full(2, 0.5), centres, factors, np.array([1.0, far_degrees]))

    def refit(self) -> None:
        sample = self.sample.thinned(_POINTS_FITTED + 50 * len(self.core), self.explorer.rng)
        cover = _DEFENSIVE_SHARE / (sample.ratios(self._defensive(self.core)) + 1e-200)
        if len(self.core) > 1:
            # With few effective points in many dimensions, Laplace's masses are the better estimates.
            is_informative = self.dimension <= 10 or sample.effective_size > 2 * len(self.core)
            moved = refitted(self.core, sample, 4) if is_informative else self.core
            self.core = with_best_tails(moved, sample, cover)[0]
            return
        # The Laplace approximation is often better than any estimate from so few points.
        self.core, cost = with_best_tails(self.core, sample, cover)
        optimism = math.exp(min(self.dimension * (self.dimension + 3) / sample.effective_size, 100.0))
        if cost > 1.1 * optimism:
            moved, moved_cost = with_best_tails(refitted(self.core, sample, 2), sample, cover)
            self.core = moved if moved_cost * optimism < cost else self.core

    def judged(self, core: Mixture, widened_share: float = _WIDENED_SHARE) -> FittedProposal:
        mixture, sample = self._with_defensive(core, widened_share), self.sample
        ratios = sample.ratios(mixture)
        order = np.argsort(-ratios)
        longest_holding_time = ratios[order[np.searchsorted(np.cumsum(sample.weights[order]), _IGNORED_MASS)]]
        time = _autocorrelation_time(sample, ratios)
        return FittedProposal(mixture, core, self.pool.log_mass, sample, time, longest_holding_time)

    def shortfalls(self, proposal: FittedProposal) -> list[Mode]:
        """Return places among the sample where the proposal falls shortest."""
        sample, ratios = self.sample, self.sample.ratios(proposal.mixture)
        priority = np.log(sample.weights * ratios**2 + 1e-300) + self.explorer.rng.gumbel(size=ratios.size)
        return self._places(sample.points, np.where(ratios > _UNDERWEIGHTED, priority, -math.inf))

    def gaps(self, proposal: FittedProposal) -> list[Mode]:
        """Return places beyond the sample where a chain would stick, and that hold mass enough to matter."""
        points, log_weights = find_gaps(
            self.explorer, proposal.mixture, self.core, self.sample, proposal.log_mass
        )
        return self._missed(points, log_weights)

    def missed_distant(self) -> list[Mode]:
        points, values = self.distant
        proposal = self._with_defensive(self.core, _WIDENED_SHARE)
        return self._missed(points, values - self.pool.log_mass - proposal.log_density(points))

    def _missed(self, points: Array, log_weights: Array) -> list[Mode]:
        priority = np.where(log_weights > math.log(_GOOD_HOLDING_TIME), log_weights, -math.inf)
        least = self.pool.log_mass + math.log(_IGNORED_MASS / 10)
        return [place for place in self._places(points, priority) if place.log_mass > least]

    def _places(self, points: Array, priority: Array) -> list[Mode]:
        """Return the first few points by priority that lie apart, each with the target's own shape there."""
        places: list[Mode] = []
        count = min(3 + len(self.core) // 2, 12, _MAX_COMPONENTS - len(self.core))
        while len(places) < count and priority.max(initial=-math.inf) > -math.inf:
            point = points[priority.argmax()]
            guess = self.core.factors[self.core.nearest(point[None])[0]]
            places.append(self.explorer.mode(partial(self._shaped, point, guess)))
            priority[places[-1].distances(points) < 1 + math.sqrt(point.size)] = -math.inf
        return places

    def _shaped(self, point: Array, guess: Array, evaluator: Evaluator) -> Mode:
        guessed = Mode(point, evaluator.value(point), guess)
        place = with_local_shape(evaluator, guessed, self.initialisation.is_smooth)
        return place if is_sound(place) else guessed

    def add(self, places: list[Mode], share: float) -> None:
        if places:
            new = _at(places, np.full(len(places), 1 / len(places)), self.core.degrees[0])
            self.core = Mixture.join((len(self.core), self.core), (share * len(places), new))


def mixture_at(modes: list[Mode]) -> Mixture:
    """Return a Student t at each mode, weighted by its Laplace mass."""
    log_masses = np.array([mode.log_mass for mode in modes])
    return _at(modes, evened(np.exp(log_masses - log_masses.max())), 6 + modes[0].point.size)


def _at(modes: list[Mode], weights: Array, degrees: float) -> Mixture:
    centres, factors = np.array([mode.point for mode in modes]), np.array([mode.factor for mode in modes])
    return Mixture(weights, centres, factors, np.full(len(modes), float(degrees)))


def _overall_shape(mixture: Mixture) -> tuple[Array, Array]:
    """Return a mixture's centre, and a root of its overall scale matrix."""
    if len(mixture) == 1:
        return mixture.centres[0], mixture.factors[0]
    centre = mixture.weights @ mixture.centres
    parts = np.concatenate([mixture.factors, (mixture.centres - centre)[:, :, None]], axis=2)
    return centre, lower_triangular(np.hstack(list(parts * np.sqrt(mixture.weights)[:, None, None])))


def _autocorrelation_time(sample: WeightedSample, ratios: Array) -> float:
    """Estimate the autocorrelation time from the mean holding time, overall and in each 5% tail."""
    holding_times = sample.weights * ratios
    order = np.argsort(sample.points, axis=0)
    below, times_below = np.cumsum(sample.weights[order], axis=0), np.cumsum(holding_times[order], axis=0)
    worst = total = holding_times.sum()
    for shares, sums in zip(below.T, times_below.T, strict=True):
        lower, upper = np.interp([0.05, 0.95], shares, sums)
        worst = max(worst, lower / 0.05, (total - upper) / 0.05)
    # Few effective points cannot show a proposal to be good.
    return max(2 * worst - 1, 150 / sample.effective_size)
