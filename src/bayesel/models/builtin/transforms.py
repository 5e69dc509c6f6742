"""The functions that formulas may call: formulaic's, made safe for incomplete rows and counts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.transforms import TRANSFORMS, C, stateful_transform
from numpy.typing import NDArray

from bayesel.arguments import Array
from bayesel.likelihood.dual import MAX_MOMENTS
from bayesel.limits import in_units, require_memory

Mask = NDArray[np.bool_]

_RESCALINGS, _SPLINES = ("center", "scale", "standardize", "poly"), ("bs", "cc", "cr", "cs")
_MOST_REPEATED_ROWS = 2_000_000


def map_columns(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to what a transform returned, keeping the names that formulaic gives its columns."""
    if isinstance(value, FactorValues):
        return FactorValues(map_columns(function, value.__wrapped__), metadata=value.__formulaic_metadata__)
    if isinstance(value, dict):
        return {
            key: map_columns(function, part) for key, part in value.items() if not str(key).startswith("__")
        }
    return function(value)


def _factor(data: Any, contrasts: Any = None, *, levels: Any = None, **options: Any) -> Any:
    """Stand in for ``C``, which would turn values outside ``levels`` into the reference level."""
    if levels is not None:
        values, levels = pd.Series(data), list(levels)
        if stray := values[values.notna() & ~values.isin(levels)].tolist():
            raise ValueError(f"{stray[0]!r} is not among its levels")
        data = pd.Series(pd.Categorical(values, categories=levels))
    return C(data, contrasts, **options)


_FIXED = TRANSFORMS | {"C": _factor, "sqrt": np.sqrt, "log1p": np.log1p}


class Transforms:
    """Formulas are evaluated on the whole table, so that ``lag`` sees every row in its place.

    Transforms with a state, such as ``center``, learn it from the ``usable`` rows alone, each as
    often as it counts. ``lagged_out`` gathers the rows for which a lag is missing.
    """

    def __init__(self, usable: Mask, counts: Array | None = None) -> None:
        self.usable, self.counts = usable, counts
        self.lagged_out = np.zeros(len(usable), bool)

    def named(self, name: str) -> Any:
        """Return the function or module that formulas know by this name, or None."""
        if name in _RESCALINGS or name in _SPLINES:
            return self._on_complete_rows(name)
        return self._lag if name == "lag" else _FIXED.get(name)

    def _lag(self, *arguments: Any, **options: Any) -> Any:
        shifted = TRANSFORMS["lag"](*arguments, **options)  # type: ignore[operator]
        self.lagged_out |= np.asarray(pd.isna(shifted)).reshape(len(shifted), -1).any(axis=1)
        return shifted

    def _on_complete_rows(self, name: str) -> Callable[..., Any]:
        transform: Any = TRANSFORMS[name]

        @stateful_transform
        def guarded(data: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
            x = np.asarray(data, dtype=float)
            _require_room(len(x), [*arguments[:1], options.get("df"), options.get("degree")])
            finite = np.isfinite(x).reshape(len(x), -1).all(axis=1)
            if not _state:
                transform(x[self._repeated(finite & self.usable)], *arguments, _state=_state, **options)
            # A spline refuses values beyond the range that it learnt, even in rows that are dropped.
            rows = finite & self.usable if name in _SPLINES else finite
            result = transform(x[rows], *arguments, _state=_state, **options)
            return map_columns(lambda part: _scattered(part, rows), result)

        return guarded

    def _repeated(self, rows: Mask) -> Any:
        if self.counts is None:
            return rows
        ends = np.cumsum(np.where(rows, self.counts, 0.0))
        size = int(min(ends[-1], max(_MOST_REPEATED_ROWS, len(rows))))
        return np.searchsorted(ends, (np.arange(size) + 0.5) * (ends[-1] / size))


def _require_room(rows: int, widths: list[Any]) -> None:
    """Refuse a spline or polynomial that is too wide, before it is built."""
    columns = max((width for width in widths if isinstance(width, int)), default=1)
    size = 8 * rows * columns
    if columns > MAX_MOMENTS:
        raise ValueError(f"{columns:,} columns would take {in_units(size)}, and the limit is {MAX_MOMENTS:,}")
    require_memory(size, f"{columns:,} columns of {rows:,} rows")


def _scattered(values: Any, rows: Mask) -> Array:
    whole = np.full((len(rows), *np.shape(values)[1:]), np.nan)
    whole[rows] = values
    return whole
