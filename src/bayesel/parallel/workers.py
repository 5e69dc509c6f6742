"""Threads, each with its own evaluator. Results never depend on which thread did the work."""

import os
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from bayesel.arguments import Array, whole_number
from bayesel.parallel.blas import WORK_THAT_BLAS_SHARES, one_blas_thread
from bayesel.posterior.evaluator import Evaluator, Tally, Tuning
from bayesel.posterior.target import Target
from bayesel.signals import pending, raise_pending, relayed_signals, uninterrupted

Item = TypeVar("Item")
Result = TypeVar("Result")

# A Python function holds the GIL, except while NumPy works on arrays of about this many entries.
_WORK_THAT_FREES_THE_GIL = 30_000
# Below this many entries in all, handing work to another thread costs more than it saves.
_WORK_WORTH_A_THREAD = 100_000
# Each point costs two passes of Python over the rows, so a large model is verified at one.
_WORK_IN_VERIFYING, _MOST_POINTS_VERIFIED = 10_000, 16


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Afterwards:
    """Stands in for a lock, and runs a job whenever it is released."""

    def __init__(self, job: Callable[[], None]) -> None:
        self._job = job

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: Any) -> None:
        self._job()


class Workers:
    """Runs jobs on a target's evaluators, and keeps count of what the evaluations found."""

    @relayed_signals()
    def __init__(self, target: Target, cores: int | None = 1) -> None:
        self.cores = available_cores() if cores is None else whole_number("cores", cores)
        self.tally = Tally()
        self._tuning: Tuning | None = None
        self._pool = ThreadPoolExecutor(self.cores, thread_name_prefix="bayesel")
        self._held, self._function_lock = ExitStack(), threading.RLock()
        self._limit_blas: Callable[[], AbstractContextManager[None]] = nullcontext
        self.use(target)

    def use(self, target: Target) -> None:
        """Switch to an equivalent target."""
        self.target = target
        self._evaluators: list[Evaluator] = []
        self._add_evaluator()
        self.threads = 1 if target.calls_python else self.cores

    def _add_evaluator(self) -> None:
        self._evaluators.append(self.new_evaluator())

    def new_evaluator(self, unconstrained: bool = True) -> Evaluator:
        """Return another evaluator of the same density, whose evaluations are not counted."""
        evaluator = self.target.evaluator(unconstrained=unconstrained)
        if self._tuning is not None:
            evaluator.tune(self._tuning if unconstrained else replace(self._tuning, unconstrained=False))
        return evaluator

    @property
    def evaluator(self) -> Evaluator:
        """The evaluator for work on the calling thread."""
        return self._evaluators[0]

    def tune(self, tuning: Tuning) -> None:
        self._tuning = tuning
        for evaluator in self._evaluators:
            evaluator.tune(tuning)

    def try_threads(self, points: Array) -> None:
        """Keep only those ways to go faster that change nothing at these points of the posterior."""
        self.verify_compiled(points)
        target = self.target
        if self.threads < self.cores and target.releases_gil and target.work >= _WORK_THAT_FREES_THE_GIL:
            self.threads = self.cores if self._can_take_turns(points) else 1

    def verify_compiled(self, points: Array) -> None:
        """Go back to Python if a compiled function differs from it here, as it did not at the start."""
        count = min(1 + _WORK_IN_VERIFYING // self.target.work, _MOST_POINTS_VERIFIED)
        for theta in self.evaluator.to_parameters(points[:count]):
            if (verified := self.target.for_run(0, theta)) is not self.target:
                self.use(verified)

    def _can_take_turns(self, points: Array) -> bool:
        """Say whether results stay the same when another thread calls the functions after each call.

        The lock lets no two calls overlap, so that is the worst that threads can do. It shows a result
        that the next call overwrites, a function that remembers, and one that is tied to its thread.
        """
        tried, other = self.new_evaluator(), self.new_evaluator()

        def disturb() -> float:
            with np.errstate(all="ignore"), self._limit_blas():
                return other.value(points[0])

        disturbances: list[float] = []
        try:
            with np.errstate(all="ignore"):
                first, *alone = disturb(), *(np.append(*tried.value_and_gradient(x)) for x in points[1:3])
                tried.callbacks.lock = _Afterwards(
                    lambda: disturbances.append(self._pool.submit(disturb).result())
                )
                in_turns = [np.append(*tried.value_and_gradient(x)) for x in points[1:3]]
        except Exception:
            return False
        return set(disturbances) == {first} and np.array_equal(alone, in_turns, equal_nan=True)

    def _lend_threads(self, evaluator: Evaluator, count: int) -> None:
        """Let one evaluation of a very large problem split its rows over this many threads."""
        evaluator.callbacks.row_threads.size, evaluator.callbacks.row_threads.pool = count, self._pool

    def run(self, job: Callable[[Evaluator], Result]) -> Result:
        """Run one job on the calling thread."""
        self._lend_threads(self.evaluator, self.cores)
        try:
            with np.errstate(all="ignore"):
                return job(self.evaluator)
        finally:
            self.tally.add(self.evaluator.take_tally())
            if pending:  # The job may have taken a signal's exception for a failure of the user's function.
                raise_pending()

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
            evaluator.callbacks.lock = self._function_lock
            idle.put(evaluator)

        def run_one(item: Item) -> tuple[Result, Tally]:
            evaluator = idle.get()
            try:
                with np.errstate(all="ignore"), self._limit_blas():
                    return job(evaluator, item), evaluator.take_tally()
            finally:
                idle.put(evaluator)

        def run_all() -> list[tuple[Result, Tally]]:
            futures = [self._pool.submit(run_one, item) for item in items]
            wait(futures)
            return [future.result() for future in futures]

        # No thread may still be using an evaluator when the caller goes on.
        outcomes = uninterrupted(run_all)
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
        with ExitStack() as held:
            held.enter_context(relayed_signals())
            if self.target.work >= WORK_THAT_BLAS_SHARES:
                self._limit_blas = one_blas_thread
                held.enter_context(one_blas_thread())
            self._held = held.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        with self._held:
            self._pool.shutdown(cancel_futures=True)
            # Freeing threads runs finalisers, which must not meet a signal outside this block.
            self._pool = ThreadPoolExecutor(1)
            for evaluator in self._evaluators:
                self._lend_threads(evaluator, 1)
