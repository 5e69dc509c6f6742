"""Refuses absorbed effects whose errors would bias the coefficients: the incidental parameter problem."""

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.rows import Integers, Mask
from bayesel.regression.effect_levels import EffectFit, crossed
from bayesel.regression.effects import Effects
from bayesel.regression.families import LINKS, Family
from bayesel.regression.index_source import residuals_at
from bayesel.regression.model_frame import ModelFrame
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.span import Span
from bayesel.regression.working_regression import WorkingRegression

# In these two the effects' errors cancel from the coefficients' equations, however small the levels.
_UNBIASED = ("gaussian_identity", "poisson_log")
# The bias is about one part in this number, and its estimate is good only when that is small.
_FEWEST_ROWS = 20
# In standard errors. A 95% interval then covers 94%.
_MOST_BIAS = 0.3
_DIFFERENCE_STEP, _SINGLE_PRECISION = 1e-5, 1e-6
_REMEDY = "Use the gaussian or the poisson family with its default link, or absorb a coarser factor"
_DYNAMIC_REMEDY = (
    "In a linear model, take differences and instrument the lag, as in iv('I(y - lag(y)) ~ "
    "I(lag(y) - lag(y, 2)) + I(x - lag(x))', table, 'lag(y, 2) + I(x - lag(x))', clusters='firm')"
)
# A column is a lag if it is the previous response in this share of the rows. Gaps in a panel break the rest.
_MOSTLY, _ROWS_COMPARED, _FEWEST_CHANGES = 0.9, 2000, 10


def refuse_small_levels(family: Family, effects: Effects, count: float) -> None:
    if family.residual not in _UNBIASED and (rows := count / max(effects.sizes)) < _FEWEST_ROWS:
        raise ValueError(
            f"absorbed effects would bias a {family.name} model with the {family.link} link, since their "
            f"levels have only {rows:.1f} rows on average, and need {_FEWEST_ROWS} or more. {_REMEDY}"
        )


def refuse_bias(working: WorkingRegression, kept: Mask, copies: Array) -> None:
    """Estimate the leading term of the bias, by expanding the equations in the effects' errors."""
    if (family := working.family).residual in _UNBIASED:
        return
    effects, shares, weights, index = working.effects, working.shares, working.weights, working.index
    y, demeaned = working.frame.variables["response"], working.fit.residuals[:-1][kept]
    residuals, slopes = residuals_at(family.residual, y, index)
    step = _DIFFERENCE_STEP * (1.0 if LINKS[family.link].is_unitless else np.abs(index))
    curvatures = (slopes - residuals_at(family.residual, y, index - step)[1]) / step
    variances, totals = (shares * residuals) ** 2 / copies, effects.totals(shares * weights)
    own_errors = shares / copies * residuals * effects.on_rows(1 / totals)
    error_variances = effects.on_rows(effects.totals(variances) / totals**2)
    whitener = Span(demeaned, shares * weights).whitener
    influences = whitener.T @ whitener @ demeaned
    biases = influences @ (shares * (slopes * own_errors + 0.5 * curvatures * error_variances))
    ratios = np.abs(biases) / np.sqrt(influences**2 @ variances)
    if not ratios.max() <= _MOST_BIAS:
        name = np.array(working.frame.names[1:])[kept].tolist()[ratios.argmax()]
        raise ValueError(
            f"absorbed effects would bias {name!r} by about {ratios.max():.1f} standard errors in a "
            f"{family.name} model with the {family.link} link, since their levels are too small for so many "
            f"of them. {_REMEDY}"
        )


def refuse_dynamic_bias(frame: ModelFrame, data: RegressionData, kept: Mask) -> None:
    """A lag of the response is correlated with its level's mean error, in any family (Nickell 1981).

    ``data`` is what is left of ``frame`` without the effects, and has the instruments that are ``kept``.
    """
    assert data.effects is not None
    fit = data.effects.fit
    is_written = np.array([not frame.response_lags.isdisjoint(each.factors) for each in frame.moment_columns])
    for levels in fit.effects.factors:
        is_lag = _are_previous(frame.instruments, fit.response, levels)
        # A level has no lag of its own rows if each is in another cluster, as a year's are.
        if is_written.any() and crossed([levels, fit.clusters[0]]).max() + 1 < len(levels):
            is_lag |= is_written
        if not (is_lag := is_lag[1:][kept]).any():
            continue
        name = data.frame.moment_names[is_lag.argmax()]
        cause = f"{name!r} is a lag of the response, so absorbed effects would"
        if (rows := len(levels) / (levels.max() + 1)) < _FEWEST_ROWS:
            raise ValueError(
                f"{cause} bias the coefficients, since their levels have only {rows:.1f} rows on average "
                f"(Nickell's bias). {_DYNAMIC_REMEDY}"
            )
        if not (ratios := _dynamic_biases(data, fit, levels, is_lag)).max() <= _MOST_BIAS:
            raise ValueError(
                f"{cause} bias {data.frame.names[ratios.argmax()]!r} by about {ratios.max():.1f} standard "
                f"errors (Nickell's bias). {_DYNAMIC_REMEDY}"
            )


def _are_previous(columns: Array, response: Array, levels: Integers) -> Mask:
    """Say which columns hold the response of the previous row of the same level, judging by a few levels."""
    rows = np.flatnonzero(levels <= _ROWS_COMPARED * (levels.max() + 1) // len(levels))
    rows = rows[np.argsort(levels[rows], kind="stable")][: 2 * _ROWS_COMPARED]
    earlier, later = np.array([rows[:-1], rows[1:]])[:, np.diff(levels[rows]) == 0]
    # A response that seldom changes would match any column that is usually the same as it.
    if (changes := response[earlier] != response[later]).sum() < _FEWEST_CHANGES:
        return np.zeros(len(columns), bool)
    matches = np.isclose(columns[:, later], response[earlier], rtol=_SINGLE_PRECISION, atol=0)
    return np.minimum(matches.mean(axis=1), matches[:, changes].mean(axis=1)) >= _MOSTLY


def _dynamic_biases(data: RegressionData, fit: EffectFit, levels: Integers, is_lag: Mask) -> Array:
    """Return each coefficient's bias in standard errors, from the lags' products with earlier residuals."""
    orthonormal = data.moment_span.whitener @ data.instruments
    by_orthonormal = np.linalg.pinv(data.moment_span.coordinates(data.design))
    influences = by_orthonormal @ orthonormal * data.shares
    residuals = data.response - influences @ data.response @ data.design
    order, weights = np.argsort(levels, kind="stable"), data.shares * fit.scales
    # Each level's residuals sum to zero, so the running total starts afresh in the next.
    scores = (weights * residuals)[order]
    earlier = (np.cumsum(scores) - scores) / np.bincount(levels, fit.weights)[levels[order]]
    # Demeaning has taken half of this sum's expectation.
    in_moments = 2 * is_lag * ((data.instruments * weights)[:, order] @ earlier)
    biases = by_orthonormal @ data.moment_span.whitener @ in_moments
    return np.abs(biases) / np.sqrt(influences**2 @ (residuals**2 / fit.counts))
