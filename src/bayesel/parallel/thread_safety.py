"""Tests whether a user's Python functions can be called from several threads in turn."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.parallel.threads import Threads
from bayesel.posterior.evaluator import Evaluator


class _AfterEachCall:
    """Stands in for the functions' lock, and runs a job whenever it is released."""

    def __init__(self, job: Callable[[], None]) -> None:
        self._job = job

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: Any) -> None:
        self._job()


def is_thread_safe(tried: Evaluator, other: Evaluator, points: Array, threads: Threads) -> bool:
    """Say whether results stay the same when another thread calls the functions after each call.

    The lock lets no two calls overlap, so that is the worst that threads can do. It shows a result
    that the next call overwrites, a function that remembers, and one that is tied to its thread.
    """
    others: list[float] = []
    try:
        with np.errstate(all="ignore"):
            first = other.value(points[0])
            alone = [np.append(*tried.value_and_gradient(x)) for x in points[1:3]]
            tried.callbacks.lock = _AfterEachCall(lambda: others.extend(threads.map(other.value, points[:1])))
            in_turns = [np.append(*tried.value_and_gradient(x)) for x in points[1:3]]
    except Exception:
        return False
    return set(others) == {first} and np.array_equal(alone, in_turns, equal_nan=True)
