"""A regression that the package does not know gets formulas, row options, priors and prediction."""

import numpy as np
import pytest

import bayesel as bel
from bayesel.functions.vectorised import FunctionSource
from bayesel.regression.formula_model import Equations, FormulaModel
from bayesel.regression.priors import coefficient_priors


class TwoResponses(FormulaModel):
    """Least squares for the response and for one more variable, which may hold two labels."""

    may_be_labels, prediction_shape = ("other",), (2,)

    def equations(self, data):
        x, y = data.design.T, np.c_[data.response, data.variables["other"]]

        def moments(theta, _):
            return np.hstack([x * residual[:, None] for residual in y.T - theta.reshape(2, -1) @ x.T])

        estimates = [data.span.regress(column) for column in y.T]
        priors = [prior for each in estimates for prior in coefficient_priors(data.span, each, 1.0)]
        names = [f"{name}[{k}]" for k in range(2) for name in data.frame.names]
        start = np.concatenate(estimates)
        return Equations(FunctionSource(moments, None, None, start), start, priors, names)

    def predicted(self, theta, design, offset):
        return (theta.reshape(len(theta), 2, -1) @ design).mT


def two_responses(formula, table, other, **options):
    return TwoResponses.from_formula("two responses", formula, table, options, variables={"other": other})


@pytest.mark.parametrize("options", [{}, {"counts": "count", "clusters": "cluster"}])
def test_a_new_regression_equals_the_built_in_one(table, options):
    table["label"] = table.binomial.map({0: "no", 1: "yes"}).where(table.index != 5)
    table.loc[17, ["g", "count"]] = "rare", 1
    limit = 0.2  # noqa: F841
    model = two_responses("gaussian ~ I(x > limit) + g", table, "label", **options)
    assert not {5, 17} & set(model.used_rows)
    predicted, errors = model.predict(model.initial, table), bel.estimate(model.textbook()).standard_errors
    for k, response in enumerate(["gaussian", "binomial"]):
        single = bel.glm(f"{response} ~ I(x > limit) + g", table.drop(5), calibrate=False, **options)
        np.testing.assert_allclose(predicted[:, k], single.predict(single.initial, table))
        expected = bel.estimate(single).standard_errors
        np.testing.assert_allclose(np.reshape(errors, (2, -1))[k], expected, rtol=1e-4)
