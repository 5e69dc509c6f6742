"""A regression's slopes, by matrix products in place of a pass over the rows for each parameter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.moment_target import MomentTarget


def row_chunks(rows: int, width: int) -> list[slice]:
    """Return runs of rows that fit in the processor's cache, and are no fewer than a row is wide."""
    step = max(costs.CACHED_ENTRIES // width, width)
    return [slice(start, start + step) for start in range(0, rows, step)]


@dataclass(frozen=True)
class IndexSlopes:
    """Row i's moments have the derivative ``outer(instruments[:, i], design[:, i]) * derivatives[i]``."""

    instruments: Array
    design: Array
    derivatives: Array
    counts: Array

    @cached_property
    def jacobian(self) -> Array:
        return self.weighted_jacobian(self.counts)

    def weighted_jacobian(self, weights: Array) -> Array:
        factors, chunks = self.derivatives * weights, row_chunks(weights.size, len(self.design))
        return np.asarray(
            sum((self.instruments[:, rows] * factors[rows]) @ self.design[:, rows].T for rows in chunks)
        )


def index_slopes(model: MomentTarget, evaluator: Evaluator, theta: Array) -> IndexSlopes | None:
    """Return None unless the likelihood's units are a regression's own rows, and enough to pay."""
    if model.work < costs.MATRIX_SLOPES_WORK or not evaluator.moments[1].size:
        return None
    found = model.source.index_slopes(theta)
    return found and IndexSlopes(evaluator.moments[0], *found, model.observations.rows.copies)
