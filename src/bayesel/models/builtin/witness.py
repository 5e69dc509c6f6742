"""Checks that a term which runs the user's own code can be carried over to a new table."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesel.models.builtin.design import parts_of
from bayesel.models.builtin.expressions import Expression, Table
from bayesel.models.builtin.transforms import Transforms
from bayesel.models.rows import Integers

_ROWS_KEPT = 24


@dataclass(frozen=True)
class Witness:
    """A few rows of the fitted table, and a term's values on them."""

    expression: Expression
    rows: pd.DataFrame
    values: list[list[Any]]

    @staticmethod
    def of(expression: Expression, frame: pd.DataFrame, value: Any, positions: Integers) -> "Witness":
        kept = np.random.default_rng(0).choice(positions, min(_ROWS_KEPT, len(positions)), replace=False)
        return Witness(expression, frame.iloc[kept][list(expression.columns)], [_row(value, i) for i in kept])

    def require_repeatable(self, state: dict[str, Any]) -> None:
        """Raise unless each row, taken alone, still gives the values that were fitted."""
        if not all(self._repeats(i, copy.deepcopy(state)) for i in range(len(self.rows))):
            raise ValueError(
                f"cannot predict with {self.expression.text}, since it depends on other rows or has changed "
                "since the model was built. Compute the column beforehand"
            )

    def _repeats(self, i: int, state: dict[str, Any]) -> bool:
        try:
            value = self.expression.evaluate(Table(self.rows.iloc[[i]]), Transforms(np.ones(1, bool)), state)
            return all(
                np.isclose(new, old, rtol=1e-9, atol=0) if isinstance(old, float) else new == old
                for new, old in zip(_row(value, 0), self.values[i], strict=True)
            )
        except (ValueError, TypeError):
            return False


def _row(value: Any, i: int) -> list[Any]:
    return [cell for part in parts_of(value) for cell in np.ravel(part.take([i], axis=0)).tolist()]
