"""Finds the levels that some rows make up, so that a message can name them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesel.posterior.rows import Integers
from bayesel.regression.transforms import Mask

_MOST_NAMED = 8


@dataclass(frozen=True)
class Cells:
    """Some levels of factors, or combinations of levels, and their rows in the table."""

    names: list[str]
    rows: Integers


def either(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", or ".join(names[:_MOST_NAMED]) + (f" (and {more:,} more)" if more > 0 else "")


@dataclass(frozen=True)
class Places:
    """Where a source's rows are in the table. A column of two values counts as a factor here."""

    positions: Integers  # of the rows that are used
    labels: dict[str, pd.Series]  # of each factor, on the table's rows
    terms: list[tuple[str, ...]]  # the factors of each term, and each factor alone
    merged_into: Integers | None = None  # the source's row for each of ``positions``

    def rows(self, inside: Mask) -> Integers:
        """Return the table's rows for these rows of the source."""
        return self.positions[inside if self.merged_into is None else inside[self.merged_into]]

    def where(self, inside: Mask) -> str:
        """Name the levels that hold just these rows of the source, if there are such levels."""
        rows = self.rows(inside)
        if inside.all() or len((cells := self.cells_within(rows)).rows) < len(rows):
            return ""
        return f" (where {either(cells.names)})"

    def cells_within(self, rows: Integers) -> Cells:
        """Return the cells of the terms whose rows are all among these rows of the table."""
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
        return Cells(names, self.positions[covered])

    def cell_numbers(self) -> Iterator[Integers]:
        """Yield, for each term, the cell of each row of the source."""
        for factors in self.terms:
            cells = _numbered(self._table(factors))
            yield (
                cells
                if self.merged_into is None
                else cells[np.unique(self.merged_into, return_index=True)[1]]
            )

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


def _numbered(table: pd.DataFrame) -> Integers:
    return table.groupby(list(table.columns), observed=True).ngroup().to_numpy()


def _named(cell: dict[Any, Any]) -> str:
    return " and ".join(
        f"{factor} is {f'{level:.15g}' if isinstance(level, float) else repr(level)}"
        for factor, level in cell.items()
    )
