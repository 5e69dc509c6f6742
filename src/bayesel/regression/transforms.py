"""The functions that formulas may call: formulaic's, made safe for incomplete rows, counts and clusters."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.transforms import TRANSFORMS, C, hashed, stateful_transform

from bayesel.arguments import Array
from bayesel.likelihood.dual import MAX_MOMENTS
from bayesel.limits import in_units, require_memory
from bayesel.posterior.rows import Mask

_RESCALINGS, _SPLINES = ("center", "scale", "standardize", "poly"), ("bs", "cc", "cr", "cs")
_MOST_REPEATED_ROWS = 2_000_000  # A systematic sample of this size fixes a mean or knot well enough.


def map_columns(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to what a transform returned, keeping the names that formulaic gives its columns."""
    if isinstance(value, FactorValues):
        return FactorValues(map_columns(function, value.__wrapped__), metadata=value.__formulaic_metadata__)
    if isinstance(value, dict):
        return {
            key: map_columns(function, part) for key, part in value.items() if not str(key).startswith("__")
        }
    return function(value)


@stateful_transform
def _factor(data: Any, contrasts: Any = None, *, levels: Any = None, _state: Any, **options: Any) -> Any:
    """Stand in for ``C``, which would turn values outside ``levels`` into the reference level."""
    # Either may have been computed from the table, as in Treatment(g.mode()[0]).
    contrasts, levels = _state.setdefault("coding", (contrasts, None if levels is None else list(levels)))
    if levels is not None:
        values = pd.Series(data)
        if stray := values[values.notna() & ~values.isin(levels)].tolist():
            raise ValueError(f"{stray[0]!r} is not among its levels")
        data = pd.Series(pd.Categorical(values, categories=levels, ordered=True))
    return C(data, contrasts, **options)


def _hashed(data: Any, levels: int, contrasts: Any = None, *, spans_intercept: bool = False) -> Any:
    """Stand in for ``hashed``, which takes a ``hash_func`` and ignores it."""
    return hashed(data, levels, contrasts, spans_intercept=spans_intercept)


def _exp10(x: Any) -> Any:
    """Stand in for formulaic's, which gives the tenth power of x."""
    return np.power(10.0, x)


FUNCTIONS: dict[str, Any] = TRANSFORMS | {
    "C": _factor,
    "hashed": _hashed,
    "exp10": _exp10,
    "sqrt": np.sqrt,
    "log1p": np.log1p,
}


@dataclass(frozen=True)
class Sample:
    """The part that each row of a table plays in transforms."""

    usable: Mask
    counts: Array | None = None
    clusters: pd.Series | None = None


@dataclass(frozen=True)
class Lag:
    """One call of ``lag``."""

    given: Any
    result: Any


@dataclass
class Transforms:
    """The functions for one evaluation of a term, on the whole table, so that ``lag`` sees every row.

    A transform such as ``center`` learns from the usable rows alone, each as often as it counts. The k-th
    call of any such transform keeps what it learns in ``states[k]``, and reuses what it finds there.
    """

    sample: Sample
    states: list[dict[Any, Any]]
    known_lags: list[Any] | None = None  # the results for ``lag`` to return, on rows without their past
    lags: list[Lag] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._calls = itertools.count()

    @property
    def lagged_out(self) -> Any:
        """The rows for which a lag is missing."""
        gaps = [np.asarray(pd.isna(part)) for lag in self.lags for part in parts_of(lag.result)]
        return np.any([gap.reshape(len(gap), -1).any(axis=1) for gap in gaps], axis=0)

    def named(self, name: str) -> Any:
        """Return the function or module that formulas know by this name."""
        if name in _RESCALINGS or name in _SPLINES:
            return self.with_state(stateful_transform(partial(self._on_complete_rows, name)))
        return self._lag if name == "lag" else self.with_state(FUNCTIONS[name])

    def with_state(self, function: Any) -> Any:
        """Return a stateful transform with a state for each call, and anything else as it is."""
        if getattr(function, "__is_stateful_transform__", None) is not True:
            return function

        def called(*arguments: Any, **options: Any) -> Any:
            if (call := next(self._calls)) == len(self.states):
                self.states.append({})
            return function(*arguments, _state=self.states[call], **options)

        return called

    def _lag(self, values: Any, offset: int = 1) -> Any:
        if isinstance(values, np.ndarray):
            values = np.asarray(values, dtype=float)
        if self.known_lags is not None:
            result = self.known_lags[len(self.lags)]
        else:
            rows, clusters = pd.Series(np.arange(len(self.sample.usable))), self.sample.clusters
            groups = (
                rows if clusters is None else rows.groupby(clusters.reset_index(drop=True), observed=True)
            )
            earlier = groups.shift(offset).fillna(-1).to_numpy(np.int64)
            result = map_columns(lambda part: _taken(part, earlier), values)
        self.lags.append(Lag(values, result))
        return result

    def _on_complete_rows(self, name: str, data: Any, *arguments: Any, _state: Any, **options: Any) -> Any:
        transform: Any = TRANSFORMS[name]
        x = np.where(np.asarray(pd.isna(data)), np.nan, np.asarray(data, dtype=float))
        _require_room(len(x), [*arguments[:1], options.get("df"), options.get("degree")])
        finite: Any = np.isfinite(x).reshape(len(x), -1).all(axis=1)
        if not _state:
            if name in _RESCALINGS and x.ndim == 1 and any(map(np.ndim, [*arguments, *options.values()])):
                raise ValueError(f"{name} takes one column, and then single numbers")
            transform(x[self._repeated(finite & self.sample.usable)], *arguments, _state=_state, **options)
            if name == "bs" and (np.diff(_state["knots"]) < 0).any():
                raise ValueError("the knots must be in increasing order, and within the range of the values")
        # A spline refuses values beyond the range that it learnt, even in rows that are dropped.
        rows = finite & self.sample.usable if name in _SPLINES else finite
        result = transform(x[rows], *arguments, _state=_state, **options)
        return map_columns(lambda part: _scattered(part, rows), result)

    def _repeated(self, rows: Mask) -> Any:
        if self.sample.counts is None:
            return rows
        ends = np.cumsum(np.where(rows, self.sample.counts, 0.0))
        size = int(min(ends[-1], max(_MOST_REPEATED_ROWS, len(rows))))
        return np.searchsorted(ends, (np.arange(size) + 0.5) * (ends[-1] / size))


def parts_of(value: Any) -> list[Any]:
    parts: list[Any] = []
    map_columns(parts.append, value)
    return parts


def _taken(values: Any, rows: Any) -> Any:
    """Return these rows of an array or series, with a missing value for each row that is -1."""
    if isinstance(values, np.ndarray):
        return pd.api.extensions.take(values, rows, allow_fill=True)
    if not isinstance(values, pd.Series):
        raise TypeError(f"lag takes a column, not {type(values).__name__}")
    return values.reset_index(drop=True).reindex(rows).reset_index(drop=True)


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
