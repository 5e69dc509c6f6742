"""Reads what a formula model asks for out of its table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic import SimpleFormula

from bayesel.arguments import Array
from bayesel.models.builtin.complete_rows import CompleteRows, complete_rows, numbers_by_row
from bayesel.models.builtin.design import Recipe, expressions_of, in_order, labels_in, parse
from bayesel.models.builtin.expressions import Expression
from bayesel.models.builtin.families import Family
from bayesel.models.builtin.index_source import IndexSource
from bayesel.models.builtin.witness import Witness
from bayesel.models.observations import RowOptions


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
    names: list[str]
    moment_names: list[str]
    recipe: Recipe
    offset: Expression | None
    notes: tuple[str, ...]
    witnesses: tuple[Witness, ...]
    labels: dict[str, Any]  # of each factor, on all rows


def read(request: Request, frame: pd.DataFrame, options: RowOptions, free_columns: list[Any]) -> Reading:
    """Build the matrices. A dot in the formula stands for ``free_columns``, less the response."""
    response, sides = _parse(request, frame, free_columns)
    factors = [expressions_of(side, frame, request.variables) for side in sides]
    named_offset, offset = _offset(request.offset, frame, request.variables)
    offsets = [named_offset] if named_offset else []
    everything = [response, *(e for side in factors for e in side), *offsets]
    rows = complete_rows(list(dict.fromkeys(everything)), frame, options, offset)
    if named_offset:
        offset = numeric("the offset", rows.values[named_offset.text])
    y, notes = _response(request.family, response.text, rows)
    recipes = [Recipe.learn(*pair, rows.values, rows.positions) for pair in zip(sides, factors, strict=True)]
    matrices, names = zip(*(recipe.matrix(rows.values, rows.positions) for recipe in recipes), strict=True)
    source = IndexSource(
        request.family.residual if request.quantile is None else "quantile_indicator",
        matrices[0],
        matrices[-1],
        y,
        np.zeros(0) if offset is None else offset[rows.positions],
        request.quantile,
    )
    notes = (*rows.notes, *notes)
    if instrumented := [name for name in names[0] if name not in names[-1]]:
        notes += (
            f"Treated as endogenous, as they are not among the instruments: {', '.join(instrumented)}.",
        )
    witnesses = tuple(
        Witness.of(e, frame, rows.values[e.text], rows.positions)
        for e in (*factors[0], *offsets)
        if e.borrowed
    )
    labels = {text: labels_in(rows.values[text]) for recipe in recipes for text in recipe.levels}
    rows = replace(rows, values={})
    return Reading(
        source, rows, response.text, names[0], names[-1], recipes[0], named_offset, notes, witnesses, labels
    )


def _parse(
    request: Request, frame: pd.DataFrame, columns: list[Any]
) -> tuple[Expression, list[SimpleFormula]]:
    """Return the response, and the terms of the predictors and of any instruments."""
    formula = parse("formula", request.formula, columns)
    left, right = getattr(formula, "lhs", None), getattr(formula, "rhs", None)
    if not isinstance(left, SimpleFormula) or not isinstance(right, SimpleFormula):
        raise ValueError(f"formula must have the form 'y ~ x1 + x2', not {request.formula!r}")
    responses = expressions_of(left, frame, request.variables)
    if len(left) != 1 or len(left[0].factors) != 1 or not responses:
        raise ValueError(f"formula must have one response, not '{left}'. Write arithmetic inside I(...)")
    if not right:
        raise ValueError(f"formula {request.formula!r} has no coefficients")
    if request.kind != "iv":
        return responses[0], [right]
    instruments = parse(
        "instruments", request.instruments, [c for c in columns if c not in responses[0].columns]
    )
    if not isinstance(instruments, SimpleFormula) or not instruments:
        raise ValueError(f"instruments must have the form 'z1 + z2', not {request.instruments!r}")
    return responses[0], [right, instruments]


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


def numeric(what: str, value: Any) -> Array:
    """Return an evaluated expression that must be one column of numbers."""
    value = getattr(value, "__wrapped__", value)
    if not isinstance(value, np.ndarray) or value.ndim != 1:
        raise ValueError(f"{what} must be one column of numbers")
    return value


def _response(family: Family, name: str, rows: CompleteRows) -> tuple[Array, tuple[str, ...]]:
    labels = labels_in(rows.values[name])
    if labels is None or family.name != "binomial":
        response = numeric(f"the response {name!r}", rows.values[name])[rows.positions]
        family.check_response(name, response, rows.positions)
        return response, ()
    labels = labels.iloc[rows.positions]
    distinct = labels.unique()
    if len(distinct) != 2:
        raise ValueError(f"a binomial response must have two levels, but {name!r} has {len(distinct):,}")
    failure, success = in_order(distinct).tolist()
    note = f"The model is of the probability that {name} is {success!r} rather than {failure!r}."
    return (labels == success).to_numpy(float, copy=True), (note,)
