"""The moments of means and variances."""

from collections.abc import Iterable
from typing import Any

from bayesel.arguments import Array
from bayesel.compiled.algebra import dot, row_of
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Matrix, Struct
from bayesel.models.guard import Guard
from bayesel.models.source import Port, Source


class _Means(Struct):
    port: Port
    columns: Matrix


@routine
def _fill(model: _Means) -> None:
    port, theta, count = model.port, model.port.call.theta, len(model.columns)
    for j in range(count):
        column, deviations, mean = row_of(model.columns, j), row_of(port.values, j), theta[j]
        for i in range(column.size):
            deviations[i] = column[i] - mean
    for j in range(count, theta.size):
        deviations, excesses, variance = row_of(port.values, j - count), row_of(port.values, j), theta[j]
        port.is_impossible |= variance <= 0.0
        for i in range(deviations.size):
            excesses[i] = deviations[i] * deviations[i] - variance


@routine
def _pull_back(model: _Means) -> None:
    port, gradient, count = model.port, model.port.call.gradient, len(model.columns)
    for term in range(port.terms):
        by_observation, total = row_of(port.by_observation, term), 0.0
        for i in range(by_observation.size):
            total += by_observation[i]
        for j in range(gradient.size):
            gradient[j] -= total * port.by_moment[term, j]
        for j in range(count, gradient.size):
            deviations = row_of(port.values, j - count)
            gradient[j - count] -= 2.0 * port.by_moment[term, j] * dot(by_observation, deviations)


class MeanSource(Source):
    """The parameters are the means of the rows of ``columns``, followed by their variances if wanted."""

    has_gradient = is_smooth = has_one_root = is_defined_everywhere = True

    def __init__(self, columns: Array, variances: bool) -> None:
        self.columns = columns
        self.rows, self.moments = columns.shape[1], len(columns) * (2 if variances else 1)

    def bind(self, port: Port, guard: Guard) -> tuple[Routine, Routine]:
        model = _Means(port=port, columns=self.columns)
        return _fill(model), _pull_back(model)

    def identity(self) -> Iterable[Any]:
        return ["means", self.moments, self.columns]
