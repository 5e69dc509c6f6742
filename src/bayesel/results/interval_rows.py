"""The report's interval plot, as a row of text and positions for each parameter."""

import math
import re
from dataclasses import dataclass

import numpy as np

from bayesel.results.summary import Summary

_ENDS = ["lower", "median", "upper"]
_REACH = 48  # percent of the plot's width, on each side of its middle


@dataclass(frozen=True)
class IntervalRow:
    """The lower end, median and upper end as text, and as percentages of the plot's width if finite."""

    name: str
    texts: list[str]
    places: list[float]
    excludes_zero: bool
    starts_scale: bool


def interval_rows(summary: Summary) -> list[IntervalRow]:
    """Put zero in the middle. Units differ, so only neighbouring levels of one term share a scale."""
    values, texts = summary[_ENDS].to_numpy(float), summary.formatted()[_ENDS].to_numpy()
    with np.errstate(divide="ignore"):
        values = np.log(values) if summary.holds_ratios else values
    terms = [re.sub(r"\[[^][]*[^][\d][^][]*\]", "", name) for name in summary.index]
    starts = [place == 0 or term != terms[place - 1] for place, term in enumerate(terms)]
    scales, sizes = np.cumsum(starts), np.where(np.isfinite(values), np.abs(values), 0.0).max(axis=1)
    rows = []
    for j, name in enumerate(summary.index):
        places = (50 + _REACH * values[j] / (sizes[scales == scales[j]].max() or 1.0)).round(2).tolist()
        drawn = places if all(map(math.isfinite, places)) else []
        rows.append(IntervalRow(name, list(texts[j]), drawn, values[j, 0] > 0 or values[j, 2] < 0, starts[j]))
    return rows
