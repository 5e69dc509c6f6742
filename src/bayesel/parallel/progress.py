"""Shows the progress of a run."""

import sys
import time
from typing import Any, Self

_QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.2
_BAR_WIDTH = 24


class Progress:
    """One line on stderr, redrawn in place, which terminals and notebooks both understand.

    With ``wanted=None`` it appears only there, and only once a run has proved long.
    """

    def __init__(self, wanted: bool | None) -> None:
        is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._is_on = is_watched if wanted is None else wanted
        self._next_time = time.monotonic() + (0.0 if wanted else _QUIET_SECONDS)
        self._first: tuple[float, int] | None = None
        self._width = 0

    def show(self, activity: str, done: int, total: int | None = None) -> None:
        now = time.monotonic()
        if total is not None:
            self._first = self._first or (now, done)
        if not self._is_on or (now < self._next_time and not (done == total and self._width)):
            return
        self._next_time = now + _REDRAW_SECONDS
        line = f"{activity}: {done:,} evaluations"
        if total is not None and self._first is not None:
            filled, (began, already) = _BAR_WIDTH * done // total, self._first
            line = f"{activity} [{'#' * filled}{'.' * (_BAR_WIDTH - filled)}] {done:,} of {total:,}"
            if already < done < total:
                line += f", {(now - began) * (total - done) / (done - already):,.0f} s left"
        print("\r" + line.ljust(self._width), end="", file=sys.stderr, flush=True)
        self._width = len(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._width:
            print(file=sys.stderr, flush=True)
