"""Finds designs whose coefficients are not determined, or whose likelihood is zero almost everywhere."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from bayesel.arguments import Array
from bayesel.posterior.rows import Integers, Mask
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.span import ROUNDING, Span, quoted_names

_CONSEQUENCE = "so the empirical likelihood is zero almost everywhere"
_REMEDY = "Merge rare levels, remove the term, or leave out"
_ROUNDING = 1e-6  # relative, after a solve with an ill-conditioned design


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


class SeparatedRows(Exception):
    """No finite coefficients and absorbed effects fit these rows of the table."""

    def __init__(self, rows: Integers, where: str) -> None:
        self.rows, self.where = rows, where


def collinearity(names: Sequence[str], columns: Sequence[int], what: str) -> str:
    """Say that the last of these columns is a combination of the others."""
    last = names[columns[-1]]
    if len(columns) == 1:
        return f"{last!r}, one of the {what}, is zero in every row that is used. Remove the term"
    others = [names[j] for j in columns[:-1]]
    relation = (
        "is constant"
        if others == ["Intercept"]
        else f"is a linear function of {quoted_names(names, columns[:-1])}"
    )
    return f"the {what} are collinear: {last!r} {relation}. Remove one of the terms"


def refuse_collinear(data: RegressionData) -> None:
    """Raise if the predictors or the instruments are collinear, or the response is constant."""
    frame = data.frame
    sides = (data.span, frame.names, "predictors"), (data.moment_span, frame.moment_names, "instruments")
    for span, names, what in sides:
        if (columns := span.dependence()) is not None:
            raise Collinear(collinearity(names, columns.tolist(), what))
    if not data.offset.size and np.ptp(data.response[data.shares > 0]) == 0:
        raise ValueError(f"the response {frame.response_name!r} is the same in every row that is used")


def refuse_singleton_row(data: RegressionData) -> None:
    """Raise if some combination of the columns is zero in every row but one, or but the copies of one."""
    span, counts = data.moment_span, data.observations.rows.counts
    has_full_leverage = np.zeros(len(span.weights), bool)
    for chunk, block in span.whitened():
        has_full_leverage[chunk] = np.einsum("ji,ji->i", block, block) * span.weights[chunk] > 1 - _ROUNDING
    is_single = has_full_leverage & (counts == 1 if counts.size == len(span.weights) else True)
    if (singletons := _determining(span, is_single)).any():
        first = np.arange(len(singletons)) == singletons.argmax()
        raise DegenerateRows(
            f"row {data.cells.rows(first)[0]}{data.cells.where(first)} alone determines "
            f"{_determined(data, first)}, as when a level of a factor has one row. "
            f"Its residual cannot average to zero, {_CONSEQUENCE}. {_REMEDY} the row",
            data.cells.rows(singletons),
            "one row alone would determine a coefficient",
        )
    refuse_exact_fit(data, has_full_leverage)


def refuse_exact_fit(data: RegressionData, is_exact: Mask) -> None:
    """Raise if some combination of the columns is zero in every row that the estimate misses."""
    if is_exact[data.shares > 0].all():
        raise ValueError(f"the predictors fit the response exactly, {_CONSEQUENCE}")
    if (exact := _determining(data.moment_span, is_exact)).any():
        raise DegenerateRows(
            f"the rows{data.cells.where(exact)} that determine {_determined(data, exact)} are fitted "
            "exactly, as when the response is constant within a level of a factor, "
            f"{_CONSEQUENCE}. {_REMEDY} those rows",
            data.cells.rows(exact),
            "the response is fitted exactly there, as when it is constant",
            is_estimable_otherwise=True,
        )


def _determining(span: Span, candidates: Mask) -> Mask:
    """Return the candidate rows that have a part in some combination which is zero in all other rows."""
    rows = np.zeros(len(candidates), bool)
    if candidates.any():
        rows[candidates] = _not_all_zero(_vanishing_outside(span, candidates) @ span.matrix[:, candidates])
    return rows


def _not_all_zero(values: Array) -> Mask:
    """Return where any row of a matrix is more than rounding error, beside its largest entry."""
    return (np.abs(values) > _ROUNDING * np.abs(values).max(axis=1, keepdims=True)).any(axis=0)


def _determined(data: RegressionData, rows: Mask) -> str:
    combinations = _vanishing_outside(data.moment_span, rows)
    return quoted_names(data.frame.moment_names, np.flatnonzero(combinations.any(axis=0)))


def _vanishing_outside(span: Span, rows: Mask) -> Array:
    """Return the combinations of the columns that are zero in all other rows."""
    return Span(span.matrix, np.where(rows, 0.0, span.weights)).dependences().combinations


def refuse_singleton_cluster(data: RegressionData, residuals: Array) -> None:
    """Raise if, at the root, some combination of the moments cancels within every cluster."""
    span, names, rows = data.moment_span, data.frame.moment_names, data.observations.rows
    weighted = residuals * span.weights
    by_row = Span(span.matrix, weighted**2)
    if rows.observations <= len(names) or by_row.dependence() is not None:
        return  # With so few clusters, the calibration names any that is alone.
    sums = [np.add.reduceat((column * weighted)[rows.members], rows.starts) for column in span.matrix]
    directions, sizes, _ = linalg.svd(by_row.whitener @ sums, full_matrices=False)
    if len(combinations := directions.T[sizes < ROUNDING] @ by_row.whitener):
        columns = quoted_names(names, np.flatnonzero(_not_all_zero(combinations * by_row.sizes)))
        cluster = _not_all_zero(combinations @ span.matrix)
        raise DegenerateRows(
            f"one cluster alone determines {columns}{data.cells.where(cluster)}, "
            f"as when a level of a factor occurs in one cluster, {_CONSEQUENCE}. {_REMEDY} the cluster",
            data.cells.rows(cluster),
            "one cluster alone would determine a coefficient",
            is_estimable_otherwise=True,
        )
