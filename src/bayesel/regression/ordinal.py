"""Ordered categories, by cumulative links: P(y <= k) = F(cutpoint[k] - x @ beta)."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.regression import degeneracy
from bayesel.regression.concave_scores import NoRoot, moments_at, require_intercept, score_root
from bayesel.regression.families import LINKS, Family
from bayesel.regression.formula_model import Equations, FormulaModel
from bayesel.regression.ordinal_source import OrdinalSource
from bayesel.regression.priors import normal_priors
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.responses import categories_of
from bayesel.regression.separation import refuse_separation


class OrdinalModel(FormulaModel):
    """A cumulative link model, which predicts the probability of each of ``categories``."""

    family: Family
    categories: list[Any]

    def equations(self, data: RegressionData) -> Equations:
        require_intercept(data, "the cutpoints")
        codes, categories = categories_of(data, in_stated_order=True)
        source = OrdinalSource(self.family.link, data.design[1:], codes, data.offset, np.zeros(codes.max()))
        names = [*data.frame.names[1:], *(f"{lower}|{upper}" for lower, upper in pairwise(categories))]
        count, axes = len(source.design), _axes(data, len(categories) - 1)
        cutpoints = LINKS[self.family.link].index(np.bincount(codes, data.shares).cumsum()[:-1])
        centre = np.append(
            np.zeros(count), cutpoints + (data.shares @ data.offset if data.offset.size else 0)
        )
        try:
            estimate = score_root(source, data.shares, centre, axes, names)
        except NoRoot as fault:
            refuse_separation(
                replace(data, variables={"response": codes.astype(float)}), (0, len(categories) - 1)
            )
            raise ValueError(
                f"there is separation: {fault}, since the predictors tell some categories apart perfectly. "
                "Remove a predictor, or merge its levels or the response's"
            ) from None
        index = estimate[:count] @ source.design
        spread = max(data.span.size_of(index - data.shares @ index), 1.0)
        return Equations(
            replace(source, estimated_gaps=np.append(0.0, np.diff(estimate[count:]))),
            estimate,
            normal_priors(centre, spread * np.linalg.norm(axes, axis=0)),
            names,
            (f"The categories of {data.frame.response_name} run {' < '.join(map(str, categories))}.",),
            {"categories": categories, "prediction_shape": (len(categories),)},
        )

    def check_estimate(self, data: RegressionData, equations: Equations) -> None:
        super().check_estimate(data, equations)
        if data.observations.rows.unit == "clusters":
            by_cutpoints = moments_at(equations.source, equations.estimate)[len(data.design) - 1 :]
            degeneracy.refuse_singleton_cluster(data, by_cutpoints.sum(axis=0))

    def predicted(self, theta: Array, design: Array, offset: Array) -> Array:
        count = len(design) - 1
        index = theta[:, :count] @ design[1:] + offset
        return np.diff(self.family.mean(theta[:, None, count:] - index[..., None]), prepend=0.0, append=1.0)


def _axes(data: RegressionData, cutpoints: int) -> Array:
    """Return orthonormal moves of the slopes, with the cutpoints following, and then of each cutpoint."""
    slopes = data.span.whitener[1:]
    following = np.repeat(-slopes[:, :1], cutpoints, axis=1)
    return np.block([[slopes[:, 1:], following], [np.zeros((cutpoints, len(slopes))), np.eye(cutpoints)]])
