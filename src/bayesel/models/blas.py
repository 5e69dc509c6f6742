"""Keeps BLAS to one thread.

Its threads spin while they wait, which starves ours, and the last bits of a long sum depend on how many
of them share it.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

# From about this many entries, BLAS starts threads of its own.
WORK_THAT_BLAS_SHARES = 9000

# The limit belongs to the process, so the first to come sets it and the last to leave lifts it.
_lock = threading.Lock()
_limit = ExitStack()
_holders: list[None] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _lock:
        if not _holders:
            _limit.enter_context(_libraries().limit(limits=1))
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _limit.close()


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    import_module("scipy.linalg")  # It loads a BLAS of its own, and only those already loaded are found.
    return ThreadpoolController().select(user_api="blas")
