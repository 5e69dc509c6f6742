"""Keeps BLAS to one thread.

Its threads spin while they wait, which starves ours, and the last bits of a long sum depend on how many
of them share it. Some libraries have one limit for the process, and others one for each calling thread.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from bayesel.signals import relayed_signals

Lift = Callable[[], Any]


class _SharedLimit:
    """A limit that the first to come sets, and the last to leave lifts."""

    def __init__(self, set_limit: Callable[[], Lift]) -> None:
        self._set_limit, self._lock, self._holders = set_limit, threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._lift = self._set_limit()
            self._holders += 1

    def __exit__(self, *exception: Any) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._lift()


def _limit_this_thread() -> Lift:
    limit = ExitStack()
    limit.enter_context(blas_libraries().limit(limits=1))
    return limit.close


def _limit_process() -> Lift:
    """Act through threads that end at once, as threadpoolctl obeys only the first thread that is alive."""
    lift = _on_new_thread(lambda: blas_libraries().limit(limits=1).restore_original_limits)
    return lambda: _on_new_thread(lift)


def _on_new_thread(job: Callable[[], Any]) -> Any:
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(job).result()


_of_process = _SharedLimit(_limit_process)
_of_thread = threading.local()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS for the calling thread, and for others if the library has only one limit."""
    own = vars(_of_thread).setdefault("limit", _SharedLimit(_limit_this_thread))
    with relayed_signals(), _of_process, own:
        yield


@cache
def blas_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    import_module("scipy.linalg")  # It loads a BLAS of its own, and only those already loaded are found.
    return ThreadpoolController().select(user_api="blas")
