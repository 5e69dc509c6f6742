"""Threads, each with its own evaluator. Results never depend on which thread did the work."""

import os
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, Self, TypeVar

import numpy as np

from bayesel.arguments import Array, whole_number
from bayesel.models.blas import WORK_THAT_BLAS_SHARES, one_blas_thread
from bayesel.models.evaluator import Evaluator, Tally, Tuning
from bayesel.models.target import Target

Item = TypeVar("Item")
Result = TypeVar("Result")

# A Python function holds the GIL, except while NumPy works on arrays of about this many entries.
_WORK_THAT_FREES_THE_GIL = 30_000
# Below this many entries in all, handing work to another thread costs more than it saves.
_WORK_WORTH_A_THREAD = 100_000


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Runs jobs on a target's evaluators, and keeps count of what the evaluations found."""

    def __init__(self, target: Target, cores: int | None = 1) -> None:
        self.cores = available_cores() if cores is None else whole_number("cores", cores)
        self.tally = Tally()
        self._tuning: Tuning | None = None
        self._pool = ThreadPoolExecutor(self.cores, thread_name_prefix="bayesel")
        self._held = ExitStack()
        self.use(target)

    def use(self, target: Target) -> None:
        """Switch to an equivalent target."""
        self.target = target
        self._evaluators: list[Evaluator] = []
        self._add_evaluator()
        self.threads = 1 if target.calls_python else self.cores

    def _add_evaluator(self) -> None:
        self._evaluators.append(self.target.evaluator(unconstrained=True))
        if self._tuning is not None:
            self._evaluators[-1].tune(self._tuning)

    @property
    def evaluator(self) -> Evaluator:
        """The evaluator for work on the calling thread."""
        return self._evaluators[0]

    def tune(self, tuning: Tuning) -> None:
        self._tuning = tuning
        for evaluator in self._evaluators:
            evaluator.tune(tuning)

    def try_threads(self, points: Array) -> None:
        """Let a Python function use threads if it is large and keeps no state.

        One that reuses a buffer between calls would silently corrupt the chains.
        """
        target = self.target
        if self.threads == self.cores or not target.releases_gil or target.work < _WORK_THAT_FREES_THE_GIL:
            return
        from bayesel.models.shared_state import changes_state

        tally, self.tally = self.tally, Tally()
        alone = self.values(points)
        is_safe = not changes_state(vars(target).values(), lambda: self.values(points[:1]))
        # State kept out of reach may still show itself in a race.
        self.threads = self.cores
        try:
            is_safe = is_safe and np.array_equal(self.values(points), alone)
        except Exception:
            is_safe = False
        self.threads, self.tally = self.cores if is_safe else 1, tally

    def _lend_threads(self, evaluator: Evaluator, count: int) -> None:
        """Let one evaluation of a very large problem split its rows over this many threads."""
        evaluator.guard.crew.size, evaluator.guard.crew.pool = count, self._pool

    def run(self, job: Callable[[Evaluator], Result]) -> Result:
        """Run one job on the calling thread."""
        self._lend_threads(self.evaluator, self.cores)
        try:
            with np.errstate(all="ignore"):
                return job(self.evaluator)
        finally:
            self.tally.add(self.evaluator.take_tally())

    def map(
        self, job: Callable[[Evaluator, Item], Result], items: Sequence[Item], evaluations: int
    ) -> list[Result]:
        """Run a job for each item, on threads if they take so many ``evaluations`` in all that it pays."""
        threads = min(self.threads, len(items))
        if threads == 1 or evaluations * (self.target.work + 100) < _WORK_WORTH_A_THREAD:
            return self.run(lambda evaluator: [job(evaluator, item) for item in items])
        while len(self._evaluators) < threads:
            self._add_evaluator()
        idle: queue.SimpleQueue[Evaluator] = queue.SimpleQueue()
        for evaluator in self._evaluators:
            self._lend_threads(evaluator, self.cores // threads)
            idle.put(evaluator)

        def run_one(item: Item) -> tuple[Result, Tally]:
            evaluator = idle.get()
            try:
                with np.errstate(all="ignore"):
                    return job(evaluator, item), evaluator.take_tally()
            finally:
                idle.put(evaluator)

        futures = [self._pool.submit(run_one, item) for item in items]
        wait(futures)
        outcomes = [future.result() for future in futures]
        for _, tally in outcomes:
            self.tally.add(tally)
        return [result for result, _ in outcomes]

    def values(self, points: Array, floors: Array | None = None, rough: bool = False) -> Array:
        """Return the log density at each row, as `Evaluator.values` or `rough_values` does."""

        def job(evaluator: Evaluator, rows: slice) -> Array:
            if rough:
                return evaluator.rough_values(points[rows])
            return evaluator.values(points[rows], None if floors is None else floors[rows])

        size = -(-len(points) // self.threads) or 1
        parts = [slice(start, start + size) for start in range(0, len(points) or 1, size)]
        return np.concatenate(self.map(job, parts, len(points)))

    def __enter__(self) -> Self:
        if self.target.work >= WORK_THAT_BLAS_SHARES:
            self._held.enter_context(one_blas_thread())
        return self

    def __exit__(self, *exception: Any) -> None:
        with self._held:
            self._pool.shutdown(cancel_futures=True)
