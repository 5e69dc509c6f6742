"""Partials absorbed effects out of a regression, which leaves a linear one.

With any other family or link, that is the last step of iteratively reweighted least squares. Its estimate
and its moments there are those of the regression on dummies.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import linalg

from bayesel.arguments import Array
from bayesel.models.observations import arrange
from bayesel.posterior.rows import Integers, Mask
from bayesel.regression import degeneracy
from bayesel.regression.design import Column
from bayesel.regression.effect_levels import ABSORBED, CARRIED_ERROR, EffectFit, FittedEffects, Levels
from bayesel.regression.effect_leverage import allowing_for_leverage, unnested_levels
from bayesel.regression.effect_terms import Absorbed
from bayesel.regression.effects import Demeaned
from bayesel.regression.families import Family
from bayesel.regression.incidental_bias import refuse_bias, refuse_dynamic_bias, refuse_small_levels
from bayesel.regression.index_source import aligned
from bayesel.regression.model_frame import ModelFrame
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.responses import check_response
from bayesel.regression.span import Span, quoted_names, row_shares
from bayesel.regression.working_regression import WorkingRegression


@np.errstate(all="ignore")
def partialled_out(frame: ModelFrame, absorbed: Absorbed, family: Family) -> RegressionData:
    """Return the data of the linear regression that is left, with the effects for prediction."""
    check_response(family, frame)
    effects, options, count = absorbed.effects, frame.rows.options, len(frame.rows.positions)
    observations = arrange(count, options)
    shares, copies = row_shares(observations.rows, count), options.columns.get("counts", np.ones(count))
    refuse_small_levels(family, effects, copies.sum())
    working = WorkingRegression.first(frame, effects, family, shares)
    kept = moments_kept = _estimable(frame, absorbed.levels, working.fit, frame.columns[1:], "predictors")
    if not family.is_linear:
        working = working.converged(kept)
        refuse_bias(working, kept, copies)
    clusters = [options.columns[name] for name in ("clusters", "second_clusters") if name in options.columns]
    weights = shares * working.weights / (shares @ working.weights)
    effect_fit = EffectFit(effects, frame.variables["response"], shares, weights, copies, clusters)
    fit, scales = working.fit, effect_fit.scales
    design = instruments = aligned(fit.residuals[:-1][kept] * scales)
    if frame.has_instruments:
        first_stage = effects.demeaned([*frame.instruments[1:], frame.variables["response"]], shares)
        moments_kept = _estimable(
            frame, absorbed.levels, first_stage, frame.moment_columns[1:], "instruments"
        )
        instruments = aligned(first_stage.residuals[:-1][moments_kept])
    orthonormal = Span(instruments, shares).whitener @ instruments / scales
    data = RegressionData(
        _reduced(frame, design, instruments, kept, moments_kept),
        design,
        instruments,
        {"response": fit.residuals[-1] * scales},
        allowing_for_leverage(observations, effects, weights, orthonormal),
        shares,
        frame.cells,
        FittedEffects(absorbed.levels, effect_fit, fit.effects[-1], fit.effects[:-1], fit.spreads[:-1], kept),
        unnested_levels(effects, options.columns.get("clusters")),
    )
    refuse_dynamic_bias(frame, data, moments_kept)
    return data


def _reduced(
    frame: ModelFrame, design: Array, instruments: Array, kept: Mask, moments_kept: Mask
) -> ModelFrame:
    """Return the frame without the intercept and the other columns that the effects absorb."""
    lost = [*compress(frame.names[1:], ~kept), *compress(frame.moment_names[1:], ~moments_kept)]
    names = list(dict.fromkeys(lost))
    note = f"Left out {quoted_names(names, range(len(names)))}, which the effects absorb."
    return replace(
        frame,
        design=design,
        instruments=instruments,
        columns=list(compress(frame.columns[1:], kept)),
        moment_columns=list(compress(frame.moment_columns[1:], moments_kept)),
        rows=replace(frame.rows, notes=(*frame.rows.notes, note)) if names else frame.rows,
    )


def _estimable(
    frame: ModelFrame, levels: Levels, fit: Demeaned, columns: Sequence[Column], what: str
) -> Mask:
    """Return the columns to keep. Absorbed margins of an interaction, as in ``treated * after``, may go."""
    names, effects = [column.name for column in columns], f"the effects of {' + '.join(levels.names)}"
    kept = fit.span.sizes[:-1] > ABSORBED * fit.spreads[:-1]
    terms = [set(column.factors) for column in compress(columns, kept)]
    is_margin = np.array([any(set(column.factors) < term for term in terms) for column in columns], bool)
    if (lost := np.flatnonzero(~kept & ~is_margin)).size:
        fault = (
            f"{effects} absorb {quoted_names(names, lost)}, among the {what}, and leave no variation. "
            "Remove the term, or absorb fewer effects"
        )
    elif (dependent := _first_dependence(fit, np.flatnonzero(np.append(kept, True)))) is None:
        return kept
    elif dependent[-1] == len(columns):
        fault = f"the {what} and {effects} fit the response exactly, so nothing can be estimated"
    else:
        fault = (
            f"the {what} are collinear: {names[dependent[-1]]!r} is a linear function of "
            f"{quoted_names(names, dependent[:-1])} and {effects}. Remove a term, or merge two levels. For "
            "a trend in each group, leave one group without, as in 'I(year * (group == 2)) + ...'"
        )
    # Columns that are collinear even without the effects may be those of sparse levels, which can go.
    degeneracy.refuse_collinear(RegressionData.of(frame))
    raise ValueError(fault)


def _first_dependence(fit: Demeaned, columns: Integers) -> Integers | None:
    """Like `Span.dependence`, but what is left of a column is compared with its spread before demeaning."""
    triangle = fit.span.of(columns).triangle
    is_dependent = np.abs(triangle.diagonal()) <= ABSORBED * fit.spreads[columns]
    if not is_dependent.any():
        return None
    last = is_dependent.argmax()
    coefficients = linalg.solve_triangular(triangle[:last, :last], triangle[:last, last])
    parts = np.abs(coefficients) * fit.span.sizes[columns[:last]]
    return np.append(columns[:last][parts > CARRIED_ERROR * parts.max(initial=0)], columns[last])
