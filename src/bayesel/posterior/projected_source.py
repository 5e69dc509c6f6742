"""Fixed linear combinations of another source's moments, as when controls are partialled out."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.algebra import row_of, transposed_product
from bayesel.compiled.blocks import combine_rows
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Matrix, Struct
from bayesel.likelihood.dual import aligned_empty
from bayesel.posterior.callbacks import Callbacks, attempt
from bayesel.posterior.source import MomentBuffers, Source


class _Projection(Struct):
    matrix: Matrix
    outer: MomentBuffers
    inner: MomentBuffers
    fill: Routine
    pull_back: Routine


@routine
def _fill(projection: _Projection) -> None:
    outer, inner = projection.outer, projection.inner
    inner.is_impossible = False
    if attempt(projection.fill, inner.call):
        for j in range(len(projection.matrix)):
            combine_rows(row_of(projection.matrix, j), inner.values, 0, row_of(outer.values, j))
    outer.is_impossible = inner.is_impossible


@routine
def _pull_back(projection: _Projection) -> None:
    outer, inner = projection.outer, projection.inner
    inner.terms = outer.terms
    for term in range(outer.terms):
        transposed_product(projection.matrix, row_of(outer.by_moment, term), row_of(inner.by_moment, term))
    attempt(projection.pull_back, inner.call)


class ProjectedSource(Source):
    """Each row's moments are ``matrix`` times those of ``source``."""

    def __init__(self, source: Source, matrix: Array) -> None:
        self.source, self.matrix = source, np.ascontiguousarray(matrix)
        self.rows, self.moments, self.has_gradient = source.rows, len(matrix), source.has_gradient
        if source.instruments is not None:
            self.instruments = np.matmul(
                matrix, source.instruments, out=aligned_empty(len(matrix), self.rows)
            )

    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        if self.instruments is not None:
            return self.source.bind(buffers, callbacks)
        inner = MomentBuffers(
            call=buffers.call,
            values=aligned_empty(self.source.moments, self.rows),
            factors=buffers.factors,
            by_observation=buffers.by_observation,
            by_moment=np.zeros((2, self.source.moments)),
        )
        fill, pull_back = self.source.bind(inner, callbacks)
        projection = _Projection(
            matrix=self.matrix, outer=buffers, inner=inner, fill=fill, pull_back=pull_back
        )
        return _fill(projection), _pull_back(projection) if pull_back.code else Routine()

    def identity(self) -> Iterable[Any]:
        return [self.matrix, *self.source.identity()]
