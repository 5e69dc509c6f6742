"""Regressions from a formula."""

import numbers
from collections.abc import Mapping
from typing import Any

from bayesel.regression.expressions import callers_variables
from bayesel.regression.families import Family
from bayesel.regression.formula_model import FormulaModel, build
from bayesel.regression.request import Request


def glm(
    formula: str,
    table: Any,
    family: str = "gaussian",
    link: str | None = None,
    offset: Any = None,
    *,
    prior: Any = None,
    likelihood: str = "el",
    calibrate: bool = True,
    counts: Any = None,
    survey_weights: Any = None,
    clusters: Any = None,
    blocks: int | tuple[int, int] | None = None,
    known_means: Mapping[Any, float] | None = None,
) -> FormulaModel:
    """Return a generalised linear model, which assumes only that the mean is right.

    The moments are the quasi-score, ``x * (y - mean) * mean' / variance(mean)``.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + C(group)"``.
    table : data frame or dict
        Incomplete rows are dropped, and ``notes`` says how many.
    family : {"gaussian", "binomial", "poisson", "gamma"}
        The variance function. A binomial response is boolean, two labels, or from 0 to 1.
    link : str, optional
        The defaults are identity, logit, log and inverse, in the order of the families.
    offset : str or array_like, optional
        Added to the linear predictor: a column's name, an expression such as ``"log(t)"``, or values.
    prior : optional
        As for `Model`. A dict replaces only the default priors that it names.
    likelihood, calibrate, counts, survey_weights, clusters, blocks, known_means : optional
        As for `Model`. A column's name can stand for its values.

    Returns
    -------
    Model
    """
    request = Request("glm", formula, Family.checked(family, link), callers_variables(), offset=offset)
    return build(
        request, table, prior, likelihood, calibrate, counts, survey_weights, clusters, blocks, known_means
    )


def iv(
    formula: str,
    table: Any,
    instruments: str,
    *,
    prior: Any = None,
    likelihood: str = "el",
    calibrate: bool = True,
    counts: Any = None,
    survey_weights: Any = None,
    clusters: Any = None,
    blocks: int | tuple[int, int] | None = None,
    known_means: Mapping[Any, float] | None = None,
) -> FormulaModel:
    """Return a linear model with instrumental variables, whose moments are ``z * (y - x @ theta)``.

    Parameters
    ----------
    formula : str
        Such as ``"wage ~ education + experience"``.
    table : data frame or dict
        Incomplete rows are dropped, and ``notes`` says how many.
    instruments : str
        The right-hand side of a formula with all the instruments, exogenous predictors included.
        The summary gives the robust first-stage F of each other predictor.
    prior : optional
        As for `Model`. A dict replaces only the default priors that it names.
    likelihood, calibrate, counts, survey_weights, clusters, blocks, known_means : optional
        As for `Model`. A column's name can stand for its values.

    Returns
    -------
    Model
    """
    request = Request("iv", formula, Family(), callers_variables(), instruments=instruments)
    return build(
        request, table, prior, likelihood, calibrate, counts, survey_weights, clusters, blocks, known_means
    )


def quantile_regression(
    formula: str,
    table: Any,
    quantile: float = 0.5,
    *,
    prior: Any = None,
    likelihood: str = "el",
    calibrate: bool = True,
    counts: Any = None,
    survey_weights: Any = None,
    clusters: Any = None,
    blocks: int | tuple[int, int] | None = None,
    known_means: Mapping[Any, float] | None = None,
) -> FormulaModel:
    """Return a linear model of a quantile, whose moments are ``x * (quantile - (y < x @ theta))``.

    The indicator is not smoothed, so the likelihood is a step function and has no gradient.
    Ratings, counts and other tied responses can be fitted in one sample or by groups.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x"``.
    table : data frame or dict
        Incomplete rows are dropped, and ``notes`` says how many.
    quantile : float
        Between 0 and 1.
    prior : optional
        As for `Model`. A dict replaces only the default priors that it names.
    likelihood, calibrate, counts, survey_weights, clusters, blocks, known_means : optional
        As for `Model`. A column's name can stand for its values.

    Returns
    -------
    Model
    """
    if not isinstance(quantile, numbers.Real):
        raise TypeError(f"quantile must be one number, not {quantile!r}")
    if not 0 < quantile < 1:
        raise ValueError(f"quantile must be strictly between 0 and 1, not {quantile!r}")
    request = Request("quantile_regression", formula, Family(), callers_variables(), quantile=float(quantile))
    return build(
        request, table, prior, likelihood, calibrate, counts, survey_weights, clusters, blocks, known_means
    )
