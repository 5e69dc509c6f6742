"""Reads the terms after a formula's bar: which rows they leave, and what cannot go with them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesel.arguments import Array
from bayesel.models.observations import RowOptions
from bayesel.posterior.rows import Mask
from bayesel.regression.complete_rows import CompleteRows
from bayesel.regression.design import labels_in
from bayesel.regression.effect_levels import Levels, is_nested
from bayesel.regression.effects import Effects
from bayesel.regression.expressions import Expression
from bayesel.regression.families import Family
from bayesel.regression.parsing import EffectTerms, Terms, expressions_in, written
from bayesel.wording import counted


@dataclass(frozen=True)
class Absorbed:
    """The effects on the rows that are used."""

    levels: Levels
    effects: Effects
    dropped: Mask  # the table's rows that they would fit exactly


def informative_rows(
    terms: EffectTerms,
    family: Family,
    rows_without: Callable[[Mask], CompleteRows],
    response_on: Callable[[CompleteRows], Array],
    separated: Mask,
) -> tuple[CompleteRows, Absorbed]:
    """Return the complete rows, less those that say nothing about the coefficients."""
    rows, dropped = rows_without(separated), separated.copy()
    levels, effects = Levels.of(terms, rows.values, rows.positions)
    found = _uninformative_rows(effects, response_on(rows), rows.options.columns.get("counts"), family.bounds)
    if not found:
        return rows, Absorbed(levels, effects, dropped)
    parts = " and ".join(f"{counted(int(mask.sum()), 'row')} {reason}" for reason, mask in found.items())
    if (is_dropped := np.any(list(found.values()), axis=0)).all():
        raise ValueError(f"no row is left to estimate from: there are {parts}")
    dropped[rows.positions[is_dropped]] = True
    rows = rows_without(dropped)
    rows = replace(rows, notes=(*rows.notes, f"Dropped {parts}, since the effects fit such rows exactly."))
    return rows, Absorbed(*Levels.of(terms, rows.values, rows.positions), dropped)


def _uninformative_rows(
    effects: Effects, response: Array, counts: Array | None, bounds: tuple[float, float]
) -> dict[str, Mask]:
    """Return, by reason, the rows that their effects fit exactly. Leaving out some can make more."""
    counts = np.ones(len(response)) if counts is None else counts.copy()
    # A level must hold more than so many observations of each kind.
    needs = {"alone in a level of the absorbed effects (singletons)": (1.0, 1)}
    for bound in filter(np.isfinite, bounds):
        needs[f"in levels of the absorbed effects whose response is always {bound:g}"] = response != bound, 0
    found, has_changed = {reason: np.zeros(len(counts), bool) for reason in needs}, True
    while has_changed:
        has_changed = False
        for reason, (is_of_kind, fewest) in needs.items():
            is_short = effects.totals(counts * is_of_kind) <= fewest
            rows = (effects.on_rows(is_short.astype(float)) > 0) & (counts > 0)
            found[reason] |= rows
            counts[rows], has_changed = 0.0, has_changed or bool(rows.any())
    return {reason: rows for reason, rows in found.items() if rows.any()}


def refuse_options(options: RowOptions) -> None:
    if options.known_means:
        raise ValueError(
            "known_means cannot go with absorbed effects. Write the factor as a term, as C(firm)"
        )
    if options.blocks is not None:
        raise ValueError(
            "blocks cannot go with absorbed effects. Give a panel's units as clusters, or write a time "
            "series' factor as a term, as C(month)"
        )


def refuse_dummies_for_clusters(
    response: Expression, terms: Terms, effects: EffectTerms, rows: CompleteRows
) -> None:
    """Their moments would cancel within every cluster, so give the formula that absorbs them."""
    clusters = rows.options.columns.get("clusters")
    if clusters is None or "second_clusters" in rows.options.columns:
        return
    for factor in expressions_in(terms):
        labels = labels_in(rows.values[factor])
        others = tuple(term for term in terms if term != (factor,))
        if labels is None or others == terms or not expressions_in(others):
            continue
        if is_nested(pd.factorize(labels.iloc[rows.positions])[0], clusters):
            name = factor.columns[0] if factor.text == f"C({factor.columns[0]})" else factor.text
            formula = written(response, others, (*effects, (replace(factor, text=name),)))
            raise ValueError(
                f"each level of {factor.text} lies in one cluster, so its coefficient can have no interval. "
                f"Absorb the levels instead, with the formula {formula!r}"
            )
