"""Refuses designs whose coefficients are not determined, or whose likelihood is zero almost everywhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg

from bayesel.arguments import Array
from bayesel.models.builtin.span import Span, listed
from bayesel.models.rows import Integers, Rows

_CONSEQUENCE = "so the empirical likelihood is zero almost everywhere"
_REMEDY = "Merge rare levels, remove the term, or leave out"


@dataclass(frozen=True)
class Places:
    """Where a source's rows are in the table, so that a message can name even a level with no column."""

    positions: Integers
    labels: dict[str, pd.Series]  # of each factor, on the table's rows

    def levels(self, values: Array) -> str:
        """Name the levels, of one factor or two, that hold just the rows where ``values`` is not zero."""
        inside = np.abs(values) > 1e-6 * np.abs(values).max()
        table = pd.DataFrame({text: part.iloc[self.positions].array for text, part in self.labels.items()})
        for factors in [] if inside.all() else [*combinations(table, 1), *combinations(table, 2)]:
            cells = table.loc[inside, list(factors)].drop_duplicates()
            if len(cells) <= 3 and len(table[list(factors)].merge(cells)) == inside.sum():
                named = [
                    " and ".join(f"{text} is {level!r}" for text, level in cell.items())
                    for cell in cells.to_dict("records")
                ]
                return f" (where {', or '.join(named)})"
        return ""


def refuse_collinear(span: Span, names: Sequence[str], what: str) -> None:
    columns = span.dependence()
    if columns is None:
        return
    last = names[columns[-1]]
    if len(columns) == 1:
        raise ValueError(
            f"{last!r}, one of the {what}, is zero in every row that is used, as when a "
            "combination of levels never occurs. Remove the term, or merge levels"
        )
    others = [names[j] for j in columns[:-1]]
    relation = (
        "is constant" if others == ["Intercept"] else f"is a linear function of {listed(names, columns[:-1])}"
    )
    raise ValueError(f"the {what} are collinear: {last!r} {relation}. Remove one of the terms")


def refuse_lone_row(span: Span, names: Sequence[str], places: Places) -> None:
    """Raise if some combination of the columns is zero in every row but one."""
    for chunk, block in span.whitened():
        leverages = np.einsum("ji,ji->i", block, block) * span.weights[chunk]
        if leverages.max() < 1 - 1e-6:
            continue
        row = chunk.start + leverages.argmax()
        is_row = np.arange(len(span.weights)) == row
        columns = _without(span, is_row).dependence()
        if columns is not None:
            raise ValueError(
                f"row {places.positions[row]}{places.levels(1.0 * is_row)} alone determines "
                f"{listed(names, columns)}, as when a level of a factor has one row. "
                f"Its residual cannot average to zero, {_CONSEQUENCE}. "
                f"{_REMEDY} the row"
            )


def refuse_exact_fit(span: Span, names: Sequence[str], is_exact: NDArray[np.bool_], places: Places) -> None:
    """Raise if some combination of the columns is zero in every row that the estimate misses."""
    if not is_exact.any():
        return
    if is_exact[span.weights > 0].all():
        raise ValueError(f"the predictors fit the response exactly, {_CONSEQUENCE}")
    rest = _without(span, is_exact)
    if (columns := rest.dependence()) is not None:
        sizes = span.sizes[columns]
        combination = linalg.svd(rest.triangle[:, columns] / sizes)[2][-1] / sizes
        raise ValueError(
            f"the rows{places.levels(combination @ span.matrix[columns])} that determine "
            f"{listed(names, columns)} are fitted exactly, as when the response is "
            f"constant within a level of a factor, {_CONSEQUENCE}. {_REMEDY} those rows"
        )


def _without(span: Span, left_out: NDArray[np.bool_]) -> Span:
    return Span(span.matrix, np.where(left_out, 0.0, span.weights))


def refuse_lone_cluster(
    span: Span, names: Sequence[str], rows: Rows, residuals: Array, places: Places
) -> None:
    """Raise if, at the root, some combination of the moments cancels within every cluster."""
    weighted = residuals * span.weights
    by_row = Span(span.matrix, weighted**2)
    if rows.observations <= len(names) or by_row.dependence() is not None:
        return  # The model itself refuses too few clusters.
    sums = [np.add.reduceat((column * weighted)[rows.members], rows.starts) for column in span.matrix]
    directions, sizes, _ = linalg.svd(by_row.whitener @ sums, full_matrices=False)
    if sizes[-1] < 1e-7:
        combination = directions[:, -1] @ by_row.whitener
        parts = np.abs(combination) * by_row.sizes
        columns = listed(names, np.flatnonzero(parts > 1e-4 * parts.max()))
        raise ValueError(
            f"one cluster{places.levels(combination @ span.matrix)} alone determines {columns}, "
            "as when a level of a factor occurs in one cluster, "
            f"{_CONSEQUENCE}. {_REMEDY} the cluster"
        )
