"""The share of each unit's residual variance that absorbed effects leave, which is one less their leverage.

One factor is partialled out exactly. The cross products of each other factor are then replaced by their
diagonal, scaled to give the right rank. That is exact for one factor and for a balanced panel, and otherwise
right on average.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayesel.arguments import Array
from bayesel.posterior.observations import Observations
from bayesel.posterior.rows import Integers, Rows
from bayesel.regression.effect_levels import crossed, is_nested
from bayesel.regression.effects import Effects
from bayesel.regression.span import row_counts

# The approximation can reach zero where the true share is only small.
_LEAST_SHARE = 0.05
# Above this a correction would change no interval visibly, and counts slow the solver.
_WHOLE_SHARE = 0.999
_ROUNDING = 1e-9


def allowing_for_leverage(
    observations: Observations, effects: Effects, weights: Array, x: Array
) -> Observations:
    """Count each unit as its share of an observation, and divide its moments by that share.

    The moments' total is then unchanged, and their variance and degrees of freedom are those of the
    regression on dummies. ``x`` holds the demeaned instruments, orthonormal under ``weights``.
    """
    rows, design = observations.rows, observations.design
    if design is None or not design.clusters:
        copies = row_counts(rows, len(weights))
        shares = residual_shares(effects, weights, copies)
        rows = _counted(rows, copies, shares, shares)
        return replace(observations, rows=rows, design=design and replace(design, rows=rows))
    # A design's variance takes one share for all the clusters of a way, or for the cells of two ways.
    ways = design.clusters if len(design.clusters) == 1 else (*design.clusters, crossed(design.clusters))
    found = [_cluster_shares(effects, weights, x, clusters) for clusters in ways]
    design = replace(
        design, residual_shares=tuple(float(shares @ sizes / sizes.sum()) for shares, sizes in found)
    )
    if rows.unit == "clusters":
        by_row = found[0][0][ways[0]]
        rows = _counted(rows, 1.0, by_row[rows.members[rows.starts]], by_row)
    return replace(observations, rows=rows, design=design)


def _counted(rows: Rows, copies: Array | float, shares: Array, by_row: Array) -> Rows:
    if shares.min() > _WHOLE_SHARE:
        return rows
    return replace(
        rows, counts=copies * shares, weights=(rows.weights if rows.weights.size else 1.0) / by_row
    )


def unnested_levels(effects: Effects, clusters: Integers | None) -> int:
    """Return the number of effects that more than one row or cluster determines."""
    pairs = zip(effects.factors, effects.sizes, strict=True)
    return sum(size for factor, size in pairs if clusters is None or not is_nested(factor, clusters))


def residual_shares(effects: Effects, weights: Array, copies: Array) -> Array:
    """Return the share for one copy of each row."""
    order = np.argsort(effects.sizes)[::-1].tolist()
    first = effects.factors[order[0]]
    leverages = 1 / np.bincount(first, weights)[first]
    for factor, parts, inverses in _other_factors(effects, weights, order):
        own_parts = parts[first.copy(), factor.copy()]  # SciPy can refuse indices that were unpickled.
        leverages += (1 - 2 * own_parts) * inverses[factor] + (parts.power(2) @ inverses)[first]
    return np.maximum(1 - leverages * weights / copies, _LEAST_SHARE)


def _cluster_shares(effects: Effects, weights: Array, x: Array, clusters: Integers) -> tuple[Array, Array]:
    """Return the shares, and each cluster's part of ``x``. A nested factor takes nothing from their sums."""
    nested = [is_nested(factor, clusters) for factor in effects.factors]
    order = sorted(range(len(nested)), key=lambda f: (nested[f], effects.sizes[f]), reverse=True)
    if nested[order[0]]:
        others = _other_factors(effects, weights, order[:1] + order[sum(nested) :])
        inverses = [(factor, inverse) for factor, _, inverse in others]
    else:
        ranks = _added_ranks(effects, order)
        inverses = [
            (effects.factors[f], rank / effects.sizes[f] / np.bincount(effects.factors[f], weights))
            for f, rank in zip(order, ranks, strict=True)
        ]
    sizes = np.bincount(clusters, weights * np.einsum("ji,ji->i", x, x)).astype(float)
    taken = np.zeros(len(sizes))
    for factor, inverse in inverses:
        for column in x:
            taken += _cell_totals(weights * column, clusters, factor).power(2) @ inverse
    # A cluster in which nothing varies has only rounding errors to compare.
    return np.maximum(1 - taken / np.maximum(sizes, _ROUNDING * sizes.mean()), _LEAST_SHARE), sizes


def _other_factors(
    effects: Effects, weights: Array, order: list[int]
) -> Iterator[tuple[Integers, sparse.csr_array, Array]]:
    """Yield each later factor, its levels' parts of each level of the first, and their inverse weights.

    Those weights are what is left once the first factor is partialled out.
    """
    first = effects.factors[order[0]]
    totals = np.bincount(first, weights)
    for f, rank in zip(order[1:], _added_ranks(effects, order)[1:], strict=True):
        factor = effects.factors[f]
        parts, whole = _cell_totals(weights / totals[first], first, factor), np.bincount(factor, weights)
        left = whole - totals @ parts.power(2)
        is_free = left > _ROUNDING * whole
        scale = rank / max(int(is_free.sum()), 1)
        yield factor, parts, np.divide(scale, left, out=np.zeros_like(left), where=is_free)


def _added_ranks(effects: Effects, order: list[int]) -> list[int]:
    """Return how many free effects each factor adds. From the third on, that may be a few too many."""
    return [
        effects.sizes[f] - max((effects.component_count(f, earlier) for earlier in order[:k]), default=0)
        for k, f in enumerate(order)
    ]


def _cell_totals(values: Array, first: Integers, second: Integers) -> sparse.csr_array:
    return sparse.csr_array((values, (first, second)))
