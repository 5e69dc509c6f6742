"""The natural ranges of parameters, such as a variance's or a proportion's.

The textbook likelihood falls to zero at the end of such a range, whatever the data. A stretch must keep
that, or a prior that is steep there would draw the posterior onto it. So it works on a log scale there.
"""

import math
from typing import Protocol, runtime_checkable

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.maximum import OUT_OF_DOMAIN, Maximum
from bayesel.errors import ResultShapeError
from bayesel.posterior.calibrated_term import BoxCox

_USUAL_ENDS = (0.0, 1.0)  # of a variance, a rate or a proportion
# An end is approached to this share of its distance, and moments within the second share of zero are zero.
_GAP, _ROUNDING = 1e-7, 1e-5
_OTHERS_MOVED = 10.0  # standard errors, so that an end of the range is told from an edge of the hull
# Student's tail on a log scale would be improper. Away from an end, it falls at least as this power.
_LEAST_TAIL_POWER = 3.0


@runtime_checkable
class HasRanges(Protocol):
    """A source that knows where each parameter's likelihood falls to zero, so that no trial is needed."""

    lower_ends: Array


def box_cox_scales(maximum: Maximum, damping: float, degrees: float) -> BoxCox:
    """Return scales that are logarithmic towards each end of a range, and otherwise linear.

    Away from a lone end the scale bends too, in place of as much skewness as ``damping`` takes out.
    """
    centre, ends = maximum.mode.point, _ends(maximum)
    has_end = np.isfinite(ends)
    distances = np.where(has_end, centre - ends, np.where(has_end[::-1], centre - ends[::-1], 1.0))
    far_power = damping + (1 - damping) * min(_LEAST_TAIL_POWER / (degrees + 1), 1.0)
    return BoxCox(centre, distances, np.where(has_end, 0.0, np.where(has_end[::-1], far_power, 1.0)))


def _ends(maximum: Maximum) -> Array:
    """Return the lower and upper end of each parameter's range, where that is near enough to matter."""
    centre, model = maximum.mode.point, maximum.model
    ends = np.repeat([[-math.inf], [math.inf]], centre.size, axis=1)
    if isinstance(model.source, HasRanges):
        return np.array([model.source.lower_ends, ends[1]])
    for j, value in enumerate(centre) if model.source.may_have_limits else ():
        # Only its prior can tell that a user's parameter is, say, a variance.
        declared = [] if model.source.is_defined_everywhere else model.prior.bounds[:, j].tolist()
        for end in sorted({*_USUAL_ENDS, *declared}, key=lambda end: -abs(end - value)):
            is_near = 0 < abs(end - value) < maximum.distant * maximum.objective.errors[j]
            if is_near and _is_end(maximum, j, end, end in declared):
                ends[int(end > value), j] = end
    return ends


def _is_end(maximum: Maximum, j: int, end: float, is_declared: bool) -> bool:
    """Say whether the likelihood is zero beyond ``end``, for several values of the other parameters."""
    gap, outcomes = _GAP * (maximum.mode.point[j] - end), []
    for others in (maximum.mode.point, *maximum.points_around(_OTHERS_MOVED)):
        inside, outside = (np.where(np.arange(others.size) == j, end + s * gap, others) for s in (1, -1))
        if (rows := _row_moments(maximum, inside)) is None:
            continue
        rows = rows * (np.abs(rows) > _ROUNDING * np.abs(rows).max(axis=1, keepdims=True))
        is_closed = any(
            is_declared or _is_heaped(maximum, rows[k], k)
            for k in np.flatnonzero(np.ptp(np.sign(rows), axis=1) < 2).tolist()
        )
        outcomes.append(is_closed or (not is_declared and _row_moments(maximum, outside) is None))
        if not outcomes[-1]:
            return False
    return bool(outcomes)


def _is_heaped(maximum: Maximum, moment: Array, position: int) -> bool:
    """Values that merely happen to be all positive show no range. Several zeros do, or zeros and ones."""
    at_mode, counts = _row_moments(maximum, maximum.mode.point), maximum.model.observations.rows.counts
    assert at_mode is not None
    is_zero = (moment == 0) & (at_mode[position] != 0)
    zeros = counts[is_zero].sum() if counts.size == moment.size else is_zero.sum()
    return bool(zeros > 1 or (zeros == 1 and np.unique(moment).size == 2))


def _row_moments(maximum: Maximum, theta: Array) -> Array | None:
    """Return the rows' moments, or just a regression's residuals, or None where they are undefined."""
    evaluator = maximum.objective.evaluator
    try:
        if evaluator.moment_totals(theta) is None:
            return None
    except ResultShapeError:
        raise
    except OUT_OF_DOMAIN:
        return None
    values, factors = evaluator.row_moments
    return factors[None] if factors.size else values
