"""Turns the evaluated left side of a formula into the response of a family."""

import numpy as np

from bayesel.arguments import Array
from bayesel.regression.complete_rows import CompleteRows
from bayesel.regression.design import in_order, labels_in, numeric
from bayesel.regression.expressions import Expression
from bayesel.regression.families import Family
from bayesel.regression.transforms import Mask


def response_of(family: Family, expression: Expression, rows: CompleteRows) -> tuple[Array, tuple[str, ...]]:
    """Return the response on the rows that are used, and notes on it."""
    name, value = expression.text, rows.values[expression]
    labels = labels_in(value)
    if labels is None or family.name != "binomial":
        response = numeric(f"the response {name!r}", value)[rows.positions]
        family.check_response(name, response, rows.positions)
        # Within a cluster, the copies of an average sum to the same moments as the trials themselves.
        if rows.options.counts is not None and rows.options.clusters is None:
            _refuse_repeated_averages(family, name, response, rows.options.counts)
        return response, ()
    labels = labels.iloc[rows.positions]
    distinct = labels.unique()
    if len(distinct) != 2:
        raise ValueError(f"a binomial response must have two levels, but {name!r} has {len(distinct):,}")
    failure, success = in_order(distinct).tolist()
    note = f"The model is of the probability that {name} is {success!r} rather than {failure!r}."
    return (labels == success).to_numpy(float, copy=True), (note,)


def _refuse_repeated_averages(family: Family, name: str, response: Array, counts: Array) -> None:
    """Refuse a proportion or rate with its denominator as counts, since its copies would not vary."""
    fractional = ~_is_whole(response)
    # One trial cannot give a fraction, so such a row shows that the counts are true frequencies.
    if not fractional.any() or (counts[fractional] == 1).any():
        return
    is_proportion = response.min() >= 0 and response.max() <= 1 and _is_whole(response * counts).all()
    if family.name == "poisson":
        kind, remedy = "rates", "the events as the response, with offset='log(exposure)'"
    elif family.name == "binomial" or is_proportion:
        kind, remedy = "proportions", "a row for successes and one for failures, with counts"
    else:
        return
    raise ValueError(
        f"the response {name!r} holds {kind}, and counts would repeat each as if it had been observed that "
        "often, which makes the posterior far too narrow. Give their denominators as survey_weights "
        f"(--survey-weights), so that each row is one observation, or give {remedy}"
    )


def _is_whole(values: Array) -> Mask:
    return np.abs(values - np.round(values)) <= 1e-6 * np.maximum(np.abs(values), 1)
