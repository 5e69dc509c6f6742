"""From the terms of a formula and a table to design matrices.

Factors are evaluated here, so that one mask drops incomplete rows and sizes are known before any
matrix is built. Formulaic codes the factors and names the columns.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from bayesel.arguments import Array
from bayesel.likelihood.dual import MAX_MOMENTS, aligned_empty
from bayesel.limits import in_units, require_memory
from bayesel.posterior.rows import Integers, Mask
from bayesel.regression.expressions import Expression
from bayesel.regression.parsing import Terms, expressions_in
from bayesel.regression.table import Table, present
from bayesel.regression.transforms import Sample, Transforms, map_columns, parts_of

_CHUNK_ENTRIES = 2**19  # 4 MB, beside which a call of formulaic costs little

Values = dict[Expression, Any]  # on all the table's rows
States = dict[Expression, list[Any]]  # what each expression's transforms learnt
Gaps = list[tuple[str, Mask]]  # what has missing values, and in which rows


def labels_in(value: Any) -> pd.Series | None:
    """Return an evaluated factor's labels, or None if it is numeric."""
    first = parts_of(value)[0]
    return first if isinstance(first, pd.Series) else None


def numeric(what: str, value: Any) -> Array:
    """Return an evaluated expression that must be one column of numbers."""
    value = getattr(value, "__wrapped__", value)
    if not isinstance(value, np.ndarray) or value.ndim != 1:
        raise ValueError(f"{what} must be one column of numbers")
    return value


def column_gaps(expressions: Iterable[Expression], table: Table) -> Gaps:
    """Return the missing rows of each column that has some."""
    names = dict.fromkeys(name for expression in expressions for name in expression.needed_columns)
    return [(name, ~found) for name in names if not (found := present(table.widened(name))).all()]


def without(rows: Mask, gaps: Gaps) -> Mask:
    for _, missing in gaps:
        rows = rows & ~missing
    return rows


def evaluate(
    expressions: Iterable[Expression], table: Table, sample: Sample, states: States
) -> tuple[Values, Gaps]:
    """Return each expression's values, and the usable rows in which it came out missing or infinite."""
    values, gaps = {}, []
    for expression in expressions:
        transforms = Transforms(sample, states.setdefault(expression, []))
        value = values[expression] = expression.evaluate(table, transforms)
        if expression.is_code:
            found = np.all([present(part) for part in parts_of(value)], axis=0) & ~transforms.lagged_out
            if (sample.usable & ~found).any():
                gaps.append((expression.text, sample.usable & ~found))
    return values, gaps


@dataclass(frozen=True)
class Column:
    """A column of a design: its name, and the factors of its term."""

    name: str
    factors: tuple[str, ...]


@dataclass(frozen=True)
class DesignSpec:
    """What was learnt from a table about one side of a formula, from which its matrix is built."""

    terms: Terms
    expressions: tuple[Expression, ...]
    levels: dict[Expression, pd.Index]
    most_columns: int

    @staticmethod
    def learn(terms: Terms, values: Values, rows: Integers) -> "DesignSpec":
        """Find the levels that occur in these rows, and refuse a design that is too large."""
        expressions = expressions_in(terms)
        factors = {e: labels for e in expressions if (labels := labels_in(values[e])) is not None}
        found = {e: labels.iloc[rows].unique() for e, labels in factors.items()}
        widths: dict[Any, int] = {
            e: sum(math.prod(part.shape[1:]) for part in parts_of(values[e])) for e in expressions
        }
        widths |= {e: len(levels) for e, levels in found.items()}
        full = [math.prod(widths.get(factor, 1) for factor in term) for term in terms]
        reduced = [math.prod(widths.get(factor, 1) - (factor in found) for factor in term) for term in terms]
        widest = max(found, key=widths.__getitem__, default=None)
        advice = "glm and iv can absorb a factor's effects, as in 'y ~ x | firm'"
        cause = f" The factor {widest.text!r} has {widths[widest]:,} levels. {advice}." if widest else ""
        require_room(max(sum(reduced), *full), len(rows), cause)
        levels = {e: in_order(distinct) for e, distinct in found.items()}
        for expression, distinct in levels.items():
            if len(set(map(str, distinct))) < len(distinct):
                raise ValueError(
                    f"the factor {expression.text!r} has levels that are written alike, such as a number and "
                    "the same as text. Convert the column to one type"
                )
        return DesignSpec(terms, tuple(expressions), levels, sum(full))

    def levels_only_in(self, values: Values, rows: Mask) -> dict[Expression, list[Any]]:
        """Return each factor's labels in these rows of the table that are not among its levels."""
        found = {e: parts_of(values[e])[0][rows].drop_duplicates() for e in self.levels}
        return {e: labels[~labels.isin(self.levels[e])].tolist() for e, labels in found.items()}

    def refuse_single_levels(self) -> None:
        for expression, levels in self.levels.items():
            if len(levels) == 1:
                raise ValueError(
                    f"the factor {expression.text!r} has only the level {levels.tolist()[0]!r} "
                    "in the rows that are used"
                )

    def matrix(self, values: Values, rows: Integers) -> tuple[Array, list[Column]]:
        """Return the design on these rows, with a row for each column, and what the columns are."""
        start = 0
        for _, block, columns in self.blocks(values, rows):
            if not start:
                require_room(len(columns), len(rows))
                design = aligned_empty(len(columns), len(rows))
            design[:, start : start + len(block)] = block.T
            start += len(block)
        return design, columns

    def blocks(self, values: Values, rows: Integers) -> Iterator[tuple[Integers, Array, list[Column]]]:
        """Yield the design a few rows at a time, since formulaic makes several copies of what it builds."""
        terms = [
            Term(Factor(f, eval_method="literal") if isinstance(f, str) else Factor(f.text) for f in term)
            for term in self.terms
        ]
        spec = ModelSpec(SimpleFormula(terms), output="numpy", na_action="ignore")  # type: ignore[arg-type]
        step = max(_CHUNK_ENTRIES // self.most_columns, 4 * self.most_columns)
        for start in range(0, len(rows), step):
            chunk = rows[start : start + step]
            context = {e.text: self._on_rows(e, values[e], chunk) for e in self.expressions}
            try:
                block = spec.get_model_matrix(pd.DataFrame(index=range(len(chunk))), context=context)
            except (FormulaicError, ValueError, IndexError) as error:
                raise ValueError(f"cannot build the formula's columns: {error}") from error
            yield chunk, block.__wrapped__, _columns(block.model_spec)

    def _on_rows(self, expression: Expression, value: Any, rows: Integers) -> Any:
        text = expression.text
        if expression in self.levels:
            return map_columns(
                lambda part: _coded(text, pd.Series(part).iloc[rows], self.levels[expression]), value
            )
        if labels_in(value) is not None:
            raise ValueError(
                f"{text!r} held numbers when the model was built, but now holds text or categories"
            )
        return map_columns(lambda part: part[rows], value)


def _columns(spec: Any) -> list[Column]:
    return [
        Column(name, tuple(f.expr for f in part.term.factors if f.eval_method.value != "literal"))
        for part in spec.structure
        for name in part.columns
    ]


class _Underscored(str):
    """Stands for a label such as "__other__", whose column formulaic would take for metadata and drop."""

    def startswith(self, *arguments: Any) -> bool:
        return False


def in_order(distinct: Any) -> pd.Index:
    """Return distinct labels in their categorical's order, or else sorted."""
    return pd.Categorical(distinct).remove_unused_categories().categories


def level_codes(text: str, labels: pd.Series, levels: pd.Index) -> Integers:
    """Return each label's place among the levels, or refuse one that is not there."""
    codes, distinct = pd.factorize(labels)
    places = levels.astype(object).get_indexer(pd.Index(distinct.tolist(), dtype=object, tupleize_cols=False))
    if (places < 0).any():
        known = ", ".join(map(repr, levels[:20].tolist())) + (", ..." if len(levels) > 20 else "")
        raise ValueError(
            f"{text!r} has the category {distinct.tolist()[places.argmin()]!r}, which the model never saw. "
            f"It knows {known}"
        )
    return places[codes]


def _coded(text: str, labels: pd.Series, levels: pd.Index) -> pd.Series:
    codes = level_codes(text, labels, levels)
    if levels.dtype.kind == "O" and any(str(level).startswith("__") for level in levels):
        levels = pd.Index([_Underscored(x) if isinstance(x, str) else x for x in levels], dtype=object)
    return pd.Series(pd.Categorical.from_codes(codes, levels))


def require_room(columns: int, rows: int, cause: str = "") -> None:
    """Refuse a design that cannot be fitted, before it is built."""
    shape, size = f"{columns:,} columns or more for {rows:,} rows", 8 * columns * rows
    if columns >= rows or columns > MAX_MOMENTS:
        rule = (
            "there must be more rows than columns"
            if columns >= rows
            else f"the limit is {MAX_MOMENTS:,} columns"
        )
        raise ValueError(f"the design would have {shape} and take {in_units(size)}, but {rule}.{cause}")
    require_memory(size, f"a design of {shape}")
