"""Moments that are fixed instruments times a residual, which depends on one linear index."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_scaled
from bayesel.compiled.blocks import BLOCK, add_row_products, combine_rows
from bayesel.compiled.routine import Routine, routine, run
from bayesel.compiled.struct import Matrix, Struct, Vector, segment
from bayesel.likelihood.dual import aligned_empty
from bayesel.posterior.callbacks import Callbacks
from bayesel.posterior.likelihood_term import project_moments
from bayesel.posterior.rows import Integers
from bayesel.posterior.shards import shard_ranges, spread
from bayesel.posterior.source import MomentBuffers, Source
from bayesel.regression.residuals import RowBlock, residual_routine

# Larger residuals are about to overflow, and the likelihood there is zero to any precision.
_LARGEST_RESIDUAL = 1e150
# These residuals are defined at any index.
_UNLIMITED = ("gaussian_identity", "binomial_logit", "binomial_probit")


class _Index(Struct):
    buffers: MomentBuffers
    first_row: int
    last_row: int
    design: Matrix
    response: Vector
    offset: Vector
    slopes: Vector
    scratch: Vector
    block: RowBlock
    residual: Routine


@routine
def _fill(model: _Index) -> None:
    buffers, block, invalid = model.buffers, model.block, 0
    for start in range(model.first_row, model.last_row, BLOCK):
        size = min(BLOCK, model.last_row - start)
        index, out = segment(model.scratch, 0, 0, size), segment(buffers.factors, 0, start, size)
        combine_rows(buffers.call.theta, model.design, start, index)
        if model.offset.size:
            add_scaled(1.0, segment(model.offset, 0, start, size), index)
        block.index, block.residuals = index, out
        block.response = segment(model.response, 0, start, size)
        # Unless a gradient is wanted, the slopes go to one block that stays in the cache.
        block.slopes = segment(
            model.slopes, 0, start if buffers.call.wants_gradient else model.first_row, size
        )
        run(model.residual)
        for i in range(size):
            invalid += not abs(out[i]) < _LARGEST_RESIDUAL
    if invalid:
        buffers.is_impossible = True


@routine
def _pull_back(model: _Index) -> None:
    buffers = model.buffers
    for start in range(0, model.response.size, BLOCK):
        size = min(BLOCK, model.response.size - start)
        by_index, slopes = segment(model.scratch, 0, 0, size), segment(model.slopes, 0, start, size)
        for term in range(buffers.terms):
            project_moments(buffers, term, start, by_index)
            by_observation = segment(buffers.by_observation, term, start, size)
            for i in range(size):
                by_index[i] *= by_observation[i] * slopes[i]
            add_row_products(model.design, start, by_index, buffers.call.gradient)


def aligned(matrix: Array) -> Array:
    """Return ``matrix`` itself if it is contiguous and starts on a cache line, or else such a copy."""
    if matrix.flags.c_contiguous and matrix.ctypes.data % 64 == 0:
        return matrix
    copy = aligned_empty(*matrix.shape)
    copy[:] = matrix
    return copy


def residuals_at(residual: str, response: Array, index: Array, quantile: float = 0.5) -> tuple[Array, Array]:
    values, slopes = np.empty((2, len(index)))
    block = RowBlock(response=response, index=index, residuals=values, slopes=slopes, quantile=quantile)
    residual_routine(residual)(block)()
    return values, slopes


@dataclass(eq=False, repr=False)
class IndexSource(Source):
    """Row i has the moments ``instruments[:, i] * residual(response[i], theta @ design[:, i] + offset[i])``.

    ``residual`` names a function in `residuals`. An empty offset is zero.
    """

    residual: str
    design: Array
    instruments: Array = field()
    response: Array
    offset: Array
    quantile: float | None = None
    has_one_root: bool = False
    is_defined_everywhere = True

    def __post_init__(self) -> None:
        shared = self.instruments is self.design
        self.design = aligned(self.design)
        self.instruments = self.design if shared else aligned(self.instruments)
        self.moments, self.rows = self.instruments.shape
        self.has_gradient = self.is_smooth = self.quantile is None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        slopes, shards = aligned_empty(1, self.rows)[0], []
        for first, last in shard_ranges(*self.design.shape):
            block = RowBlock(quantile=self.quantile or 0.5)  # type: ignore[call-arg]
            shards.append(
                _Index(
                    buffers=buffers,
                    first_row=first,
                    last_row=last,
                    design=self.design,
                    response=self.response,
                    offset=self.offset,
                    slopes=slopes,
                    scratch=aligned_empty(1, BLOCK)[0],
                    block=block,
                    residual=residual_routine(self.residual)(block),
                )
            )
        fill = spread([_fill(shard) for shard in shards], callbacks)
        return fill, _pull_back(shards[0]) if self.has_gradient else Routine()

    def on_rows(self, rows: Integers | None) -> "IndexSource":
        if rows is None:
            return self
        design = self.design[:, rows]
        instruments = design if self.instruments is self.design else self.instruments[:, rows]
        offset = self.offset[rows] if self.offset.size else self.offset
        return replace(
            self, design=design, instruments=instruments, response=self.response[rows], offset=offset
        )

    def instrumented(self, dimension: int) -> list[int]:
        if self.instruments is self.design:
            return []
        own = {column.tobytes() for column in self.instruments}
        return [j for j, column in enumerate(self.design) if column.tobytes() not in own]

    @property
    def may_have_limits(self) -> bool:
        # One coefficient alone can be a mean or a rate, whose range shows in the residuals.
        return self.residual not in _UNLIMITED or len(self.design) == 1

    def index_slopes(self, theta: Array) -> tuple[Array, Array] | None:
        index = theta @ self.design + (self.offset if self.offset.size else 0.0)
        return (self.design, self.residuals_at(index)[1]) if self.has_gradient else None

    def jumps(self) -> tuple[Array, Array] | None:
        return None if self.quantile is None else (self.design, self.response)

    def residuals_at(self, index: Array) -> tuple[Array, Array]:
        """Return each row's residual at its index, offset included, and the derivative in the index."""
        return residuals_at(self.residual, self.response, index, self.quantile or 0.5)

    def identity(self) -> Iterable[Any]:
        instruments = None if self.instruments is self.design else self.instruments
        return [self.residual, self.quantile, self.design, instruments, self.response, self.offset]
