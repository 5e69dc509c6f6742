"""The natural ranges of parameters, such as a variance's or a proportion's.

The textbook likelihood falls to zero at the end of such a range, whatever the data. A stretch must keep
that, or a prior that is steep there would draw the posterior onto it. So it works on a log scale there.
"""

from enum import Enum, auto
from typing import Protocol, runtime_checkable

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.maximum import Maximum
from bayesel.errors import ResultShapeError
from bayesel.optimize.starts import OUT_OF_DOMAIN
from bayesel.posterior.calibrated_term import BoxCox
from bayesel.posterior.prior import no_bounds
from bayesel.posterior.rows import Mask

_USUAL_ENDS = (0.0, 1.0)  # of a variance, a rate or a proportion
# An end is approached to this share of its distance, and moments within the second share of zero are zero.
_GAP, _ROUNDING = 1e-7, 1e-5
_DIVERGENCE = 1e-3  # Moments that change by this share over the gap have no limit. A logarithm's is 0.04.
_OTHERS_MOVED = 10.0  # standard errors, so that an end of the range is told from an edge of the hull
# Student's tail on a log scale would be improper. Away from an end, it falls at least as this power.
_LEAST_TAIL_POWER = 3.0


@runtime_checkable
class HasRanges(Protocol):
    """A source that knows where each parameter's likelihood falls to zero, so that no trial is needed."""

    lower_ends: Array


class _End(Enum):
    """A scale is a mean of positive terms, such as squares. Counts are not, since they can be zero."""

    OF_A_SCALE, OTHER = auto(), auto()


def box_cox_scales(maximum: Maximum, damping: float, degrees: float, variances: Array) -> BoxCox:
    """Return scales that are logarithmic towards each end of a range, and otherwise linear.

    Away from a lone end the scale bends too, in place of as much skewness as ``damping`` takes out. The
    estimate of a scale parameter is like a gamma variate, and so skewed that no bend will do: Student's
    interval for its log lies low by the squared relative error, by the Cornish-Fisher expansion.
    """
    centre, (ends, is_scale) = maximum.mode.point, _ends(maximum)
    has_end = np.isfinite(ends)
    is_scale &= has_end.sum(axis=0) == 1
    distances = np.where(has_end, centre - ends, np.where(has_end[::-1], centre - ends[::-1], 1.0))
    least_power = min(_LEAST_TAIL_POWER / (degrees + 1), 1.0)
    far_powers = np.where(is_scale, least_power, damping + (1 - damping) * least_power)
    powers = np.where(has_end, 0.0, np.where(has_end[::-1], far_powers, 1.0))
    biases = -(1 - damping) * distances[0] * np.log1p(variances / distances[0] ** 2)
    return BoxCox(centre, distances, powers, np.where(is_scale, biases, 0.0))


def _ends(maximum: Maximum) -> tuple[Array, Mask]:
    """Return the two ends of each parameter's range, if near enough to matter, and whether it is a scale."""
    centre, model = maximum.mode.point, maximum.model
    ends, is_scale = no_bounds(centre.size), np.zeros(centre.size, bool)
    if isinstance(model.source, HasRanges):
        return np.array([model.source.lower_ends, ends[1]]), is_scale
    for j, value in enumerate(centre) if model.source.may_have_limits else ():
        # Only its prior can tell that a user's parameter is, say, a variance.
        declared = [] if model.source.is_defined_everywhere else model.prior.bounds[:, j].tolist()
        for end in sorted({*_USUAL_ENDS, *declared}, key=lambda end: -abs(end - value)):
            is_near = 0 < abs(end - value) < maximum.distant * maximum.objective.errors[j]
            if is_near and (kind := _kind_of_end(maximum, j, end, end in declared)):
                ends[int(end > value), j], is_scale[j] = end, kind is _End.OF_A_SCALE
    return ends, is_scale


def _kind_of_end(maximum: Maximum, j: int, end: float, is_declared: bool) -> _End | None:
    """Return None unless the likelihood is zero beyond ``end``, for several values of the others."""
    gap, heaps = _GAP * (maximum.mode.point[j] - end), []
    for others in (maximum.mode.point, *maximum.points_around(_OTHERS_MOVED)):
        inside, outside = (_with(others, j, end + s * gap) for s in (1, -1))
        if (rows := _row_moments(maximum, inside)) is None:
            continue
        rows = rows * (np.abs(rows) > _ROUNDING * np.abs(rows).max(axis=1, keepdims=True))
        one_signed = np.flatnonzero(np.ptp(np.sign(rows), axis=1) < 2).tolist()
        heaps.append(any(_is_heaped(maximum, rows[k], k) for k in one_signed))
        if not (one_signed if is_declared else heaps[-1] or _row_moments(maximum, outside) is None):
            return None
    if not heaps:
        return None
    return _End.OTHER if all(heaps) or _diverges(maximum, j, end, gap) else _End.OF_A_SCALE


def _diverges(maximum: Maximum, j: int, end: float, gap: float) -> bool:
    """Say whether the moments have no limit at an end, as when they hold the parameter's logarithm."""
    near, nearer = (_row_moments(maximum, _with(maximum.mode.point, j, end + s * gap)) for s in (2, 1))
    if near is None or nearer is None:
        return True
    return bool((np.abs(near - nearer).max(axis=1) > _DIVERGENCE * np.abs(near).max(axis=1)).any())


def _with(point: Array, j: int, value: float) -> Array:
    return np.where(np.arange(point.size) == j, value, point)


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
    return (factors[None] if factors.size else values).copy()
