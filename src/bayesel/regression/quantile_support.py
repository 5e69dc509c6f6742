"""Whether enough rows lie on each side of a quantile for its interval to hold it."""

from collections.abc import Sequence

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.rows import Rows
from bayesel.regression.index_source import IndexSource
from bayesel.regression.span import Span, row_shares
from bayesel.wording import listed

# No interval reaches beyond the rows, so it misses whenever they all lie on one side of the quantile.
_MOST_MISSED = 0.1


def quantile_problems(source: IndexSource, rows: Rows, names: Sequence[str]) -> list[str]:
    """Name the coefficients that rest on so few rows or clusters that those often lie all on one side."""
    quantile, span = source.quantile, Span(source.design, row_shares(rows, source.rows))
    assert quantile is not None
    copies = np.ones(source.rows)
    if rows.counts.size:
        copies = (
            np.maximum(np.bincount(rows.members, rows.counts, source.rows), 1)
            if rows.members.size
            else rows.counts
        )
    thin = []
    for name, coefficients in zip(names, span.whitener.T @ span.whitener, strict=True):
        influences = np.square(coefficients @ source.design * span.weights) / copies
        chance = _one_sided_chance(quantile, influences, copies)
        if rows.unit == "clusters":
            by_cluster = np.add.reduceat(influences[rows.members], rows.starts)
            chance = max(chance, _one_sided_chance(0.5, by_cluster, np.ones(by_cluster.size)))
        thin += [name] if chance > _MOST_MISSED else []
    text = (
        f"Too few {rows.unit} support {listed(thin)} at the quantile {quantile:g}: often none lies beyond "
        "it, so no interval can be trusted. Merge rare levels, or choose a quantile nearer the median."
    )
    return [text] if thin else []


def _one_sided_chance(quantile: float, influences: Array, copies: Array) -> float:
    """Return the chance that the effective number of units all fall on one side."""
    effective = influences.sum() ** 2 / (influences**2 / copies).sum()
    return float(quantile**effective + (1 - quantile) ** effective)
