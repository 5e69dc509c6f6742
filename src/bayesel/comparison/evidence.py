"""The marginal likelihood, by importance sampling from a fitted mixture."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel import costs
from bayesel.arguments import Array
from bayesel.calibration.calibrate import calibrated
from bayesel.errors import FitWarning
from bayesel.models.density import Density
from bayesel.models.model import Model
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import Initialisation, initialise
from bayesel.parallel.workers import Workers
from bayesel.posterior.target import Target
from bayesel.results.fit import Fit
from bayesel.samplers.mixture import Mixture
from bayesel.samplers.product import Product
from bayesel.sampling.approximate import approximated
from bayesel.sampling.checks.propriety import impropriety
from bayesel.sampling.choice import fitting_rounds
from bayesel.sampling.proposal.coordinates import fit_coordinates
from bayesel.sampling.proposal.fitting import GOOD_AUTOCORRELATION_TIME, fit_proposal
from bayesel.sampling.proposal.importance import Distribution, draw_batch
from bayesel.sampling.proposal.mass import Mass, search_for_mass, with_tempering
from bayesel.sampling.proposal.population import student_of
from bayesel.sampling.seeds import chosen_seed, stream

_WANTED_ERROR = 0.005
_BATCH = 4000
# A polynomial that would serve so many draws errs by less than half the wanted error.
_DRAWS_AS_ACCURATE = 25_000
_MOST_POINTS = 500_000
_MAIN_SHARE = 0.8  # of a proposal that the fitted mixture only defends
_LOG_MASS_MARGIN = 10.0  # for an estimate of the mass that may be too high
_FEWEST_ROUNDS, _FEWEST_DRAWS_FOR_A_PARAMETER = 4, 20
# With fewer effective points than this, the standard error is itself in doubt.
_FEWEST_EFFECTIVE = 200


@dataclass(frozen=True)
class Evidence:
    """The log of the integral of the likelihood ratio times the prior, and its Monte Carlo error."""

    log_value: float
    standard_error: float


def evidence(fit: Fit | Target, *, seed: Any = None, cores: int | None = None) -> Evidence:
    """Return a model's evidence, whichever sampler made the fit.

    It can be compared only between models with the same moments on the same rows: see `compare`.
    A prior given as a function is normalised here, so it must be proper. For a `Density`, the
    result is the integral of the density.

    Parameters
    ----------
    fit : Fit, Model or Density
        The integral has draws of its own, so a model serves as well as its fit.
    seed : int, optional
        By default it is the fit's seed, or else a fresh one.
    cores : int, optional
        The number of threads, or by default all that are available.

    Returns
    -------
    Evidence
        It holds ``log_value`` and its ``standard_error``.
    """
    target, draws = fit, None
    if isinstance(fit, Fit):
        if fit.model is None:
            raise ValueError("evidence needs the fit's model: use bayesel.load(path, model=model)")
        target, seed = fit.model, fit.seed if seed is None else seed
        draws = fit.draws[:, :, [fit.names.index(name) for name in fit.model.names]]
    if not isinstance(target, Target):
        raise TypeError(f"evidence takes a Fit, a Model or a Density, not {type(target).__name__}")
    seed = chosen_seed(seed)
    if not isinstance(target, Model) or target.prior.is_normalised:
        return _integral(target, draws, seed, cores)
    alone = Density.of_prior(target.prior, target.initial, target.names)
    try:
        prior = _integral(alone, None, seed + 1, cores, must_converge=True)
    except ValueError as error:
        raise ValueError(
            f"evidence needs a proper prior, and this one could not be normalised: {error}"
        ) from error
    whole = _integral(target, draws, seed, cores)
    return Evidence(whole.log_value - prior.log_value, math.hypot(whole.standard_error, prior.standard_error))


def _integral(
    target: Target, draws: Array | None, seed: int, cores: int | None, must_converge: bool = False
) -> Evidence:
    target = calibrated(target.for_run(5 * _BATCH, target.initial))
    if target.calibration and not target.calibration.is_full_rank:
        raise ValueError(
            "evidence needs the joint uncertainty of all the parameters, and the clusters or blocks are too "
            "few to show it. Judge each parameter by its interval, or use fewer"
        )
    target = found.model if (found := approximated(target, _DRAWS_AS_ACCURATE)) else target
    most = int(min(max(costs.EVIDENCE_WORK / (target.work + costs.PYTHON_CALL), 2 * _BATCH), _MOST_POINTS))
    with Workers(target, cores) as workers:
        explorer = Explorer(workers, stream(seed, 0))
        initialisation = initialise(explorer)
        if problem := workers.run(lambda _: impropriety(workers.target, initialisation.mode)):
            raise ValueError(problem)
        proposal, log_mass, mass = _proposal(explorer, initialisation, draws)
        log_weights = np.zeros(0)
        while True:
            _, values, log_proposals = draw_batch(
                explorer, proposal, max(_BATCH, log_weights.size // 2), log_mass
            )
            log_weights = np.append(log_weights, values - log_proposals)
            weights = np.exp(log_weights - log_weights.max())
            error = float(weights.std() / weights.mean() / math.sqrt(weights.size))
            if error < _WANTED_ERROR or weights.size >= most:
                break
        log_value = float(log_weights.max() + np.log(weights.mean()))
        for doubt in mass.doubts(proposal, log_value, explorer):
            warnings.warn(f"The evidence may be well below the truth. {doubt}", FitWarning, stacklevel=3)
    if (effective := weights.sum() ** 2 / np.square(weights).sum()) < _FEWEST_EFFECTIVE:
        doubt = f"the integral rests on about {effective:.0f} of {weights.size:,} points"
        if must_converge:
            raise ValueError(doubt)
        warnings.warn(f"The evidence may be well below the truth: {doubt}.", FitWarning, stacklevel=3)
    return Evidence(log_value, error)


@dataclass(frozen=True)
class _Blend:
    """Mostly a product, and otherwise a mixture."""

    product: Product
    mixture: Mixture

    def draw(self, count: int, rng: Generator) -> Array:
        from_product = rng.binomial(count, _MAIN_SHARE)
        return np.vstack([self.product.draw(from_product, rng), self.mixture.draw(count - from_product, rng)])

    def log_density(self, points: Array) -> Array:
        return np.logaddexp(
            math.log(_MAIN_SHARE) + self.product.log_density(points),
            math.log1p(-_MAIN_SHARE) + self.mixture.log_density(points),
        )


def _proposal(
    explorer: Explorer, initialisation: Initialisation, draws: Array | None
) -> tuple[Distribution, float, Mass]:
    """Return a proposal, a log mass that is not far above the truth, and what to check the result against."""
    explorer.workers.try_threads(initialisation.nearby_points())
    mass = search_for_mass(explorer, initialisation)
    if mass.is_combinatorial and (found := fit_coordinates(explorer, initialisation, mass)):
        sampler, particles = found
        # That sampler crosses all the modes, so it is no fault that the search did not list them.
        mass = replace(mass, modes=replace(mass.modes, is_complete=True), particles=particles)
        return _Blend(sampler.product, sampler.mixture), particles.log_mass - _LOG_MASS_MARGIN, mass
    mass = with_tempering(explorer, initialisation, mass)
    rounds = max(fitting_rounds(initialisation, mass), 1 if mass.funnel else _FEWEST_ROUNDS)
    fitted = fit_proposal(explorer, initialisation, mass.places, mass.distant, rounds)
    if fitted is None:
        raise ValueError("no draw from the proposal fell in the support, so the integral cannot be estimated")
    dimension = initialisation.centre.size
    if (
        fitted.autocorrelation_time < 4 * GOOD_AUTOCORRELATION_TIME
        or len(mass.places) > 1
        or draws is None
        or draws[:, :, 0].size < _FEWEST_DRAWS_FOR_A_PARAMETER * dimension
    ):
        return fitted.mixture, fitted.log_mass, mass
    # In many dimensions, the chains know the posterior's place and shape better than the warm-up does.
    from_draws = student_of(explorer.workers.evaluator.to_free(draws.reshape(-1, dimension)))
    mixture = Mixture.join((_MAIN_SHARE, from_draws), (1 - _MAIN_SHARE, fitted.mixture))
    return mixture, fitted.log_mass - _LOG_MASS_MARGIN, mass
