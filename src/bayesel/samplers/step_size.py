"""Tunes a step size towards an acceptance rate, by stochastic approximation."""

import math

from bayesel.compiled.jit import kernel
from bayesel.compiled.struct import Struct

# The gain is _GAIN / (reversals + 2) ** _DECAY. Robbins and Monro's conditions need a decay in (1/2, 1].
_GAIN, _DECAY = 1.5, 0.7


class StepSize(Struct):
    value: float
    target_acceptance: float
    reversals: int = 0
    last_error: float = 0.0
    log_total: float = 0.0
    averaged: int = 0


@kernel
def tune(step: StepSize, acceptance: float, remaining: int, warmup: int) -> None:
    """Update the step. ``remaining`` counts the warm-up iterations after this one."""
    # The gain falls only when the error changes sign (Kesten 1958), so a start that is wrong by
    # many orders of magnitude is still put right.
    error = acceptance - step.target_acceptance
    step.reversals += error * step.last_error < 0.0
    step.last_error = error
    moved = step.value * math.exp(error * _GAIN / (step.reversals + 2.0) ** _DECAY)
    step.value = min(max(moved, 1e-100), 1e100)
    if 6 * remaining <= warmup:  # The last sixth of warm-up is averaged, to remove the noise of tuning.
        step.log_total += math.log(step.value)
        step.averaged += 1
    if remaining == 0:
        step.value = math.exp(step.log_total / step.averaged)
