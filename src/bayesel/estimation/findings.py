"""What a user must be told about a maximum or a confidence set."""

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.maximum import ON_BOUND
from bayesel.profiles.corners import MOST_ROWS
from bayesel.profiles.maxima import Maxima
from bayesel.regression.tied_quantiles import TiedQuantileSource

# Maxima whose log likelihoods differ by less than this are tied, and one this close to zero is a root.
_TIED = 1e-6
_RIVAL_DROP = 3.3  # A maximum less far below the highest is inside a 99% interval.


def problems_of(maxima: Maxima) -> list[str]:
    """Return what is unusual about the highest maximum."""
    model, top, problems = maxima.model, maxima.top, []
    ties = [peak for peak in maxima.peaks[1:] if peak.value > top.value - _TIED]
    if ties:
        places = "; ".join(", ".join(f"{value:.6g}" for value in peak.point) for peak in ties[:4])
        problems.append(
            f"The estimate is not unique: it is tied with {places}{'; ...' * (len(ties) > 4)}. "
            "Choose among them with initial, rule some out with a bounded prior, or add a moment."
        )
    # The maxima found are a sample of all. If hardly any rival the highest, the rest are unlikely to.
    rivals = [peak for peak in maxima.peaks[1:] if peak.value > top.value - _RIVAL_DROP]
    if maxima.is_cut_short and len(rivals) > 1:
        problems.append(
            f"The search stopped at {len(maxima.peaks)} maxima, so there may be a higher one, and confidence "
            "sets may have more pieces than are reported. Limit the parameters with a bounded prior."
        )
    gaps = np.abs(model.prior.bounds - top.point).min(axis=0) / maxima.errors
    if on_bound := [repr(name) for name, gap in zip(model.names, gaps, strict=True) if gap < ON_BOUND]:
        problems.append(
            f"The estimate of {', '.join(on_bound)} is on a bound of the prior, where standard errors and "
            "chi-square levels do not hold. Widen the prior if the bound is not a real limit."
        )
    elif maxima.sandwich.rank == top.point.size and top.value < -(_TIED if maxima.is_smooth else 1.0):
        problems.append(
            "No parameters were found that solve the equations, so the estimate is only the closest fit"
            + ("." if maxima.is_smooth else ". Tied values make the steps of a quantile's equations coarse.")
        )
    # A source that allows for ties has flat cells by design, and its own note.
    if not maxima.sandwich.is_measured and not isinstance(model.source, TiedQuantileSource):
        problems.append(
            "The standard errors are NaN: the moments are step functions, with too many ties or too few "
            "rows near the estimate to measure a slope. Profile intervals do not need one."
        )
    has_tall_steps = not maxima.is_smooth and model.observations.rows.total_count <= MOST_ROWS
    if has_tall_steps and maxima.jumps is None and top.point.size > 1:
        problems.append(
            "The moments are step functions whose jumps could not be mapped, so the estimate, intervals and "
            "tests rest on random searches. Those can miss a tiny step, which leaves an interval short by "
            "several percent. Use quantile_regression if it fits the case, or sample, which needs no maximum."
        )
    return problems


def split_set_problem(name: str, level: float, intervals: Array) -> str:
    shown = ", ".join(f"[{lower:.6g}, {upper:.6g}]" for lower, upper in intervals[:4])
    return (
        f"The {100 * level:.10g}% confidence set for {name!r} is not an interval, but {shown}"
        f"{', ...' if len(intervals) > 4 else ''}. confint spans all of it; confidence_set gives the pieces."
    )
