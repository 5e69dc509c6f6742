"""Tells the user what was left out of a model, and why."""

from collections.abc import Sequence

import numpy as np

from bayesel.regression.degeneracy import DegenerateRows
from bayesel.regression.design import Column, in_order
from bayesel.regression.places import Places, either
from bayesel.regression.request import Reading
from bayesel.regression.span import Dependences, listed


def on_rows(faults: Sequence[DegenerateRows], places: Places) -> list[str]:
    notes = []
    for reason in dict.fromkeys(fault.reason for fault in faults):
        rows = np.concatenate([fault.rows for fault in faults if fault.reason == reason])
        cells, parts = places.cells_within(rows), []
        if cells.names:
            parts.append(f"{len(cells.rows):,} {_rows(len(cells.rows))} where {either(cells.names)}")
        if others := np.setdiff1d(rows, cells.rows).tolist():
            parts.append(f"{_rows(len(others))} {listed(others, range(len(others)))} (counting from 0)")
        notes.append(f"Left out {', and '.join(parts)}, since {reason}.")
    return notes


def _rows(count: int) -> str:
    return "row" if count == 1 else "rows"


def on_names(first_names: Sequence[str], data: Reading, places: Places) -> list[str]:
    """Name the coefficients that went with the rows, and any factor whose reference may have changed."""
    remaining = set(data.names)
    lost = [j for j, name in enumerate(first_names) if name not in remaining]
    notes = [f"There is no coefficient for {listed(first_names, lost)}."] if lost else []
    for expression, levels in data.predictor.recipe.levels.items():
        before = in_order(places.labels[expression.text].iloc[places.positions].unique())
        if len(levels) > 1 and before[0] != levels[0]:
            notes.append(f"The first level of {expression.text} is now {levels.tolist()[0]!r}.")
    return [" ".join(notes)] if notes else []


def on_columns(found: Dependences, columns: Sequence[Column], what: str, places: Places) -> list[str]:
    if not found.dependent:
        return []
    names = [column.name for column in columns]
    terms = dict.fromkeys(columns[j].factors for j in found.dependent)
    empty = [cell for term in terms if set(term) <= places.labels.keys() for cell in places.empty_cells(term)]
    cause = (
        f"there is no row where {either(empty)}"
        if empty
        else "the rows that are used cannot determine more coefficients"
    )
    note = f"Left {listed(names, found.dependent)} out of the {what}, since {cause}."
    changed = [j for j in found.independent if found.combinations[:, j].any()]
    if what == "predictors" and changed:
        note += f" What is left out is absorbed by {listed(names, changed)}, whose meaning changes."
    return [note]
