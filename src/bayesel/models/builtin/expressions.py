"""The factors of a formula, evaluated on a table."""

import ast
import copy
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.stateful_transforms import stateful_eval

from bayesel.models.builtin.transforms import Mask, Transforms, map_columns
from bayesel.tables.columns import is_text, refuse_dates, refuse_doubtful_factor, require_column

# A row is not incomplete for a gap in a column that only these functions see.
_GAP_HANDLERS = {"lag", "shift", "fillna", "isna", "notna", "isnull", "notnull", "isnan", "nan_to_num"}
_SUMMARIES = {
    "mean",
    "median",
    "std",
    "var",
    "min",
    "max",
    "sum",
    "quantile",
    "percentile",
    "rank",
    "average",
    "qcut",
}
_NUMBERS = {"boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"}
_CONSTANTS = Transforms(np.zeros(0, bool))
_FROM_R = {
    "offset": "Give it as the offset option instead",
    "factor": "Write a factor as C(...)",
    "cbind": "Give the proportion as the response, and the number of trials as survey weights",
}
_DATA = (list, tuple, dict, np.ndarray, pd.Series, pd.DataFrame)


def callers_variables() -> Mapping[str, Any]:
    """Return the variables of the caller's caller, unless that is this library."""
    frame: Any = sys._getframe(2)
    if frame.f_globals.get("__name__", "").startswith("bayesel."):
        return {}
    scopes = [frame.f_locals]
    while frame.f_code.co_name.endswith("comp>"):  # Before Python 3.12, a comprehension has its own frame.
        frame = frame.f_back
        scopes.append(frame.f_locals)
    return ChainMap(*scopes, frame.f_globals)


@dataclass(frozen=True)
class Expression:
    """A column's name, or Python code on columns."""

    text: str
    is_code: bool
    columns: tuple[str, ...]
    needed_columns: tuple[str, ...]  # those in which a gap makes a row incomplete
    other_names: tuple[str, ...] = ()
    is_declared_factor: bool = False
    summary: str | None = None  # a function it calls whose result depends on other rows
    borrowed: dict[str, Any] = field(default_factory=dict, compare=False)  # the caller's variables

    @staticmethod
    def parse(text: str, is_code: bool, frame: pd.DataFrame, variables: Mapping[str, Any]) -> "Expression":
        if not is_code:
            if text not in frame.columns:
                _refuse_loose_column(text, variables.get(text), frame)
            return Expression(text, False, (text,), (text,))
        aliases: dict[str, str] = {}
        tree = ast.parse(sanitize_variable_names(text, {}, aliases), mode="eval").body
        calls = {_function_name(node) for node in ast.walk(tree)}
        for name, remedy in _FROM_R.items():
            if _function_name(tree) == name and not callable(variables.get(name)):
                raise ValueError(f"{text} cannot be a term of the formula. {remedy}")
        local = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        local |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        uses = [(aliases.get(name, name), needed) for name, needed in _values(tree) if name not in local]
        names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        free = names - local - {name for name, _ in uses if name in frame.columns}
        borrowed = _borrowed({name for name in free if not _is_known(name)}, variables, frame)
        uses = [
            (name, needed)
            for name, needed in uses
            if name in frame.columns or not (_is_known(name) or name in borrowed)
        ]
        return Expression(
            text,
            True,
            columns=tuple(dict.fromkeys(name for name, _ in uses)),
            needed_columns=tuple(name for name, needed in uses if needed),
            other_names=tuple(names),
            is_declared_factor=_function_name(tree) == "C",
            summary=min(calls & _SUMMARIES, default=None),  # type: ignore[type-var]
            borrowed=borrowed,
        )

    def evaluate(self, table: "Table", transforms: Transforms, state: dict[str, Any]) -> Any:
        """Return float64 columns, or a series of labels, with what formulaic needs to name them."""
        if not self.is_code:
            return self._settled(table.widened(self.text), table.length)
        read = table.labels if self.is_declared_factor else table.series
        scope = {name: known for name in self.other_names if (known := transforms.named(name)) is not None}
        scope |= self.borrowed | {"Q": read} | {name: read(name) for name in self.columns}
        try:
            with np.errstate(all="ignore"):
                value = stateful_eval(self.text, scope, None, state, None)
        except Exception as error:
            hint = ". Write a power with **" if "^" in self.text else ""
            raise ValueError(f"cannot evaluate {self.text} in the formula: {error}{hint}") from error
        if isinstance(value, FactorValues) and value.__formulaic_metadata__.kind.value == "categorical":
            return map_columns(pd.Series, value)
        if isinstance(value, pd.DataFrame):
            value = dict(value.items())
        return map_columns(lambda part: self._settled(part, table.length), value)

    def _settled(self, values: Any, length: int) -> Any:
        if np.shape(values)[:1] != (length,):
            raise ValueError(f"{self.text} in the formula must have one value for each of the {length} rows")
        values = values if hasattr(values, "dtype") else np.asarray(values)
        if values.dtype.kind in "OUST":
            return pd.Series(values)
        if values.dtype.kind not in "biuf":
            raise TypeError(
                f"{self.text!r} holds {values.dtype} values. "
                "Convert them to numbers or, for a factor, use C(...)"
            )
        return floats(values)


def _borrowed(names: set[str], variables: Mapping[str, Any], frame: pd.DataFrame) -> dict[str, Any]:
    """Return these variables as they are now, so that a later change cannot alter predictions."""
    found = {name: variables[name] for name in sorted(names) if name in variables}
    for name, value in found.items():
        _refuse_loose_column(name, value, frame)
    return {name: copy.copy(value) if isinstance(value, _DATA) else value for name, value in found.items()}


def _refuse_loose_column(name: str, value: Any, frame: pd.DataFrame) -> None:
    """Refuse values for each row from outside the table: they may be stale, and new rows have none."""
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", None)
    if isinstance(shape, tuple) and shape[:1] == (len(frame),):
        raise ValueError(
            f"the table has no column {name!r}. Your variable of that name has a value for each row, "
            "and such values must be columns of the table"
        )


def _function_name(node: ast.AST) -> str | None:
    return getattr(node.func, "id", getattr(node.func, "attr", None)) if isinstance(node, ast.Call) else None


def _values(node: ast.AST, needed: bool = True) -> Iterator[tuple[str, bool]]:
    """Yield the names that are used as values, and whether a gap in each spoils the result."""
    if isinstance(node, ast.Name):
        yield node.id, needed
    elif isinstance(node, ast.Call) and _function_name(node) == "Q" and node.args:
        yield ast.literal_eval(node.args[0]), needed
    else:
        for child in ast.iter_child_nodes(node):
            if not (isinstance(child, ast.Name) and child is getattr(node, "func", None)):
                yield from _values(child, needed and _function_name(node) not in _GAP_HANDLERS)


def _is_known(name: str) -> bool:
    return _CONSTANTS.named(name) is not None or name in ("int", "float", "str", "bool")


def floats(values: Any) -> Any:
    """Return numbers as a float64 array, with NaN for missing ones, and with no copy if they are one."""
    if isinstance(values, np.ndarray):
        return values.astype(float, copy=False)
    return (
        values.to_numpy(float)
        if isinstance(values.dtype, np.dtype)
        else values.to_numpy(float, na_value=np.nan)
    )


def present(values: Any) -> Mask:
    """Return which rows of an array or series are neither missing nor infinite."""
    if values.dtype.kind == "f":
        finite = np.isfinite(floats(values))
        return finite if finite.ndim == 1 else finite.all(axis=1)
    return ~np.asarray(pd.isna(values))


class Table:
    """A frame's columns as formulas see them, each converted once."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.length = frame, len(frame)
        self._widened: dict[str, Any] = {}

    def widened(self, name: str) -> Any:
        """Return numbers as a float64 array, whose powers cannot overflow, and the rest as a series."""
        if name not in self._widened:
            column = require_column(self.frame, name)
            if column.dtype.kind in "biuf":
                column = floats(column)
            elif is_text(column) and pd.api.types.infer_dtype(column) in _NUMBERS:
                column = column.to_numpy(float, na_value=np.nan)
            self._widened[name] = column
        return self._widened[name]

    def series(self, name: str) -> pd.Series:
        column = self.widened(name)
        if not isinstance(column, np.ndarray) or self.frame[name].dtype == bool:
            return self.labels(name)
        return pd.Series(np.where(np.isinf(column), np.nan, column), copy=False)

    def labels(self, name: str) -> pd.Series:
        """Return a column for ``C``, in which whole numbers keep their names."""
        column = require_column(self.frame, name).reset_index(drop=True)
        return (
            column.astype(np.int64)
            if column.dtype.kind in "iu" and column.dtype.itemsize < 8 and not column.hasnans
            else column
        )

    def refuse_doubtful_text(self, expression: Expression) -> None:
        for name in () if expression.is_declared_factor else expression.columns:
            if isinstance(column := self.widened(name), pd.Series):
                # Code such as I(day > "2024-01-01") uses dates without making a level of each.
                if not expression.is_code or set(expression.other_names) <= {"Q"}:
                    refuse_dates(name, column)
                refuse_doubtful_factor(name, column)
