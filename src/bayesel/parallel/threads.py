"""A pool of threads, with the limit on BLAS and the handling of signals that it needs."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, nullcontext
from typing import Any, Self, TypeVar

import numpy as np

from bayesel.arguments import whole_number
from bayesel.parallel.blas import one_blas_thread
from bayesel.signals import relayed_signals, uninterrupted

Item = TypeVar("Item")
Result = TypeVar("Result")


class Threads:
    """Threads start when first given work, and end with the ``with`` block."""

    def __init__(self, cores: int | None, limits_blas: bool) -> None:
        self.size = _available_cores() if cores is None else whole_number("cores", cores)
        self.executor = ThreadPoolExecutor(self.size, thread_name_prefix="bayesel")
        self._blas_limit: Any = one_blas_thread if limits_blas else nullcontext

    def map(self, job: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Run the job for each item. None is still running when this returns or raises."""

        def run_one(item: Item) -> Result:
            with np.errstate(all="ignore"), self._blas_limit():
                return job(item)

        def run_all() -> list[Result]:
            futures = [self.executor.submit(run_one, item) for item in items]
            wait(futures)
            return [future.result() for future in futures]

        return uninterrupted(run_all)

    def __enter__(self) -> Self:
        with ExitStack() as held:
            held.enter_context(relayed_signals())
            held.enter_context(self._blas_limit())
            self._held = held.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        with self._held:
            self.executor.shutdown(cancel_futures=True)
            # Freeing threads runs finalisers, which must not meet a signal outside this block.
            self.executor = ThreadPoolExecutor(1)


def _available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
