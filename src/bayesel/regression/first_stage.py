"""The strength of instruments."""

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.rows import Rows
from bayesel.regression.index_source import IndexSource
from bayesel.regression.span import Span, row_shares


def first_stage_statistics(source: IndexSource, rows: Rows) -> dict[int, float]:
    """Return the robust F of each endogenous regressor, by its position.

    With several it is Sanderson and Windmeijer's (2016), which asks whether the instruments move that
    regressor once the others are accounted for.
    """
    if not (endogenous := source.instrumented(len(source.design))):
        return {}
    instruments = Span(source.instruments, row_shares(rows, source.rows))
    fitted = instruments.coordinates(source.design)
    statistics = {}
    for j in endogenous:
        others = np.delete(np.arange(len(source.design)), j)
        turn, triangle = np.linalg.qr(fitted[:, others], mode="complete")
        slopes = np.linalg.solve(triangle[: others.size], turn[:, : others.size].T @ fitted[:, j])
        remainder = source.design[j] - slopes @ source.design[others]
        residuals = remainder - instruments.regress(remainder) @ source.instruments
        excluded = turn[:, others.size :].T
        scores = excluded @ instruments.whitener @ source.instruments * (residuals * instruments.weights)
        totals = excluded @ fitted[:, j]
        statistics[j] = float(totals @ np.linalg.lstsq(_covariance(scores, rows), totals)[0]) / len(totals)
    return statistics


def _covariance(scores: Array, rows: Rows) -> Array:
    """Return the covariance of the sum of the rows' scores, each of which includes its row's count."""
    if rows.starts.size:
        sums = np.pad(np.cumsum(scores[:, rows.members], axis=1), ((0, 0), (1, 0)))
        scores = sums[:, rows.stops] - sums[:, rows.starts]
    return rows.power * (scores / (rows.counts if rows.counts.size else 1.0)) @ scores.T
