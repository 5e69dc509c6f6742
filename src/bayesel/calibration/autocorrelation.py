"""Notices rows that are taken to be independent, but whose moments are correlated with their neighbours'."""

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.rows import Integers

# This much makes a mean's interval a quarter too short.
_STRONG = 0.3
# Independent rows exceed the first many standard errors once in 30,000 moments. The second is in robust
# ones, which a few neighbouring outliers cannot reach.
_SIGNIFICANT, _ROBUSTLY_SIGNIFICANT = 4.0, 2.5
# A table that was sorted, even within a few groups, takes this share of its steps one way.
_SORTED = 0.95
_MOST_ROWS = 5000  # which measure a correlation to 0.02


def autocorrelation_notes(model: MomentTarget, theta: Array, evaluator: Evaluator | None = None) -> list[str]:
    """Return a note if the moments at ``theta`` are strongly autocorrelated, unless the rows are sorted."""
    observations = model.observations
    if observations.design or not observations.has_order:
        return []
    evaluator = evaluator or model.likelihood_evaluator()
    if evaluator.moment_totals(theta) is None:
        return []
    order = observations.merged_into
    order = np.arange(observations.rows.observations) if order is None else order
    order = order[max(order.size - _MOST_ROWS, 0) // 2 :][:_MOST_ROWS]
    values, factors = evaluator.moments
    moments = values[:, order] * (factors[order] if factors.size else 1.0)
    response = getattr(model.source, "response", None)
    sortable = moments if response is None else response[None, _source_rows(model, order)]
    if any(map(_is_sorted, sortable)):
        return []
    moments -= moments.mean(axis=1, keepdims=True)
    products = moments[:, 1:] * moments[:, :-1]
    is_robust = products.sum(axis=1) > _ROBUSTLY_SIGNIFICANT * np.linalg.norm(products, axis=1)
    correlations = products[is_robust].sum(axis=1) / np.square(moments[is_robust]).sum(axis=1)
    strongest = correlations.max(initial=0.0)
    note = (
        f"The moments are autocorrelated in the order of the rows ({strongest:.2f} between neighbours), so "
        'intervals may be far too narrow. For a time series give blocks="auto", and for rows that come in '
        "groups give clusters. If the rows were only sorted, there is no harm."
    )
    return [note] if strongest > max(_STRONG, _SIGNIFICANT / np.sqrt(order.size)) else []


def _source_rows(model: MomentTarget, observations: Integers) -> Integers:
    members = model.observations.rows.members
    return members[observations] if members.size else observations


def _is_sorted(values: Array) -> bool:
    steps = np.sign(np.diff(values))
    return bool(max((steps > 0).sum(), (steps < 0).sum()) > _SORTED * np.count_nonzero(steps))
