"""The moments of means and variances."""

from collections.abc import Iterable
from typing import Any

from bayesel.arguments import Array
from bayesel.compiled.algebra import dot, row_of
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Matrix, Struct
from bayesel.posterior.callbacks import Callbacks
from bayesel.posterior.source import MomentBuffers, Source


class _Means(Struct):
    buffers: MomentBuffers
    columns: Matrix


@routine
def _fill(model: _Means) -> None:
    buffers, theta, count = model.buffers, model.buffers.call.theta, len(model.columns)
    for j in range(count):
        column, deviations, mean = row_of(model.columns, j), row_of(buffers.values, j), theta[j]
        for i in range(column.size):
            deviations[i] = column[i] - mean
    for j in range(count, theta.size):
        deviations, excesses, variance = (
            row_of(buffers.values, j - count),
            row_of(buffers.values, j),
            theta[j],
        )
        buffers.is_impossible |= variance <= 0.0
        for i in range(deviations.size):
            excesses[i] = deviations[i] * deviations[i] - variance


@routine
def _pull_back(model: _Means) -> None:
    buffers, gradient, count = model.buffers, model.buffers.call.gradient, len(model.columns)
    for term in range(buffers.terms):
        by_observation, total = row_of(buffers.by_observation, term), 0.0
        for i in range(by_observation.size):
            total += by_observation[i]
        for j in range(gradient.size):
            gradient[j] -= total * buffers.by_moment[term, j]
        for j in range(count, gradient.size):
            deviations = row_of(buffers.values, j - count)
            gradient[j - count] -= 2.0 * buffers.by_moment[term, j] * dot(by_observation, deviations)


class MeanSource(Source):
    """The parameters are the means of the rows of ``columns``, followed by their variances if wanted."""

    has_gradient = is_smooth = has_one_root = is_defined_everywhere = True

    def __init__(self, columns: Array, variances: bool) -> None:
        self.columns = columns
        self.rows, self.moments = columns.shape[1], len(columns) * (2 if variances else 1)

    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        model = _Means(buffers=buffers, columns=self.columns)
        return _fill(model), _pull_back(model)

    def identity(self) -> Iterable[Any]:
        return ["means", self.moments, self.columns]
