"""Evaluates a target before the chains start, in steps that a checkpoint can replay."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.parallel.workers import Workers
from bayesel.posterior.evaluator import Evaluator

# Matrix entries in one step of a batch, which makes a step last some tenths of a second.
_WORK_IN_A_STEP = 50_000_000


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

    def values(self, points: Array, floors: Array | None = None, rough: bool = False) -> Array:
        """Return the log density at each row, as `Workers.values` does."""
        size = max(8, _WORK_IN_A_STEP // (self.workers.target.work + 1000))

        def part(rows: slice) -> Array:
            return self._remembered(
                lambda: [self.workers.values(points[rows], None if floors is None else floors[rows], rough)]
            )[0]

        return np.concatenate([part(slice(start, start + size)) for start in range(0, len(points), size)])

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
