"""A linear model's moments, summed within clusters once, so that no evaluation passes over the rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_scaled, dot, flat, row_of
from bayesel.compiled.blocks import BLOCK, combine_rows
from bayesel.compiled.jit import entry
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Matrix, Struct, Vector, segment
from bayesel.posterior.callbacks import Callbacks
from bayesel.posterior.observations import Observations
from bayesel.posterior.rows import Integers, Rows
from bayesel.posterior.source import MomentBuffers, Source
from bayesel.regression.index_source import IndexSource
from bayesel.regression.regression_data import RegressionData


class _Sums(Struct):
    buffers: MomentBuffers
    centre: Vector
    step: Vector
    at_centre: Vector
    slopes: Matrix


@routine
def _fill(sums: _Sums) -> None:
    values = flat(sums.buffers.values)
    for j in range(sums.step.size):
        sums.step[j] = sums.buffers.call.theta[j] - sums.centre[j]
    for start in range(0, values.size, BLOCK):
        out = segment(values, 0, start, min(BLOCK, values.size - start))
        combine_rows(sums.step, sums.slopes, start, out)
        add_scaled(1.0, segment(sums.at_centre, 0, start, out.size), out)


@routine
def _pull_back(sums: _Sums) -> None:
    buffers, (moments, clusters) = sums.buffers, sums.buffers.values.shape
    for term in range(buffers.terms):
        by_cluster = row_of(buffers.by_observation, term)
        for j in range(sums.step.size):
            for k in range(moments):
                slopes = segment(sums.slopes, j, k * clusters, clusters)
                buffers.call.gradient[j] += buffers.by_moment[term, k] * dot(by_cluster, slopes)


@entry
def _add_products(instruments: Array, values: Array, clusters: Integers, out: Array) -> None:
    for k in range(len(instruments)):
        for i in range(values.size):
            out[k, clusters[i]] += instruments[k, i] * values[i]


class ClusterSums(Source):
    """Each row is a cluster of ``source``. Moments are taken about ``centre``, where little cancels."""

    has_gradient = is_smooth = is_defined_everywhere = True

    def __init__(self, source: IndexSource, observations: Observations, centre: Array) -> None:
        rows, clusters = observations.rows, np.empty(source.rows, np.int64)
        clusters[rows.members] = np.repeat(np.arange(rows.observations), rows.stops - rows.starts)
        self.source, self.clusters = source, rows
        summed = Rows(rows.observations, rows.unit, counts=rows.counts)
        self.observations = Observations(summed, np.zeros((0, rows.observations)), observations.text)
        self.rows, self.moments, self.centre = rows.observations, source.moments, centre.copy()
        self.sums = np.zeros((1 + len(centre), self.moments, self.rows))
        weights = rows.weights if rows.weights.size else 1.0
        residuals = source.response - centre @ source.design
        _add_products(source.instruments, weights * residuals, clusters, self.sums[0])
        for column, out in zip(source.design, self.sums[1:], strict=True):
            _add_products(source.instruments, -weights * column, clusters, out)

    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        flattened, step = self.sums.reshape(len(self.sums), -1), np.empty(len(self.centre))
        sums = _Sums(
            buffers=buffers, centre=self.centre, step=step, at_centre=flattened[0], slopes=flattened[1:]
        )
        return _fill(sums), _pull_back(sums)

    def identity(self) -> Iterable[Any]:
        return [self.centre, self.sums]


def cluster_sums(source: IndexSource, data: RegressionData, centre: Array) -> ClusterSums | None:
    """Return the sums for a model with absorbed effects, unless they would be larger than the rows."""
    rows, dimension = data.observations.rows, len(centre)
    is_smaller = rows.observations * source.moments * dimension <= source.rows * (source.moments + dimension)
    return (
        ClusterSums(source, data.observations, centre)
        if data.effects and rows.unit == "clusters" and is_smaller
        else None
    )
