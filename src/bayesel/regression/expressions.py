"""The factors of a formula, evaluated on a table."""

import ast
import copy
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues

from bayesel.regression.table import Table, floats
from bayesel.regression.term_code import AS_NUMBER, Code, as_number, column_alias, function_name
from bayesel.regression.transforms import FUNCTIONS, Transforms, map_columns
from bayesel.tables.columns import refuse_doubtful_factor, require_column

_FROM_R = {
    "offset": "Give it as the offset option instead",
    "factor": "Write a factor as C(...)",
    "cbind": "Give the proportion as the response, and the number of trials as survey weights",
    "Surv": "Give the time alone as the response of cox, and the status as its event",
    "strata": "Give it as the baseline_strata of cox",
    "cluster": "Give it as the clusters option instead",
    "ns": "Write a natural spline as cr(x, df=4, constraints='center')",
}
_ALONG_ROWS = {
    *("shift", "diff", "pct_change", "roll", "rolling", "expanding", "ewm"),
    *("cumsum", "cumprod", "cummax", "cummin", "ffill", "bfill", "interpolate"),
}
_DATA = (list, tuple, dict, np.ndarray, pd.Series, pd.DataFrame)


def callers_variables() -> Mapping[str, Any]:
    """Return the variables of whoever called a model's function, two calls up, unless it is this library."""
    frame: Any = sys._getframe(3)
    if frame.f_globals.get("__name__", "").startswith("bayesel."):
        return {}
    scopes = [frame.f_locals]
    while frame.f_code.co_name.endswith("comp>"):  # Before Python 3.12, a comprehension has its own frame.
        frame = frame.f_back
        scopes.append(frame.f_locals)
    return ChainMap(*scopes, frame.f_globals)


@dataclass(frozen=True)
class Expression:
    """A column, or Python code on columns."""

    text: str
    columns: tuple[str, ...]
    needed_columns: tuple[str, ...]  # those in which a gap makes a row incomplete
    code: str | None = None  # as `Code` rewrote it
    functions: frozenset[str] = frozenset()  # the names in it that formulas know
    calls: frozenset[str] = frozenset()  # the functions and methods that it calls
    is_declared_factor: bool = False
    is_plain: bool = True  # whether it is known to take the rows one at a time, but for ``lag``
    variables: dict[str, Any] = field(default_factory=dict, compare=False)  # the caller's variables
    dtypes: tuple[Any, ...] = field(default=(), compare=False)  # of the columns

    @property
    def is_code(self) -> bool:
        return self.code is not None

    @staticmethod
    def parse(text: str, is_code: bool, frame: pd.DataFrame, variables: Mapping[str, Any]) -> "Expression":
        if not is_code:
            if text not in frame.columns:
                _refuse_loose_column(text, variables.get(text), frame)
            require_column(frame, text)
            return Expression(text, (text,), (text,))
        code = Code(text, frame.columns, variables)
        outermost = function_name(code.tree)
        if outermost in _FROM_R and not callable(variables.get(outermost)):
            raise ValueError(f"{text} cannot be a term of the formula. {_FROM_R[outermost]}.")
        return Expression(
            text,
            tuple(code.columns),
            code.needed_columns,
            ast.unparse(code.tree),
            frozenset(code.names & FUNCTIONS.keys()),
            code.calls,
            outermost == "C",
            code.is_plain,
            _copies_of(code.names - FUNCTIONS.keys(), variables, frame),
            tuple(require_column(frame, name).dtype for name in code.columns),
        )

    def refuse_doubtful_text(self, table: Table) -> None:
        for name in () if self.is_declared_factor else self.columns:
            if isinstance(column := table.widened(name), pd.Series):
                # Code such as I(day > "2024-01-01") uses dates without making a level of each.
                refuse_doubtful_factor(name, column, allow_dates=self.code not in (None, column_alias(0)))

    def refuse_crossing_clusters(self) -> None:
        if "groupby" not in self.calls and (crossing := self.calls & _ALONG_ROWS):
            raise ValueError(
                f"in {self.text}, {min(crossing)}() would run on from one cluster into the next. "
                "Use lag(), which stays within a cluster, or groupby(), or compute the column beforehand"
            )

    def evaluate(self, table: Table, transforms: Transforms) -> Any:
        """Return float64 columns, or a series of labels, with what formulaic needs to name them."""
        if self.code is None:
            return self._as_column(table.widened(self.columns[0]), table.length)
        read = table.labels if self.is_declared_factor else table.series
        scope = {name: transforms.named(name) for name in self.functions} | {AS_NUMBER: as_number}
        scope |= {name: transforms.with_state(value) for name, value in self.variables.items()}
        for place, (name, dtype) in enumerate(zip(self.columns, self.dtypes, strict=True)):
            scope[column_alias(place)] = _coded_like(read(name), dtype)
        try:
            with np.errstate(all="ignore"):
                value = eval(self.code, scope)
        except Exception as error:
            hint = ". Write a power with **" if "^" in self.code else ""
            raise ValueError(f"cannot evaluate {self.text} in the formula: {error}{hint}") from error
        if isinstance(value, FactorValues) and value.__formulaic_metadata__.kind.value == "categorical":
            return map_columns(lambda part: pd.Series(self._by_row(part, table.length)), value)
        if isinstance(value, pd.DataFrame):
            value = dict(value.items())
        return map_columns(lambda part: self._as_column(part, table.length), value)

    def _by_row(self, values: Any, length: int) -> Any:
        if np.shape(values)[:1] != (length,):
            raise ValueError(f"{self.text} in the formula must have one value for each of the {length} rows")
        if self.is_code and isinstance(values, pd.Series):
            # Methods such as groupby().rolling() sort the rows, and only their index tells.
            rows = values.index.get_level_values(-1)
            if not rows.is_monotonic_increasing and rows.sort_values().equals(pd.RangeIndex(length)):
                raise ValueError(
                    f"{self.text} in the formula gives the rows in another order. "
                    "Compute the column beforehand"
                )
        return values

    def _as_column(self, values: Any, length: int) -> Any:
        values = self._by_row(values, length)
        values = values if hasattr(values, "dtype") else np.asarray(values)
        if values.dtype.kind in "OUST":
            return pd.Series(values)
        if values.dtype.kind not in "biuf":
            raise TypeError(
                f"{self.text!r} holds {values.dtype} values. "
                "Convert them to numbers or, for a factor, use C(...)"
            )
        return floats(values)


def _copies_of(names: set[str], variables: Mapping[str, Any], frame: pd.DataFrame) -> dict[str, Any]:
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
            "and such values must be columns of the table."
        )


def _coded_like(column: pd.Series, dtype: Any) -> pd.Series:
    """Give a new table's categories and times the numbers that they had, which code can see."""
    if isinstance(dtype, pd.CategoricalDtype) and isinstance(column.dtype, pd.CategoricalDtype):
        known, given = dtype.categories, column.cat.categories
        if known.equals(given) and dtype.ordered == column.cat.ordered:
            return column
        return column.cat.set_categories([*known, *given[~given.isin(known)]], ordered=dtype.ordered)
    if dtype.kind in "mM" and column.dtype.kind == dtype.kind and column.dtype != dtype:
        return column.astype(dtype)
    return column
