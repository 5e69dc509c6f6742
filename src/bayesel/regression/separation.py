"""Finds predictors that fit some responses perfectly."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.rows import Mask
from bayesel.regression.cells import FactorCells
from bayesel.regression.degeneracy import DegenerateRows
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.span import Span, quoted_names

_SLACK = 1e-7  # the linear program's own tolerance
_SEPARATED = 1e-4  # a margin well beyond that
_ROUNDING = 1e-9
_ROWS_A_ROUND = 200  # Small programs are quick, and few rows bind.
_MOST_PRUNED = 30  # Each column that is tried costs a program.


def refuse_separation(data: RegressionData, bounds: tuple[float, float]) -> None:
    """Raise if some combination of the columns never disagrees with the sign of a row's residual.

    That sign is fixed where the response is at an end of the mean's range. Zero is then outside the
    hull of the moments, whatever the coefficients.
    """
    span, names, response = data.span, data.frame.names, data.response
    signs = ((response >= bounds[1]) * 1.0 - (response <= bounds[0])) * (span.weights > 0)
    if not signs.any():
        return
    # With hundreds of levels a linear program takes a minute, so the usual case is found without it.
    if (separated := _in_separated_cells(span, signs, data.cells)).any():
        direction = span.regress(signs * separated)
    elif (found := _separating(span, signs, list(range(len(names))))) is not None:
        separated, direction = _separated_rows(span, signs, found), _simplified(span, signs, found, names)
    else:
        return
    columns = _support(span, direction)
    columns = [j for j in columns if names[j] != "Intercept"] or columns
    raise DegenerateRows(
        f"there is separation by {quoted_names(names, columns)}: the response is predicted perfectly in "
        f"some or all rows{data.cells.where(_reached(span, signs, direction))}. No finite coefficients "
        "solve the equations, so the empirical likelihood is zero whatever the prior. "
        "Remove the predictor, merge its levels, or leave out those rows",
        data.cells.rows(separated),
        "the response is predicted perfectly there",
    )


def _in_separated_cells(span: Span, signs: Array, factor_cells: FactorCells) -> Mask:
    """Return the rows of the cells that have one sign, and a coefficient or combination of their own."""
    rows = np.zeros(len(signs), bool)
    for cells in factor_cells.cell_numbers():
        shares = np.bincount(cells, span.weights)
        has_one_sign = np.abs(np.bincount(cells, signs)) == np.bincount(cells, span.weights > 0)
        if has_one_sign.any():
            sums = np.array(
                [np.bincount(cells, column * span.weights)[has_one_sign] for column in span.matrix]
            )
            explained = ((span.whitener @ sums) ** 2).sum(axis=0)
            has_one_sign[has_one_sign] = explained > (1 - _ROUNDING) * shares[has_one_sign]
            rows |= has_one_sign[cells]
    return rows


def _simplified(span: Span, signs: Array, direction: Array, names: Sequence[str]) -> Array:
    """Return a direction without the columns that the program's answer could do without."""
    columns = _support(span, direction)
    for j in columns[::-1] if len(columns) <= _MOST_PRUNED else []:
        others = [k for k in _support(span, direction) if k != j]
        if names[j] != "Intercept" and others and (simpler := _separating(span, signs, others)) is not None:
            direction = simpler
    return direction


def _reached(span: Span, signs: Array, direction: Array) -> Mask:
    return signs * (direction @ span.matrix) > _SEPARATED


def _separated_rows(span: Span, signs: Array, first: Array) -> Mask:
    """Return the rows that any direction separates. One answer of the program may miss some of them."""
    rows, direction = np.zeros(len(signs), bool), first
    while True:
        rows |= _reached(span, signs, direction)
        if (further := _separating(span, signs, list(range(len(first))), ~rows)) is None:
            return rows
        direction = further


def _support(span: Span, direction: Array) -> list[int]:
    parts = np.abs(direction) * span.sizes
    return np.flatnonzero(parts > _ROUNDING * parts.max()).tolist()


def _separating(span: Span, signs: Array, columns: list[int], among: Any = True) -> Array | None:
    """Return coefficients on these columns that separate some of the rows ``among``, ignoring the rest.

    Rows join the program only when they are violated.
    """
    from scipy.optimize import linprog

    whitener = np.zeros((len(columns), len(span.matrix)))
    whitener[:, columns] = span.of(columns).whitener
    gain = whitener @ (span.matrix @ (signs * span.weights * among))
    if not gain.any():
        return None
    constraints, is_open = np.zeros((0, len(columns))), (span.weights > 0) & among
    while True:
        result = linprog(-gain / np.abs(gain).max(), constraints, np.zeros(len(constraints)), bounds=(-1, 1))
        if not result.success or np.abs(result.x).max() < 0.5:
            return None
        direction = result.x @ whitener
        index = direction @ span.matrix
        violations = np.where(signs == 0, np.abs(index), -signs * index) * is_open
        worst = np.argsort(-violations)[:_ROWS_A_ROUND]
        worst = worst[violations[worst] > _SLACK]
        if not worst.size:
            return direction if (_reached(span, signs, direction) & among).any() else None
        added = whitener @ span.matrix[:, worst] * np.sign(index[worst])
        constraints = np.vstack([constraints, added.T])
        # A row with no sign is held from both sides, one at a time.
        is_open[worst[signs[worst] != 0]] = False
        if len(constraints) > 2 * len(signs):
            return None
