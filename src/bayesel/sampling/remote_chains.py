"""One run's chains and warm-up on a joblib back end, for a Python function that threads cannot help."""

import pickle
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.compiled.struct import restore, snapshot
from bayesel.errors import FitWarning
from bayesel.parallel.turns import taking_turns
from bayesel.parallel.workers import Workers
from bayesel.posterior.evaluator import Evaluator, Tally, Tuning
from bayesel.posterior.target import Target
from bayesel.samplers.base import Chain
from bayesel.sampling.run import Run

if TYPE_CHECKING:
    from bayesel.parallel.backends import Pool


# Each worker keeps its latest target, since unpickling one can mean compiling it.
_latest = threading.local()


def new_workers(target: Target, cores: int | None) -> Workers:
    """Return remote workers if the user has set a back end with several processes, and they can help."""
    # No back end can have been set unless joblib has been imported.
    if "joblib" in sys.modules and target.calls_python:
        from bayesel.parallel.backends import Pool

        if not (pool := Pool.chosen()).is_in_process:
            return RemoteWorkers(target, cores, pool)
    return Workers(target, cores)


def new_run(workers: Workers, chains: list[Chain], draws: int) -> Run:
    if isinstance(workers, RemoteWorkers) and workers.packed and len(chains) > 1:
        return RemoteRun(workers, chains, draws)
    return Run(workers, chains, draws)


class RemoteWorkers(Workers):
    """Sends work to a pool. The clock decides only where a point is evaluated, which changes no value."""

    def __init__(self, target: Target, cores: int | None, pool: "Pool") -> None:
        self.pool = pool
        self._seconds_each: dict[bool, float] = {}
        self._trips: list[float] = []
        super().__init__(target, cores)

    def use(self, target: Target) -> None:
        import cloudpickle

        super().use(target)
        self._token, self.packed = uuid.uuid4().hex, b""
        try:
            if target.calls_python:
                self.packed = cloudpickle.dumps(target)
        except Exception as error:
            text = f"The chains run in this process, since the model cannot be pickled for workers: {error}"
            warnings.warn(text, FitWarning, stacklevel=7)

    def try_threads(self, points: Array) -> None:
        if self.packed:
            self.verify_compiled(points)
        else:
            super().try_threads(points)

    @property
    def trip_seconds(self) -> float:
        return min(self._trips[costs.TRIPS_TO_START :], default=costs.USUAL_TRIP_SECONDS)

    def send(self, jobs: Sequence[Callable[[Workers], Any]]) -> list[Any]:
        """Run each job on a copy of these workers, and raise the first error."""
        from bayesel.parallel.dispatch import run_all

        sent = [partial(_on_worker, self._token, self.packed, self._tuning, job) for job in jobs]
        began = time.perf_counter()
        results, tallies, seconds = zip(*run_all(sent, self.pool), strict=True)
        for tally in tallies:
            self.tally.add(tally)
        busy = max(*seconds, sum(seconds) / self.pool.size)
        self._trips.append(time.perf_counter() - began - busy)
        return list(results)

    def values(self, points: Array, floors: Array | None = None, rough: bool = False) -> Array:
        seconds = len(points) * self._seconds_each.get(rough, 0.0)
        if not self.packed or len(points) < 2 or seconds < costs.TRIPS_IN_A_BATCH * self.trip_seconds:
            began = time.perf_counter()
            values = super().values(points, floors, rough)
            self._seconds_each[rough] = (time.perf_counter() - began) / max(len(points), 1)
            return values
        parts = np.array_split(np.arange(len(points)), min(self.pool.size, len(points)))
        floors = np.full(len(points), -np.inf) if floors is None else floors
        jobs = [
            partial(Workers.values, points=points[rows], floors=floors[rows], rough=rough) for rows in parts
        ]
        return np.concatenate(self.send(jobs))


class RemoteRun(Run):
    """Sends out a copy of each chain for every slice, so one lost with its worker can be repeated."""

    workers: RemoteWorkers

    @property
    def slice_seconds(self) -> float:
        return max(costs.SHORTEST_REMOTE_SLICE_SECONDS, costs.TRIPS_IN_A_SLICE * self.workers.trip_seconds)

    def _for_each_chain(self, job: Callable[[Evaluator, int, int], None], count: int) -> None:
        slices = self.workers.send([partial(_slice, chain, job.__name__, count) for chain in self.chains])
        rows = slice(self.kept, self.kept + count)
        for k, (state, generator, draws, statistics) in enumerate(slices):
            restore(self.chains[k].state, state)
            self.chains[k].rng.bit_generator.state = generator
            if self.done >= self.warmup:
                self.draws[k, rows], self.statistics[k, rows] = draws, statistics


def _on_worker(
    token: str, packed: bytes, tuning: Tuning | None, job: Callable[[Workers], Any]
) -> tuple[Any, Tally, float]:
    if getattr(_latest, "token", None) != token:
        _latest.target, _latest.token = pickle.loads(packed), token
    with taking_turns(_latest.target), Workers(_latest.target) as workers:
        if tuning is not None:
            workers.tune(tuning)
        began = time.perf_counter()
        return job(workers), workers.tally, time.perf_counter() - began


def _slice(chain: Chain, job: str, count: int, workers: Workers) -> tuple[Any, ...]:
    run = Run(workers, [chain], count)
    workers.run(lambda evaluator: getattr(run, job)(evaluator, 0, count))
    return snapshot(chain.state), chain.rng.bit_generator.state, run.draws[0], run.statistics[0]
