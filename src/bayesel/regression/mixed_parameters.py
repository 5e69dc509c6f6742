"""The names of a mixed model's parameters, with notes on them and their default priors."""

import math

import numpy as np
from scipy import special

from bayesel.arguments import Array
from bayesel.posterior.marginals import Marginal
from bayesel.regression.mixed_moments import MixedMoments, covariance_entries
from bayesel.regression.priors import coefficient_priors, unit_intercept
from bayesel.regression.random_terms import RandomDesign
from bayesel.regression.regression_data import RegressionData
from bayesel.wording import listed

_PRIOR_WIDTH = 10.0  # as for coefficients


def _starred(random: RandomDesign) -> list[str]:
    """Return the effects' names, with a star on each that the parameters combine with later ones."""
    return [name + "*" * bool(random.may_covary[j, j + 1 :].any()) for j, name in enumerate(random.names)]


def component_names(random: RandomDesign, has_error_variance: bool) -> list[str]:
    terms, pairs = _starred(random), zip(*covariance_entries(random.may_covary), strict=True)
    names = [f"var({terms[j]})" if j == k else f"cov({terms[j]}, {terms[k]})" for j, k in pairs]
    return names + ["var(residual)"] * has_error_variance


def component_notes(random: RandomDesign, basis: Array, at_zero: list[str]) -> list[str]:
    sums = [
        f"{starred} is {name}"
        + "".join(
            f" {'-+'[int(row[k] >= 0)]} {abs(row[k]):.4g} {random.names[k]}" for k in np.flatnonzero(later)
        )
        for name, starred, row, later in zip(
            random.names, _starred(random), np.linalg.inv(basis), np.triu(random.may_covary, 1), strict=True
        )
        if later.any()
    ]
    notes = [f"Among the random effects, {'; '.join(sums)}."] if sums else []
    if at_zero:
        notes.append(f"The groups differ no more than chance explains, so {listed(at_zero)} may be zero.")
    return notes


def default_priors(data: RegressionData, moments: MixedMoments, random: RandomDesign) -> list[Marginal]:
    return [*_coefficient_priors(data), *_component_priors(moments, random)]


def _coefficient_priors(data: RegressionData) -> list[Marginal]:
    span, y = data.span, data.response
    centre = unit_intercept(span, data.frame.names) * (data.shares @ y)
    errors = data.variables.get("standard errors", 0 * y)
    return coefficient_priors(span, centre, max(span.size_of(y - centre @ data.design), span.size_of(errors)))


def _component_priors(moments: MixedMoments, random: RandomDesign) -> list[Marginal]:
    """These are flat near zero. One that is steep there would pool the groups too much."""
    scales = _PRIOR_WIDTH * np.sqrt(np.abs(moments.components) + np.abs(moments.reaches))
    first, second = covariance_entries(random.may_covary)
    return [
        _half_normal(scale**2)
        if moments.is_variance[k]
        else Marginal.normal(0.0, scales[first[k]] * scales[second[k]])
        for k, scale in enumerate(scales)
    ]


def _half_normal(scale: float) -> Marginal:
    row = Marginal.normal(0.0, scale).row
    assert row is not None
    quantiles = scale * special.ndtri((1 + special.ndtr([-1, 0, 1])) / 2)
    doubled = (*row[:-1], row[-1] + math.log(2))
    return Marginal(f"halfnorm(0, {scale:.4g})", (0.0, math.inf), tuple(quantiles.tolist()), doubled)
