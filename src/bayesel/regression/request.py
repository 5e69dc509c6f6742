"""Reads what a formula model asks for out of its table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesel.arguments import Array
from bayesel.models.observations import RowOptions
from bayesel.posterior.rows import Integers
from bayesel.regression.complete_rows import CompleteRows, complete_rows, numbers_by_row
from bayesel.regression.design import Column, Recipe, numeric
from bayesel.regression.expressions import Expression
from bayesel.regression.families import Family
from bayesel.regression.index_source import IndexSource
from bayesel.regression.parsing import expressions_in, parse_formula, parse_instruments
from bayesel.regression.places import Places
from bayesel.regression.prediction import Predictor, witnesses_of
from bayesel.regression.responses import response_of
from bayesel.regression.table import Table, with_text_names
from bayesel.regression.transforms import parts_of

_FIRST_ROWS = 100


@dataclass(frozen=True)
class Request:
    """What sets one formula model apart from another, besides its table and Model's options."""

    kind: str
    formula: str
    family: Family
    variables: Mapping[str, Any]  # of the caller
    offset: Any = None
    instruments: str | None = None
    quantile: float | None = None


@dataclass(frozen=True)
class Reading:
    """A source on the table's complete rows, and how it was made."""

    source: IndexSource
    rows: CompleteRows
    response_name: str
    columns: list[Column]
    moment_columns: list[Column]
    predictor: Predictor
    places: Places
    notes: tuple[str, ...]
    omissions: tuple[str, ...] = ()  # notes on the rows and columns that were left out

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def moment_names(self) -> list[str]:
        return [column.name for column in self.moment_columns]


class Reader:
    """A parsed request and its table. A dot in a formula stands for the columns that are not ``taken``."""

    def __init__(
        self,
        request: Request,
        frame: pd.DataFrame,
        options: RowOptions,
        taken: Sequence[str],
        cluster_column: str | None,
    ) -> None:
        frame = with_text_names(frame)
        self.request, self.frame, self.options, self.cluster_column = request, frame, options, cluster_column
        free = [name for name in frame.columns if name not in taken]
        self.response, predictors = parse_formula(request.formula, frame, request.variables, free)
        self.sides = [predictors]
        if request.kind == "iv":
            free = [name for name in free if name not in self.response.columns]
            self.sides.append(parse_instruments(request.instruments, frame, request.variables, free))
        self.offset, self.offset_values = _offset(request.offset, frame, request.variables)
        self.predictors = [*expressions_in(predictors), *([self.offset] if self.offset else [])]

    def read(self, left_out: Integers | None = None) -> Reading:
        """Build the matrices, without the rows that are incomplete or ``left_out``."""
        table, is_left_out = Table(self.frame), np.zeros(len(self.frame), bool)
        is_left_out[[] if left_out is None else left_out] = True
        everything = dict.fromkeys([self.response, *self.predictors, *expressions_in(self.sides[-1])])
        rows = complete_rows(list(everything), table, self.options, self.offset_values, is_left_out)
        offset = numeric("the offset", rows.values[self.offset]) if self.offset else self.offset_values
        response, notes = response_of(self.request.family, self.response, rows)
        recipes = [Recipe.learn(side, rows.values, rows.positions) for side in self.sides]
        for recipe in recipes if left_out is None else []:
            recipe.refuse_single_levels()
        matrices, columns = zip(*(r.matrix(rows.values, rows.positions) for r in recipes), strict=True)
        source = IndexSource(
            self.request.family.residual if self.request.quantile is None else "quantile_indicator",
            matrices[0],
            matrices[-1],
            response,
            np.zeros(0) if offset is None else offset[rows.positions],
            self.request.quantile,
        )
        return Reading(
            source,
            replace(rows, values={}),
            self.response.text,
            columns[0],
            columns[-1],
            self._predictor(recipes[0], table, rows),
            _places(recipes, [*columns[0], *columns[-1]], rows),
            (*rows.notes, *notes, *_endogenous_notes(columns[0], columns[-1])),
        )

    def _predictor(self, recipe: Recipe, table: Table, rows: CompleteRows) -> Predictor:
        has_lags = any("lag" in expression.functions for expression in self.predictors)
        return Predictor(
            recipe,
            self.offset,
            {expression: rows.states[expression] for expression in self.predictors},
            witnesses_of(self.predictors, table, rows.sample, rows.states),
            has_lags and self.options.clusters is not None,
            self.cluster_column,
        )


def _endogenous_notes(predictors: Sequence[Column], instruments: Sequence[Column]) -> list[str]:
    exogenous = {column.name for column in instruments}
    names = ", ".join(column.name for column in predictors if column.name not in exogenous)
    return [f"Treated as endogenous, as they are not among the instruments: {names}."] if names else []


def _places(recipes: Sequence[Recipe], columns: Sequence[Column], rows: CompleteRows) -> Places:
    labels = {}
    for recipe in recipes:
        for expression in recipe.expressions:
            first, *others = parts_of(rows.values[expression])
            if expression in recipe.levels or (not others and _has_two_values(first, rows.positions)):
                labels[expression.text] = pd.Series(first, copy=False)
    terms = [tuple(factor for factor in column.factors if factor in labels) for column in columns]
    return Places(rows.positions, labels, list(dict.fromkeys([*zip(labels), *filter(None, terms)])))


def _has_two_values(values: Array, rows: Integers) -> bool:
    if values.ndim > 1 or len(np.unique(values[rows[:_FIRST_ROWS]])) > 2:
        return False
    return len(pd.unique(values[rows])) == 2


def _offset(
    offset: Any, frame: pd.DataFrame, variables: Mapping[str, Any]
) -> tuple[Expression | None, Array | None]:
    """Return the offset as an expression or as values."""
    if not isinstance(offset, str):
        return None, None if offset is None else numbers_by_row("offset", offset, frame)
    try:
        return Expression.parse(offset, "(" in offset and offset not in frame.columns, frame, variables), None
    except SyntaxError:
        raise ValueError(
            f"offset {offset!r} is neither a column nor an expression such as 'log(t)'"
        ) from None
