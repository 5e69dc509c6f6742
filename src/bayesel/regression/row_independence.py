"""Checks that a term's value in a row depends on that row alone, so that it carries over to a new table."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesel.posterior.rows import Integers
from bayesel.regression.expressions import Expression
from bayesel.regression.table import Table
from bayesel.regression.transforms import Sample, Transforms, map_columns, parts_of

_RANDOM_ROWS = 24  # Each costs an evaluation of the term.
_ROUNDING = 1e-9  # Vectorised functions may differ in their last digits.


@dataclass(frozen=True)
class RowCheck:
    """A few rows of a table, and a term's values on them when it was evaluated on the whole."""

    expression: Expression
    states: list[Any]
    rows: pd.DataFrame
    lags: list[list[Any]]  # for each row, what each call of ``lag`` returned
    cells: list[list[Any]]  # for each row

    @staticmethod
    def of(expression: Expression, table: Table, sample: Sample, states: list[Any]) -> "RowCheck":
        transforms = Transforms(sample, copy.deepcopy(states))
        value = expression.evaluate(table, transforms)
        kept = _test_rows(expression, table, np.flatnonzero(sample.usable))
        return RowCheck(
            expression,
            states,
            table.frame[list(expression.columns)].iloc[kept],
            [[_row_of(lag.result, i) for lag in transforms.lags] for i in kept],
            [_cells(value, transforms, i) for i in kept],
        )

    def require_repeatable(self) -> None:
        """Raise unless each row, taken alone, still gives the same values."""
        if not all(map(self._repeats, range(len(self.rows)))):
            raise ValueError(
                f"cannot predict with {self.expression.text}, since it depends on other rows, and so would "
                "be taken over the new table, or has changed since the model was built. "
                "Use center(), scale() or lag(), or compute the column beforehand"
            )

    def _repeats(self, i: int) -> bool:
        transforms = Transforms(Sample(np.ones(1, bool)), copy.deepcopy(self.states), self.lags[i])
        try:
            cells = _cells(self.expression.evaluate(Table(self.rows.iloc[[i]]), transforms), transforms, 0)
        except (ValueError, TypeError):
            return False
        return len(cells) == len(self.cells[i]) and all(
            new == old or self._is_rounding(new, old, j)
            for j, (new, old) in enumerate(zip(cells, self.cells[i], strict=True))
        )

    def _is_rounding(self, new: Any, old: Any, j: int) -> bool:
        if not isinstance(new, float) or not isinstance(old, float):
            return False
        typical = np.median([abs(row[j]) for row in self.cells if isinstance(row[j], float)])
        return bool(abs(new - old) <= _ROUNDING * max(abs(old), typical))


def _test_rows(expression: Expression, table: Table, usable: Integers) -> Integers:
    """Return random rows, and the few that capping at a quantile or filling with a mean would change."""
    rows = list(np.random.default_rng(0).choice(usable, min(_RANDOM_ROWS, len(usable)), replace=False))
    for name in expression.columns:
        column = table.series(name).iloc[usable]
        rows += list(column.index[column.isna()][:1])
        if column.dtype.kind in "fbmM" and column.notna().any():
            rows += [column.idxmin(), column.idxmax()]
    return np.unique(rows)


def _row_of(value: Any, i: int) -> Any:
    return map_columns(
        lambda part: part.iloc[[i]].reset_index(drop=True) if isinstance(part, pd.Series) else part[[i]],
        value,
    )


def _cells(value: Any, transforms: Transforms, i: int) -> list[Any]:
    """Return a row of the value and of whatever was lagged, with None for each missing entry."""
    parts = [part for whole in (value, *(lag.given for lag in transforms.lags)) for part in parts_of(whole)]
    cells = [cell for part in parts for cell in np.ravel(part.take([i], axis=0)).tolist()]
    return [None if pd.isna(cell) else cell for cell in cells]
