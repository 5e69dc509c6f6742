"""`sample`: from a target to a checked fit."""

import os
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from bayesel.arguments import whole_number
from bayesel.errors import FitWarning
from bayesel.limits import require_memory
from bayesel.models.density import Density
from bayesel.parallel.progress import Progress
from bayesel.posterior.target import Target
from bayesel.results.fit import Fit
from bayesel.samplers.base import Sampler
from bayesel.samplers.independence import Independence, Proposal
from bayesel.sampling.checkpoint import CheckpointFile, reserved
from bayesel.sampling.remote_chains import new_workers
from bayesel.sampling.seeds import checked_seed
from bayesel.sampling.session import Session, Settings
from bayesel.signals import Interruption, relayed_signals

MAX_CHAINS = 10_000
MAX_WARMUP = 10**9


@relayed_signals()
def sample(
    target: Target,
    *,
    sampler: Sampler | None = None,
    draws: int = 1000,
    warmup: int | None = None,
    chains: int = 4,
    seed: Any = None,
    cores: int | None = None,
    progress: bool | None = None,
    diagnose: bool = True,
    checkpoint: str | os.PathLike[str] | CheckpointFile | None = None,
) -> Fit:
    """Draw from a posterior or another density, and check the draws.

    Ctrl-C stops the run and returns the draws so far, in a fit marked as interrupted.

    Parameters
    ----------
    target : Model or Density
        What to sample.
    sampler : optional
        `NUTS`, `HMC`, `Independence`, `RandomWalk`, `AdaptiveMetropolis` or
        `RobustAdaptiveMetropolis`. By default one is chosen, and the fit says which and why.
    draws : int
        The number of draws to keep from each chain.
    warmup : int, optional
        The iterations of each chain to tune with and discard. By default the sampler decides. With 0,
        each chain is kept from its first state, which is ``initial`` if that is in the support.
    chains : int
        The number of independent chains.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same draws on the same software and processor, whatever ``cores``
        is. Without one, a seed is drawn and stored in the fit.
    cores : int, optional
        The number of threads, or by default all that are available. Inside ``joblib.parallel_config``, the
        chains of a Python function run on that back end.
    progress : bool, optional
        Whether to show progress. By default it shows for long runs in terminals and notebooks.
    diagnose : bool
        Whether to check the draws. Each problem found is listed in the fit, and is a warning.
    checkpoint : path, optional
        A file to save the run in as it goes. The same call again resumes it, and one that asks for
        more draws extends it.
    """
    settings = checked_settings(sampler, draws, warmup, chains, seed, diagnose)
    target = checked_target(target, settings)
    with (
        Interruption() as interruption,
        reserved(checkpoint),
        new_workers(target, cores) as workers,
        Progress(progress) as bar,
    ):
        fit = Session(workers, settings, checkpoint, bar, interruption).fit()
    fit = noting_interruption(fit, interruption)
    warn_of_problems(fit)
    return fit


def noting_interruption(fit: Fit, interruption: Interruption) -> Fit:
    """Mark a fit as interrupted even if Ctrl-C came too late to cost any draws."""
    if fit.interrupted or not interruption.requested:
        return fit
    problems = [*fit.problems, "The run was interrupted after its last draw."]
    return replace(fit, interrupted=True, problems=problems)


def warn_of_problems(fit: Fit) -> None:
    """Warn of each problem, on behalf of whoever called the decorated public function."""
    for problem in fit.problems:
        warnings.warn(problem, FitWarning, stacklevel=4)


def checked_settings(
    sampler: Any, draws: Any, warmup: Any, chains: Any, seed: Any, diagnose: bool
) -> Settings:
    if not isinstance(sampler, Sampler | None):
        hint = f"; write {sampler.__name__}()" if isinstance(sampler, type) else ""
        raise TypeError(f"sampler must be a sampler such as NUTS(), or None, not {sampler!r}{hint}")
    return Settings(
        sampler=sampler,
        draws=whole_number("draws", draws),
        warmup=None if warmup is None else whole_number("warmup", warmup, minimum=0),
        chains=whole_number("chains", chains),
        seed=checked_seed(seed),
        diagnose=diagnose,
    )


def checked_target(target: Any, settings: Settings) -> Target:
    if not isinstance(target, Target):
        hint = "; wrap it as Density(...)" if callable(target) or hasattr(target, "logpdf") else ""
        raise TypeError(f"target must be a Model or a Density, not {type(target).__name__}{hint}")
    target = _with_dimension(target, settings.sampler)
    _require_room(target, settings)
    return target


def _with_dimension(target: Target, sampler: Sampler | None) -> Target:
    """Return a target with a start, which a function without ``initial`` takes from the proposal."""
    if isinstance(target, Density) and not target.has_dimension:
        if not isinstance(sampler, Independence):
            raise ValueError(
                "a Density made from a function needs initial, unless the sampler is Independence"
            )
        proposal = Proposal(sampler.proposal, len(target.names) if len(target.names) > 1 else None)
        target = target.sized_by(np.median(proposal.draw(101, np.random.default_rng(0)), axis=0))
    if sampler is not None:
        sampler.check_dimension(len(target.names))
    return target


def _require_room(target: Target, settings: Settings) -> None:
    if settings.chains > MAX_CHAINS:
        raise ValueError(f"chains is {settings.chains:,}, and the limit is {MAX_CHAINS:,}")
    dimension, uses_gradient = len(target.names), settings.sampler is None or settings.sampler.uses_gradient
    each_draw = dimension + (12 if settings.sampler and uses_gradient else 2)
    history = 2 * dimension * (settings.warmup or 0) if uses_gradient else 0
    require_memory(
        8 * settings.chains * (settings.draws * each_draw + history),
        f"{settings.chains} chains of {settings.draws:,} draws"
        + (f" after {settings.warmup:,} of warm-up" if history else ""),
    )
    if (settings.warmup or 0) > MAX_WARMUP:
        raise ValueError(f"warmup is {settings.warmup:,}, and the limit is {MAX_WARMUP:,}")
