"""Which text goes to which stream, and which exit code goes with it."""

import os
import re
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

from bayesel.errors import FitWarning

SOUND, BAD_INPUT, PROBLEMS, INTERRUPTED = 0, 2, 3, 130

# Control characters but the newline, and those that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Console:
    """One command's output. As a context, it turns bad input into a message and an exit code."""

    def __init__(self) -> None:
        self._stdout, self._stderr = sys.stdout, sys.stderr
        self._told: set[str] = set()
        self._held: list[str] = []
        self._warnings = warnings.catch_warnings(action="always", category=FitWarning)

    def __enter__(self) -> "Console":
        self._warnings.__enter__()
        warnings.showwarning = self._show_warning
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._warnings.__exit__(None, None, None)
        self.warn_of([])
        if isinstance(error, KeyboardInterrupt):
            self.tell("Interrupted.")
            raise SystemExit(INTERRUPTED)
        if isinstance(error, ValueError | TypeError | OSError | MemoryError):
            self.tell(f"Error: {_message(error)}")
            raise SystemExit(BAD_INPUT)

    def result(self, text: str) -> None:
        """Print to stdout."""
        _write(self._stdout, text)

    def tell(self, text: str) -> None:
        """Print to stderr, unless the same text has been printed."""
        if text not in self._told:
            self._told.add(text)
            with suppress(OSError):
                _write(self._stderr, text)

    def warn_of(self, problems: Collection[str], *, in_result: bool = False) -> None:
        """Print the warnings so far and these problems, unless the result shows them on the same screen."""
        on_screen = problems if in_result and self._stdout.isatty() and self._stderr.isatty() else ()
        for text in (*self._held, *problems):
            if text not in on_screen:
                self.tell(f"Warning: {text}")
        self._held.clear()

    def _show_warning(self, message: Any, category: type, *place: Any, **more: Any) -> None:
        if issubclass(category, FitWarning):
            self._held.append(str(message))
        else:
            self.tell(f"Warning: {message}")

    @contextmanager
    def reserving_stdout(self) -> Iterator[None]:
        """Send to stderr whatever the user's code prints, from Python, a C library or a child process."""
        self._stdout.flush()
        original = os.dup(1)
        os.dup2(2, 1)
        try:
            with redirect_stdout(self._stderr):
                yield
        finally:
            self._stdout.flush()
            os.dup2(original, 1)
            os.close(original)


def _write(stream: TextIO, text: str) -> None:
    text = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        # Python flushes the stream again as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def _message(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "\n".join([str(error) or type(error).__name__, *getattr(error, "__notes__", ())])
