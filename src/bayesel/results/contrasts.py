"""The differences between all pairs of a factor's levels, with intervals that hold jointly."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesel.arguments import Array, probability
from bayesel.results.quantities import averages_of, averaging_text
from bayesel.results.record import FitRecord
from bayesel.results.summary import Summary, findings

COLUMNS = ["mean", "sd", "lower", "median", "upper"]


def contrasts(
    fit: FitRecord, factor: str, level: float, levels: Sequence[Any] | None, table: Any, scale: str
) -> Summary:
    """Return a row for each later level less each earlier one. This is `Fit.contrasts`."""
    level = probability("level", level)
    averages = averages_of(fit, table, scale)
    means = averages.means(factor, levels)
    labels = [
        f"{later} - {earlier}{outcome}"
        for place, earlier in enumerate(means, 1)
        for later in list(means)[place:]
        for outcome in averages.outcomes
    ]
    calibration = fit.model and fit.model.calibration
    rows = joint_rows(list(means.values()), level, calibration is None or calibration.is_full_rank)
    summary = Summary(rows, index=pd.Index(labels, name=factor), columns=COLUMNS)
    summary.heading = (
        *(f"{fact}: {fit.description[fact]}" for fact in ("Model", "Rows")),
        f"Contrasts: average differences between the levels of {factor} {averaging_text(table, scale)}",
    )
    summary.notes = tuple(fit.notes)
    remark = f"The intervals from lower to upper all hold at once with probability {100 * level:.10g}%."
    summary.findings = (remark, *findings(fit.notes, fit.problems))
    return summary


def joint_rows(means: list[Array], level: float, knows_dependence: bool = True) -> Array:
    """Return `COLUMNS` for the differences of (draw, outcome) means.

    Each equal-tailed interval is stretched about its median, all by the one factor that puts a share
    ``level`` of the draws inside every one. Quantiles further out would rest on too few draws. Where the
    data cannot show how the differences depend on each other, the intervals are Bonferroni's.
    """
    count = len(means) * (len(means) - 1) // 2 * means[0].shape[1]
    tail = (1 - level) / (2 if knows_dependence else 2 * count)
    blocks, stretches = [], np.zeros(len(means[0]))
    for differences in _differences(means):
        lower, median, upper = np.quantile(differences, [tail, 0.5, 1 - tail], axis=0)
        reaches = np.where(differences > median, upper - median, median - lower)
        needed = np.abs(differences - median) / np.where(reaches > 0, reaches, np.inf)
        stretches = np.maximum(stretches, needed.max(axis=1))
        blocks.append([differences.mean(axis=0), differences.std(axis=0, ddof=1), lower, median, upper])
    mean, sd, lower, median, upper = np.hstack(blocks)
    stretch = max(float(np.quantile(stretches, level)), 1.0) if count > 1 else 1.0
    return np.column_stack(
        [mean, sd, median - stretch * (median - lower), median, median + stretch * (upper - median)]
    )


def _differences(means: list[Array]) -> Iterator[Array]:
    """Yield the differences from one level at a time, since all pairs' draws may be too many to hold."""
    for place, earlier in enumerate(means[:-1], 1):
        yield np.hstack([later - earlier for later in means[place:]])
