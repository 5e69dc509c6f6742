"""Passes over the observations, a block at a time so that each block is read from memory once."""

from bayesel.compiled.algebra import clear, flat, rescale, row_of
from bayesel.compiled.blocks import BLOCK, add_gram, add_row_products, combine_rows
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import routine, run
from bayesel.compiled.struct import Matrix, Vector, segment
from bayesel.likelihood.dual import Dual, active_objective


@kernel
def block_of(dual: Dual, optional: Vector, start: int, size: int) -> Vector:
    """Return a block of the counts or the factors."""
    return segment(optional, 0, start, size) if optional.size else segment(dual.ones, 0, 0, size)


@kernel
def sum_observations(dual: Dual) -> None:
    """Fill ``totals`` and ``added_row``."""
    clear(dual.totals)
    for start in range(0, dual.values.shape[1], BLOCK):
        size = min(BLOCK, dual.values.shape[1] - start)
        weights = segment(dual.margins, 0, 0, size)
        factors, counts = block_of(dual, dual.factors, start, size), block_of(dual, dual.counts, start, size)
        for i in range(size):
            weights[i] = factors[i] * counts[i]
        add_row_products(dual.values, start, weights, dual.totals)
    for j in range(dual.totals.size):
        dual.added_row[j, 0] = dual.totals[j]
    rescale(dual.adjustment, flat(dual.added_row))


@kernel
def project(
    dual: Dual, direction: Vector, values: Matrix, start: int, factors: Vector, out: Vector
) -> tuple[Matrix, int]:
    """Set ``out`` to a block's products with ``direction``, and return the block in the working basis."""
    if dual.rebased:
        for j in range(direction.size):
            combine_rows(row_of(dual.basis, j), values, start, segment(dual.rebased_rows, j, 0, out.size))
        values, start = dual.rebased_rows, 0
    combine_rows(direction, values, start, out)
    if dual.factors.size:
        for i in range(out.size):
            out[i] *= factors[i]
    return values, start


@kernel
def project_all(dual: Dual, direction: Vector, out: Vector) -> None:
    """Set ``out`` to every observation's product with ``direction``."""
    for start in range(0, out.size, BLOCK):
        size = min(BLOCK, out.size - start)
        factors = block_of(dual, dual.factors, start, size)
        project(dual, direction, dual.values, start, factors, segment(out, 0, start, size))


@kernel
def sweep(dual: Dual) -> None:
    """Evaluate the objective and its slope at ``point``, and its curvature if that is wanted."""
    run(dual.sweep_rows)


@routine
def sweep_rows(dual: Dual) -> None:
    dual.objective_value = 0.0
    dual.negative_margins = dual.positive_margins = dual.extreme_margins = dual.infeasible_margins = 0
    clear(dual.slope)
    if dual.wants_curvature:
        clear(flat(dual.curvature))
    last = min(dual.last_row, dual.values.shape[1])
    for start in range(dual.first_row, last, BLOCK):
        size = min(BLOCK, last - start)
        factors, counts = block_of(dual, dual.factors, start, size), block_of(dual, dual.counts, start, size)
        _sweep_block(dual, dual.values, start, factors, counts)
    if dual.adjustment and last == dual.values.shape[1]:
        one = segment(dual.ones, 0, 0, 1)
        _sweep_block(dual, dual.added_row, 0, one, one)


@kernel
def _count_margins(dual: Dual, margins: Vector) -> None:
    extreme = active_objective(dual).extreme_margin
    negatives = positives = extremes = 0
    for i in range(margins.size):
        negatives += margins[i] < 0.0
        positives += margins[i] > 0.0
        extremes += margins[i] > extreme
    dual.negative_margins += negatives
    dual.positive_margins += positives
    dual.extreme_margins += extremes


@kernel
def _sweep_block(dual: Dual, values: Matrix, start: int, factors: Vector, counts: Vector) -> None:
    size = counts.size
    margins = segment(dual.margins, 0, 0, size)
    values, start = project(dual, dual.point, values, start, factors, margins)
    _count_margins(dual, margins)
    dual.block_factors, dual.block_counts = factors, counts
    run(active_objective(dual).add_block)
    add_row_products(values, start, segment(dual.first_derivatives, 0, 0, size), dual.slope)
    if dual.wants_curvature:
        add_gram(
            values, start, segment(dual.second_derivatives, 0, 0, size), dual.scaled_rows, dual.curvature
        )
