"""Evaluates a target before the chains start, in steps that a checkpoint can replay."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel import costs
from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode
from bayesel.parallel.workers import Workers
from bayesel.posterior.evaluator import Evaluator


class Explorer:
    """All evaluation goes through `step`, whose results are kept in ``journal``.

    Run again with the same seed and journal, the code between the steps repeats itself and the
    steps are skipped. So a warm-up of any shape resumes exactly, with no state of its own to save.
    """

    def __init__(
        self,
        workers: Workers,
        rng: Generator,
        journal: list[list[Array]] | None = None,
        after_step: Callable[[], None] = lambda: None,
    ) -> None:
        self.workers, self.rng, self.after_step = workers, rng, after_step
        self.journal = [] if journal is None else journal
        self.evaluations = 0
        self._position = 0

    def step(self, job: Callable[[Evaluator], Sequence[Any]]) -> list[Array]:
        """Return the arrays that ``job`` gives. It must not use ``rng``."""
        # A job may choose its own steps for differences, but one that is skipped must leave the same state.
        steps = self.workers.evaluator.difference_steps
        before = steps.copy()
        results = self._remembered(lambda: self.workers.run(job))
        steps[:] = before
        return results

    def modes(self, job: Callable[[Evaluator], Sequence[Mode]]) -> list[Mode]:
        """Like `step`, for a job that gives modes."""
        arrays = self.step(
            lambda evaluator: [
                part for mode in job(evaluator) for part in (mode.point, mode.value, mode.factor)
            ]
        )
        return list(map(Mode, arrays[::3], map(float, arrays[1::3]), arrays[2::3]))

    def mode(self, job: Callable[[Evaluator], Mode]) -> Mode:
        return self.modes(lambda evaluator: [job(evaluator)])[0]

    def values(self, points: Array, floors: Array | None = None, rough: bool = False) -> Array:
        """Return the log density at each row, as `Workers.values` does."""
        floors = np.full(len(points), -np.inf) if floors is None else floors

        def part(some: Array, their_floors: Array) -> Array:
            return self._remembered(lambda: [self.workers.values(some, their_floors, rough)])[0]

        return np.concatenate(list(map(part, self.batches(points), self.batches(floors))))

    def batches(self, rows: Array, evaluations_each: int = 1) -> list[Array]:
        """Split rows into parts that each make a step of the right length."""
        affordable = costs.WARMUP_STEP_WORK // (self.workers.target.work + costs.PYTHON_CALL)
        size = max(1, max(8, affordable) // evaluations_each)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def _remembered(self, compute: Callable[[], Sequence[Any]]) -> list[Array]:
        is_new = self._position == len(self.journal)
        if is_new:
            before = self.workers.tally.counts.sum()
            results = [np.array(result, dtype=float, order="C") for result in compute()]
            self.journal.append([*results, np.array(self.workers.tally.counts.sum() - before, dtype=float)])
        *results, evaluations = self.journal[self._position]
        self._position += 1
        self.evaluations += int(evaluations)
        if is_new:
            self.after_step()
        return results
