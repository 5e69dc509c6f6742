"""The state of one dual problem: its rows, its workspace and its results."""

import math
import sys
from typing import Any

import numpy as np

from bayesel.compiled.blocks import BLOCK
from bayesel.compiled.jit import inlined
from bayesel.compiled.routine import Routine
from bayesel.compiled.struct import Matrix, Struct, Vector, segment

# Outcomes. UNDEFINED means that the matrix holds a NaN or an infinity, and BELOW_FLOOR that
# the log ratio was shown to be too small to matter.
SOLVED, OUTSIDE_HULL, NOT_CONVERGED, UNDEFINED, BELOW_FLOOR = range(5)

# Tasks. Each of the first three includes the one before it.
VALUE, WEIGHTS, COTANGENT, TOTALS, CURVATURE, WHITENING, RELAXED = range(7)

# Each workspace keeps three square matrices, which at this size take 100 MB.
MAX_MOMENTS = 2000


class BoundObjective(Struct):
    """A `DualObjective`, with its routines bound to one `Dual`."""

    add_block: Routine
    finish: Routine
    review: Routine
    extreme_margin: float
    is_self_concordant: bool


class Dual(Struct):
    """Observation i has the moments ``values[:, i] * factors[i]`` and occurs ``counts[i]`` times.

    Empty ``factors`` or ``counts`` stand for ones. Factors let a regression pass its fixed
    instruments and its residuals, and never form their product.
    """

    objective: BoundObjective
    logarithmic: BoundObjective  # stands in for it while `tests_hull` is set
    adjustment: float  # times the totals is an added observation, unless it is zero
    task: int
    tolerance: float  # on the squared Newton decrement
    floor: float = -math.inf
    values: Matrix
    factors: Vector
    counts: Vector
    total_count: float

    status: int
    log_ratio: float
    multiplier: Vector  # the first guess, and then the solution
    totals: Vector  # the sum of the observations
    added_row: Matrix  # as one column
    added_ratio: float  # and its n * w
    # d log_ratio / d moments is the sum of `terms` outer products of these two. After the
    # task WEIGHTS, by_observation[0] holds n * w for one copy of each observation instead.
    by_observation: Matrix
    by_moment: Matrix
    terms: int

    # Newton's method works on `basis @ moments` once the moments prove ill conditioned.
    rebased: bool
    rank: int
    basis: Matrix
    column_sizes: Vector
    tests_hull: bool
    upper_bound: float  # on the log ratio, from the present point
    is_accurate: bool  # whether a small decrement would settle the log ratio
    point: Vector
    step: Vector
    spare: Vector
    lower: Matrix
    typical_lower: Matrix  # the same at a typical point, or empty

    # What a sweep finds at `point`. An observation's margin is its product with `point`.
    sweep_rows: Routine  # over the observations from first_row up to last_row
    first_row: int = 0
    last_row: int = sys.maxsize
    wants_curvature: bool
    objective_value: float
    slope: Vector
    curvature: Matrix
    negative_margins: int
    positive_margins: int
    extreme_margins: int
    infeasible_margins: int

    ones: Vector
    margins: Vector
    block_factors: Vector
    block_counts: Vector
    first_derivatives: Vector
    second_derivatives: Vector
    scaled_rows: Matrix
    rebased_rows: Matrix


@inlined
def active_objective(dual: Dual) -> BoundObjective:
    return dual.logarithmic if dual.tests_hull else dual.objective


@inlined
def current_block(dual: Dual) -> tuple[Vector, Vector, Vector]:
    """Return the margins, factors and counts of the block that a sweep has reached."""
    return segment(dual.margins, 0, 0, dual.block_counts.size), dual.block_factors, dual.block_counts


def aligned_empty(rows: int, length: int) -> Matrix:
    """Return an empty matrix that starts on a cache line, where vector loads are twice as fast."""
    memory = np.empty(rows * length + 7)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + rows * length].reshape(rows, length)


def empty_dual(moments: int) -> Dual:
    """Allocate a workspace for this many moments. It has no objective and no rows."""
    if moments > MAX_MOMENTS:
        raise ValueError(
            f"there are {moments:,} moments, and the limit is {MAX_MOMENTS:,}. "
            "The matrix needs a row for each observation and a column for each moment"
        )
    short = ("multiplier", "totals", "column_sizes", "point", "step", "spare", "slope")
    blocks = aligned_empty(8 + moments, BLOCK)
    blocks[0] = 1.0
    small: dict[str, Any] = {name: np.zeros(moments) for name in short}
    small |= {name: np.zeros((moments, moments)) for name in ("basis", "lower", "curvature")}
    return Dual(
        **small,
        added_row=np.zeros((moments, 1)),
        by_moment=np.zeros((2, moments)),
        ones=blocks[0],
        margins=blocks[1],
        first_derivatives=blocks[2],
        second_derivatives=blocks[3],
        scaled_rows=blocks[4:8],
        rebased_rows=blocks[8:],
    )
