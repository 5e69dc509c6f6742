"""Totals and notes below a table, which must not be taken for data."""

import re

import numpy as np
import pandas as pd

from bayesel.tables.columns import is_text, mostly_numbers
from bayesel.tables.numerals import looks_like_measurement

_TOTAL = re.compile(
    r"(grand |sub-?)?totals?(\W.*)?|(sum|summe|gesamt|insgesamt|totale|totaal)\W*", re.IGNORECASE
)
_MEAN = re.compile(r"(mean|average|avg|mittelwert|moyenne)\W*", re.IGNORECASE)
_FOOTER_ROWS = 8
_ROUNDING = 5e-3
# With fewer terms, a row can equal the sum of the others by chance.
_FEWEST_TERMS = 5


def without_footer(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop closing notes, and labelled totals or means that add up. Refuse what only seems to be one."""
    frame = _without_notes(frame)
    if (label := _summary_label(frame, 0)) and _adds_up(frame.iloc[::-1], len(frame) - 1, label):
        raise _seeming_summary(label)
    for position in range(max(len(frame) - _FOOTER_ROWS, 1), len(frame)):
        if label := _summary_label(frame, position):
            adds_up = _adds_up(frame, position, label)
            if adds_up and all(_summary_label(frame, below) for below in range(position + 1, len(frame))):
                return frame.iloc[:position]
            if adds_up or (_TOTAL.fullmatch(label) and _is_bare(label)):
                raise _seeming_summary(label)
    _refuse_unlabelled_total(frame)
    return frame


def _seeming_summary(label: str) -> ValueError:
    return ValueError(
        f"the row labelled {label!r} looks like a summary of other rows. "
        "Delete it and any like it, or relabel it if it is data"
    )


def _adds_up(frame: pd.DataFrame, position: int, label: str) -> bool:
    matches = _matching_columns(frame, position, "sum" if _TOTAL.fullmatch(label) else "mean", _ROUNDING)
    return bool(matches.any() and matches.mean() >= 0.5)


def _refuse_unlabelled_total(frame: pd.DataFrame) -> None:
    matches = _matching_columns(frame, len(frame) - 1, "sum", 1e-5)
    for name in matches.index[matches]:
        if matches.mean() >= 0.5 and (frame[name].iloc[:-1].abs() > 0).sum() >= _FEWEST_TERMS:
            raise ValueError(
                f"the last row looks like a total: its {frame[name].iloc[-1]} in column {name!r} is the sum "
                "of the rows above. Delete it, or move it up if it is data"
            )


def _is_bare(label: str) -> bool:
    """Tell "Total" and "Total (n = 50)" from a name such as "Total Recall"."""
    return re.search(r"\w \w+$", label.lower().removeprefix("grand ")) is None


def _without_notes(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop last rows that hold nothing but words in the first column."""
    first = frame.iloc[:, 0]
    if frame.shape[1] == 1 or not is_text(first):
        return frame
    others = np.flatnonzero(frame.iloc[:, 1:].notna().any(axis=1))
    end = others[-1] + 1 if len(others) else len(frame)
    notes = first.iloc[end:]
    if notes.empty or notes.map(looks_like_measurement).any():
        return frame
    # Among labels, a short text is more likely a case with no measurements.
    is_prose = notes.str.contains(r"[:*`]|\S+ \S+ \S+ \S").all()
    return frame.iloc[:end] if is_prose or mostly_numbers(first.iloc[:end]) else frame


def _summary_label(frame: pd.DataFrame, position: int) -> str | None:
    """Return the row's word for a total or mean, unless it is a category that other rows share."""
    for name, cell in frame.iloc[position].items():
        if isinstance(cell, str) and (_TOTAL.fullmatch(cell) or _MEAN.fullmatch(cell)):
            return cell if cell.lower().startswith("sub") or (frame[name] == cell).sum() == 1 else None
    return None


def _matching_columns(frame: pd.DataFrame, position: int, statistic: str, tolerance: float) -> pd.Series:
    """Say, for each number in a row, whether it is the statistic of those above it."""
    matches = {}
    for name, column in frame.items():
        if column.dtype.kind in "if" and np.isfinite(value := column.iloc[position]) and value != 0:
            with np.errstate(all="ignore"):
                matches[name] = np.isclose(
                    column.iloc[:position].agg(statistic), value, rtol=tolerance, atol=0
                )
    return pd.Series(matches, dtype=bool)
