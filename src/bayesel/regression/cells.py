"""Finds the levels that some rows make up, so that a message can name them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesel.arguments import Array
from bayesel.posterior.rows import Integers, Mask
from bayesel.regression.design import Column, DesignSpec, Values
from bayesel.regression.transforms import parts_of

_MOST_NAMED = 8
_FIRST_ROWS = 100  # These show at once that most columns have more than two values.


def either(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", or ".join(names[:_MOST_NAMED]) + (f" (and {more:,} more)" if more > 0 else "")


@dataclass(frozen=True)
class FactorCells:
    """Where a source's rows are in the table. A column of two values counts as a factor here."""

    positions: Integers  # of the rows that are used
    labels: dict[str, pd.Series]  # of each factor, on the table's rows
    terms: list[tuple[str, ...]]  # the factors of each term, and each factor alone
    merged_into: Integers | None = None  # the source's row for each of ``positions``

    @staticmethod
    def of(
        specs: Sequence[DesignSpec], columns: Sequence[Column], values: Values, rows: Integers
    ) -> "FactorCells":
        labels = {}
        for spec in specs:
            for expression in spec.expressions:
                first, *others = parts_of(values[expression])
                if expression in spec.levels or (not others and _has_two_values(first, rows)):
                    labels[expression.text] = pd.Series(first, copy=False)
        terms = [tuple(factor for factor in column.factors if factor in labels) for column in columns]
        return FactorCells(rows, labels, list(dict.fromkeys([*zip(labels), *filter(None, terms)])))

    def rows(self, inside: Mask) -> Integers:
        """Return the table's rows for these rows of the source."""
        return self.positions[inside if self.merged_into is None else inside[self.merged_into]]

    def where(self, inside: Mask) -> str:
        """Name the levels that hold just these rows of the source, if there are such levels."""
        rows = self.rows(inside)
        names, covered = self.within(rows)
        return "" if inside.all() or len(covered) < len(rows) else f" (where {either(names)})"

    def within(self, rows: Integers) -> tuple[list[str], Integers]:
        """Name the cells whose rows are all among these rows of the table, and return their rows."""
        is_outside, found = ~np.isin(self.positions, rows), []
        for factors in self.terms:
            table = self._table(factors)
            cells = _numbered(table)
            found.append((table, cells, np.bincount(cells, is_outside)[cells] == 0))
        names, covered = [], np.zeros(len(self.positions), bool)
        # The term that accounts for most rows is the cause, and cells of others may lie within its own.
        for table, cells, whole in sorted(found, key=lambda term: (-term[2].sum(), term[0].shape[1])):
            new = np.flatnonzero(whole & ~covered)
            firsts = table.iloc[new[np.unique(cells[new], return_index=True)[1]]]
            names += [_named(cell) for cell in firsts.to_dict("records")]
            covered |= whole
        return names, self.positions[covered]

    def cell_numbers(self) -> Iterator[Integers]:
        """Yield, for each term, the cell of each row of the source."""
        kept = slice(None) if self.merged_into is None else np.unique(self.merged_into, return_index=True)[1]
        for factors in self.terms:
            yield _numbered(self._table(factors))[kept]

    def empty_cells(self, factors: Sequence[str]) -> list[str]:
        """Name the combinations of these factors' levels that no row has."""
        table = self._table(factors).drop_duplicates()
        occurring = set(table.itertuples(index=False, name=None))
        cells = itertools.product(*(table[factor].unique().tolist() for factor in factors))
        return [_named(dict(zip(factors, cell, strict=True))) for cell in cells if cell not in occurring]

    def level_count(self, factor: str) -> int:
        return self.labels[factor].iloc[self.positions].nunique()

    def _table(self, factors: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame({factor: self.labels[factor].iloc[self.positions].array for factor in factors})


def _has_two_values(values: Array, rows: Integers) -> bool:
    if values.ndim > 1 or len(np.unique(values[rows[:_FIRST_ROWS]])) > 2:
        return False
    return len(pd.unique(values[rows])) == 2


def _numbered(table: pd.DataFrame) -> Integers:
    return table.groupby(list(table.columns), observed=True).ngroup().to_numpy()


def _named(cell: dict[Any, Any]) -> str:
    return " and ".join(
        f"{factor} is {f'{level:.15g}' if isinstance(level, float) else repr(level)}"
        for factor, level in cell.items()
    )
