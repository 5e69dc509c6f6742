"""`proposal_study`: how a proposal's scale and a run's length govern a Metropolis-Hastings chain."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import stats

from bayesel.arguments import Array, dropped, finite_array, one_of, probability, whole_number
from bayesel.errors import FitWarning
from bayesel.limits import require_memory
from bayesel.models.density import Density
from bayesel.optimize.ascent import Mode
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import Initialisation, initialise
from bayesel.optimize.modes import find_modes
from bayesel.parallel.progress import Progress
from bayesel.parallel.workers import Workers
from bayesel.posterior.target import Target
from bayesel.results.diagnostics.mixing import FEWEST_DRAWS
from bayesel.samplers.distribution import methods_of
from bayesel.sampling.checks.findings import Findings, report_rejections
from bayesel.sampling.checks.proposal_tails import TailProbe
from bayesel.sampling.checks.tail_indices import tail_indices
from bayesel.sampling.seeds import chosen_seed, stream
from bayesel.sampling.session import Session, Settings
from bayesel.signals import Interruption, relayed_signals
from bayesel.simulation.experiment import Experiment
from bayesel.simulation.families import ProposalFamily, family_of, median_of
from bayesel.simulation.measures import LEVELS, OF_ANY_TARGET, OF_KNOWN_TARGET, Truth, known_truth
from bayesel.simulation.study_result import ProposalStudy

# Draws in each chain of the reference run, between which it follows the length of the study's own.
_REFERENCE_LENGTHS = 1000, 10_000


@relayed_signals()
def proposal_study(
    target: Any,
    *,
    scales: Iterable[float],
    lengths: Iterable[int] = (10_000,),
    kind: str = "independence",
    proposal: Any = stats.norm,
    burn_in: float = 0,
    replicates: int = 100,
    seed: Any = None,
    loss: str | Callable[[Array], float] | None = None,
    tail_probability: float = 0.05,
) -> ProposalStudy:
    """Run many Metropolis-Hastings chains at each scale of a proposal, and measure how well they do.

    The jobs go through joblib, so ``joblib.parallel_config(n_jobs=...)`` spreads them
    over processes. The results do not depend on that.

    Parameters
    ----------
    target : Density, Model or frozen SciPy distribution
        What to sample.
    scales : sequence of float
        Each multiplies the proposal's spread.
    lengths : sequence of int
        The lengths of run, which include the burn-in. The shorter runs are the beginnings of the longest.
    kind : {"independence", "random_walk"}
        Whether the proposal gives the next point, or the step to it.
    proposal : distribution
        This is anything that `Independence` takes. A frozen one is stretched about its own median, or its
        bound if it lies on a half-line. A family such as ``stats.norm`` is centred on the target.
    burn_in : int or float
        The draws to drop from the start of each run, as a count or a fraction.
    replicates : int
        The number of chains at each scale. Each starts from a draw of the proposal.
    seed : int or numpy.random.Generator, optional
        Without one, a seed is drawn and stored in the result.
    loss : str or function, optional
        What the best scale minimises, on average over the longest runs. By default it is the
        tail-weighted error in a chain's quantiles. A column's name chooses that column (``"ess"`` is
        maximised). A function is given one chain after its burn-in, shaped (draw,) for one parameter
        and otherwise (draw, parameter), and returns a number.
    tail_probability : float
        The target's mass in the two tails whose share of the draws is reported as ``tail_mass``.

    Returns
    -------
    ProposalStudy
    """
    one_of("kind", kind, ("independence", "random_walk"))
    methods_of(proposal)
    grid, drops = _checked_scales(scales), _burn_in_by_length(lengths, burn_in)
    replicates, seed = whole_number("replicates", replicates), chosen_seed(seed)
    target = _as_target(target, proposal)
    truth = known_truth(target, probability("tail_probability", tail_probability))
    columns = (*OF_ANY_TARGET, *(OF_KNOWN_TARGET if truth else ()), "loss")
    if not (loss is None or callable(loss)):
        one_of("loss", loss, [name for name in columns if name != "tail_mass"])
    dimension = len(target.names)
    require_memory(8 * max(drops) * (4 * dimension + 20), f"a chain of {max(drops):,} draws")
    require_memory(16 * grid.size * replicates * len(drops) * len(columns), f"{replicates:,} replicates")

    findings = Findings()
    with Workers(target.for_run(grid.size * replicates * max(drops), target.initial)) as workers:
        initialisation, mode, centre = _explore(workers, seed)
        family = family_of(proposal, kind, centre)
        if kind == "independence":
            _report_light_tails(findings, TailProbe(workers.evaluator, mode, target.names), family, grid)
        else:
            _report_slow_walk(findings, tail_indices(target, mode))
    truth = truth or _reference(findings, workers.target, max(drops), seed)
    own_loss = loss if callable(loss) else None
    experiment = Experiment(
        workers.target, initialisation.tuning, kind, family, centre, drops, replicates, seed, truth, own_loss
    )
    values, tally = experiment.measure(grid.tolist(), columns)
    report_rejections(findings, tally, truth.quantiles[None])
    study = ProposalStudy(
        experiment, grid, columns, values, loss if isinstance(loss, str) else "loss", findings
    )
    for problem in study.problems:
        warnings.warn(problem, FitWarning, stacklevel=3)
    return study


def _listed(name: str, values: Any) -> list[Any]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not listed:
        raise ValueError(f"{name} is empty")
    return listed


def _checked_scales(scales: Any) -> Array:
    grid = finite_array("scales", _listed("scales", scales))
    if grid.ndim != 1 or (grid <= 0).any():
        raise ValueError(f"scales must be a sequence of positive numbers, not {grid.tolist()}")
    return np.unique(grid)


def _burn_in_by_length(lengths: Any, burn_in: float) -> dict[int, int]:
    ordered = sorted(whole_number("each of lengths", length) for length in _listed("lengths", lengths))
    drops = {length: dropped(burn_in, length) for length in ordered}
    for length, count in drops.items():
        if length - count < FEWEST_DRAWS:
            raise ValueError(
                f"length {length} leaves {length - count} draws after burn-in, fewer than {FEWEST_DRAWS}"
            )
    return drops


def _as_target(target: Any, proposal: Any) -> Target:
    if not isinstance(target, Target):
        if not hasattr(target, "logpdf"):
            hint = "; wrap it as Density(...)" if callable(target) else ""
            raise TypeError(
                "target must be a Model, a Density or a frozen continuous distribution, "
                f"not {type(target).__name__}{hint}"
            )
        return Density(target)
    if isinstance(target, Density) and not target.has_dimension:
        dimension = len(target.names) if len(target.names) > 1 else None
        median = median_of(proposal, dimension)
        return target.sized_by(np.broadcast_to(median, dimension or median.size))
    return target


def _explore(workers: Workers, seed: int) -> tuple[Initialisation, Mode, Array]:
    """Return the initialisation, the heaviest mode, and the target's median if known, or else that mode."""
    target, explorer = workers.target, Explorer(workers, stream(seed, 0))
    initialisation = initialise(explorer)
    target.check(workers.evaluator.to_parameters(initialisation.mode.point))
    workers.verify_compiled(initialisation.nearby_points())
    if isinstance(target, Density) and target.prior.quantiles is not None:
        return initialisation, initialisation.mode, target.prior.quantiles[1]
    with np.errstate(all="ignore"):
        mode = find_modes(explorer, initialisation)[0]
    return initialisation, mode, workers.evaluator.to_parameters(mode.point)


def _reference(findings: Findings, target: Target, length: int, seed: int) -> Truth:
    """Return the quantiles of a run of the default sampler, which stand in for the truth."""
    draws = int(np.clip(length, *_REFERENCE_LENGTHS))
    settings = Settings(None, draws, warmup=None, chains=4, seed=seed + 1, diagnose=True)
    with Workers(target) as workers:
        fit = Session(workers, settings, None, Progress(False), Interruption()).fit()
    if fit.interrupted:
        raise KeyboardInterrupt
    findings.problems += [
        f"In the reference run that the loss relies on: {problem}" for problem in fit.problems
    ]
    findings.notes.append(
        f"The target's quantiles come from {fit.draws[..., 0].size:,} draws of the default sampler."
    )
    return Truth(np.quantile(fit.draws, LEVELS, axis=(0, 1)))


def _report_light_tails(findings: Findings, probe: TailProbe, family: ProposalFamily, scales: Array) -> None:
    light = {scale: found for scale in scales if (found := probe.shortfall(family.at(scale)))}
    if len(light) == scales.size:
        opening = (
            "No scale that was tried is safe, even the widest" if scales.size > 1 else "The scale is unsafe"
        )
        findings.problems.append(f"{opening} ({scales[-1]:g}). {light[scales[-1]]}")
    elif light:
        findings.notes.append(
            f"The proposal's tails are too light at scale {', '.join(f'{scale:g}' for scale in light)}, "
            "where a run can look better than it is."
        )


def _report_slow_walk(findings: Findings, indices: Array | None) -> None:
    if indices is not None and (indices <= 2).any():
        findings.notes.append(
            "The target has no finite variance, so at any scale a random walk makes rare, long trips into "
            "its tails. The default sampler does not, nor does an independence proposal with tails as heavy."
        )
