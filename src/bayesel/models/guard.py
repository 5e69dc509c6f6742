"""Calls users' Python functions from compiled code, and carries their exceptions back out."""

import math
from collections.abc import Callable
from typing import Any

from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import Crew, Routine, callback, run
from bayesel.compiled.struct import Indices, Struct, Vector

FINISHED, RAISED, OVERFLOWED = range(3)


class Call(Struct):
    """The parameters that a term of the posterior is asked about, and the gradient it adds to."""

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
    # Python marks its own success, so an interrupt that lands outside its handler is still seen.
    call.outcome[0] = FINISHED if function.context else RAISED
    run(function)
    return call.outcome[0] == FINISHED


@kernel
def nudge(call: Call, j: int, origin: float, direction: float) -> float:
    """Move parameter j by its step, and return how far it went after rounding."""
    call.theta[j] = origin + direction * max(call.steps[j], 1e-13 * abs(origin))
    return call.theta[j] - origin


@kernel
def difference_quotient(centre: float, above: float, up: float, below: float, down: float) -> float:
    """Return the central difference, a one-sided one if a side is not finite, or else zero."""
    has_above, has_below = abs(above) < math.inf, abs(below) < math.inf
    if has_above and has_below:
        return (above - below) / (up - down)
    if has_above:
        return (above - centre) / up
    return (below - centre) / down if has_below else 0.0


class Guard:
    """Keeps the exception of a user's function until Python is in charge again."""

    def __init__(self, call: Call) -> None:
        self.call, self.crew = call, Crew()
        self.error: BaseException | None = None

    def wrap(self, function: Callable[[Any], None]) -> Routine:
        """Return a routine that calls ``function`` with a copy of the parameters."""
        fresh_theta, outcome = self.call.theta.copy, self.call.outcome.data

        def guarded() -> None:
            try:
                function(fresh_theta())
                outcome[0] = FINISHED
            except OverflowError:
                # The math module raises where NumPy gives infinity. Samplers do visit such far points.
                outcome[0] = OVERFLOWED
            except BaseException as error:
                self.error = blamed(error, fresh_theta())

        return callback(guarded)

    def raise_error(self) -> None:
        error, self.error = self.error, None
        self.call.outcome[0] = FINISHED
        raise error or KeyboardInterrupt


def blamed(error: BaseException, theta: Any) -> BaseException:
    error.add_note(f"Raised at theta = {theta.tolist()}")
    return error


def call_at(function: Callable[..., Any], theta: Any) -> Any:
    """Call a user's function from Python, and note the parameters on any exception."""
    try:
        return function(theta.copy())
    except Exception as error:
        blamed(error, theta)
        raise
