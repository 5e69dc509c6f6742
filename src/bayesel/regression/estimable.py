"""Leaves out the levels and interactions that the rows cannot determine, so that the rest can be fitted."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from bayesel.arguments import Array
from bayesel.parallel.blas import one_blas_thread
from bayesel.regression import omission_notes
from bayesel.regression.cells import FactorCells
from bayesel.regression.degeneracy import Collinear, DegenerateRows, SeparatedRows, collinearity
from bayesel.regression.design import Column
from bayesel.regression.model_frame import ModelFrame, Reader
from bayesel.regression.span import ROUNDING, Span, unmerged_shares
from bayesel.wording import counted

Checked = TypeVar("Checked")


def estimable_part(reader: Reader, check: Callable[[ModelFrame], Checked]) -> tuple[ModelFrame, Checked]:
    """Return a model frame that passes ``check``, and what that returned."""
    separated: list[str] = []
    while True:
        reason = f"the response is predicted perfectly in {' and '.join(separated)}"
        try:
            data, outcome = _without_sparse_levels(reader, check)
        except SeparatedRows as fault:
            reader.separated[fault.rows] = True
            separated.append(counted(len(fault.rows), "row") + fault.where)
        except ValueError as error:
            if not separated:
                raise
            raise ValueError(f"there is separation: {reason}. Without those rows, {error}") from None
        else:
            notes = [f"Left out some rows, since {reason}."] if separated else []
            return replace(data, omissions=(*notes, *data.omissions)), outcome


def _without_sparse_levels(
    reader: Reader, check: Callable[[ModelFrame], Checked]
) -> tuple[ModelFrame, Checked]:
    """Where the check blames the rows of sparse levels, read the table again without them.

    The model is then that of the shorter table, whichever level was the reference. If that fails, the first
    fault is raised.
    """
    data = reader.read()
    cells, names, moments = data.cells, data.names, len(data.moment_columns)
    faults: list[DegenerateRows] = []
    while True:
        try:
            if faults:
                data = reader.read(np.concatenate([fault.rows for fault in faults]))
            data, outcome = _checked_on_independent_columns(data, check, cells, is_first=not faults)
        except ValueError as error:
            if not faults:
                raise
            raise ValueError(f"{faults[0]}. Without those rows, {error}") from None
        # A spline that is learnt again can hide the dependence that leaving out the rows must bring.
        if faults and len(data.moment_columns) >= moments:
            raise ValueError(str(faults[-1]))
        if not isinstance(outcome, DegenerateRows):
            break
        moments = len(data.moment_columns)
        faults.append(outcome)
        if not _is_of_sparse_levels(outcome, data, cells):
            raise ValueError(str(outcome))
        if reader.options.known_means:
            raise ValueError(f"{outcome}. That is not done for you, since known means are those of all rows")
    if not faults:
        return data, outcome
    if not np.ptp(data.design, axis=1).any():
        raise ValueError(str(faults[0]))
    prediction = replace(data.prediction, left_out_levels=_lost_levels(data, cells))
    notes = (
        omission_notes.on_rows(faults, cells),
        data.omissions,
        omission_notes.on_names(names, data, cells),
    )
    return replace(data, prediction=prediction, omissions=tuple(chain(*notes))), outcome


def _checked_on_independent_columns(
    data: ModelFrame, check: Callable[[ModelFrame], Checked], cells: FactorCells, is_first: bool
) -> tuple[ModelFrame, Checked | DegenerateRows]:
    """Return the frame without the columns that sparse levels make redundant, and its check or fault."""
    try:
        return data, _outcome(check, data)
    except Collinear:
        weights = _shares(data)
    sides = [_Redundancy(data.design, weights, data.columns, "predictors", cells)]
    if data.has_instruments:
        sides.append(_Redundancy(data.instruments, weights, data.moment_columns, "instruments", cells))
    for side in sides:
        if not side.found.independent:
            raise ValueError(collinearity([side.columns[0].name], [0], side.what))
        side.refuse(side.among_numbers() or (side.of_whole_terms() if is_first else []))
    matrices = [side.matrix[side.found.independent] for side in sides]
    columns = [[side.columns[j] for j in side.found.independent] for side in sides]
    used = replace(cells, positions=data.rows.positions)
    notes = [note for s in sides for note in omission_notes.on_columns(s.found, s.columns, s.what, used)]
    data = replace(
        data,
        design=matrices[0],
        instruments=matrices[-1],
        columns=columns[0],
        moment_columns=columns[-1],
        prediction=replace(data.prediction, dependences=sides[0].found),
        omissions=tuple(notes),
    )
    outcome = _outcome(check, data)
    # Leaving out more rows may yet do away with these.
    for side in [] if isinstance(outcome, DegenerateRows) else sides:
        side.refuse(side.among_many_factors())
    return data, outcome


def _outcome(check: Callable[[ModelFrame], Checked], data: ModelFrame) -> Checked | DegenerateRows:
    try:
        return check(data)
    except DegenerateRows as fault:
        return fault.with_traceback(None)  # Its frames hold the matrices.


def _shares(data: ModelFrame) -> Array:
    return unmerged_shares(data.rows.options, len(data.rows.positions))


def _is_of_sparse_levels(fault: DegenerateRows, data: ModelFrame, cells: FactorCells) -> bool:
    """Say whether what the faulty rows alone determine is the coefficients of levels, not of a number."""
    weights = np.where(np.isin(data.rows.positions, fault.rows), 0.0, _shares(data))
    rest = _Redundancy(data.instruments, weights, data.moment_columns, "predictors", cells)
    if not rest.found.independent or not rest.found.dependent or rest.among_numbers():
        return False
    # A constant arm, or a single treated cluster, is likely to be the very contrast that the model is for.
    factors = {factor for j in rest.found.dependent for factor in rest.columns[j].factors}
    has_other_levels = any(cells.level_count(factor) > 2 for factor in factors & cells.labels.keys())
    return has_other_levels or not fault.is_estimable_otherwise


class _Redundancy:
    """The columns of a matrix that are combinations of earlier ones.

    Empty cells make that usual in an interaction with a factor. Each method returns the other dependences
    that sparse levels do not explain, each as the columns in it.
    """

    def __init__(
        self, matrix: Array, weights: Array, columns: Sequence[Column], what: str, cells: FactorCells
    ) -> None:
        self.matrix, self.columns, self.what, self.factors = matrix, columns, what, cells.labels.keys()
        with one_blas_thread():
            self.found = Span(matrix, weights).dependences()
        terms = [columns[j].factors for j in self.found.dependent]
        is_usual = np.array([len(term) > 1 and not self.factors.isdisjoint(term) for term in terms], bool)
        self.combinations = self.found.combinations[~is_usual]
        self.involved: list[list[int]] = [
            np.flatnonzero(combination).tolist() for combination in self.combinations
        ]

    def _terms(self, involved: list[int]) -> set[tuple[str, ...]]:
        return {self.columns[j].factors for j in involved} - {()}

    def among_numbers(self) -> list[list[int]]:
        return [c for c in self.involved if not all(set(term) <= self.factors for term in self._terms(c))]

    def among_many_factors(self) -> list[list[int]]:
        """Two factors may share some rare levels. More are tied by design, like age, year and cohort."""
        return [columns for columns in self.involved if len(self._terms(columns)) > 2]

    def of_whole_terms(self) -> list[list[int]]:
        """Return the dependences of a term that the others span, as when one factor is nested in another."""
        for term in dict.fromkeys(self.columns[j].factors for columns in self.involved for j in columns):
            own = [j for j, column in enumerate(self.columns) if column.factors == term]
            if term and np.linalg.matrix_rank(self.combinations[:, own], rtol=ROUNDING) == len(own):
                return [columns for columns in self.involved if term in self._terms(columns)]
        return []

    def refuse(self, dependences: list[list[int]]) -> None:
        if dependences:
            raise ValueError(collinearity([c.name for c in self.columns], dependences[0], self.what))


def _lost_levels(data: ModelFrame, cells: FactorCells) -> dict[Any, list[Any]]:
    lost = dict(data.prediction.left_out_levels)
    for expression in data.prediction.spec.expressions:
        if (labels := cells.labels.get(expression.text)) is not None:
            before = labels.iloc[cells.positions].drop_duplicates()
            if gone := before[~before.isin(labels.iloc[data.rows.positions])].tolist():
                lost[expression] = [*lost.get(expression, ()), *gone]
    return lost
