"""`quantile_regression`."""

from typing import Any, Self, Unpack

import numpy as np

from bayesel.arguments import Array, probability
from bayesel.models.observations import ModelKeywords
from bayesel.regression.classical import quantile_fit
from bayesel.regression.families import Family
from bayesel.regression.formula_model import Equations, FormulaModel
from bayesel.regression.index_source import IndexSource
from bayesel.regression.priors import coefficient_priors, unit_intercept
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.responses import check_response
from bayesel.regression.span import Span, row_counts, row_shares
from bayesel.regression.tied_quantiles import allowing_for_ties
from bayesel.wording import listed

# No interval reaches beyond the rows, so it misses whenever they all lie on one side of the quantile.
_MOST_MISSED = 0.1
_TIES = (
    "The response has ties, so a quantile is one of its values, and a fitted quantile stands for the value "
    "nearest to it. Each value is spread evenly over the cell around it, so there is no standard error."
)


def quantile_regression(
    formula: str, table: Any, quantile: float = 0.5, **options: Unpack[ModelKeywords]
) -> FormulaModel:
    """Return a linear model of a quantile, whose moments are ``x * (quantile - (y < x @ theta))``.

    The indicator is not smoothed, so the likelihood is a step function and has no gradient.
    Ratings, counts and other tied responses can be fitted in one sample or by groups.

    Parameters
    ----------
    formula, table, **options
        As for `glm`.
    quantile : float
        Between 0 and 1.
    """
    quantile = probability("quantile", quantile)
    title = f"{formula}, quantile {quantile:g}"
    model = QuantileModel.from_formula(title, formula, table, options, quantile=quantile)
    if model.calibrate:
        model.allowing_for_ties()  # refuses now what cannot be fitted
    return model


class QuantileModel(FormulaModel):
    source: IndexSource
    quantile: float

    def equations(self, data: RegressionData) -> Equations:
        check_response(Family(), data.frame)
        y, span, rows = data.response, data.span, data.observations.rows
        estimate = quantile_fit(span, y, self.quantile, rows.total_count if rows.unit == "rows" else len(y))
        centre = unit_intercept(span, data.frame.names) * (data.shares @ y)
        spread = max(span.size_of(y - centre @ data.design), span.size_of((estimate - centre) @ data.design))
        source = IndexSource("quantile_indicator", data.design, data.design, y, data.offset, self.quantile)
        return Equations(source, estimate, coefficient_priors(span, centre, spread))

    def allowing_for_ties(self) -> Self:
        source, start = allowing_for_ties(self.source, self.observations.rows, self.initial)
        if source is self.source:
            return self
        return self.replacing(source=source, initial=start, notes=(*self.notes, _TIES))

    def design_problems(self) -> list[str]:
        """Name the coefficients that rest on so few rows or clusters that those often lie all on one side."""
        design, rows = self.source.design, self.observations.rows
        span = Span(design, row_shares(rows, self.source.rows))
        copies = np.maximum(row_counts(rows, self.source.rows), 1)
        thin = []
        for name, coefficients in zip(self.names, span.whitener.T @ span.whitener, strict=True):
            influences = np.square(coefficients @ design * span.weights) / copies
            chance = _one_sided_chance(self.quantile, influences, copies)
            if rows.unit == "clusters":
                by_cluster = np.add.reduceat(influences[rows.members], rows.starts)
                chance = max(chance, _one_sided_chance(0.5, by_cluster, np.ones(by_cluster.size)))
            thin += [name] if chance > _MOST_MISSED else []
        text = (
            f"Too few {rows.unit} support {listed(thin)} at the quantile {self.quantile:g}: often none lies "
            "beyond it, so no interval can be trusted. Merge rare levels, or choose a quantile nearer the "
            "median."
        )
        return [text] if thin else []


def _one_sided_chance(quantile: float, influences: Array, copies: Array) -> float:
    """Return the chance that the effective number of units all fall on one side."""
    effective = influences.sum() ** 2 / (influences**2 / copies).sum()
    return float(quantile**effective + (1 - quantile) ** effective)
