"""Reads a formula's variables and design out of a table."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayesel.arguments import Array
from bayesel.models.observations import ModelKeywords, RowOptions
from bayesel.posterior.rows import Integers, Mask
from bayesel.regression.cells import FactorCells
from bayesel.regression.complete_rows import CompleteRows, by_row, complete_rows, numbers_by_row
from bayesel.regression.design import Column, DesignSpec, in_order, labels_in, numeric
from bayesel.regression.effect_terms import (
    Absorbed,
    informative_rows,
    refuse_dummies_for_clusters,
    refuse_options,
)
from bayesel.regression.expressions import Expression
from bayesel.regression.families import Family
from bayesel.regression.panel_lags import check_lags
from bayesel.regression.parsing import (
    INTERCEPT,
    expressions_in,
    parse_formula,
    parse_instruments,
    parse_variable,
)
from bayesel.regression.prediction import PredictionSpec, row_checks_of
from bayesel.regression.table import Table, with_text_names
from bayesel.regression.transforms import parts_of
from bayesel.tables.columns import as_pandas


@dataclass(frozen=True)
class ModelFrame:
    """A formula's variables and matrices on the table's complete rows, and how they were made."""

    rows: CompleteRows
    response_name: str
    variables: dict[str, Array]  # the response and any others, by role
    levels: dict[str, list[Any]]  # of the variables that hold labels, which are coded from 0
    alphabetical: set[str]  # those of them whose labels are text, in no stated order
    design: Array
    instruments: Array  # the design itself, if there are none
    columns: list[Column]
    moment_columns: list[Column]
    prediction: PredictionSpec
    cells: FactorCells
    absorbed: Absorbed | None  # The first column of each matrix is then the intercept.
    response_lags: set[str]  # the expressions that hold a lag of the response
    omissions: tuple[str, ...] = ()  # notes on the rows and columns that were left out

    @property
    def has_instruments(self) -> bool:
        return self.instruments is not self.design

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def moment_names(self) -> list[str]:
        return [column.name for column in self.moment_columns]


class Reader:
    """A parsed formula and its table. ``scope`` holds the variables of the user's program."""

    def __init__(
        self,
        formula: str,
        table: Any,
        options: ModelKeywords,
        scope: Mapping[str, Any],
        instruments: str | None,
        variables: Mapping[str, Any],
        may_be_labels: Collection[str],
        absorbs_in: Family | None,
    ) -> None:
        frame = as_pandas(table)
        if not len(frame):
            raise ValueError("the table has no rows")
        self.options, self.may_be_labels = RowOptions.of(options, frame), may_be_labels
        self.frame = frame = with_text_names(frame)
        texts = {role: text for role, text in variables.items() if isinstance(text, str)}
        parsed = {
            role: parse_variable(role, text, frame, scope, role in may_be_labels)
            for role, text in texts.items()
        }
        # A dot in a formula stands for the other columns. An offset's may be predictors too.
        taken = {*self.options.column_names.values(), *texts.values()}
        taken |= {name for role in parsed.keys() & may_be_labels for name in parsed[role].columns}
        response, predictors, self.effects = parse_formula(formula, frame, scope, _others(frame, taken))
        self.sides = [predictors]
        if instruments is not None:
            taken |= {name for each in (response, *expressions_in(self.effects)) for name in each.columns}
            self.sides.append(parse_instruments(instruments, frame, scope, _others(frame, taken)))
        self.absorbs_in, self.separated = absorbs_in, np.zeros(len(frame), bool)
        if self.effects:
            if absorbs_in is None:
                raise ValueError(
                    "only glm and iv can absorb effects with |, and not for a response of categories. Write "
                    "the factor as a term, as C(firm), or give it as the baseline_strata of cox"
                )
            refuse_options(self.options)
            # Effects stand in for the intercept, so factors are coded as if there were one.
            self.sides = [(INTERCEPT, *(term for term in side if term != INTERCEPT)) for side in self.sides]
        self.written = {"response": response, **parsed}
        self.given = {
            role: self._given(role, values)
            for role, values in variables.items()
            if role not in texts and values is not None
        }

    def _given(self, role: str, values: Any) -> Any:
        """Return a variable that was given as values: an array of numbers, or else a series of labels."""
        column = by_row(role, values, self.frame)
        is_labels = role in self.may_be_labels and column.dtype.kind not in "biuf"
        return column if is_labels else numbers_by_row(role, values, self.frame)

    def read(self, left_out: Integers | None = None) -> ModelFrame:
        """Build the matrices, without the rows that are incomplete or ``left_out``."""
        table, is_left_out = Table(self.frame), np.zeros(len(self.frame), bool)
        is_left_out[[] if left_out is None else left_out] = True
        rows, absorbed = self._rows(table, is_left_out)
        variables, levels = self._variables(rows)
        if self.absorbs_in:
            refuse_dummies_for_clusters(self.written["response"], self.sides[0], self.effects, rows)
        specs = [DesignSpec.learn(side, rows.values, rows.positions) for side in self.sides]
        for spec in specs if left_out is None else []:
            spec.refuse_single_levels()
        matrices, columns = zip(*(spec.matrix(rows.values, rows.positions) for spec in specs), strict=True)
        return ModelFrame(
            replace(rows, values={}),
            self.written["response"].text,
            variables,
            levels,
            {
                role
                for role in levels
                if role in self.written and _is_alphabetical(rows.values[self.written[role]])
            },
            matrices[0],
            matrices[-1],
            columns[0],
            columns[-1],
            self._prediction(specs[0], table, rows, absorbed),
            FactorCells.of(specs, [*columns[0], *columns[-1]], rows.values, rows.positions),
            absorbed,
            _lags_of(self.written["response"], expressions_in(tuple(chain(*self.sides)))),
        )

    def _rows(self, table: Table, left_out: Mask) -> tuple[CompleteRows, Absorbed | None]:
        expressions = [*self.written.values(), *expressions_in((*chain(*self.sides), *self.effects))]
        expressions = list(dict.fromkeys(expressions))

        def rows_without(dropped: Mask) -> CompleteRows:
            return complete_rows(expressions, table, self.options, self.given, left_out | dropped)

        def response_on(rows: CompleteRows) -> Array:
            return self._variables(rows)[0]["response"]

        if self.effects and self.absorbs_in:
            rows, absorbed = informative_rows(
                self.effects, self.absorbs_in, rows_without, response_on, self.separated
            )
        else:
            rows, absorbed = rows_without(self.separated), None
        check_lags(expressions, self.frame, rows, absorbed)
        return rows, absorbed

    def _variables(self, rows: CompleteRows) -> tuple[dict[str, Array], dict[str, list[Any]]]:
        variables, levels = {}, {}
        values = {role: rows.values[expression] for role, expression in self.written.items()} | self.given
        for role, value in values.items():
            if (labels := labels_in(value)) is None or role not in self.may_be_labels:
                what = f"the {role} {self.written[role].text!r}" if role in self.written else role
                variables[role] = numeric(what, value)[rows.positions]
                continue
            labels = labels.iloc[rows.positions]
            found = in_order(labels.unique())
            variables[role], levels[role] = found.get_indexer(labels).astype(float), found.tolist()
        return variables, levels

    def _prediction(
        self, spec: DesignSpec, table: Table, rows: CompleteRows, absorbed: Absorbed | None
    ) -> PredictionSpec:
        offset = self.written.get("offset")
        expressions = [*spec.expressions, *expressions_in(self.effects), *([offset] if offset else [])]
        has_lags = any("lag" in expression.functions for expression in expressions)
        return PredictionSpec(
            spec,
            offset,
            "offset" in self.given,
            {expression: rows.states[expression] for expression in expressions},
            row_checks_of(expressions, table, rows.sample, rows.states),
            has_lags and "clusters" in self.options.columns,
            self.options.column_names.get("clusters"),
            spec.levels_only_in(rows.values, absorbed.dropped) if absorbed else {},
        )


def _lags_of(response: Expression, expressions: Iterable[Expression]) -> set[str]:
    lagged = (each for each in expressions if "lag" in each.functions)
    return {each.text for each in lagged if set(response.columns) <= set(each.columns)}


def _is_alphabetical(value: Any) -> bool:
    if not isinstance(kind := parts_of(value)[0].dtype, pd.CategoricalDtype):
        return kind.kind not in "biuf"
    labels = kind.categories
    return not kind.ordered and labels.inferred_type == "string" and labels.is_monotonic_increasing


def _others(frame: pd.DataFrame, taken: Collection[str]) -> list[str]:
    return [name for name in frame.columns if name not in taken]
