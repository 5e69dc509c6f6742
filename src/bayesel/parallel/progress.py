"""Shows the progress of a run."""

import sys
import time
from typing import Any, Self

from bayesel import costs


class Progress:
    """One line on stderr. With ``wanted=None`` it appears only for a long run in a terminal or notebook.

    Rich renders the line, and a carriage return redraws it. Rich's own live display would need widgets
    in a notebook, and would write nothing to a log file until the end.
    """

    def __init__(self, wanted: bool | None) -> None:
        is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._is_on = is_watched if wanted is None else wanted
        self._next_time = time.monotonic() + (0.0 if wanted else costs.QUIET_SECONDS)
        self._bar: Any = None

    def show(self, activity: str, done: int, total: int | None = None) -> None:
        """Show how many of a ``total`` are done, or without one, how many evaluations."""
        is_last = done == total and self._bar is not None
        if not self._is_on or (time.monotonic() < self._next_time and not is_last):
            return
        bar = self._bar = self._bar or _new_bar()
        count = f"{done:,} evaluations" if total is None else f"{done:,} of {total:,}"
        bar.update(0, description=activity, completed=done if total else 0, total=total or 1, count=count)
        (line,) = bar.console.render_lines(bar)
        print("\r" + "".join(segment.text for segment in line), end="", file=sys.stderr, flush=True)
        self._next_time = time.monotonic() + costs.SLICE_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._bar is not None:
            print(file=sys.stderr, flush=True)


def _new_bar() -> Any:
    from rich import console, progress

    plain = console.Console(stderr=True, force_jupyter=False, color_system=None)
    plain.width = min(plain.width, 80) - 1  # A full line would wrap, and could not be redrawn.
    columns = "{task.description}", progress.BarColumn(None), "{task.fields[count]}"
    bar = progress.Progress(*columns, progress.TimeRemainingColumn(), console=plain, expand=True)
    bar.add_task("", total=None, count="")
    return bar
