"""Refuses designs whose coefficients are not determined, or whose likelihood is zero almost everywhere."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from bayesel.arguments import Array
from bayesel.models.builtin.span import Span, listed
from bayesel.models.rows import Integers, Rows

_CONSEQUENCE = "so the empirical likelihood is zero almost everywhere"
_REMEDY = "Merge rare levels, remove the term, or leave out"


def refuse_collinear(span: Span, names: Sequence[str], what: str) -> None:
    columns = span.dependence()
    if columns is None:
        return
    last = names[columns[-1]]
    if len(columns) == 1:
        raise ValueError(f"{last!r}, one of the {what}, is zero in every row that is used. Remove it")
    others = [names[j] for j in columns[:-1]]
    relation = (
        "is constant" if others == ["Intercept"] else f"is a linear function of {listed(names, columns[:-1])}"
    )
    raise ValueError(f"the {what} are collinear: {last!r} {relation}. Remove one of the terms")


def refuse_lone_row(span: Span, names: Sequence[str], positions: Integers) -> None:
    """Raise if some combination of the columns is zero in every row but one."""
    for chunk, block in span.whitened():
        leverages = np.einsum("ji,ji->i", block, block) * span.weights[chunk]
        if leverages.max() < 1 - 1e-6:
            continue
        row = chunk.start + leverages.argmax()
        columns = _dependence_without(span, np.arange(len(span.weights)) == row)
        if columns is not None:
            raise ValueError(
                f"row {positions[row]} alone determines {listed(names, columns)}, as when a level of a "
                f"factor has one row. Its residual cannot average to zero, {_CONSEQUENCE}. "
                f"{_REMEDY} the row"
            )


def refuse_exact_fit(span: Span, names: Sequence[str], is_exact: NDArray[np.bool_]) -> None:
    """Raise if some combination of the columns is zero in every row that the estimate misses."""
    if not is_exact.any():
        return
    if is_exact[span.weights > 0].all():
        raise ValueError(f"the predictors fit the response exactly, {_CONSEQUENCE}")
    if (columns := _dependence_without(span, is_exact)) is not None:
        raise ValueError(
            f"the rows that determine {listed(names, columns)} are fitted exactly, as when the response is "
            f"constant within a level of a factor, {_CONSEQUENCE}. {_REMEDY} those rows"
        )


def _dependence_without(span: Span, left_out: NDArray[np.bool_]) -> Integers | None:
    return Span(span.matrix, np.where(left_out, 0.0, span.weights)).dependence()


def refuse_lone_cluster(span: Span, names: Sequence[str], rows: Rows, residuals: Array) -> None:
    """Raise if, at the root, some combination of the moments cancels within every cluster."""
    weighted = residuals * span.weights
    by_row = Span(span.matrix, weighted**2)
    if rows.observations <= len(names) or by_row.dependence() is not None:
        return  # The model itself refuses too few clusters.
    sums = [np.add.reduceat((column * weighted)[rows.members], rows.starts) for column in span.matrix]
    directions, sizes, _ = linalg.svd(by_row.whitener @ sums, full_matrices=False)
    if sizes[-1] < 1e-7:
        parts = np.abs(directions[:, -1] @ by_row.whitener) * by_row.sizes
        columns = listed(names, np.flatnonzero(parts > 1e-4 * parts.max()))
        raise ValueError(
            f"one cluster alone determines {columns}, as when a level of a factor occurs in one cluster, "
            f"{_CONSEQUENCE}. {_REMEDY} the cluster"
        )
