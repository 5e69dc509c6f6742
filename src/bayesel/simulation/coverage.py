"""`coverage`: how often a model's intervals hold the truth, in data simulated from it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from bayesel.arguments import Array, finite_array, probability, suggestion, whole_number
from bayesel.limits import require_memory
from bayesel.parallel.backends import Pool
from bayesel.parallel.failure import Failure
from bayesel.parallel.turns import taking_turns
from bayesel.posterior.target import Target, require_function
from bayesel.sampling.batch import Batch, warn_of_outcomes
from bayesel.sampling.sample import checked_target
from bayesel.signals import relayed_signals
from bayesel.wording import counted

_BYTES_OF_A_REPLICATE = 1000  # roughly, for its job and its result as Python objects


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Coverage:
    """The result of `coverage`. ``result["column"]`` is that column of ``table``.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each parameter. ``coverage`` is the share of all replicates whose interval holds the
        truth, so a failed one counts as a miss. ``too_low`` and ``too_high`` are the shares whose
        interval lies wholly below or above it. ``width`` is the mean width. ``coverage_se`` and
        ``width_se`` are standard errors. ``replicates``, ``failed`` and ``flagged`` are counts.
    intervals : ndarray, shape (replicate, parameter, 2)
        The ends of each interval, or NaN where there is none.
    level : float
        The probability of the intervals.
    failures : dict of int to Failure
        Each failed replicate's ``error`` and ``traceback``.
    problems : dict of int to list of str
        The problems of each flagged replicate. Their intervals count like any other.
    seed : int
        The seed that repeats the study.
    seeds : list of int
        With ``s = seeds[i]``, replicate i is
        ``sample(build_model(simulate(numpy.random.default_rng(s))), seed=s)``, given the same options.
    interrupted : bool
        Whether Ctrl-C left some replicates undone. Those are not counted.
    """

    table: pd.DataFrame
    intervals: Array
    level: float
    failures: dict[int, Failure]
    problems: dict[int, list[str]]
    seed: int
    seeds: list[int]
    interrupted: bool

    def __getitem__(self, column: str) -> pd.Series:
        return self.table[column]

    def __repr__(self) -> str:
        heading = f"Coverage of central {100 * self.level:.10g}% intervals, seed {self.seed}"
        table = self.table.to_string(float_format="{:.4g}".format)
        return f"{heading}{', interrupted' if self.interrupted else ''}\n\n{table}"


@dataclass(frozen=True)
class _Replicate:
    names: list[str]
    intervals: Array
    problems: list[str]


@relayed_signals()
def coverage(
    simulate: Callable[[Generator], Any],
    build_model: Callable[[Any], Target],
    truth: Any,
    *,
    replicates: int = 1000,
    level: float = 0.95,
    seed: Any = None,
    jobs: int | None = None,
    **options: Any,
) -> Coverage:
    """Fit a model to many simulated data sets, and measure how well its intervals cover.

    No draws are kept. If every replicate fails, the first one's error is raised.

    Parameters
    ----------
    simulate : function
        ``simulate(rng)`` returns one data set, with all its randomness from that NumPy generator.
    build_model : function
        ``build_model(data)`` returns a `Model`.
    truth : array_like or dict
        The true value of every parameter in order, or of those of interest by name.
    replicates : int
        The number of data sets to simulate.
    level : float
        The probability of the equal-tailed intervals.
    seed, jobs, **options : optional
        These are as for `sample_many`.

    Returns
    -------
    Coverage
    """
    require_function("simulate", simulate)
    require_function("build_model", build_model)
    names, values = _checked_truth(truth)
    replicates = whole_number("replicates", replicates)
    require_memory(replicates * (_BYTES_OF_A_REPLICATE + 32 * values.size), counted(replicates, "replicate"))
    level = probability("level", level)
    pool = Pool.chosen(jobs)
    batch = Batch.checked(seed, options, pool)
    job = partial(_replicate, simulate, build_model, names, values.size, level, batch)
    outcomes = batch.run([partial(job, position) for position in range(replicates)], pool)
    result = _gather(outcomes, values, level, batch, replicates)
    warn_of_outcomes("replicate", replicates, len(outcomes), result.failures, result.problems)
    return result


def _checked_truth(truth: Any) -> tuple[list[str] | None, Array]:
    if isinstance(truth, pd.Series) and not isinstance(truth.index, pd.RangeIndex):
        truth = truth.to_dict()
    names = list(truth) if isinstance(truth, Mapping) else None
    values = np.atleast_1d(finite_array("truth", truth if names is None else list(truth.values())))
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"truth must have one number for each parameter, not shape {values.shape}")
    return names, values


def _replicate(
    simulate: Callable[[Generator], Any],
    build_model: Callable[[Any], Target],
    names: list[str] | None,
    size: int,
    level: float,
    batch: Batch,
    position: int,
) -> _Replicate:
    with taking_turns():
        data = simulate(np.random.default_rng(batch.seed_of(position)))
        model = checked_target(build_model(data), batch.settings)
    known, _ = model.reported(model.initial[None, None].copy())
    if names is None and size != len(known):
        raise ValueError(f"truth has {counted(size, 'value')}, but the parameters are {known}")
    names = names or known
    for name in names:
        if name not in known:
            raise ValueError(f"truth names {name!r}, which is no parameter. {suggestion(name, known)}")
    fit = batch.fit(model, position)
    ends = [(1 - level) / 2, (1 + level) / 2]
    return _Replicate(names, np.array([np.quantile(fit[name], ends) for name in names]), fit.problems)


def _gather(outcomes: dict[int, Any], truth: Array, level: float, batch: Batch, replicates: int) -> Coverage:
    names = next((each.names for each in outcomes.values() if isinstance(each, _Replicate)), None)
    if names is None:
        raise next(iter(outcomes.values())).to_raise() if outcomes else KeyboardInterrupt
    intervals = np.full((replicates, truth.size, 2), np.nan)
    failures, problems = {}, {}
    for position, outcome in outcomes.items():
        if isinstance(outcome, Failure):
            failures[position] = outcome
        elif outcome.names != names:
            text = f"the parameters are {outcome.names}, but were {names} before. Give truth as a dict"
            failures[position] = Failure.of(ValueError(text))
        else:
            intervals[position] = outcome.intervals
            if outcome.problems:
                problems[position] = outcome.problems
    table = _tabulate(intervals[list(outcomes)], truth, names)
    return Coverage(
        table=table.assign(replicates=len(outcomes), failed=len(failures), flagged=len(problems)),
        intervals=intervals,
        level=level,
        failures=failures,
        problems=problems,
        seed=batch.seed,
        seeds=[batch.seed_of(position) for position in range(replicates)],
        interrupted=len(outcomes) < replicates,
    )


def _tabulate(intervals: Array, truth: Array, names: list[str]) -> pd.DataFrame:
    lower, upper = intervals[:, :, 0], intervals[:, :, 1]
    share = np.mean((lower <= truth) & (truth <= upper), axis=0)
    widths = pd.DataFrame(upper - lower)
    columns = {
        "truth": truth,
        "coverage": share,
        "coverage_se": np.sqrt(share * (1 - share)) / math.sqrt(len(intervals)),
        "too_low": np.mean(upper < truth, axis=0),
        "too_high": np.mean(lower > truth, axis=0),
        "width": widths.mean().to_numpy(),
        "width_se": widths.sem().to_numpy(),
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="parameter"))
