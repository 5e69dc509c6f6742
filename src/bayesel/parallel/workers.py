"""A target's evaluators, one for each thread. Results never depend on which thread did the work."""

import queue
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.parallel.thread_safety import is_thread_safe
from bayesel.parallel.threads import Item, Result, Threads
from bayesel.posterior.evaluator import Evaluator, Tally, Tuning
from bayesel.posterior.target import Target
from bayesel.signals import pending, raise_pending, relayed_signals


class Workers:
    """Runs jobs on a target's evaluators, which all have one tuning, and adds up their tallies."""

    @relayed_signals()
    def __init__(self, target: Target, cores: int | None = 1) -> None:
        self._threads = Threads(cores, limits_blas=target.work >= costs.WORK_THAT_BLAS_SHARES)
        self._function_lock = threading.RLock()
        self._tuning: Tuning | None = None
        self.cores, self.tally = self._threads.size, Tally()
        self.use(target)

    def use(self, target: Target) -> None:
        """Switch to an equivalent target."""
        self.target = target
        self._evaluators = [self.new_evaluator()]
        self.threads = 1 if target.calls_python else self.cores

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
        if self.threads < self.cores and target.releases_gil and target.work >= costs.WORK_THAT_FREES_THE_GIL:
            is_safe = is_thread_safe(self.new_evaluator(), self.new_evaluator(), points, self._threads)
            self.threads = self.cores if is_safe else 1

    def verify_compiled(self, points: Array) -> None:
        """Go back to Python if a compiled function differs from it here, as it did not at the start."""
        count = min(1 + costs.WORK_IN_VERIFYING // self.target.work, costs.MOST_POINTS_VERIFIED)
        for theta in self.evaluator.to_parameters(points[:count]):
            if (verified := self.target.for_run(0, theta)) is not self.target:
                self.use(verified)

    def _lend_threads(self, evaluator: Evaluator, count: int) -> None:
        """Let one evaluation of a very large problem split its rows over this many threads."""
        evaluator.callbacks.row_threads.size = count
        evaluator.callbacks.row_threads.pool = self._threads.executor if count > 1 else None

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
        work = evaluations * (self.target.work + costs.WORK_IN_ANY_EVALUATION)
        if threads == 1 or work < costs.WORK_WORTH_A_THREAD:
            return self.run(lambda evaluator: [job(evaluator, item) for item in items])
        while len(self._evaluators) < threads:
            self._evaluators.append(self.new_evaluator())
        idle: queue.SimpleQueue[Evaluator] = queue.SimpleQueue()
        for evaluator in self._evaluators:
            self._lend_threads(evaluator, self.cores // threads)
            evaluator.callbacks.lock = self._function_lock
            idle.put(evaluator)

        def run_one(item: Item) -> tuple[Result, Tally]:
            evaluator = idle.get()
            try:
                return job(evaluator, item), evaluator.take_tally()
            finally:
                idle.put(evaluator)

        outcomes = self._threads.map(run_one, items)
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
        self._threads.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        for evaluator in self._evaluators:  # They must not keep the pool's threads alive.
            self._lend_threads(evaluator, 1)
        self._threads.__exit__()
