"""Joblib's Dask back end, patched for jobs that kill their workers."""

from concurrent.futures import Future
from typing import Any

from joblib import ParallelBackendBase


def patched(backend: Any) -> Any:
    """Return a patched back end on the same client. Joblib does not export the class."""
    kind = type("DaskBackend", (_Patch, type(backend)), {})
    return kind(client=backend.client, **backend.submit_kwargs)


class _Patch(ParallelBackendBase):
    def effective_n_jobs(self, n_jobs: int) -> int:
        # With one worker left, joblib would run the job that killed the others in the user's process.
        return max(super().effective_n_jobs(n_jobs), 2)

    def submit(self, func: Any, callback: Any = None) -> Future[Any]:
        # When Dask gives up on a task, joblib never calls back, and so waits for ever.
        future = super().submit(func, callback)
        future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
        return future
