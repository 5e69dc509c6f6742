"""`treatment_effect`: the doubly robust average effect of a treatment.

The models for the treatment and for each arm's outcome are fitted once. Each row's influence on the estimate,
through those fits as well as directly, then makes a single moment that is linear in the effect.
"""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from bayesel.arguments import Array, one_of
from bayesel.models.observations import ModelKeywords
from bayesel.posterior.rows import Mask, Rows
from bayesel.regression.classical import newton
from bayesel.regression.degeneracy import DegenerateRows
from bayesel.regression.families import LINKS, Family
from bayesel.regression.formula_model import Equations, FormulaModel, refuse_row_options
from bayesel.regression.index_source import IndexSource, residuals_at
from bayesel.regression.priors import normal_priors, unit_intercept
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.responses import check_response, plain_numbers
from bayesel.regression.separation import refuse_separation
from bayesel.regression.span import Span, quoted_names, row_counts

_TOLERANCE, _MOST_STEPS = 1e-7, 50
# Overlap is poor when more than the first share of the rows have less than the second of an arm's usual
# chance. With equal arms, that is a hundredth of the rows with propensities beyond 0.01 or 0.99.
_MOST_UNMATCHED, _LEAST_CHANCE = 0.01, 0.02
_LEAST_REMAINDER = 1e-6  # A unit that alone determines a coefficient has a leverage of 1.
_SLIGHT_LEVERAGE = 0.01  # A cluster with less has lost at most this share of its residuals' variance.
_ROUNDING = 1e-12
_REFUSED = {
    "known_means": "they would not reweight its models. Give survey weights that are calibrated to them"
}


def treatment_effect(
    formula: str, table: Any, treatment: Any, family: str = "gaussian", **options: Unpack[ModelKeywords]
) -> FormulaModel:
    """Return a model of ``ate``, the average effect of a treatment, by augmented inverse weighting.

    It is consistent if the predictors hold all the confounders, and if either a logistic model of the
    treatment or the models of the outcome, one for each arm, are right.

    Parameters
    ----------
    formula : str
        The outcome and the confounders, without the treatment, such as ``"y ~ x1 + x2"``.
    table : data frame or dict
        Incomplete rows are dropped, and ``notes`` says how many.
    treatment : str or array_like
        A column's name, a condition such as ``"dose > 0"``, or values. Of its two values, the later one
        is the treatment.
    family : {"gaussian", "binomial", "poisson"}
        Of the outcome's models, with its usual link. The effect is always a difference of means.
    **options
        Those of `Model`, except ``known_means``.
    """
    refuse_row_options("treatment_effect", options, _REFUSED)
    if treatment is None:
        raise TypeError("treatment must be a column's name, a condition or values")
    chosen = Family.checked(one_of("family", family, ("gaussian", "binomial", "poisson")), None)
    name = treatment if isinstance(treatment, str) else "the treatment"
    return TreatmentModel.from_formula(
        f"{formula}, doubly robust effect of {name}, {chosen.name} outcome",
        formula,
        table,
        options,
        variables={"treatment": treatment},
        family=chosen,
        treatment=name,
        may_be_labels=["treatment", *(["response"] if chosen.name == "binomial" else [])],
    )


@dataclass(frozen=True)
class _Regression:
    """A fitted GLM with its canonical link. Its residuals and slopes are zero outside the rows fitted."""

    basis: Array  # the design, made orthonormal under the slopes
    means: Array
    mean_slopes: Array  # in the index, in every row
    residuals: Array
    slopes: Array

    @staticmethod
    def fitted(family: Family, span: Span, response: Array, intercept: Array) -> "_Regression | None":
        """Return None if no finite coefficients solve the equations."""
        with np.errstate(all="ignore"):
            start = intercept * LINKS[family.link].index(span.weights @ response / span.weights.sum())
            if not np.isfinite(start).all():
                return None
            tolerance = _TOLERANCE * (span.size_of(response) if family.is_linear else 1.0)
            theta, converged = newton(
                span,
                lambda index: residuals_at(family.residual, response, index),
                0.0,
                start,
                tolerance,
                _MOST_STEPS,
            )
        if not converged:
            return None
        index, is_fitted = theta @ span.matrix, span.weights > 0
        residuals, slopes = residuals_at(family.residual, response, index)
        basis = Span(span.matrix, -slopes * span.weights).whitener @ span.matrix
        return _Regression(basis, family.mean(index), -slopes, residuals * is_fitted, -slopes * is_fitted)

    def loadings(self, by_index: Array, shares: Array) -> Array:
        """Return each row's effect, for a unit residual, on a mean whose terms have these slopes."""
        return (self.basis @ (shares * by_index)) @ self.basis

    def adjusted_residuals(self, shares: Array, rows: Rows) -> Array:
        """Undo the fit's shrinking of each row's or cluster's residuals, as Bell and McCaffrey (2002) do."""
        leverages = shares * self.slopes * np.square(self.basis).sum(axis=0)
        if rows.unit != "clusters":
            return self.residuals / _root_of_remainder(leverages / row_counts(rows, len(shares)))
        residuals = self.residuals.copy()
        # The leverages sum to the number of columns, so there are few such clusters.
        for k in np.flatnonzero(_cluster_sums(rows, leverages) > _SLIGHT_LEVERAGE):
            members = rows.members[rows.starts[k] : rows.stops[k]]
            basis, slopes = self.basis[:, members], self.slopes[members]
            sizes, directions = np.linalg.eigh((basis * shares[members] * slopes) @ basis.T)
            roots, rotated = _root_of_remainder(sizes), directions.T @ basis
            score = rotated @ (shares[members] * residuals[members])
            residuals[members] += slopes * ((score / (roots * (1 + roots))) @ rotated)
        return residuals


def _root_of_remainder(leverages: Array) -> Array:
    return np.sqrt(np.maximum(1 - leverages, _LEAST_REMAINDER))


class TreatmentModel(FormulaModel):
    """The average effect of a treatment.

    Attributes
    ----------
    propensities : ndarray
        The fitted chance of treatment in each of ``used_rows``.
    """

    family: Family
    treatment: str
    propensities: Array
    predicts_response = False

    def equations(self, data: RegressionData) -> Equations:
        notes = check_response(self.family, data.frame)
        treated, labels = self._treated(data)
        propensity = self._propensity(data, treated)
        outcomes = [self._outcome(data, treated == arm, label) for arm, label in enumerate(labels)]
        estimate, influences, variances = _augmented(data, treated, propensity, outcomes)
        if labels != [0, 1]:
            notes += (f"The effect is of {self.treatment} being {labels[1]!r} rather than {labels[0]!r}.",)
        spread = max(data.span.size_of(data.response - data.shares @ data.response), abs(estimate))
        merged_into = data.observations.merged_into
        return Equations(
            _moment(data, estimate, influences, variances),
            np.array([estimate]),
            normal_priors(np.zeros(1), np.array([spread])),
            ["ate"],
            notes,
            {
                "propensities": propensity.means if merged_into is None else propensity.means[merged_into],
                "problems": _overlap_problems(propensity.means, data.shares),
            },
        )

    def _treated(self, data: RegressionData) -> tuple[Array, list[Any]]:
        """Return 1 in the treated rows and 0 in the others, and the two arms' labels."""
        if any(self.treatment in each.columns for each in data.frame.prediction.spec.expressions):
            raise ValueError(
                f"the formula must not hold the treatment {self.treatment!r}, since each arm has its own "
                "model of the outcome. List only the confounders"
            )
        values, codes = np.unique(data.variables["treatment"], return_inverse=True)
        labels = data.frame.levels.get("treatment") or plain_numbers(values)
        if len(labels) == 1:
            raise ValueError(f"the treatment is constant: it is {labels[0]!r} in every row that is used")
        if len(labels) > 2:
            raise ValueError(
                f"the treatment must have two values, but it has {len(labels):,}. Choose two with subset, "
                'or give a condition such as treatment="dose > 0"'
            )
        for arm, label in enumerate(labels):
            if unit := _lone_unit(data, (codes == arm) & (data.shares > 0)):
                raise ValueError(
                    f"only one {unit} has the treatment {label!r}, so the variation in that arm is unknown"
                )
        return codes.astype(float), labels

    def _propensity(self, data: RegressionData, treated: Array) -> _Regression:
        intercept = unit_intercept(data.span, data.frame.names)
        if found := _Regression.fitted(Family("binomial", "logit"), data.span, treated, intercept):
            return found
        try:
            refuse_separation(replace(data, variables={"response": treated}), (0, 1))
        except DegenerateRows as fault:
            cells = data.cells.within(fault.rows)[0]
            where = f" in {len(fault.rows):,} rows" + (f", as where {cells[0]}" if cells else "")
        else:
            where = ""
        # Leaving those rows out would change whose average this is, so that is for the user to do.
        raise ValueError(
            f"there is no overlap: the predictors determine the treatment{where}, so the other arm says "
            "nothing of such rows. Leave them out with subset, or merge rare levels"
        )

    def _outcome(self, data: RegressionData, in_arm: Mask, label: Any) -> _Regression:
        shares = data.shares * in_arm
        span, arm = Span(data.design, shares), f"the rows whose treatment is {label!r}"
        if (columns := span.dependence()) is not None:
            raise ValueError(
                f"{arm} cannot determine the coefficients of {quoted_names(data.frame.names, columns)} in "
                "their model of the outcome: they are too few, or do not overlap the others. Remove a term"
            )
        intercept = unit_intercept(data.span, data.frame.names)
        if found := _Regression.fitted(self.family, span, data.response, intercept):
            return found
        raise ValueError(
            f"there is separation: among {arm}, the predictors fit some outcomes perfectly, as when a level "
            "has no events. Merge rare levels, remove a term, or use family='gaussian'"
        )

    def check_estimate(self, data: RegressionData, equations: Equations) -> None:
        """Leave no rows out, since that would change whose average this is."""

    @property
    def description(self) -> dict[str, str]:
        extremes = f"{self.propensities.min():.3g} to {self.propensities.max():.3g}"
        return super().description | {"Propensities": extremes}

    def predict(self, draws: ArrayLike, table: Any) -> Array:
        """Raise, since the models of the outcome are not sampled."""
        raise TypeError("treatment_effect cannot predict, since only the average effect is sampled. Use glm")


def _augmented(
    data: RegressionData, treated: Array, propensity: _Regression, outcomes: list[_Regression]
) -> tuple[float, Array, Array]:
    """Return the estimate, each row's influence on it, and the variance of that if the models are right."""
    shares, rows = data.shares, data.observations.rows
    terms, by_log_odds, influences, variances = np.zeros((4, len(shares)))
    for sign, in_arm, outcome in zip((-1, 1), (1 - treated, treated), outcomes, strict=True):
        chance = propensity.means if sign > 0 else 1 - propensity.means
        inverse = np.divide(1, chance, out=np.zeros(len(shares)), where=(in_arm > 0) & (shares > 0))
        terms += sign * (outcome.means + inverse * outcome.residuals)
        by_log_odds -= inverse * (1 - chance) * outcome.residuals
        loadings = inverse + outcome.loadings((1 - inverse) * outcome.mean_slopes, shares)
        influences += sign * (outcome.means + loadings * outcome.adjusted_residuals(shares, rows))
        variances += np.square(loadings) * outcome.slopes
    estimate = float(shares @ terms)
    influences += propensity.loadings(by_log_odds, shares) * propensity.residuals - estimate
    if data.span.size_of(influences) <= _ROUNDING * data.span.size_of(data.response):
        raise ValueError("the predictors and the treatment fit the outcome exactly, so it has no variance")
    return estimate, influences, variances


def _moment(data: RegressionData, estimate: float, influences: Array, variances: Array) -> IndexSource:
    """Return the moment ``influence - slope * (ate - estimate)``, whose slopes are shares of the variance.

    The calibration takes those for leverages, and so sees when a few rows or clusters carry an arm. It
    expects each unit's influence to have been shrunk by its leverage, so that much is put back.
    """
    shares, rows = data.shares, data.observations.rows
    slopes = variances / (shares @ variances)
    leverages = shares * slopes / row_counts(rows, len(shares))
    if rows.unit == "clusters":
        leverages[rows.members] = np.repeat(_cluster_sums(rows, leverages), rows.stops - rows.starts)
    influences = influences * _root_of_remainder(leverages)
    response = influences + slopes * (estimate - shares @ influences)
    ones = np.ones((1, len(shares)))
    return _EffectSource("gaussian_identity", slopes[None], ones, response, np.zeros(0), has_one_root=True)


class _EffectSource(IndexSource):
    """A linear moment whose slope is positive in every row, so that it is never weak."""

    def instrumented(self, dimension: int) -> list[int]:
        return []


def _cluster_sums(rows: Rows, values: Array) -> Array:
    return np.add.reduceat(values[rows.members], rows.starts)


def _lone_unit(data: RegressionData, in_arm: Mask) -> str | None:
    if data.counts @ in_arm <= 1:
        return "row"
    columns = data.frame.rows.options.columns
    ways = [columns[name][in_arm] for name in ("clusters", "second_clusters") if name in columns]
    if "strata" in columns:  # A survey may number its clusters within each stratum.
        ways = [way * len(in_arm) + columns["strata"][in_arm] for way in ways]
    return "cluster" if any(np.ptp(way) == 0 for way in ways) else None


def _overlap_problems(propensities: Array, shares: Array) -> tuple[str, ...]:
    usual = shares @ propensities
    lowest, highest = _LEAST_CHANCE * usual, 1 - _LEAST_CHANCE * (1 - usual)
    if (unmatched := shares @ ((propensities < lowest) | (propensities > highest))) <= _MOST_UNMATCHED:
        return ()
    return (
        f"Overlap is poor: {unmatched:.1%} of the rows have a chance of treatment below {lowest:.2g} or "
        f"above {highest:.4g}, so their effects are extrapolated and the interval may miss. Use subset to "
        "keep the kinds of rows that occur in both arms; model.propensities shows which those are.",
    )
