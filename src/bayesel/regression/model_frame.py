"""Reads a formula's variables and design out of a table."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.models.observations import ModelKeywords, RowOptions
from bayesel.posterior.rows import Integers
from bayesel.regression.cells import FactorCells
from bayesel.regression.complete_rows import CompleteRows, complete_rows, numbers_by_row
from bayesel.regression.design import Column, DesignSpec, in_order, labels_in, numeric
from bayesel.regression.expressions import Expression
from bayesel.regression.parsing import expressions_in, parse_formula, parse_instruments, parse_variable
from bayesel.regression.prediction import PredictionSpec, row_checks_of
from bayesel.regression.table import Table, with_text_names
from bayesel.tables.columns import as_pandas


@dataclass(frozen=True)
class ModelFrame:
    """A formula's variables and matrices on the table's complete rows, and how they were made."""

    rows: CompleteRows
    response_name: str
    variables: dict[str, Array]  # the response and any others, by role
    levels: dict[str, list[Any]]  # of the variables that hold labels, which are coded from 0
    design: Array
    instruments: Array  # the design itself, if there are none
    columns: list[Column]
    moment_columns: list[Column]
    prediction: PredictionSpec
    cells: FactorCells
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
    ) -> None:
        frame = as_pandas(table)
        if not len(frame):
            raise ValueError("the table has no rows")
        self.options, self.may_be_labels = RowOptions.of(options, frame), may_be_labels
        self.frame = frame = with_text_names(frame)
        written = {role: text for role, text in variables.items() if isinstance(text, str)}
        # A dot in a formula stands for these.
        free = [
            name for name in frame if name not in (*self.options.column_names.values(), *written.values())
        ]
        response, predictors = parse_formula(formula, frame, scope, free)
        self.sides = [predictors]
        if instruments is not None:
            free = [name for name in free if name not in response.columns]
            self.sides.append(parse_instruments(instruments, frame, scope, free))
        self.written = {"response": response}
        self.written |= {role: parse_variable(role, text, frame, scope) for role, text in written.items()}
        self.given = {
            role: numbers_by_row(role, values, frame)
            for role, values in variables.items()
            if role not in written and values is not None
        }

    def read(self, left_out: Integers | None = None) -> ModelFrame:
        """Build the matrices, without the rows that are incomplete or ``left_out``."""
        table, is_left_out = Table(self.frame), np.zeros(len(self.frame), bool)
        is_left_out[[] if left_out is None else left_out] = True
        everything = dict.fromkeys([*self.written.values(), *expressions_in(sum(self.sides, ()))])
        rows = complete_rows(list(everything), table, self.options, self.given, is_left_out)
        variables, levels = self._variables(rows)
        specs = [DesignSpec.learn(side, rows.values, rows.positions) for side in self.sides]
        for spec in specs if left_out is None else []:
            spec.refuse_single_levels()
        matrices, columns = zip(*(spec.matrix(rows.values, rows.positions) for spec in specs), strict=True)
        return ModelFrame(
            replace(rows, values={}),
            self.written["response"].text,
            variables,
            levels,
            matrices[0],
            matrices[-1],
            columns[0],
            columns[-1],
            self._prediction(specs[0], table, rows),
            FactorCells.of(specs, [*columns[0], *columns[-1]], rows.values, rows.positions),
        )

    def _variables(self, rows: CompleteRows) -> tuple[dict[str, Array], dict[str, list[Any]]]:
        variables, levels = {}, {}
        for role, expression in self.written.items():
            labels = labels_in(value := rows.values[expression])
            if labels is None or role not in self.may_be_labels:
                variables[role] = numeric(f"the {role} {expression.text!r}", value)[rows.positions]
                continue
            labels = labels.iloc[rows.positions]
            found = in_order(labels.unique())
            variables[role], levels[role] = found.get_indexer(labels).astype(float), found.tolist()
        return variables | {role: values[rows.positions] for role, values in self.given.items()}, levels

    def _prediction(self, spec: DesignSpec, table: Table, rows: CompleteRows) -> PredictionSpec:
        offset = self.written.get("offset")
        expressions: list[Expression] = [*spec.expressions, *([offset] if offset else [])]
        has_lags = any("lag" in expression.functions for expression in expressions)
        return PredictionSpec(
            spec,
            offset,
            "offset" in self.given,
            {expression: rows.states[expression] for expression in expressions},
            row_checks_of(expressions, table, rows.sample, rows.states),
            has_lags and "clusters" in self.options.columns,
            self.options.column_names.get("clusters"),
        )
