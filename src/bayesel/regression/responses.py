"""Checks that a response suits a family."""

from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.rows import Integers, Mask
from bayesel.regression.families import Family
from bayesel.regression.model_frame import ModelFrame
from bayesel.regression.regression_data import RegressionData

_MOST_CATEGORIES = 100  # Each has a moment in every row, and more are surely a measurement.
_ROUNDING = 1e-6  # of a whole number that was stored in single precision


def check_response(family: Family, frame: ModelFrame) -> tuple[str, ...]:
    """Refuse a response that the family's mean could not average, and return notes on it."""
    name, response, options = frame.response_name, frame.variables["response"], frame.rows.options.columns
    if levels := frame.levels.get("response"):
        if len(levels) != 2:
            raise ValueError(f"a binomial response must have two levels, but {name!r} has {len(levels):,}")
        return (f"The model is of the probability that {name} is {levels[1]!r} rather than {levels[0]!r}.",)
    lower, upper = Family(family.name).bounds
    if (is_outside := (response < lower) | (response > upper)).any():
        rule = "lie from 0 to 1, or have two levels" if family.name == "binomial" else "not be negative"
        value, row = response[is_outside][0], frame.rows.positions[is_outside][0]
        raise ValueError(f"a {family.name} response must {rule}, but {name!r} is {value:g} at row {row}")
    # Within a cluster, the copies of an average sum to the same moments as the trials themselves.
    if "counts" in options and "clusters" not in options:
        _refuse_repeated_averages(family, name, response, options["counts"])
    return ()


def categories_of(data: RegressionData, in_stated_order: bool = False) -> tuple[Integers, list[Any]]:
    """Return each row's category, counted from 0, and the categories."""
    frame, (values, codes) = data.frame, np.unique(data.response, return_inverse=True)
    name, categories = frame.response_name, frame.levels.get("response") or plain_numbers(values)
    if len(categories) > _MOST_CATEGORIES:
        raise ValueError(
            f"the response {name!r} has {len(categories):,} categories, and the limit is {_MOST_CATEGORIES}. "
            "Merge some, or fit a measurement with another family or with quantile_regression"
        )
    if in_stated_order and len(categories) > 2 and "response" in frame.alphabetical:
        raise ValueError(
            f"the order of the categories of {name!r} is unknown, since {categories} is only alphabetical. "
            f"Write the response as C({name}, levels=[...]) from lowest to highest, or make it an ordered "
            "categorical"
        )
    if not np.bincount(codes, data.shares).all():
        raise ValueError(f"a category of the response {name!r} has a weight of zero in all its rows")
    return codes.astype(np.int64), categories


def plain_numbers(values: Array) -> list[Any]:
    """Return numbers that serve as labels, with the whole ones as integers."""
    return [int(value) if value.is_integer() else value for value in values.tolist()]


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
    return np.abs(values - np.round(values)) <= _ROUNDING * np.maximum(np.abs(values), 1)
