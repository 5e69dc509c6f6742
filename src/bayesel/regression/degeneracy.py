"""Finds designs whose coefficients are not determined, or whose likelihood is zero almost everywhere."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from bayesel.arguments import Array
from bayesel.posterior.rows import Integers, Rows
from bayesel.regression.places import Places
from bayesel.regression.span import Span, listed
from bayesel.regression.transforms import Mask

_CONSEQUENCE = "so the empirical likelihood is zero almost everywhere"
_REMEDY = "Merge rare levels, remove the term, or leave out"


class Collinear(ValueError):
    """Some columns are combinations of others."""


class DegenerateRows(ValueError):
    """These rows of the table make the likelihood zero, and they alone determine some coefficients.

    ``is_estimable_otherwise`` says that other methods give those coefficients a value and a standard error.
    """

    def __init__(
        self, message: str, rows: Integers, reason: str, is_estimable_otherwise: bool = False
    ) -> None:
        super().__init__(message)
        self.rows, self.reason, self.is_estimable_otherwise = rows, reason, is_estimable_otherwise


def collinearity(names: Sequence[str], columns: Sequence[int], what: str) -> str:
    """Say that the last of these columns is a combination of the others."""
    last = names[columns[-1]]
    if len(columns) == 1:
        return f"{last!r}, one of the {what}, is zero in every row that is used. Remove the term"
    others = [names[j] for j in columns[:-1]]
    relation = (
        "is constant" if others == ["Intercept"] else f"is a linear function of {listed(names, columns[:-1])}"
    )
    return f"the {what} are collinear: {last!r} {relation}. Remove one of the terms"


def refuse_collinear(span: Span, names: Sequence[str], what: str) -> None:
    if (columns := span.dependence()) is not None:
        raise Collinear(collinearity(names, columns.tolist(), what))


def refuse_lone_row(span: Span, names: Sequence[str], rows: Rows, places: Places) -> None:
    """Raise if some combination of the columns is zero in every row but one, or but the copies of one."""
    is_lone = np.zeros(len(span.weights), bool)
    for chunk, block in span.whitened():
        is_lone[chunk] = np.einsum("ji,ji->i", block, block) * span.weights[chunk] > 1 - 1e-6
    is_single = is_lone & (rows.counts == 1) if rows.counts.size == len(is_lone) else is_lone
    if (lone := _determining(span, is_single)).any():
        first = np.arange(len(lone)) == lone.argmax()
        raise DegenerateRows(
            f"row {places.rows(first)[0]}{places.where(first)} alone determines "
            f"{_determined(span, names, first)}, as when a level of a factor has one row. "
            f"Its residual cannot average to zero, {_CONSEQUENCE}. {_REMEDY} the row",
            places.rows(lone),
            "one row alone would determine a coefficient",
        )
    refuse_exact_fit(span, names, is_lone, places)


def refuse_exact_fit(span: Span, names: Sequence[str], is_exact: Mask, places: Places) -> None:
    """Raise if some combination of the columns is zero in every row that the estimate misses."""
    if is_exact[span.weights > 0].all():
        raise ValueError(f"the predictors fit the response exactly, {_CONSEQUENCE}")
    if (exact := _determining(span, is_exact)).any():
        raise DegenerateRows(
            f"the rows{places.where(exact)} that determine {_determined(span, names, exact)} are fitted "
            "exactly, as when the response is constant within a level of a factor, "
            f"{_CONSEQUENCE}. {_REMEDY} those rows",
            places.rows(exact),
            "the response is fitted exactly there, as when it is constant",
            is_estimable_otherwise=True,
        )


def _determining(span: Span, candidates: Mask) -> Mask:
    """Return the candidate rows that have a part in some combination which is zero in all other rows."""
    rows = np.zeros(len(candidates), bool)
    if candidates.any():
        combinations = _without(span, candidates).dependences().combinations
        rows[candidates] = _not_all_zero(combinations @ span.matrix[:, candidates])
    return rows


def _not_all_zero(values: Array) -> Mask:
    """Return where any row of a matrix is more than rounding error, beside its largest entry."""
    return (np.abs(values) > 1e-6 * np.abs(values).max(axis=1, keepdims=True)).any(axis=0)


def _determined(span: Span, names: Sequence[str], rows: Mask) -> str:
    return listed(names, np.flatnonzero(_without(span, rows).dependences().combinations.any(axis=0)))


def _without(span: Span, left_out: Mask) -> Span:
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
    if len(combinations := directions.T[sizes < 1e-7] @ by_row.whitener):
        columns = listed(names, np.flatnonzero(_not_all_zero(combinations * by_row.sizes)))
        lone = _not_all_zero(combinations @ span.matrix)
        raise DegenerateRows(
            f"one cluster alone determines {columns}{places.where(lone)}, "
            f"as when a level of a factor occurs in one cluster, {_CONSEQUENCE}. {_REMEDY} the cluster",
            places.rows(lone),
            "one cluster alone would determine a coefficient",
            is_estimable_otherwise=True,
        )
