"""Calls a function of one row on each row, in Python."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import numpy as np
from numba.extending import is_jitted

from bayesel import costs
from bayesel.arguments import Array
from bayesel.functions.per_row.data import each_row
from bayesel.functions.per_row.layout import compiled_rows


def on_rows(function: Callable[..., Any], theta: Array, data: Any, label: str) -> Array:
    """Return what ``function`` gives for each row of ``data``, stacked."""
    # All rows see one array, so a function that changed it would change the rows that follow.
    theta.setflags(write=False)
    rows, blocks = iter(compiled_rows(data) if is_jitted(function) else each_row(data)), []
    while results := [function(theta, row) for row in islice(rows, costs.ROWS_AT_ONCE)]:
        try:
            blocks.append(np.array(results))
            if blocks[-1].shape[1:] != blocks[0].shape[1:]:
                raise ValueError
        except ValueError:
            first = blocks[0][0] if blocks else results[0]
            done = sum(len(block) for block in blocks if block.shape[1:] == blocks[0].shape[1:])
            raise ValueError(_uneven_message(label, first, enumerate(results, done))) from None
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def _uneven_message(label: str, first: Any, results: Iterable[tuple[int, Any]]) -> str:
    try:
        row, result = next(((i, r) for i, r in results if np.shape(r) != np.shape(first)), (0, first))
    except ValueError:
        return f"{label} returned a mixture of numbers and arrays for a row. Join them with np.hstack"
    return (
        f"{label} must return the same shape for every row, but returned {np.shape(first)} for row 0 "
        f"and {np.shape(result)} for row {row}"
    )
