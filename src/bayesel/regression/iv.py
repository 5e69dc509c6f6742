"""`iv`: linear models with instrumental variables."""

from typing import Any, Self, Unpack

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.designs import covariance_of_total
from bayesel.models.observations import ModelKeywords
from bayesel.models.priors import build_prior, with_jax_if_used
from bayesel.posterior.marginals import Marginal
from bayesel.regression.cluster_sums import cluster_sums
from bayesel.regression.formula_model import Equations, FormulaModel
from bayesel.regression.glm import GeneralisedLinearModel
from bayesel.regression.index_source import IndexSource
from bayesel.regression.priors import chosen_prior, coefficient_priors, unit_intercept
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.responses import check_response
from bayesel.regression.span import ROUNDING, Span, quoted_names, row_shares

_NO_CORRELATION = 1e-9  # A smaller canonical correlation is rounding error.


def iv(formula: str, table: Any, instruments: str, **options: Unpack[ModelKeywords]) -> FormulaModel:
    """Return a linear model with instrumental variables, whose moments are ``z * (y - x @ theta)``.

    Parameters
    ----------
    formula, table, **options
        As for `glm`.
    instruments : str
        The right-hand side of a formula with all the instruments, exogenous predictors included.
        The summary, and the model's ``first_stage``, give the robust first-stage F of each other predictor.
    """
    if not isinstance(instruments, str):
        raise TypeError(f"instruments must be a string, not {type(instruments).__name__}")
    title = f"{formula}, with instruments {instruments}"
    model = InstrumentedModel.from_formula(title, formula, table, options, instruments)
    statistics = first_stage_statistics(model)
    first_stage = {model.names[j]: value for j, value in statistics.items()}
    model = model.replacing(first_stage=first_stage, _given_prior=options.get("prior"))
    return model if model.calibrate else model.textbook()


class InstrumentedModel(GeneralisedLinearModel):
    first_stage: dict[str, float]
    _given_prior: Any
    _textbook_priors: list[Marginal]

    def equations(self, data: RegressionData) -> Equations:
        """Use two-stage least squares. Only the textbook priors widen as the instruments weaken."""
        check_response(self.family, data.frame)
        first_stage = _first_stage(data)
        centre = unit_intercept(data.span, data.frame.names) * (data.shares @ data.response)
        deviations = data.response - centre @ data.design
        spread = data.span.size_of(deviations)
        endogenous = ", ".join(name for name in data.frame.names if name not in data.frame.moment_names)
        note = f"Treated as endogenous, as they are not among the instruments: {endogenous}."
        source = IndexSource(self.family.residual, data.design, data.instruments, data.response, data.offset)
        estimate = centre + first_stage.regress(data.moment_span.coordinates(deviations))
        return Equations(
            source,
            estimate,
            coefficient_priors(data.span, centre, spread),
            notes=(note,) if endogenous else (),
            attributes={
                "_textbook_priors": coefficient_priors(first_stage, centre, spread),
                "cluster_sums": cluster_sums(source, data, estimate),
            },
        )

    @property
    def description(self) -> dict[str, str]:
        strengths = ", ".join(f"{value:.1f} for {name}" for name, value in self.first_stage.items())
        return super().description | ({"Robust first-stage F": strengths} if strengths else {})

    def textbook(self) -> Self:
        prior = build_prior(chosen_prior(self._given_prior, self.names, self._textbook_priors), self.names)
        return super().textbook().replacing(prior=with_jax_if_used(prior, self.initial))


def _first_stage(data: RegressionData) -> Span:
    """Return the span of the predictors' fitted values, in the instruments' orthonormal coordinates."""
    if len(data.instruments) < len(data.design):
        raise ValueError(
            f"there are {len(data.design)} coefficients but only {len(data.instruments)} instruments, "
            f"{'besides the effects' if data.effects else 'counting the intercept'}. "
            "The instruments must list the exogenous predictors too"
        )
    fitted = data.moment_span.coordinates(data.design)
    _, correlations, directions = np.linalg.svd(fitted @ data.span.whitener.T)
    if correlations[-1] < _NO_CORRELATION:
        parts = np.abs(directions[-1] @ data.span.whitener) * data.span.sizes
        unidentified = quoted_names(data.frame.names, np.flatnonzero(parts > ROUNDING * parts.max()))
        raise ValueError(
            f"the instruments are uncorrelated with a combination of {unidentified}, so cannot identify it"
        )
    return Span(fitted.T, np.ones(len(fitted)))


def first_stage_statistics(model: InstrumentedModel) -> dict[int, float]:
    """Return the robust F of each endogenous regressor, by its position.

    With several it is Sanderson and Windmeijer's (2016), which asks whether the instruments move that
    regressor once the others are accounted for.
    """
    source, rows = model.source, model.observations.rows
    if not (endogenous := source.instrumented(len(source.design))):
        return {}
    instruments = Span(source.instruments, row_shares(rows, source.rows))
    fitted = instruments.coordinates(source.design)
    statistics = {}
    for j in endogenous:
        others = np.delete(np.arange(len(source.design)), j)
        turn, triangle = np.linalg.qr(fitted[:, others], mode="complete")
        slopes = np.linalg.solve(triangle[: others.size], turn[:, : others.size].T @ fitted[:, j])
        remainder = source.design[j] - slopes @ source.design[others]
        residuals = remainder - instruments.regress(remainder) @ source.instruments
        excluded = turn[:, others.size :].T
        scores = excluded @ instruments.whitener @ source.instruments * (residuals * instruments.weights)
        totals = excluded @ fitted[:, j]
        statistics[j] = float(totals @ np.linalg.lstsq(_covariance(scores, model), totals)[0]) / len(totals)
    return statistics


def _covariance(scores: Array, model: InstrumentedModel) -> Array:
    """Return the covariance of the sum of the rows' scores, each of which includes its row's count."""
    rows, design = model.observations.rows, model.observations.design
    if design and model.beyond_textbook:
        rows = design.rows
        return covariance_of_total(
            design, (scores[:, rows.members] if rows.members.size else scores) / rows.copies
        )[0]
    if rows.starts.size:
        sums = np.pad(np.cumsum(scores[:, rows.members], axis=1), ((0, 0), (1, 0)))
        scores = sums[:, rows.stops] - sums[:, rows.starts]
    return rows.block_scale * (scores / (rows.counts if rows.counts.size else 1.0)) @ scores.T
