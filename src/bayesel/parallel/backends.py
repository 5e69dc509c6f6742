"""The joblib back end that the user has chosen, made safe to lose a worker on."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Self

import joblib
from joblib.parallel import BACKENDS, get_active_backend

from bayesel.arguments import whole_number
from bayesel.parallel.turns import has_turn


@dataclass(frozen=True)
class Pool:
    """A joblib back end, and how many jobs it runs at once."""

    backend: Any
    size: int

    @classmethod
    def chosen(cls, jobs: int | None = None) -> Self:
        """Return the pool that ``joblib.parallel_config`` asks for, with ``jobs`` for its ``n_jobs``."""
        backend, configured = get_active_backend()
        if jobs is not None:
            configured = whole_number("jobs", jobs, minimum=-joblib.cpu_count())
            if configured == 0:
                raise ValueError("jobs cannot be 0. Give a number of workers, or -1 for one on each core")
        if type(backend) is BACKENDS.get("multiprocessing"):
            # It forks, which can deadlock a process that has threads, as after JAX has started.
            backend = BACKENDS["loky"](nesting_level=backend.nesting_level)
        wanted = backend.default_n_jobs if configured is None else configured
        # Threads that were given work by a job in its turn would wait for that turn to end.
        if wanted == 1 or (has_turn() and (_is_dask(backend) or getattr(backend, "uses_threads", False))):
            return cls(backend, 1)
        size = backend.effective_n_jobs(wanted)
        return cls(backend, max(size, 2) if _is_dask(backend) else size)

    @property
    def is_in_process(self) -> bool:
        return self.size == 1 or getattr(self.backend, "uses_threads", False)

    def parallel(self, **options: Any) -> joblib.Parallel:
        backend = _patched_dask(self.backend) if _is_dask(self.backend) else self.backend
        return joblib.Parallel(self.size, backend, **options)


def _is_dask(backend: Any) -> bool:
    return type(backend).__name__ == "DaskDistributedBackend"


def _patched_dask(backend: Any) -> Any:
    """Return a back end on the same client that survives lost workers. Joblib does not export the class."""
    kind = type("DaskBackend", (_Patch, type(backend)), {})
    return kind(client=backend.client, **backend.submit_kwargs)


class _Patch(joblib.ParallelBackendBase):
    def effective_n_jobs(self, n_jobs: int) -> int:
        # With one worker left, joblib would run the job that killed the others in the user's process.
        return max(super().effective_n_jobs(n_jobs), 2)

    def submit(self, func: Any, callback: Any = None) -> Future[Any]:
        # When Dask gives up on a task, joblib never calls back, and so waits for ever.
        future = super().submit(func, callback)
        future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
        return future
