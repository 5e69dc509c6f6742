"""What `sample_many` and `coverage` share: the options and seeds of the fits, and the warnings."""

import inspect
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from bayesel.arguments import suggestion, whole_number
from bayesel.errors import FitWarning
from bayesel.parallel.backends import Pool
from bayesel.parallel.blas import one_blas_thread
from bayesel.parallel.dispatch import Job, run_jobs
from bayesel.parallel.failure import Failure
from bayesel.parallel.progress import Progress
from bayesel.parallel.turns import taking_turns
from bayesel.parallel.workers import Workers
from bayesel.results.fit import Fit
from bayesel.sampling.checkpoint import reserved
from bayesel.sampling.sample import checked_settings, checked_target, sample
from bayesel.sampling.seeds import chosen_seed, stream
from bayesel.sampling.session import Session, Settings
from bayesel.signals import Interruption
from bayesel.wording import counted, listed


@dataclass(frozen=True)
class Batch:
    """The options of `sample`, checked once for all the fits."""

    seed: int
    settings: Settings
    cores: int | None
    progress: bool | None
    folder: Path | None  # for checkpoints

    @classmethod
    def checked(cls, seed: Any, options: Mapping[str, Any], pool: Pool) -> Self:
        parameters = inspect.signature(sample).parameters.values()
        defaults = {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}
        for name in options.keys() - defaults.keys():
            raise TypeError(f"there is no option {name!r}. {suggestion(name, [*defaults, 'jobs'])}")
        chosen = defaults | dict(options) | {"seed": seed}
        cores, progress, folder = (chosen.pop(name) for name in ("cores", "progress", "checkpoint"))
        if folder is not None:
            if not isinstance(folder, str | os.PathLike):
                raise TypeError(f"checkpoint must be the path of a folder, not {folder!r}")
            if seed is None:
                raise ValueError("checkpoint needs a seed, so that the same call makes the same fits again")
            folder = Path(folder).expanduser().resolve()
        if cores is not None:
            cores = whole_number("cores", cores)
        elif pool.size > 1:
            cores = 1
        settings = checked_settings(**chosen)
        return cls(chosen_seed(settings.seed), settings, cores, progress, folder)

    def run(self, jobs: Sequence[Job], pool: Pool) -> dict[int, Any]:
        """Return what `run_jobs` does."""
        with one_blas_thread() if pool.is_in_process else nullcontext():
            return run_jobs([partial(_on_one_blas_thread, job) for job in jobs], pool, self.progress)

    def seed_of(self, position: int) -> int:
        return int(stream(self.seed, position).integers(2**48))

    def fit(self, target: Any, position: int) -> Fit:
        """Return what `sample` would, without its warnings or the model. Ctrl-C is raised."""
        settings, checkpoint = replace(self.settings, seed=self.seed_of(position)), None
        target = checked_target(target, settings)
        if self.folder is not None:
            self.folder.mkdir(parents=True, exist_ok=True)
            checkpoint = self.folder / f"{position}.checkpoint"
        with (
            taking_turns(target),
            Interruption() as interruption,
            reserved(checkpoint),
            Workers(target, self.cores) as workers,
        ):
            fit = Session(workers, settings, checkpoint, Progress(False), interruption).fit()
        if fit.interrupted or interruption.requested:
            raise KeyboardInterrupt
        return replace(fit, model=None)


def _on_one_blas_thread(job: Job) -> Any:
    """Back ends give BLAS different numbers of threads, and no fit may depend on its back end."""
    with one_blas_thread():
        return job()


def warn_of_outcomes(
    noun: str, total: int, done: int, failures: Mapping[Any, Failure], problems: Mapping[Any, list[str]]
) -> None:
    """Give at most one warning of each kind, on behalf of whoever called the public function."""
    whole, texts = counted(total, noun), []
    if done < total:
        texts.append(f"The run was interrupted after {done:,} of {whole}.")
    if failures:
        texts.append(
            f"{len(failures):,} of {whole} failed ({listed([*map(repr, failures)])}); see .failures. "
            f"The first raised {next(iter(failures.values()))!r}"
        )
    if problems:
        texts.append(
            f"{len(problems):,} of {whole} reported problems ({listed([*map(repr, problems)])}); "
            f"see .problems. The first: {next(iter(problems.values()))[0]}"
        )
    for text in texts:
        warnings.warn(text, FitWarning, stacklevel=4)
