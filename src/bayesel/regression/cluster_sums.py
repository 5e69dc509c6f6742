"""A linear model's moments, summed within clusters once, so that no evaluation passes over the rows."""

from dataclasses import dataclass

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.jit import entry
from bayesel.posterior.observations import Observations
from bayesel.posterior.rows import Integers, Rows
from bayesel.regression.index_source import IndexSource
from bayesel.regression.linear_source import LinearSource
from bayesel.regression.regression_data import RegressionData


@dataclass(frozen=True)
class ClusterSums:
    """``sums`` and ``observations`` stand for ``source`` and its ``clusters``."""

    source: IndexSource
    clusters: Rows
    sums: LinearSource
    observations: Observations


def cluster_sums(source: IndexSource, data: RegressionData, centre: Array) -> ClusterSums | None:
    """Return the sums for a model with absorbed effects, unless they would be larger than the rows.

    Moments are taken about ``centre``, where little cancels.
    """
    rows, dimension = data.observations.rows, len(centre)
    is_smaller = rows.observations * source.moments * dimension <= source.rows * (source.moments + dimension)
    if not (data.effects and rows.unit == "clusters" and is_smaller):
        return None
    clusters, weights = np.empty(source.rows, np.int64), rows.weights if rows.weights.size else 1.0
    clusters[rows.members] = np.repeat(np.arange(rows.observations), rows.stops - rows.starts)
    sums = np.zeros((1 + dimension, source.moments, rows.observations))
    _add_products(source.instruments, weights * (source.response - centre @ source.design), clusters, sums[0])
    for column, out in zip(source.design, sums[1:], strict=True):
        _add_products(source.instruments, -weights * column, clusters, out)
    # Each moment's slopes are together, so that it stays in the cache while they are added.
    of_moment, in_parameter = np.divmod(np.arange(source.moments * dimension), dimension)
    slopes, lower_ends = sums[1 + in_parameter, of_moment], np.full(dimension, -np.inf)
    summed = Rows(rows.observations, rows.unit, counts=rows.counts)
    return ClusterSums(
        source,
        rows,
        LinearSource(centre.copy(), sums[0].copy(), slopes, of_moment, in_parameter, lower_ends),
        Observations(summed, np.zeros((0, rows.observations)), data.observations.text),
    )


@entry
def _add_products(instruments: Array, values: Array, clusters: Integers, out: Array) -> None:
    for k in range(len(instruments)):
        for i in range(values.size):
            out[k, clusters[i]] += instruments[k, i] * values[i]
