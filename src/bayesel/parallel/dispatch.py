"""Runs jobs on a pool, so that an error, a dead worker or Ctrl-C loses no other job's result."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import cloudpickle
import joblib

from bayesel import costs
from bayesel.errors import FitWarning
from bayesel.parallel.backends import Pool
from bayesel.parallel.failure import Failure
from bayesel.parallel.progress import Progress
from bayesel.signals import Interruption, raise_pending, relayed_signals

Job = Callable[[], Any]

# A job that was under way when the pool broke is run again outside any batch, and then alone, so that
# only the job that breaks the pool fails.
_BATCHED, _UNBATCHED, _ALONE = range(3)


def run_jobs(jobs: Sequence[Job], pool: Pool, progress: bool | None = False) -> dict[int, Any]:
    """Return each job's result or `Failure` by position. After Ctrl-C, those not done are left out."""
    with Progress(progress) as bar, Interruption(waits=False) as interruption:
        dispatch = _Dispatch(jobs, pool, bar, interruption)
        with suppress(KeyboardInterrupt):
            dispatch.complete(range(len(jobs)), _BATCHED)
    if interruption.requested and len(dispatch.outcomes) == len(jobs):
        warnings.warn("The run was interrupted as it ended, and nothing was lost.", FitWarning, stacklevel=5)
    return dict(sorted(dispatch.outcomes.items()))


def run_all(jobs: Sequence[Job], pool: Pool) -> list[Any]:
    """Return the results of jobs that are no use without each other, or raise the first failure."""
    if pool.size == 1:
        return [job() for job in jobs]
    dispatch = _Dispatch(jobs, pool, Progress(False), Interruption())
    with relayed_signals():
        dispatch.complete(range(len(jobs)), _BATCHED)
    outcomes = [outcome for _, outcome in sorted(dispatch.outcomes.items())]
    for outcome in outcomes:
        if isinstance(outcome, Failure):
            raise outcome.to_raise()
    return outcomes


class _Dispatch:
    def __init__(self, jobs: Sequence[Job], pool: Pool, bar: Progress, interruption: Interruption) -> None:
        self.jobs, self.pool, self.bar, self.interruption = jobs, pool, bar, interruption
        self.outcomes: dict[int, Any] = {}

    def complete(self, positions: Sequence[int], isolation: int) -> None:
        while positions := self._undone(positions):
            started: list[int] = []
            try:
                self._run(positions[:1] if isolation == _ALONE else positions, started, isolation)
            except Exception as error:
                self.interruption.check()
                if not started or (isolation == _ALONE and not self._pool_works()):
                    self._fail(range(len(self.jobs)), error)
                elif isolation == _ALONE:
                    self._fail(started, error)
                else:
                    self.complete(started, isolation + 1)

    def _undone(self, positions: Iterable[int]) -> list[int]:
        return [position for position in positions if position not in self.outcomes]

    def _fail(self, positions: Iterable[int], error: Exception) -> None:
        self.outcomes |= dict.fromkeys(self._undone(positions), Failure.of(error))

    def _pool_works(self) -> bool:
        try:
            self.pool.parallel()([joblib.delayed(_attempt)(0, int)])
        except Exception:
            return False
        return True

    def _run(self, positions: list[int], started: list[int], isolation: int) -> None:
        options = {} if isolation == _BATCHED else {"batch_size": 1, "pre_dispatch": "n_jobs"}
        if self.pool.size == 1:
            self._collect(_attempt(position, self.jobs[position]) for position in positions)
        elif self.pool.backend.supports_return_generator:
            parallel = self.pool.parallel(return_as="generator_unordered", **options)
            results = parallel(self._calls(positions, started))
            try:
                self._collect(results)
            finally:
                with warnings.catch_warnings(action="ignore"):  # of the jobs that Ctrl-C cancels
                    results.close()
        else:
            wave = max(costs.FEWEST_IN_A_WAVE * self.pool.size, len(self.jobs) // costs.MOST_WAVES)
            self._collect(self.pool.parallel(**options)(self._calls(positions[:wave], started)))

    def _calls(self, positions: list[int], started: list[int]) -> Iterator[Any]:
        """Pack each job only when the pool asks for it, so that few copies of data exist at once."""
        for position in positions:
            started.append(position)
            if self.pool.is_in_process:
                yield joblib.delayed(_attempt)(position, self.jobs[position])
                continue
            try:
                # As bytes, a job that will not unpickle fails alone. Nor does Dask scatter it, which
                # would lose it with the worker that held it.
                yield joblib.delayed(_attempt_packed)(position, cloudpickle.dumps(self.jobs[position]))
            except Exception as error:
                error.add_note("This job could not be pickled for a worker. With jobs=1 it need not be.")
                self.outcomes[position] = Failure.of(error)

    def _collect(self, results: Iterable[tuple[int, Any]]) -> None:
        for position, outcome in results:
            self.outcomes[position] = outcome
            self.bar.show("Fitting", len(self.outcomes), len(self.jobs))
            self.interruption.check()


def _attempt(position: int, job: Job) -> tuple[int, Any]:
    try:
        return position, job()
    except (Exception, SystemExit) as error:
        raise_pending()  # What a signal handler raised is no failure of this job.
        return position, Failure.of(error)


def _attempt_packed(position: int, packed: bytes) -> tuple[int, Any]:
    return _attempt(position, lambda: pickle.loads(packed)())
