"""One call of `sample`, from the search for the support to the fit."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesel import costs
from bayesel.calibration.approximation import Approximation
from bayesel.calibration.calibrate import calibrated
from bayesel.errors import FitWarning
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import Initialisation, initialise
from bayesel.parallel.progress import Progress
from bayesel.parallel.workers import Workers
from bayesel.posterior.evaluator import Tally
from bayesel.posterior.target import Target
from bayesel.results.fit import Fit
from bayesel.samplers.base import Sampler, Walker
from bayesel.sampling.approximate import approximated
from bayesel.sampling.checkpoint import Checkpoint
from bayesel.sampling.checks.examination import examined
from bayesel.sampling.planning import Plan, plan_run
from bayesel.sampling.remote_chains import new_run
from bayesel.sampling.run import Run
from bayesel.sampling.seeds import chosen_seed, stream
from bayesel.sampling.unchecked_fit import unchecked_fit
from bayesel.signals import Interruption

_USUAL_WARMUP = 500


@dataclass(frozen=True)
class Settings:
    sampler: Sampler | None
    draws: int
    warmup: int | None
    chains: int
    seed: int | None
    diagnose: bool

    def fixed(self) -> dict[str, Any]:
        """Return the settings that a resumed run cannot change."""
        sampler = self.sampler and self.sampler.identity()
        return {"sampler": sampler, "warmup": self.warmup, "chains": self.chains, "seed": self.seed}

    def expected_evaluations(self, target: Target) -> int:
        iterations = self.draws + (self.warmup or _USUAL_WARMUP)
        return self.chains * iterations * _calls_for_a_draw(self.sampler, target)


def _calls_for_a_draw(sampler: Sampler | None, target: Target) -> int:
    if sampler is None or not sampler.uses_gradient:
        return 1
    return costs.GRADIENTS_FOR_A_DRAW * (1 if target.has_gradient else len(target.names))


class Session:
    """The steps of one run: calibrate, initialise, plan, run the chains, and check."""

    def __init__(
        self,
        workers: Workers,
        settings: Settings,
        checkpoint: Any,
        progress: Progress,
        interruption: Interruption,
    ) -> None:
        self.workers, self.target, self.settings = workers, workers.target, settings
        self.progress, self.interruption = progress, interruption
        self.plan: Plan | None = None
        self.run: Run | None = None
        self.approximation: Approximation | None = None
        self.expected_evaluations = settings.expected_evaluations(self.target)
        self.checkpoint = (
            None if checkpoint is None else Checkpoint(checkpoint, self.target, settings.fixed())
        )
        self.seed = chosen_seed(self.checkpoint.settings["seed"] if self.checkpoint else settings.seed)
        self.explorer = Explorer(workers, stream(self.seed, 0), after_step=self._after_step)
        if saved := self.checkpoint:
            saved.settings["seed"] = self.seed
            self.explorer.journal, workers.tally = saved.journal(), saved.tally("search")
            self.expected_evaluations = saved.header.get("expected_evaluations", self.expected_evaluations)
        self.search_tally = workers.tally

    def fit(self) -> Fit:
        settings, initialisation = self.settings, None
        with suppress(KeyboardInterrupt):
            initialisation = self._calibrate_and_initialise()
            self.plan = plan_run(
                self.explorer, initialisation, settings.sampler, settings.chains, settings.warmup
            )
            # The default sampler turns out to need far more evaluations if it settles on NUTS.
            more = 1 if settings.sampler else _calls_for_a_draw(self.plan.sampler, self.target)
            if more > 1 and self._suit_target_to(more * self.expected_evaluations):
                self.workers.try_threads(initialisation.nearby_points())
            self._start(self.plan).complete(self._after_slice)
        fit = self._fit_so_far()
        if plan := self.plan:
            fit = replace(
                fit, notes=[*fit.notes, *plan.notes], problems=[*fit.problems, *plan.choice.problems]
            )
        try:
            fit = examined(fit, self.run, self.plan, initialisation, settings.diagnose, self.workers)
        except KeyboardInterrupt:
            fit = replace(fit, problems=[*fit.problems, "The checks of the draws were interrupted."])
        names, draws = self.target.reported(fit.draws)
        return replace(fit, names=names, draws=draws)

    def _suit_target_to(self, evaluations: int) -> bool:
        """Compile the user's functions if so many evaluations repay it, and say whether anything changed."""
        current = self.workers.target
        faster = current.for_run(evaluations, current.initial)
        if faster is not current:
            self.workers.use(faster)
        return faster is not current

    def _calibrate_and_initialise(self) -> Initialisation:
        workers = self.workers
        self._suit_target_to(self.expected_evaluations)
        target = calibrated(workers.target)
        self.approximation = self._approximation_of(target)
        if (target := self.approximation.model if self.approximation else target) is not workers.target:
            workers.use(target)
        initialisation = initialise(self.explorer)
        nearby = initialisation.nearby_points()
        thetas = workers.evaluator.to_parameters(np.array([initialisation.mode.point, *nearby[:4]]))
        self.target.check(thetas[0])
        workers.try_threads(nearby)
        if self.checkpoint:
            self.checkpoint.probe_at(thetas)
        return initialisation

    def _approximation_of(self, target: Target) -> Approximation | None:
        """Go on with a saved run's density, unless the draws now asked for need a better one."""
        draws, checkpoint = self.settings.chains * self.settings.draws, self.checkpoint
        if self.settings.sampler:
            return None
        if checkpoint and "accuracy" in checkpoint.header:
            saved = checkpoint.header["accuracy"]
            before = approximated(target, saved) if saved else None
            if before is None or before.is_enough_for(draws):
                return before
            checkpoint.forget_run()
            self.explorer.journal = []
            self.search_tally = self.workers.tally = Tally()
        return approximated(target, draws)

    def _start(self, plan: Plan) -> Run:
        chains = [
            plan.sampler.chain(
                Walker(position=start.copy(), warmup=plan.warmup), geometry, stream(self.seed, k)
            )
            for k, (start, geometry) in enumerate(zip(plan.starts, plan.geometries, strict=True), 1)
        ]
        run = new_run(self.workers, chains, self.settings.draws)
        self.workers.tally = self.checkpoint.tally("chains") if self.checkpoint else Tally()
        if self.checkpoint:
            self.checkpoint.resume(run)
        self.run = run
        return run

    def _after_step(self) -> None:
        self.progress.show("Exploring", self.explorer.evaluations)
        self._save(hurried=self.interruption.requested)
        self.interruption.check()

    def _after_slice(self) -> None:
        run = self.run
        assert run is not None
        self.progress.show("Sampling" if run.done > run.warmup else "Warming up", run.done, run.total)
        try:
            self._save(hurried=self.interruption.requested or run.done == run.total)
        except OSError as error:
            # Draws that are about to be returned are worth more than the error.
            if run.done < run.total and not self.interruption.requested:
                raise
            warnings.warn(f"The last checkpoint was not saved: {error}", FitWarning, stacklevel=5)
        self.interruption.check()

    def _save(self, hurried: bool) -> None:
        if not self.checkpoint or not self.checkpoint.is_due(self.run, hurried):
            return
        self.checkpoint.save(
            self._fit_so_far(),
            self.explorer.journal,
            self.run,
            {"search": self.search_tally} | ({"chains": self.workers.tally} if self.run else {}),
            expected_evaluations=self.expected_evaluations,
            draws=self.settings.draws,
            accuracy=self.approximation.draws if self.approximation else 0,
        )

    def _fit_so_far(self) -> Fit:
        settings, plan = self.settings, self.plan
        fit = unchecked_fit(
            self.workers.target,
            self.run,
            (settings.chains, settings.draws),
            earlier_evaluations=int(self.search_tally.counts.sum()),
            method=plan.sampler.name if plan else "",
            reason=plan.choice.reason if plan else "",
            seed=self.seed,
        )
        if self.approximation:
            fit = replace(fit, description=fit.description | {"Approximation": self.approximation.text})
        return replace(fit, model=self.target, fingerprint=self.target.fingerprint)
