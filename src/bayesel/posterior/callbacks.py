"""Calls users' Python functions from compiled code, and carries their exceptions back out."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from bayesel.compiled.callback import callback
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import Routine, RowThreads, run
from bayesel.compiled.struct import Indices, Struct, Vector

FINISHED, RAISED, OVERFLOWED = range(3)


class Call(Struct):
    """A sampler's `Query` on the parameters' own scale, as the prior and the likelihood see it."""

    theta: Vector
    wants_gradient: bool = False
    floor: float = -math.inf  # the log likelihood below which its exact value is not needed
    gradient: Vector
    # Steps for differences, where a term has no gradient of its own.
    steps: Vector
    central: bool = False
    # A one-entry array, since Python writes to one faster than to a field.
    outcome: Indices


@kernel
def attempt(function: Routine, call: Call) -> bool:
    """Run a routine that may be the user's, unless one has raised. Return whether it finished."""
    if call.outcome[0] == RAISED:
        return False
    call.outcome[0] = FINISHED
    run(function)
    return call.outcome[0] == FINISHED


class Callbacks:
    """Keeps the exception of a user's function until Python is in charge again.

    Threads must share a ``lock`` for the function to run in, since any function may keep state.
    """

    def __init__(self, call: Call) -> None:
        self.call, self.row_threads = call, RowThreads()
        self.lock: AbstractContextManager[Any] | None = None
        self._errors: list[BaseException] = []
        self._outcome = call.outcome.data

    def wrap(self, function: Callable[[Any], None]) -> Routine:
        """Return a routine that calls the user's ``function`` with a copy of the parameters."""
        fresh_theta, outcome = self.call.theta.copy, self._outcome

        def guarded() -> None:
            try:
                if self.lock is None:
                    function(fresh_theta())
                else:
                    with self.lock:
                        function(fresh_theta())
                outcome[0] = FINISHED
            except OverflowError:
                # The math module raises where NumPy gives infinity. Samplers do visit such far points.
                outcome[0] = OVERFLOWED
            except Exception as error:
                _note_parameters(error, fresh_theta())
                raise

        return callback(guarded, self._errors, self.call.outcome, RAISED)

    def wrap_own(self, work: Callable[[], None]) -> Routine:
        """Like `wrap`, for the package's own Python code, which threads may run at once."""
        outcome = self._outcome

        def guarded() -> None:
            work()
            outcome[0] = FINISHED

        return callback(guarded, self._errors, self.call.outcome, RAISED)

    @property
    def is_busy(self) -> bool:
        """Whether a function is running, or has raised what nobody has collected."""
        return self._outcome[0] == RAISED

    def raise_error(self) -> None:
        error = self._errors[-1]
        self._errors.clear()
        self.call.outcome[0] = FINISHED
        raise error


def _note_parameters(error: BaseException, theta: Any) -> None:
    error.add_note(f"Raised at theta = {theta.tolist()}")


def call_at(function: Callable[..., Any], theta: Any) -> Any:
    """Call a user's function from Python, and note the parameters on any exception."""
    try:
        return function(theta.copy())
    except Exception as error:
        _note_parameters(error, theta)
        raise
