"""Keeps a back end's threads from running users' Python code at once, since it may keep state."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from bayesel.posterior.target import Target

_lock = threading.Lock()
_holders: set[int] = set()


def has_turn() -> bool:
    return threading.get_ident() in _holders


@contextmanager
def taking_turns(target: Target | None = None) -> Iterator[None]:
    """Wait until no other thread has its turn. A target that calls no Python need not."""
    if has_turn() or (target is not None and not target.calls_python):
        yield
        return
    with _lock:
        _holders.add(threading.get_ident())
        try:
            yield
        finally:
            _holders.clear()
