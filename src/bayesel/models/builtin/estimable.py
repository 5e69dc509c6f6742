"""Leaves out the levels and interactions that the rows cannot determine, so that the rest can be fitted."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bayesel.arguments import Array
from bayesel.models.builtin.degeneracy import Collinear, SparseLevels, collinearity
from bayesel.models.builtin.design import Column, in_order
from bayesel.models.builtin.places import Places, either
from bayesel.models.builtin.request import Reader, Reading
from bayesel.models.builtin.span import Dependences, Span, listed, row_shares
from bayesel.models.observations import arrange

Checked = TypeVar("Checked")

_WITH_KNOWN_MEANS = (
    ". They are not left out for you, since the known means would not be those of the remaining rows"
)


def estimable_part(reader: Reader, check: Callable[[Reading], Checked]) -> tuple[Reading, Checked]:
    """Return the reading that passes ``check``, and what that returned.

    Where it blames whole levels, the table is read again without their rows. The model is then that of the
    shorter table, whichever level was the reference. If that fails too, the first fault is raised.
    """
    data = reader.read()
    places, names = data.places, data.names
    faults: list[SparseLevels] = []
    while True:
        try:
            if faults:
                data = reader.read(np.concatenate([fault.cells.rows for fault in faults]))
            data, checked = _on_independent_columns(data, check, places, bool(faults))
            break
        except SparseLevels as fault:
            if not fault.cells.names:
                raise ValueError(str(faults[0] if faults else fault)) from None
            if reader.options.known_means:
                raise ValueError(f"{fault}{_WITH_KNOWN_MEANS}") from None
            faults.append(fault.with_traceback(None))
        except ValueError as error:
            if not faults:
                raise
            raise ValueError(f"{faults[0]}. Without those rows, {error}") from None
    if not faults:
        return data, checked
    if not np.ptp(data.source.design, axis=1).any():
        raise ValueError(str(faults[0]))
    predictor = replace(data.predictor, left_out_levels=_lost_levels(data, places))
    notes = (*data.notes, *_row_notes(faults), *_coefficient_notes(data, places, names))
    return replace(data, predictor=predictor, notes=notes), checked


def _on_independent_columns(
    data: Reading, check: Callable[[Reading], Checked], places: Places, has_lost_rows: bool
) -> tuple[Reading, Checked]:
    """Return the reading without the columns that sparse levels make redundant, and its check."""
    try:
        return data, check(data)
    except Collinear:
        source, notes = data.source, list(data.notes)
    weights = row_shares(arrange(source.rows, data.rows.options).rows, source.rows)
    places = replace(places, positions=data.rows.positions)

    def reduced(matrix: Array, columns: list[Column], what: str) -> tuple[Array, list[Column], Dependences]:
        found = Span(matrix, weights).dependences()
        _require_sparse_levels_as_cause(found, columns, what, places, has_lost_rows)
        notes.extend(_column_notes(found, columns, what, places))
        return matrix[found.independent], [columns[j] for j in found.independent], found

    design, columns, dependences = reduced(source.design, data.columns, "predictors")
    instruments, moment_columns = design, columns
    if source.instruments is not source.design:
        instruments, moment_columns, _ = reduced(source.instruments, data.moment_columns, "instruments")
    data = replace(
        data,
        source=replace(source, design=design, instruments=instruments),
        columns=columns,
        moment_columns=moment_columns,
        predictor=replace(data.predictor, dependences=dependences),
        notes=tuple(notes),
    )
    return data, check(data)


def _require_sparse_levels_as_cause(
    found: Dependences, columns: Sequence[Column], what: str, places: Places, has_lost_rows: bool
) -> None:
    """Refuse a dependent column unless it is of an interaction with a factor, or of levels that lost rows."""
    is_discrete = np.array([set(column.factors) <= places.labels.keys() for column in columns])
    for j, combination in zip(found.dependent, found.combinations, strict=True):
        factors, involved = columns[j].factors, np.flatnonzero(combination)
        is_interaction = len(factors) > 1 and not places.labels.keys().isdisjoint(factors)
        if not found.independent or not (is_interaction or (has_lost_rows and is_discrete[involved].all())):
            names = [column.name for column in columns]
            raise ValueError(collinearity(names, [*involved[involved != j], j], what))


def _column_notes(found: Dependences, columns: Sequence[Column], what: str, places: Places) -> list[str]:
    if not found.dependent:
        return []
    names = [column.name for column in columns]
    terms = dict.fromkeys(columns[j].factors for j in found.dependent)
    empty = [cell for term in terms if set(term) <= places.labels.keys() for cell in places.empty_cells(term)]
    cause = (
        f"there is no row where {either(empty)}" if empty else "the rows that are used do not determine it"
    )
    note = f"Left {listed(names, found.dependent)} out of the {what}, since {cause}."
    changed = [j for j in found.independent if found.combinations[:, j].any()]
    if what == "predictors" and changed:
        note += f" What is left out is absorbed by {listed(names, changed)}, whose meaning changes."
    return [note]


def _row_notes(faults: Sequence[SparseLevels]) -> list[str]:
    notes = []
    for reason in dict.fromkeys(fault.reason for fault in faults):
        cells = [fault.cells for fault in faults if fault.reason == reason]
        count, names = sum(len(part.rows) for part in cells), [name for part in cells for name in part.names]
        notes.append(f"Left out {count:,} row{'s' * (count > 1)} where {either(names)}, since {reason}.")
    return notes


def _coefficient_notes(data: Reading, places: Places, first_names: Sequence[str]) -> list[str]:
    """Name the coefficients that went with the rows, and any factor whose reference may have changed."""
    remaining = set(data.names)
    lost = [j for j, name in enumerate(first_names) if name not in remaining]
    notes = [f"So there is no coefficient for {listed(first_names, lost)}."] if lost else []
    for expression, levels in data.predictor.recipe.levels.items():
        before = in_order(places.labels[expression.text].iloc[places.positions].unique())
        if len(levels) > 1 and before[0] != levels[0]:
            notes.append(f"The first level of {expression.text} is now {levels.tolist()[0]!r}.")
    return [" ".join(notes)] if notes else []


def _lost_levels(data: Reading, places: Places) -> dict[Any, list[Any]]:
    lost = {}
    for expression in data.predictor.recipe.expressions:
        if (labels := places.labels.get(expression.text)) is not None:
            before = labels.iloc[places.positions].drop_duplicates()
            if gone := before[~before.isin(labels.iloc[data.rows.positions])].tolist():
                lost[expression] = gone
    return lost
