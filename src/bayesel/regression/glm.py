"""`glm`: generalised linear models, by quasi-likelihood."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from bayesel.arguments import Array
from bayesel.models.observations import ModelKeywords
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.prior import Prior
from bayesel.regression import degeneracy
from bayesel.regression.classical import newton
from bayesel.regression.cluster_sums import ClusterSums, cluster_sums
from bayesel.regression.families import LINKS, Family
from bayesel.regression.formula_model import Equations, FormulaModel
from bayesel.regression.index_source import IndexSource
from bayesel.regression.multinomial import MultinomialModel
from bayesel.regression.ordinal import OrdinalModel
from bayesel.regression.priors import coefficient_priors, unit_intercept
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.responses import check_response
from bayesel.regression.separation import refuse_separation
from bayesel.tables.columns import with_sorted_labels

# Newton's method needs fewer steps than the first unless the data are separated, or nearly so.
_USUAL_STEPS, _MOST_STEPS = 20, 100
# Of the linear predictor's spread. Convergence is quadratic, so the last step leaves about its square.
_TOLERANCE = 1e-6
_OF_CATEGORIES: dict[str, type[FormulaModel]] = {"ordinal": OrdinalModel, "multinomial": MultinomialModel}
_NO_ROOT = (
    "No coefficients were found that solve the equations with a valid mean in every row, so the "
    "posterior may press against that limit. Another link may suit the data better."
)


def glm(
    formula: str,
    table: Any,
    family: str = "gaussian",
    link: str | None = None,
    offset: Any = None,
    **options: Unpack[ModelKeywords],
) -> FormulaModel:
    """Return a generalised linear model, which assumes only that the mean is right.

    The moments are the quasi-score, ``x * (y - mean) * mean' / variance(mean)``.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + C(group)"``. Factors after a bar have their effects absorbed, as in
        ``"y ~ x | firm + state:year"``.
    table : data frame or dict
        Incomplete rows are dropped, and ``notes`` says how many.
    family : {"gaussian", "binomial", "poisson", "gamma", "ordinal", "multinomial"}
        The variance function. A binomial response is boolean, two labels, or from 0 to 1. The last two are
        for ordered and unordered categories, and their moments are the score.
    link : str, optional
        The defaults are identity, logit, log, inverse, logit and logit, in the order of the families.
    offset : str or array_like, optional
        Added to the linear predictor: a column's name, an expression such as ``"log(t)"``, or values.
    **options
        Those of `Model`: ``prior``, ``likelihood``, ``calibrate``, and ``clusters`` and the others about
        rows. A dict of priors replaces only the defaults that it names.
    """
    chosen = Family.checked(family, link)
    title = f"{formula}, {chosen.name} family, {chosen.link} link"
    if offset is not None:
        title += f", offset {offset}" if isinstance(offset, str) else ", with an offset"
    labelled = ["response"] if chosen.name in ("binomial", *_OF_CATEGORIES) else []
    table = with_sorted_labels(table, str(formula).partition("~")[0]) if labelled else table
    return _OF_CATEGORIES.get(chosen.name, GeneralisedLinearModel).from_formula(
        title, formula, table, options, variables={"offset": offset}, family=chosen, may_be_labels=labelled
    )


class GeneralisedLinearModel(FormulaModel):
    source: IndexSource
    family = Family()
    cluster_sums: ClusterSums | None = None  # a faster form of the source

    @property
    def absorbs_in(self) -> Family:
        return self.family

    def _family_of(self, data: RegressionData) -> Family:
        return Family() if data.effects else self.family

    def equations(self, data: RegressionData) -> Equations:
        notes, family = check_response(self.family, data.frame), self._family_of(data)
        source = IndexSource(family.residual, data.design, data.design, data.response, data.offset)
        with np.errstate(all="ignore"):
            centre, spread, guesses = _starting_values(family, data)
            estimate, converged = _solve(family, data, source, guesses, _TOLERANCE * spread)
        spread = max(spread, data.span.size_of((estimate - centre) @ data.design))
        source = replace(source, has_one_root=family.is_concave and converged)
        return Equations(
            source,
            estimate,
            coefficient_priors(data.span, centre, spread),
            notes=notes if converged else (*notes, _NO_ROOT),
            attributes={"cluster_sums": cluster_sums(source, data, estimate)},
        )

    def check_estimate(self, data: RegressionData, equations: Equations) -> None:
        super().check_estimate(data, equations)
        if _NO_ROOT in equations.notes:
            return
        index = equations.estimate @ data.design + data.offset_or_zero
        degeneracy.refuse_exact_fit(
            data, self._family_of(data).fits_exactly(data.response, index, data.shares)
        )
        if data.observations.rows.unit == "clusters":
            assert isinstance(equations.source, IndexSource)
            degeneracy.refuse_singleton_cluster(data, equations.source.residuals_at(index)[0])

    def predicted(self, theta: Array, design: Array, offset: Array) -> Array:
        mean, (lower, upper) = self.family.mean(theta @ design + offset), self.family.bounds
        return np.where((mean < lower) | (mean > upper), np.nan, mean)

    @property
    def _current_sums(self) -> ClusterSums | None:
        """The sums, unless the model has since been given other moments or other units."""
        sums = self.cluster_sums
        return (
            sums if sums and sums.source is self.source and sums.clusters is self.observations.rows else None
        )

    def evaluator(self, unconstrained: bool = False, prior: Prior | None = None) -> Evaluator:
        if (sums := self._current_sums) is None:
            return super().evaluator(unconstrained, prior)
        summed = self.replacing(source=sums.sums, observations=sums.observations)
        return summed.evaluator(unconstrained, prior)

    @property
    def work(self) -> int:
        if (sums := self._current_sums) is None:
            return super().work
        return sums.sums.at_root.size + sums.sums.slopes.size


def _starting_values(family: Family, data: RegressionData) -> tuple[Array, float, list[Array]]:
    """Return the null model's coefficients, the response's spread on the link's scale, and some guesses."""
    span, link = data.span, LINKS[family.link]
    y, offset = data.response, data.offset_or_zero
    average = span.weights @ y
    if not family.bounds[0] < average < family.bounds[1] or not np.isfinite(link.index(average)):
        raise ValueError(
            f"the response {data.frame.response_name!r} averages {average:g}, which a {family.name} model "
            f"with the {family.link} link cannot fit"
        )
    # Halfway to the average, every response is a valid mean.
    working = link.index(y if family.is_linear else average * (1 + np.maximum(y / average, 0)) / 2) - offset
    intercept = unit_intercept(span, data.frame.names)
    centre = intercept * (link.index(average) - np.sum(span.weights * offset))
    working -= centre @ span.matrix
    guesses = [centre + span.regress(working)]
    guesses += [intercept * (link.index(average) - shift) for shift in (np.min(offset), np.max(offset))]
    return centre, max(span.size_of(working), float(link.is_unitless)), guesses


def _solve(
    family: Family, data: RegressionData, source: IndexSource, guesses: list[Array], tolerance: float
) -> tuple[Array, bool]:
    span, offset = data.span, data.offset_or_zero
    valid = (g for g in guesses if np.isfinite(source.residuals_at(g @ span.matrix + offset)[0]).all())
    start = next(valid, guesses[0])
    theta, converged = newton(span, source.residuals_at, offset, start, tolerance, _USUAL_STEPS)
    if converged:
        return theta, True
    refuse_separation(data, family.bounds)
    return newton(span, source.residuals_at, offset, theta, tolerance, _MOST_STEPS)
