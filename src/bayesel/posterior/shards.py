"""Splits the rows of a very large problem, so that threads with no chain of their own can help.

The split depends on the problem's size alone, and the parts are summed in order, so results do not
depend on the number of threads.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from bayesel import costs
from bayesel.compiled.blocks import BLOCK
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Struct
from bayesel.likelihood.dual import Dual
from bayesel.likelihood.record import DualObjective
from bayesel.likelihood.solve import new_dual
from bayesel.likelihood.sweep import sweep_rows
from bayesel.posterior.callbacks import Call, Callbacks, attempt

_SHARED = ("adjustment", "values", "factors", "counts", "total_count", "added_row", "point", "basis")
_SETTINGS = ("tests_hull", "rebased", "wants_curvature")
_SUMS = ("objective_value", "negative_margins", "positive_margins", "extreme_margins", "infeasible_margins")


def shard_ranges(variables: int, rows: int) -> list[tuple[int, int]]:
    """Return the first and past-the-last row of each shard. Their number is a power of two."""
    fewest_rows = costs.BLOCKS_IN_A_SHARD * max(variables, BLOCK)
    wanted = min(variables * rows // costs.ENTRIES_IN_A_SHARD, rows // fewest_rows, costs.MOST_SHARDS)
    count, blocks = 1 << max(wanted.bit_length() - 1, 0), -(-rows // BLOCK)
    return list(pairwise(min(blocks * k // count * BLOCK, rows) for k in range(count + 1)))


class _Spread(Struct):
    call: Call
    work: Routine


@routine
def _attempt_spread(spread: _Spread) -> None:
    attempt(spread.work, spread.call)


def spread(parts: Sequence[Routine], callbacks: Callbacks) -> Routine:
    """Return a routine that runs all the parts, on the threads that ``callbacks`` may use."""
    return parts[0] if len(parts) == 1 else _guarded(lambda: callbacks.row_threads.run(parts), callbacks)


def _guarded(work: Callable[[], None], callbacks: Callbacks) -> Routine:
    # Ctrl-C can land in any Python code, and must not pass for a finished sum.
    return _attempt_spread(_Spread(call=callbacks.call, work=callbacks.wrap_own(work)))


def sharded_sweep(dual: Dual, objective: DualObjective, callbacks: Callbacks) -> tuple[Routine, list[Dual]]:
    """Return a stand-in for `sweep_rows`, which the caller must keep alive, and its shards."""
    ranges = shard_ranges(*dual.values.shape)
    if len(ranges) == 1:
        return sweep_rows(dual), []
    shards = [new_dual(dual.point.size, objective) for _ in ranges]
    for shard, (first, last) in zip(shards, ranges, strict=True):
        shard.first_row, shard.last_row = first, last
        for name in _SHARED:
            setattr(shard, name, getattr(dual, name))
    sweeps = [sweep_rows(shard) for shard in shards]

    def sweep() -> None:
        for name in _SETTINGS:
            if getattr(shards[0], name) != (setting := getattr(dual, name)):
                for shard in shards:
                    setattr(shard, name, setting)
        callbacks.row_threads.run(sweeps)
        for name in _SUMS:
            setattr(dual, name, sum(getattr(shard, name) for shard in shards))
        for name in ("slope", "curvature") if dual.wants_curvature else ("slope",):
            np.add.reduce([getattr(shard, name) for shard in shards], out=getattr(dual, name))

    return _guarded(sweep, callbacks), shards
