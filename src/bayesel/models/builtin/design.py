"""From a formula and a table to design matrices, for fitting and for prediction.

Factors are evaluated here, so that one mask drops incomplete rows and sizes are known before any
matrix is built. Formulaic parses the formula, codes the factors and names the columns.
"""

import copy
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import Factor, Term

from bayesel.arguments import Array
from bayesel.likelihood.dual import MAX_MOMENTS, aligned_empty
from bayesel.limits import in_units, require_memory
from bayesel.models.builtin.expressions import Expression, Table, present
from bayesel.models.builtin.transforms import Mask, Transforms, map_columns
from bayesel.models.rows import Integers

_CHUNK_ENTRIES = 2**19


def parse(what: str, text: Any, columns: Iterable[Any]) -> Any:
    """Parse a formula, in which a dot stands for the rest of ``columns``."""
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a string, not {type(text).__name__}")
    try:
        _refuse_idle_power(text)
        return Formula.from_spec(text, context={"__formulaic_variables_available__": [*map(str, columns)]})
    except (FormulaicError, SyntaxError) as error:
        hint = " There are no random effects: give the groups as clusters." if "|" in text else ""
        raise ValueError(f"{what} {text!r} cannot be parsed: {str(error).splitlines()[0]}{hint}") from None


def _refuse_idle_power(text: str) -> None:
    """Refuse ``x^2``, which crosses x with itself and so would silently mean x."""
    for base, operator in itertools.pairwise(DefaultFormulaParser().get_tokens(text)):
        if operator.token in ("^", "**") and base.kind in (base.Kind.NAME, base.Kind.PYTHON):
            raise ValueError(
                f"in a formula, {operator.token} makes interactions and leaves {base.token} as it is. "
                f"Write a power as I({base.token}**2)"
            )


def expressions_of(
    terms: SimpleFormula, frame: pd.DataFrame, variables: Mapping[str, Any]
) -> list[Expression]:
    methods = {factor.expr: factor.eval_method.value for term in terms for factor in term.factors}
    return [
        Expression.parse(text, how == "python", frame, variables)
        for text, how in methods.items()
        if how != "literal"
    ]


def parts_of(value: Any) -> list[Any]:
    parts: list[Any] = []
    map_columns(parts.append, value)
    return parts


def labels_in(value: Any) -> pd.Series | None:
    """Return an evaluated factor's labels, or None if it is numeric."""
    first = parts_of(value)[0]
    return first if isinstance(first, pd.Series) else None


def column_gaps(expressions: Iterable[Expression], table: Table) -> dict[str, Mask]:
    """Return the missing rows of each column that has some."""
    names = dict.fromkeys(name for expression in expressions for name in expression.needed_columns)
    return {name: ~found for name in names if not (found := present(table.widened(name))).all()}


def evaluate(
    expressions: Iterable[Expression], table: Table, usable: Mask, state: dict[str, Any], counts: Any = None
) -> tuple[dict[str, Any], dict[str, Mask]]:
    """Return each expression's values, and the usable rows in which it came out missing or infinite."""
    values, gaps = {}, {}
    for expression in expressions:
        transforms = Transforms(usable, counts)
        value = values[expression.text] = expression.evaluate(table, transforms, state)
        if expression.is_code:
            found = np.all([present(part) for part in parts_of(value)], axis=0) & ~transforms.lagged_out
            if (usable & ~found).any():
                gaps[expression.text] = usable & ~found
    return values, gaps


@dataclass(frozen=True)
class Recipe:
    """What was learnt from a table about one side of a formula, from which its matrix is built."""

    terms: tuple[tuple[str, ...], ...]
    expressions: tuple[Expression, ...]
    levels: dict[str, pd.Index]
    most_columns: int

    @staticmethod
    def learn(
        terms: SimpleFormula, expressions: Sequence[Expression], values: dict[str, Any], rows: Integers
    ) -> "Recipe":
        """Find the levels that occur in these rows, and refuse a design that is too large."""
        factors = {e.text: labels for e in expressions if (labels := labels_in(values[e.text])) is not None}
        found = {text: labels.iloc[rows].unique() for text, labels in factors.items()}
        widths = {e.text: sum(math.prod(p.shape[1:]) for p in parts_of(values[e.text])) for e in expressions}
        widths |= {text: len(levels) for text, levels in found.items()}
        texts = tuple(tuple(factor.expr for factor in term.factors) for term in terms)
        full = [math.prod(widths.get(text, 1) for text in term) for term in texts]
        reduced = [math.prod(widths.get(text, 1) - (text in found) for text in term) for term in texts]
        for text in found:
            if widths[text] == 1:
                raise ValueError(
                    f"the factor {text!r} has only the level {found[text].tolist()[0]!r} "
                    "in the rows that are used"
                )
        widest = max(found, key=widths.__getitem__, default=None)
        cause = f" The factor {widest!r} has {widths[widest]:,} levels." if widest else ""
        require_room(max(sum(reduced), *full), len(rows), cause)
        levels = {text: in_order(distinct) for text, distinct in found.items()}
        return Recipe(texts, tuple(expressions), levels, sum(full))

    def matrix(self, values: dict[str, Any], rows: Integers) -> tuple[Array, list[str]]:
        """Return the design on these rows, with a row for each column, and the columns' names."""
        start = 0
        for block, names in self.blocks(values, rows):
            if not start:
                require_room(len(names), len(rows))
                design = aligned_empty(len(names), len(rows))
            design[:, start : start + len(block)] = block.T
            start += len(block)
        return design, names

    def blocks(self, values: dict[str, Any], rows: Integers) -> Iterator[tuple[Array, list[str]]]:
        """Yield the design a few rows at a time, since formulaic makes several copies of what it builds."""
        known = {expression.text for expression in self.expressions}
        terms = [
            Term([Factor(text, eval_method="lookup" if text in known else "literal") for text in term])
            for term in self.terms
        ]
        spec = ModelSpec(SimpleFormula(terms), output="numpy", na_action="ignore")  # type: ignore[arg-type]
        step = max(_CHUNK_ENTRIES // self.most_columns, 4 * self.most_columns)
        for start in range(0, len(rows), step):
            chunk = rows[start : start + step]
            context = {text: self._on_rows(text, values[text], chunk) for text in known}
            try:
                block = spec.get_model_matrix(pd.DataFrame(index=range(len(chunk))), context=context)
            except (FormulaicError, ValueError, IndexError) as error:
                raise ValueError(f"cannot build the formula's columns: {error}") from error
            yield block.__wrapped__, list(block.model_spec.column_names)

    def _on_rows(self, text: str, value: Any, rows: Integers) -> Any:
        if text in self.levels:
            return map_columns(
                lambda part: _coded(text, pd.Series(part).iloc[rows], self.levels[text]), value
            )
        if labels_in(value) is not None:
            raise ValueError(
                f"{text!r} held numbers when the model was built, but now holds text or categories"
            )
        return map_columns(lambda part: part[rows], value)


def in_order(distinct: Any) -> pd.Index:
    """Return distinct labels in their categorical's order, or else sorted."""
    return pd.Categorical(distinct).remove_unused_categories().categories


def _coded(text: str, labels: pd.Series, levels: pd.Index) -> pd.Series:
    codes, distinct = pd.factorize(labels)
    places = levels.astype(object).get_indexer(pd.Index(distinct.tolist(), dtype=object, tupleize_cols=False))
    if (places < 0).any():
        known = ", ".join(map(repr, levels[:20].tolist())) + (", ..." if len(levels) > 20 else "")
        raise ValueError(
            f"{text!r} has the category {distinct.tolist()[places.argmin()]!r}, which the model never saw. "
            f"It knows {known}"
        )
    return pd.Series(pd.Categorical.from_codes(places[codes], levels))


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


def evaluate_again(
    expressions: Sequence[Expression], frame: pd.DataFrame, state: dict[str, Any]
) -> tuple[dict[str, Any], Integers]:
    """Return the values on a new table, with the state learnt from the first, and the complete rows."""
    for expression in expressions:
        if expression.summary:
            raise ValueError(
                f"cannot predict with {expression.text}, since {expression.summary}() would be taken over "
                "the new table. Use center() or scale(), or compute the column beforehand"
            )
    table = Table(frame)
    usable = without(np.ones(len(frame), bool), column_gaps(expressions, table))
    if not usable.any():
        return {}, np.flatnonzero(usable)
    values, gaps = evaluate(expressions, table, usable, copy.deepcopy(state))
    return values, np.flatnonzero(without(usable, gaps))


def without(rows: Mask, gaps: dict[str, Mask]) -> Mask:
    for missing in gaps.values():
        rows = rows & ~missing
    return rows
