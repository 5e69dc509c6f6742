"""Tells the user what was left out of a model, and why."""

from collections.abc import Sequence

import numpy as np

from bayesel.regression.cells import FactorCells, either
from bayesel.regression.degeneracy import DegenerateRows
from bayesel.regression.design import Column, in_order
from bayesel.regression.model_frame import ModelFrame
from bayesel.regression.span import Dependences, quoted_names
from bayesel.wording import counted, listed


def on_rows(faults: Sequence[DegenerateRows], cells: FactorCells) -> list[str]:
    notes = []
    for reason in dict.fromkeys(fault.reason for fault in faults):
        rows = np.concatenate([fault.rows for fault in faults if fault.reason == reason])
        names, covered = cells.within(rows)
        parts = [f"{counted(len(covered), 'row')} where {either(names)}"] if names else []
        if others := np.setdiff1d(rows, covered).astype(str).tolist():
            parts.append(f"{'row' if len(others) == 1 else 'rows'} {listed(others)} (counting from 0)")
        notes.append(f"Left out {', and '.join(parts)}, since {reason}.")
    return notes


def on_names(first_names: Sequence[str], data: ModelFrame, cells: FactorCells) -> list[str]:
    """Name the coefficients that went with the rows, and any factor whose reference may have changed."""
    remaining = set(data.names)
    lost = [j for j, name in enumerate(first_names) if name not in remaining]
    notes = [f"There is no coefficient for {quoted_names(first_names, lost)}."] if lost else []
    for expression, levels in data.prediction.spec.levels.items():
        before = in_order(cells.labels[expression.text].iloc[cells.positions].unique())
        if len(levels) > 1 and before[0] != levels[0]:
            notes.append(f"The first level of {expression.text} is now {levels.tolist()[0]!r}.")
    return [" ".join(notes)] if notes else []


def on_columns(found: Dependences, columns: Sequence[Column], what: str, cells: FactorCells) -> list[str]:
    if not found.dependent:
        return []
    names = [column.name for column in columns]
    terms = dict.fromkeys(columns[j].factors for j in found.dependent)
    empty = [cell for term in terms if set(term) <= cells.labels.keys() for cell in cells.empty_cells(term)]
    cause = (
        f"there is no row where {either(empty)}"
        if empty
        else "the rows that are used cannot determine more coefficients"
    )
    note = f"Left {quoted_names(names, found.dependent)} out of the {what}, since {cause}."
    changed = [j for j in found.independent if found.combinations[:, j].any()]
    if what == "predictors" and changed:
        note += f" What is left out is absorbed by {quoted_names(names, changed)}, whose meaning changes."
    return [note]
