"""A column of the fitted table as something to vary: its levels, or the small steps that give its slope."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesel.arguments import Array, finite_array, suggestion
from bayesel.regression.design import evaluate, in_order
from bayesel.regression.expressions import Expression
from bayesel.regression.prediction import PredictionSpec
from bayesel.regression.table import Table, floats
from bayesel.regression.transforms import Sample, parts_of

# A step is this share of the column's spread or, as a logarithm needs, of a value that is nearer to zero.
_STEP = 1e-4
_NEAREST_TO_ZERO = 1e-6  # of the spread; a shorter step would be lost to rounding
# The search for a jump halves each of so many brackets, in so many rows, until only a jump can still show.
_BRACKETS, _ROWS, _HALVINGS = 32, 32, 30
_LEAST_JUMP = 1e-3  # of the term's range
_SAME_SLOPE = 0.01  # between two lengths of step


def predictor_names(prediction: PredictionSpec) -> list[str]:
    """Return the columns that the formula's terms are made of."""
    return list(dict.fromkeys(name for term in prediction.spec.expressions for name in term.columns))


class Predictor:
    """One column of ``used``, which holds the rows that were fitted."""

    def __init__(self, name: Any, prediction: PredictionSpec, used: pd.DataFrame) -> None:
        self.name, self._prediction, self._used = name, prediction, used
        self._terms = [term for term in prediction.states if name in term.columns]
        self._check()
        self._column = used[name]

    def _check(self) -> None:
        name, prediction = self.name, self._prediction
        for row_check in prediction.row_checks:
            row_check.require_repeatable()
        if not isinstance(name, str):
            raise TypeError(f"a predictor is given by its column's name, not as {name!r}")
        if any(term not in (*prediction.spec.expressions, prediction.offset) for term in self._terms):
            raise ValueError(f"the effects of {name!r} were absorbed, so they have no posterior")
        if name not in (names := predictor_names(prediction)):
            hint = suggestion(name, names) if names else "It has none."
            raise ValueError(f"{name!r} is not a column among the formula's predictors. {hint}")
        if any("lag" in term.functions for term in self._terms):
            raise ValueError(
                f"{name!r} enters through lag, so its effect is spread over several rows. "
                "Add up the coefficients that you mean with derive"
            )

    @property
    def _is_numeric(self) -> bool:
        return self._column.dtype != bool and isinstance(Table(self._used).widened(self.name), np.ndarray)

    @property
    def _factor(self) -> Expression | None:
        """The term that has a level for each of the column's values."""
        distinct = set(self._column.dropna().unique().tolist())
        levels = self._prediction.spec.levels
        own = (term for term in self._terms if term in levels and term.columns == (self.name,))
        return next((term for term in own if set(levels[term].tolist()) == distinct), None)

    @property
    def is_binary(self) -> bool:
        return set(self._column.dropna().unique().tolist()) == {0, 1}

    @property
    def levels(self) -> list[Any]:
        """The levels in the formula's order, or none if the column is a measurement."""
        if factor := self._factor:
            return self._prediction.spec.levels[factor].tolist()
        if self._is_numeric and not self.is_binary:
            return []
        return in_order(self._column.dropna().unique()).tolist()

    @property
    def reference(self) -> Any:
        """The level that the formula names with ``Treatment``, or else the first."""
        states = self._prediction.states[factor] if (factor := self._factor) else []
        named = [getattr(state["coding"][0], "base", None) for state in states if "coding" in state]
        return next(level for level in (*named, *self.levels) if level in self.levels)

    def checked_levels(self, levels: Any) -> list[Any]:
        """Return the levels that a user asks to compare, which are any numbers for a measurement."""
        known = self.levels
        if levels is None:
            if not known:
                raise ValueError(
                    f"{self.name!r} is a measurement, and has no levels. Name the values to compare, as in "
                    "levels=[1, 2], or take its average slope with effects"
                )
            return known
        if isinstance(levels, str) or np.ndim(levels) != 1:
            raise TypeError(f"levels must be a list of values of {self.name!r}, not {levels!r}")
        levels = pd.Series(levels, dtype=object).tolist()
        if not known:
            finite_array("levels", levels)
        for level in levels if known else []:
            if level not in known:
                raise ValueError(f"{level!r} is not a level of {self.name!r}. {suggestion(level, known)}")
        if len(levels) < 2 or len(set(levels)) < len(levels):
            raise ValueError(f"levels must hold two or more different values, not {levels!r}")
        return levels

    def filled(self, level: Any, length: int) -> Any:
        """Return a column that holds one level. It keeps its type, which the formula's code can see."""
        if self._is_numeric and not self._factor:
            return np.full(length, float(level))
        example = (self._column == level).to_numpy(bool, na_value=False).argmax()
        return self._column.array.take(np.full(length, example))

    def steps(self, values: Array, length: float = _STEP) -> tuple[Array, Array]:
        """Return values a little below and above these. They stay in range, since a spline ends there."""
        fitted = floats(self._column)
        spread = fitted.std() or 1.0
        step = length * np.clip(np.abs(values), _NEAREST_TO_ZERO * spread, spread)
        lowest, highest = np.fmin(fitted.min(), values), np.fmax(fitted.max(), values)
        return np.maximum(values - step, lowest), np.minimum(values + step, highest)

    def require_slope(self) -> None:
        """Refuse a measurement in which some term is not differentiable."""
        values = floats(self._column)
        remedy = f"Compare two of its values instead, as in contrasts({self.name!r}, levels=[1, 2])"
        if not np.isfinite(values).all():
            raise ValueError(f"{self.name!r} is missing in some fitted rows, where it has no slope. {remedy}")
        if not np.ptp(values):
            raise ValueError(f"{self.name!r} is the same in every fitted row, so it has no slope")
        for term in self._terms:
            if term.is_code and (term in self._prediction.spec.levels or self._jumps(term, values)):
                raise ValueError(f"{term.text} jumps as {self.name!r} changes, so it has no slope. {remedy}")
            if term.is_code and self._is_vertical(term, values):
                raise ValueError(f"the slope of {term.text} is infinite in some rows. {remedy}")

    def _jumps(self, term: Expression, values: Array) -> bool:
        edges = np.quantile(np.unique(values), np.linspace(0, 1, _BRACKETS + 1))
        rows = self._used.iloc[np.random.default_rng(0).integers(len(values), size=_ROWS).repeat(_BRACKETS)]
        ends = np.tile([edges[:-1], edges[1:]], _ROWS)
        at_ends = np.array([self._evaluated(term, rows, end) for end in ends])
        ranges = np.ptp(at_ends, axis=(0, 1))
        scales, places = np.where(ranges > 0, ranges, np.inf), np.arange(len(rows))
        for _ in range(_HALVINGS):
            middle = ends.mean(axis=0)
            at_middle = self._evaluated(term, rows, middle)
            calmer_end = (np.abs(at_ends - at_middle) / scales).max(axis=2).argmin(axis=0)
            ends[calmer_end, places], at_ends[calmer_end, places] = middle, at_middle
        return bool((np.abs(at_ends[1] - at_ends[0]) > _LEAST_JUMP * scales).any())

    def _is_vertical(self, term: Expression, values: Array) -> bool:
        """Say whether the term's mean slope depends on the step, as that of a square root does at zero."""
        slopes = []
        for lower, upper in (self.steps(values), self.steps(values, 10 * _STEP)):
            rises = self._evaluated(term, self._used, upper) - self._evaluated(term, self._used, lower)
            slopes.append((np.abs(rises).sum(axis=1) / (upper - lower)).mean())
        return bool(abs(slopes[0] - slopes[1]) > _SAME_SLOPE * max(slopes))

    def _evaluated(self, term: Expression, rows: pd.DataFrame, values: Array) -> Array:
        """Return a term as (row, column), with the predictor at these values and zero where undefined."""
        table = Table(with_column(rows, self.name, values))
        states = {term: copy.deepcopy(self._prediction.states[term])}
        value = evaluate([term], table, Sample(np.ones(len(rows), bool)), states)[0][term]
        return np.nan_to_num(np.column_stack(parts_of(value)), posinf=0.0, neginf=0.0)


def with_column(frame: pd.DataFrame, name: str, values: Sequence[Any] | Array) -> pd.DataFrame:
    changed = frame.copy(deep=False)
    changed[name] = values
    return changed
