"""Formulas that use the caller's own variables and functions, and priors and notes that go by term."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesel as bel


def doubled(values):
    return 2 * values


def test_functions_and_constants_equal_columns_made_beforehand(table):
    cut, edges = 0.25, [-1, 0, 1]
    model = bel.glm(
        "poisson ~ doubled(x) + I(z > cut) + pd.cut(x, edges)", table, "poisson", offset="doubled(shift)"
    )
    made = table.assign(a=2 * table.x, b=table.z > cut, c=pd.cut(table.x, edges), d=2 * table["shift"])
    plain = bel.glm("poisson ~ a + b + c", made, "poisson", offset="d")
    edges[1] = 0.5
    np.testing.assert_allclose(model.initial, plain.initial)
    for each in (model, cloudpickle.loads(cloudpickle.dumps(model))):
        np.testing.assert_allclose(
            each.predict(plain.initial, table[:9]), plain.predict(plain.initial, made[:9])
        )


def test_a_comprehension_sees_its_own_variable_and_those_around_it(table):
    power = 2
    models = [bel.quantile_regression("gaussian ~ 0 + I(factor * x**power)", table) for factor in (1, 3)]
    assert [model.predict([1], {"x": [2]})[0] for model in models] == [2**power, 3 * 2**power]


def test_a_column_comes_before_a_variable(table):
    z = 7
    model = bel.iv("gaussian ~ 0 + I(x * z)", table, "x:z")
    assert model.predict([1], {"x": [1], "z": [z + 1]})[0] == z + 1


@pytest.mark.parametrize("term", ["outside", "I(x * outside)"])
def test_values_for_each_row_must_be_in_the_table(table, term):
    outside = np.arange(len(table))  # noqa: F841
    with pytest.raises(ValueError, match=r"no column 'outside'\. Your variable of that name"):
        bel.glm(f"gaussian ~ {term}", table)


@pytest.mark.parametrize(
    "own", [stats.zscore, lambda x: x - x.mean(), lambda x: x > x.median(), lambda x: pd.cut(x, 3)]
)
@pytest.mark.filterwarnings("ignore:Precision loss")
def test_a_function_of_other_rows_cannot_predict(table, own):
    model = bel.glm("gaussian ~ own(x)", table)
    with pytest.raises(ValueError, match=r"cannot predict with own\(x\), since it depends on other rows"):
        model.predict(model.initial, table[:50])


def test_a_function_that_has_changed_cannot_predict(table):
    def own(x):
        return x * factor

    factor = 1
    model = bel.glm("gaussian ~ own(x)", table)
    factor = 2
    with pytest.raises(ValueError, match="has changed since the model was built"):
        model.predict(model.initial, table)


def test_a_term_names_the_priors_of_its_coefficients(table):
    prior = {"g[T.c]": stats.norm(0, 3), "g": stats.norm(0, 1), "x:g": stats.norm(0, 2)}
    priors = bel.glm("gaussian ~ x * g", table, prior=prior).priors
    found = [priors[name] for name in ("g[T.b]", "g[T.c]", "x:g[T.b]", "x:g[T.c]")]
    assert found == [f"normal(0, {scale})" for scale in (1, 3, 2, 2)]
    assert priors["x"] == bel.glm("gaussian ~ x * g", table).priors["x"]


def test_a_note_lists_the_endogenous_predictors(table):
    (note,) = bel.iv("gaussian ~ w + x", table, "z + x").notes
    assert note.endswith("not among the instruments: w.")
