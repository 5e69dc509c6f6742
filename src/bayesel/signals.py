"""Keeps what a signal handler raises from being lost, or from striking code that cannot survive it.

Python runs a handler between any two instructions of the main thread. Its exception, such as Ctrl-C or a
timeout, may so land in an ``except`` that was meant for something else, in a finaliser, which drops it, or
in the compiler. Inside `relayed_signals` handlers still run at once, but their exceptions wait out such
fragile code, and are raised again at each call of compiled code and at the end, until they get through.
"""

import signal
import sys
import threading
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any, Self, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

_FRAGILE_PACKAGES = {"importlib", "llvmlite", "numba", "weakref", "_weakrefset", "zipfile"}
_FRAGILE_METHODS = {"__enter__", "__exit__", "__del__"}

# What handlers have raised and the caller has yet to see. Hot paths test it before `raise_pending`.
pending: list[BaseException] = []
_interruptions: list["Interruption"] = []
_relays: list["_Relay"] = []


class _Relay:
    """Stands in for one signal's handler."""

    def __init__(self, number: int, handler: Callable[..., Any]) -> None:
        self.number, self.handler = number, handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handler(number, frame)
        except BaseException as error:
            if not _relays:
                raise
            is_urgent = True
            if isinstance(error, KeyboardInterrupt) and _interruptions:
                is_urgent = all(each.requested or not each.waits for each in _interruptions)
                for each in _interruptions:
                    each.requested = True
            else:
                pending.append(error)
            if is_urgent and not _is_fragile(frame):
                raise


class relayed_signals:
    """Ensures that a signal handler's exception leaves a block or a decorated function. They may nest."""

    def __enter__(self) -> None:
        self._is_outermost = not _relays and _on_main_thread()
        if not self._is_outermost:
            return
        handlers = {number: signal.getsignal(number) for number in range(1, signal.NSIG)}
        relays = [_Relay(number, handler) for number, handler in handlers.items() if callable(handler)]
        try:
            _relays.extend(relays)
            for relay in relays:
                signal.signal(relay.number, relay)
        except BaseException:  # from a handler that had no relay yet
            try:
                _uninstall()
            finally:
                del _relays[:], pending[:]
            raise

    def __exit__(self, *exception: Any) -> None:
        if not self._is_outermost:
            raise_pending()
            return
        try:
            _uninstall()
            raise_pending()
        except BaseException:
            _uninstall()  # A handler that was back in its place may have cut that short.
            raise
        finally:
            del _relays[:], _interruptions[:], pending[:]

    def __call__(self, function: Function) -> Function:
        @wraps(function)
        def relayed(*arguments: Any, **keywords: Any) -> Any:
            with relayed_signals():
                return function(*arguments, **keywords)

        return relayed  # type: ignore[return-value]


def _uninstall() -> None:
    for relay in _relays:
        installed: object = signal.getsignal(relay.number)
        if installed is relay:  # and not one that the handler has set
            signal.signal(relay.number, relay.handler)


def raise_pending() -> None:
    """Raise what a signal handler has raised, unless the user's own code has dealt with it."""
    if _on_main_thread():
        while pending:
            if not _was_handled_by_user(error := pending[0]):
                raise error
            del pending[0]


def uninterrupted(job: Callable[[], Result]) -> Result:
    """Run a job to its end, and only then raise what a signal handler raised meanwhile."""
    with relayed_signals():
        return job()


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_fragile(frame: FrameType | None) -> bool:
    """Say whether this package has called fragile code. An import that called the package does not count."""
    has_met_fragile = False
    while frame is not None:
        has_met_fragile |= (
            frame.f_code is uninterrupted.__code__
            or frame.f_code.co_name in _FRAGILE_METHODS
            or _package(frame) in _FRAGILE_PACKAGES
        )
        if has_met_fragile and _package(frame) == "bayesel":
            return True
        frame = frame.f_back
    return False


def _was_handled_by_user(error: BaseException) -> bool:
    """A function may put a time limit on part of its own work. A traceback begins where it was caught."""
    if not isinstance(error, Exception) or error.__traceback__ is None:
        return False
    frame = error.__traceback__.tb_frame
    is_installed = "-packages" in str(frame.f_globals.get("__file__"))
    return not (is_installed or _package(frame) in {"bayesel", *sys.stdlib_module_names})


class Interruption:
    """Takes charge of Ctrl-C, for a caller that then returns its work so far.

    If it ``waits``, the first Ctrl-C is only raised by `check`, and a second acts at once.
    """

    def __init__(self, waits: bool = True) -> None:
        self.waits, self.requested = waits, False

    def check(self) -> None:
        if pending:
            raise_pending()
        if self.requested:
            raise KeyboardInterrupt

    def __enter__(self) -> Self:
        self._relaying = relayed_signals()
        self._relaying.__enter__()
        if _on_main_thread():
            _interruptions.append(self)
        return self

    def __exit__(self, *exception: Any) -> None:
        if self in _interruptions:
            _interruptions.remove(self)
        self._relaying.__exit__()
