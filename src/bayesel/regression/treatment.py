"""`treatment_effect`: the doubly robust average effect of a treatment."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from bayesel.arguments import Array, one_of
from bayesel.models.observations import ModelKeywords
from bayesel.posterior.rows import Mask
from bayesel.regression.degeneracy import DegenerateRows
from bayesel.regression.families import Family
from bayesel.regression.formula_model import Equations, FormulaModel, refuse_row_options
from bayesel.regression.priors import normal_priors, unit_intercept
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.responses import check_response, plain_numbers
from bayesel.regression.separation import refuse_separation
from bayesel.regression.span import Span, quoted_names
from bayesel.regression.treatment_influence import NuisanceModel, augmented, effect_moment
from bayesel.tables.columns import with_sorted_labels

# Overlap is poor when more than the first share of the rows have less than the second of an arm's usual
# chance. With equal arms, that is a hundredth of the rows with propensities beyond 0.01 or 0.99.
_MOST_UNMATCHED, _LEAST_CHANCE = 0.01, 0.02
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
        A column's name, a condition such as ``"dose > 0"``, or values. It must have two values, and the
        one that sorts last, or a categorical's last, marks the treated rows.
    family : {"gaussian", "binomial", "poisson"}
        The family of the outcome's models, which have its usual link. The effect is always a difference of
        means.
    **options
        These are the options of `Model`, except ``known_means``.
    """
    refuse_row_options("treatment_effect", options, _REFUSED)
    if treatment is None:
        raise TypeError("treatment must be a column's name, a condition or values")
    chosen = Family.checked(one_of("family", family, ("gaussian", "binomial", "poisson")), None)
    name = treatment if isinstance(treatment, str) else "the treatment"
    return TreatmentModel.from_formula(
        f"{formula}, doubly robust effect of {name}, {chosen.name} outcome",
        formula,
        with_sorted_labels(table, f"{name} {str(formula).partition('~')[0]}"),
        options,
        variables={"treatment": treatment},
        family=chosen,
        treatment=name,
        may_be_labels=["treatment", *(["response"] if chosen.name == "binomial" else [])],
    )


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
        estimate, influences, variances = augmented(data, treated, propensity, outcomes)
        if labels != [0, 1]:
            notes += (f"The effect is of {self.treatment} being {labels[1]!r} rather than {labels[0]!r}.",)
        spread = max(data.span.size_of(data.response - data.shares @ data.response), abs(estimate))
        merged_into = data.observations.merged_into
        return Equations(
            effect_moment(data, estimate, influences, variances),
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

    def _propensity(self, data: RegressionData, treated: Array) -> NuisanceModel:
        intercept = unit_intercept(data.span, data.frame.names)
        found = NuisanceModel.fitted(Family("binomial", "logit"), data.span, treated, intercept)
        if found and not found.is_limit:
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

    def _outcome(self, data: RegressionData, in_arm: Mask, label: Any) -> NuisanceModel:
        shares = data.shares * in_arm
        span, arm = Span(data.design, shares), f"the rows whose treatment is {label!r}"
        if (columns := span.dependence()) is not None:
            raise ValueError(
                f"{arm} cannot determine the coefficients of {quoted_names(data.frame.names, columns)} in "
                "their model of the outcome: they are too few, or do not overlap the others. Remove a term"
            )
        intercept = unit_intercept(data.span, data.frame.names)
        if found := NuisanceModel.fitted(self.family, span, data.response, intercept):
            return found
        raise ValueError(
            f"there is separation: among {arm}, the outcome is constant or the predictors fit it perfectly. "
            "Remove a term, or use family='gaussian'"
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
