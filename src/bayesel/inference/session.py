"""One call of `sample`, from the search for the support to the fit."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array, whole_number
from bayesel.errors import FitWarning
from bayesel.inference import findings as checks
from bayesel.inference.attention import Interruption, Progress
from bayesel.inference.checkpoint import Checkpoint
from bayesel.inference.climbing import Mode
from bayesel.inference.explorer import Explorer
from bayesel.inference.findings import Findings
from bayesel.inference.modes import find_modes
from bayesel.inference.planning import Plan, plan_run
from bayesel.inference.run import Run
from bayesel.inference.tail_indices import tail_indices
from bayesel.inference.tails import TailProbe
from bayesel.inference.terrain import Terrain, survey
from bayesel.inference.workers import Workers
from bayesel.models.evaluator import Tally
from bayesel.models.model import Model
from bayesel.models.target import Target
from bayesel.results.checks import convergence_problems
from bayesel.results.fit import Fit
from bayesel.samplers.base import Sampler, Walker
from bayesel.samplers.distribution import Proposal
from bayesel.samplers.independence import Independence


@dataclass(frozen=True)
class Settings:
    sampler: Sampler | None
    draws: int
    warmup: int | None
    chains: int
    seed: int | None
    diagnose: bool


def checked_seed(seed: Any) -> int | None:
    if isinstance(seed, Generator | np.random.SeedSequence):
        return int(np.random.default_rng(seed).integers(2**63))
    return None if seed is None else whole_number("seed", seed, minimum=0)


def fresh_seed() -> int:
    """Return a seed short enough to retype, and to survive JSON readers that hold numbers as doubles."""
    return int(np.random.default_rng().integers(2**48))


def stream(seed: int, index: int) -> Generator:
    """Return one of a seed's independent streams. Chain k has stream k + 1, however many chains there are."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,)))


def fit_of(target: Target, tally: Tally, findings: Findings, **fields: Any) -> Fit:
    """Return a fit that describes its target, given the outcomes of the chains' evaluations."""
    counts = tally.by_outcome()
    names, fields["draws"] = target.reported(fields["draws"])
    return Fit(
        names=names,
        description=target.description,
        priors=target.priors,
        notes=[*target.notes, *findings.notes],
        problems=findings.problems,
        rejections={cause: counts[cause] for cause in ("outside_hull", "undefined", "not_converged")},
        model=target,
        fingerprint=target.fingerprint,
        **fields,
    )


class Session:
    def __init__(
        self,
        workers: Workers,
        settings: Settings,
        checkpoint: Any,
        progress: Progress,
        interruption: Interruption,
    ) -> None:
        self.workers, self.settings, self.progress, self.interruption = (
            workers,
            settings,
            progress,
            interruption,
        )
        self.target, sampler = workers.target, settings.sampler
        self.run: Run | None = None
        self.search_tally = workers.tally
        seed, journal = settings.seed, None
        steps = (
            8 * (1 if self.target.has_gradient else len(self.target.names))
            if sampler and sampler.uses_gradient
            else 1
        )
        self.expected_evaluations = settings.chains * (settings.draws + (settings.warmup or 500)) * steps
        self.checkpoint = None
        if checkpoint is not None:
            same = {
                "sampler": sampler and sampler.identity(),
                "warmup": settings.warmup,
                "chains": settings.chains,
                "seed": seed,
            }
            self.checkpoint = saved = Checkpoint(checkpoint, self.target, same)
            seed, journal = saved.settings["seed"], saved.journal()
            self.search_tally = workers.tally = saved.tally("search")
            self.expected_evaluations = saved.header.get("expected_evaluations", self.expected_evaluations)
        self.seed = fresh_seed() if seed is None else seed
        if self.checkpoint:
            self.checkpoint.settings["seed"] = self.seed
        self.explorer = Explorer(workers, stream(self.seed, 0), journal, self._after_step)

    def fit(self) -> Fit:
        terrain = plan = None
        try:
            terrain = self._survey()
            plan = plan_run(
                self.explorer, terrain, self.settings.sampler, self.settings.chains, self.settings.warmup
            )
            self._start(plan).complete(self._after_slice)
        except KeyboardInterrupt:
            if self.run is None or self.run.done < self.run.total:
                return self._result(plan, None)
        return self._result(plan, terrain)

    def _survey(self) -> Terrain:
        workers = self.workers
        if (faster := self.target.for_run(self.expected_evaluations, self.target.initial)) is not self.target:
            workers.use(faster)
        terrain = survey(self.explorer)
        mode = terrain.mode
        nearby = mode.point + np.random.default_rng(0).standard_normal((16, mode.point.size)) @ mode.factor.T
        thetas = workers.evaluator.to_parameters(np.array([mode.point, *nearby[:4]]))
        self.target.check(thetas[0])
        workers.try_threads(nearby)
        if self.checkpoint:
            self.checkpoint.probes = thetas
        return terrain

    def _start(self, plan: Plan) -> Run:
        chains = [
            plan.sampler.chain(
                Walker(position=start.copy(), warmup=plan.warmup), geometry, stream(self.seed, k + 1)
            )
            for k, (start, geometry) in enumerate(zip(plan.starts, plan.geometries, strict=True))
        ]
        run = Run(self.workers, chains, self.settings.draws)
        self.workers.tally = self.checkpoint.tally("chains") if self.checkpoint else Tally()
        if self.checkpoint:
            self.checkpoint.resume(run)
        self.run = run
        return run

    def _after_step(self) -> None:
        self.progress.show("Exploring", self.explorer.evaluations)
        self._save(now=self.interruption.requested)
        self.interruption.check()

    def _after_slice(self) -> None:
        run = self.run
        assert run is not None
        self.progress.show("Sampling" if run.done > run.warmup else "Warming up", run.done, run.total)
        try:
            self._save(now=self.interruption.requested or run.done == run.total)
        except OSError as error:
            if run.done < run.total:
                raise
            warnings.warn(
                f"The run is complete, but its last checkpoint was not saved: {error}",
                FitWarning,
                stacklevel=5,
            )
        self.interruption.check()

    def _save(self, now: bool) -> None:
        if self.checkpoint:
            tallies = {"search": self.search_tally} | ({"chains": self.workers.tally} if self.run else {})
            facts = {"expected_evaluations": self.expected_evaluations, "draws": self.settings.draws}
            self.checkpoint.save(self.explorer, self.run, facts, tallies, now)

    def _result(self, plan: Plan | None, terrain: Terrain | None) -> Fit:
        """Return the fit, which was interrupted if there is no ``terrain``."""
        settings, tally = self.settings, self.workers.tally if self.run else Tally()
        draws, statistics = (
            self.run.results() if self.run else (np.empty((settings.chains, 0, len(self.target.names))), {})
        )
        evaluations = int(self.search_tally.counts.sum() + tally.counts.sum())
        findings = Findings()
        if terrain is None:
            advice = (
                "Make the same call again to resume it." if self.checkpoint else "Run it again to the end."
            )
            findings.problems.append(
                f"The run was interrupted after {draws.shape[1]:,} of {settings.draws:,} draws a chain. {advice}"
            )
        checks.report_rejections(findings, tally, draws)
        if not settings.diagnose:
            findings.notes.append("The draws were not checked, since diagnose was False.")
        elif draws.size:
            findings.problems += convergence_problems(draws, self.target.names, statistics)
            if plan and terrain and self.run:
                findings.problems += plan.sampler.problems(self.run.chains, statistics)
                self._examine_target(findings, plan, terrain, draws)
        # The evaluations of a check are not counted, so without checks a user's function is left alone.
        may_probe = settings.diagnose or self.target.prior.is_normalised
        return fit_of(
            self.target,
            tally,
            findings,
            draws=draws,
            statistics=statistics,
            evaluations=evaluations,
            method=plan.sampler.name if plan else "",
            reason=plan.reason if plan else "",
            seed=self.seed,
            warmup=plan.warmup if plan else 0,
            interrupted=terrain is None,
            tail_indices=tail_indices(self.target, terrain.mode) if terrain and may_probe else None,
        )

    def _examine_target(self, findings: Findings, plan: Plan, terrain: Terrain, draws: Array) -> None:
        workers, target = self.workers, self.target
        workers.tally = Tally()
        workers.tune(terrain.tuning)
        with np.errstate(all="ignore"):
            if isinstance(target, Model) and terrain.tuning.predictor:
                checks.report_unused_parameters(
                    findings, target, workers.evaluator, terrain.mode, terrain.tuning.predictor[2]
                )
            if isinstance(target, Model) and target.likelihood == "adjusted":
                checks.report_swamping(findings, target, draws, terrain.mode)
            modes = plan.modes or self._modes_after_run(findings, terrain)
            checks.report_missed_modes(findings, modes, workers.evaluator, draws)
        if isinstance(plan.sampler, Independence):
            probe = TailProbe(workers.evaluator, modes[0], target.names)
            if shortfall := probe.shortfall(Proposal(plan.sampler.proposal, len(target.names))):
                findings.problems.append(str(shortfall))

    def _modes_after_run(self, findings: Findings, terrain: Terrain) -> list[Mode]:
        """Search for modes. That goes where no chain went, so an exception there must not cost the draws."""
        try:
            return find_modes(Explorer(self.workers, stream(self.seed, 0)), terrain)
        except Exception as error:
            cause = " ".join([f"{error!r}.", *getattr(error, "__notes__", ())])
            findings.notes.append(f"The search for other modes was cut short by {cause}")
            return [terrain.mode]
