"""Refuses absorbed effects whose errors would bias the coefficients: the incidental parameter problem."""

import numpy as np

from bayesel.arguments import Array
from bayesel.regression.effects import Effects
from bayesel.regression.families import LINKS, Family
from bayesel.regression.index_source import residuals_at
from bayesel.regression.span import Span
from bayesel.regression.transforms import Mask
from bayesel.regression.working_regression import WorkingRegression

# In these two the effects' errors cancel from the coefficients' equations, however small the levels.
_UNBIASED = ("gaussian_identity", "poisson_log")
# The bias is about one part in this number, and its estimate is good only when that is small.
_FEWEST_ROWS = 20
# In standard errors. A 95% interval then covers 94%.
_MOST_BIAS = 0.3
_DIFFERENCE_STEP = 1e-5
_REMEDY = "Use the gaussian or the poisson family with its default link, or absorb a coarser factor"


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
