"""`elhmc`: the interface of the R package of that name (Chaudhuri, Mondal and Yin 2017)."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array, finite_array, whole_number
from bayesel.errors import SupportError
from bayesel.integrations.elhmc_model import Function, build_model
from bayesel.likelihood.matrix import EXACT_TOLERANCE
from bayesel.limits import require_memory
from bayesel.models.model import Model
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import initialise
from bayesel.parallel.workers import Workers
from bayesel.posterior.evaluator import SAMPLING_TOLERANCE, Tuning
from bayesel.posterior.widths import difference_steps_at
from bayesel.results.checks import convergence_problems
from bayesel.results.fit import Fit
from bayesel.samplers.base import Geometry, Walker
from bayesel.samplers.hmc import HMC
from bayesel.samplers.settings import as_matrix, cholesky_of, frozen_scale
from bayesel.sampling.run import Run
from bayesel.sampling.sample import noting_interruption, warn_of_problems
from bayesel.sampling.seeds import chosen_seed, stream
from bayesel.sampling.unchecked_fit import unchecked_fit
from bayesel.signals import Interruption, relayed_signals


@dataclass(frozen=True)
class Trajectory:
    """One matrix of positions ``q`` and one of momenta ``p`` for each update."""

    q: list[Array]
    p: list[Array]


@dataclass(frozen=True, eq=False)
class ElhmcResult:
    """What `elhmc` returns. ``proposed``, ``acceptance`` and ``trajectory`` are None unless ``detailed``."""

    samples: Array = field(repr=False)
    acceptance_rate: float
    call: dict[str, Any] = field(repr=False)
    fit: Fit
    proposed: Array | None = field(default=None, repr=False)
    acceptance: NDArray[np.bool_] | None = field(default=None, repr=False)
    trajectory: Trajectory | None = field(default=None, repr=False)


@relayed_signals()
def elhmc(
    initial: Any,
    data: Any,
    fun: Function = None,
    dfun: Function = None,
    prior: Any = None,
    dprior: Function = None,
    n_samples: int = 100,
    lf_steps: int = 10,
    epsilon: Any = 0.05,
    p_variance: Any = 1,
    tol: float = 1e-5,
    detailed: bool = False,
    print_interval: int = 1000,
    plot_interval: int = 0,
    which_plot: Any = None,
    FUN: Function = None,
    DFUN: Function = None,
    *,
    seed: Any = None,
) -> ElhmcResult:
    """Run one untuned HMC chain on an empirical likelihood posterior, as R's ``ELHMC`` does.

    Parameters
    ----------
    initial : array_like
        The d starting values, which must be inside the support.
    data : array_like
        A matrix with a row for each observation.
    fun, dfun : function, optional
        ``fun(params, x)`` gives q values for one row, and ``dfun(params, x)`` their (q, d) Jacobian.
    prior, dprior : function
        The joint log prior density and, optionally, its gradient.
    n_samples : int
        The number of rows in the result. The first is ``initial``, and there is no warm-up.
    lf_steps : int
        The number of leapfrog steps in each update.
    epsilon : float or vector
        The step size, or one for each parameter.
    p_variance : float, vector or matrix
        The covariance of the momentum, or its diagonal.
    tol : float
        How far the weights' sum may be from 1. It can tighten the solver, but not loosen it.
    detailed : bool
        Whether to return proposals, acceptances and trajectories.
    print_interval, plot_interval : int
        Progress is printed, or the plots are redrawn, after every so many draws. 0 means never.
    which_plot : int or sequence of int, optional
        The parameters to plot, counted from 0.
    FUN, DFUN : function, optional
        These take all the rows, and return (n, q) and (q, d, n). Each replaces ``fun`` or ``dfun``.
    seed : int, optional
        Without one, a seed is drawn and stored in the result's ``call`` and ``fit``.
    """
    call = dict(locals())
    n_samples, seed = whole_number("n_samples", n_samples), chosen_seed(seed)
    call["seed"] = seed
    model = build_model(initial, data, fun, dfun, prior, dprior, FUN, DFUN)
    sampler, dimension = _sampler(epsilon, lf_steps, p_variance, len(model.names)), len(model.names)
    monitor = _Monitor(model.names, print_interval, plot_interval, which_plot)
    traced_rows = (n_samples - 1) * (sampler.steps + 2) if detailed else 0
    require_memory(8 * (n_samples * (dimension + 12) + 3 * traced_rows * dimension), f"{n_samples:,} samples")

    workers = _workers_at_start(model, n_samples * sampler.steps, tol)
    walker = Walker(position=model.initial.copy(), warmup=0)
    chain = sampler.chain(walker, Geometry(np.eye(dimension), has_edge=True), stream(seed, 1))
    chain.state.traced_positions, chain.state.traced_momenta = np.empty((2, traced_rows, dimension))
    run = Run(workers, [chain], n_samples)
    with Interruption() as interruption, suppress(KeyboardInterrupt):
        run.complete(lambda: monitor.update(run, interruption), monitor.intervals)

    accepted = run.statistics[0, 1 : run.kept, 1] == 1
    fit = unchecked_fit(model, run, (1, n_samples), method="HMC", reason="elhmc runs it untuned.", seed=seed)
    fit = replace(fit, problems=[*fit.problems, *convergence_problems(fit.draws, fit.names, fit.statistics)])
    fit = noting_interruption(fit, interruption)
    warn_of_problems(fit)
    result = ElhmcResult(fit.draws[0], float(accepted.mean()) if accepted.size else math.nan, call, fit)
    return _with_details(result, accepted, chain.state, sampler) if detailed else result


def _sampler(epsilon: Any, lf_steps: Any, p_variance: Any, dimension: int) -> HMC:
    """Check the settings under the names that the user knows them by."""
    step_size = frozen_scale("epsilon", epsilon, max_dimensions=1)
    mass = frozen_scale("p_variance", p_variance)
    if step_size is None or mass is None:
        raise TypeError("epsilon and p_variance must be numbers; bayesel.sample can tune them for you")
    as_matrix("epsilon", step_size, dimension)
    cholesky_of("p_variance", as_matrix("p_variance", mass, dimension))
    return HMC(step_size, whole_number("lf_steps", lf_steps), mass)


def _workers_at_start(model: Model, gradients: int, tol: float) -> Workers:
    if not finite_array("tol", tol) > 0:
        raise ValueError(f"tol must be positive, not {tol!r}")
    start = model.initial
    workers = Workers(model.for_run(gradients * (2 if model.has_gradient else start.size + 1), start))
    evaluator = workers.evaluator
    workers.tune(Tuning(np.zeros(start.size), unconstrained=False))
    # The weights' sum is within the root of the solver's tolerance of 1.
    evaluator.set_tolerance(min(max(tol**2, EXACT_TOLERANCE), SAMPLING_TOLERANCE))
    with np.errstate(all="ignore"):
        if (value := evaluator.value(start)) == -math.inf:
            raise SupportError(_bad_start_message(model, evaluator.outcome))
        if not model.has_gradient:
            workers.tune(Tuning(difference_steps_at(evaluator.value, start, value), unconstrained=False))
    return workers


def _bad_start_message(model: Model, outcome: str) -> str:
    cause = {
        "outside_prior": "the prior is zero there",
        "undefined": "the estimating function or the prior is NaN or infinite there",
    }.get(outcome, "zero is outside the convex hull of the estimating function's values there")
    workers = Workers(model)
    try:
        mode = initialise(Explorer(workers, stream(0, 0))).mode
    except ValueError as error:
        return f"initial is not a valid start: {cause}. {error}"
    digits = np.clip(3 - np.log10(1 / np.linalg.norm(mode.inverse, axis=0)), 0, 300).astype(int)
    valid = [
        round(float(x), int(k))
        for x, k in zip(workers.evaluator.to_parameters(mode.point), digits, strict=True)
    ]
    return f"initial is not a valid start: {cause}. Try initial={valid}"


class _Monitor:
    """Prints and plots as the chain goes."""

    def __init__(self, names: list[str], print_interval: Any, plot_interval: Any, which_plot: Any) -> None:
        self._printing = whole_number("print_interval", print_interval, minimum=0)
        self._plotting = whole_number("plot_interval", plot_interval, minimum=0) * (which_plot is not None)
        self.intervals = tuple(every for every in (self._printing, self._plotting) if every)
        if self._plotting:
            from bayesel.results.plots import LivePlot

            self._plot = LivePlot(names, which_plot)

    def update(self, run: Run, interruption: Interruption) -> None:
        samples, accepted = run.draws[0, : run.kept], run.statistics[0, 1 : run.kept, 1]
        if self._printing and run.kept % self._printing == 0:
            rate = f"{accepted.mean():.3f}" if accepted.size else "none yet"
            print(f"Sample {run.kept}: {samples[-1]}, acceptance rate {rate}", flush=True)
        if self._plotting and run.kept % self._plotting == 0:
            self._plot.update(samples, accepted == 1)
        interruption.check()


def _with_details(result: ElhmcResult, accepted: NDArray[np.bool_], state: Any, sampler: HMC) -> ElhmcResult:
    dimension, statistics = result.samples.shape[1], result.fit.statistics
    shape, left = (-1, sampler.steps + 2, dimension), statistics["left_support"][0, 1:]
    positions, momenta = state.traced_positions.reshape(shape), state.traced_momenta.reshape(shape)
    steps, mass_root = statistics["steps"][0, 1:], sampler.mass_root(dimension)
    trajectory = Trajectory(
        q=[path[: count + 1] for path, count in zip(positions, steps, strict=False)],
        p=[
            path[: count + 2 - out] @ mass_root.T
            for path, count, out in zip(momenta, steps, left, strict=False)
        ],
    )
    proposed = np.where(left[:, None], np.nan, positions[: left.size, sampler.steps])
    return replace(result, proposed=proposed, acceptance=accepted, trajectory=trajectory)
