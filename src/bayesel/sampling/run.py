"""Chains in progress, and the draws that they have made."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesel import costs
from bayesel.arguments import Array
from bayesel.parallel.workers import Workers
from bayesel.posterior.evaluator import Evaluator
from bayesel.samplers.base import Chain

_LONGEST_WARMUP_SLICE = 50_000


class Run:
    """Advances all chains in step, so that it can stop between slices with as many draws from each.

    Without warm-up, the first draw is the start itself.
    """

    def __init__(self, workers: Workers, chains: list[Chain], draws: int) -> None:
        self.workers, self.chains = workers, chains
        self.warmup = chains[0].walker.warmup
        self.draws = np.empty((len(chains), draws, chains[0].walker.position.size))
        self.statistics = np.zeros((len(chains), draws, len(chains[0].statistics)))
        self.done = 0  # warm-up iterations, and then draws

    @property
    def total(self) -> int:
        return self.warmup + self.draws.shape[1]

    @property
    def kept(self) -> int:
        return min(max(self.done - self.warmup, 0), self.draws.shape[1])

    @property
    def slice_seconds(self) -> float:
        return costs.SLICE_SECONDS

    def complete(self, after_slice: Callable[[], None], multiples_of: tuple[int, ...] = ()) -> None:
        """Run to the end. Slices also end whenever the number of draws is a multiple of one given."""
        size = 1 if self.workers.target.work > costs.LARGE_WORK or self.workers.target.calls_python else 32
        while self.done < self.total:
            began = time.perf_counter()
            count = min([size, *(every - self.kept % every for every in multiples_of)])
            if self.workers.target.calls_python and self.done >= self.warmup:
                # An interrupt raised inside the user's function costs the slice, so keep that a fraction.
                count = min(count, max(self.kept, 16))
            count = self._advance(count)
            rate = count / max(time.perf_counter() - began, 1e-6)
            size = max(1, min(math.ceil(rate * self.slice_seconds), 50 * size))
            after_slice()

    def _advance(self, count: int) -> int:
        if self.done == 0 == self.warmup:
            count, job = 1, self._record_start
        elif self.done < self.warmup:
            count, job = min(count, self.warmup - self.done, _LONGEST_WARMUP_SLICE), self._warm_up
        else:
            count, job = min(count, self.total - self.done), self._sample
        self._for_each_chain(job, count)
        self.done += count
        return count

    def _for_each_chain(self, job: Callable[[Evaluator, int, int], None], count: int) -> None:
        self.workers.map(
            lambda evaluator, k: job(evaluator, k, count), range(len(self.chains)), count * len(self.chains)
        )

    def _record_start(self, evaluator: Evaluator, k: int, count: int) -> None:
        position = self.chains[k].walker.position
        self.draws[k, 0], self.statistics[k, 0, 0] = position, evaluator.value(position)
        self.statistics[k, :1, 0] -= evaluator.constrain_in_place(self.draws[k, :1])

    def _warm_up(self, evaluator: Evaluator, k: int, count: int) -> None:
        draws, statistics = (np.empty((count, output.shape[2])) for output in (self.draws, self.statistics))
        self.chains[k].advance(evaluator.density, draws, statistics)
        evaluator.raise_failure()

    def _sample(self, evaluator: Evaluator, k: int, count: int) -> None:
        rows = slice(self.kept, self.kept + count)
        draws, statistics = self.draws[k, rows], self.statistics[k, rows]
        self.chains[k].advance(evaluator.density, draws, statistics)
        evaluator.raise_failure()
        if evaluator.is_transformed:
            statistics[:, 0] -= evaluator.constrain_in_place(draws)

    def results(self) -> tuple[Array, dict[str, NDArray[Any]]]:
        """Return the draws so far, and their statistics by name."""
        kept = self.statistics[:, : self.kept]
        if self.warmup == 0 and self.kept > 1:
            # The start had no proposal. Giving it its chain's mean leaves the acceptance rate as it is.
            kept[:, 0, 1] = kept[:, 1:, 1].mean(axis=1)
        kinds = self.chains[0].statistics.items()
        statistics: dict[str, NDArray[Any]] = {
            name: kept[:, :, column].astype(kind, copy=False) for column, (name, kind) in enumerate(kinds)
        }
        return self.draws[:, : self.kept], statistics
