"""Tables, incomplete rows, designs that cannot be fitted, and prediction."""

import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesel as bel


def assert_same_model(model, other):
    assert model.names == other.names
    np.testing.assert_allclose(model.initial, other.initial, rtol=1e-9)
    theta = other.initial * 1.01
    assert np.isfinite(other.log_posterior(theta))
    assert model.log_posterior(theta) == pytest.approx(other.log_posterior(theta), rel=1e-9)


@pytest.mark.parametrize(
    "terms",
    [
        "x * g",
        "0 + g:x + C(count)",
        "C(g, contr.treatment('b')) + np.log(weight) + I(x > 0)",
        "C(g, levels=['c', 'a', 'b']) + C(count, Sum):z",
        "poly(x, 3) + center(z) + standardize(w)",
        "bs(x, df=5) + cr(z, df=3, constraints='center')",
        "`a b` + np.exp(`a b`) + {z ** 2} + Q('weight') + 2:w",
        "1",
    ],
)
def test_columns_and_names_are_formulaics(table, terms):
    table["a b"] = table.x
    model, expected = bel.glm(f"gaussian ~ {terms}", table), formulaic.model_matrix(terms, table)
    assert model.names == list(expected.columns)
    np.testing.assert_allclose(model.source.design.T, expected.to_numpy(float), atol=1e-12)
    theta = model.initial
    np.testing.assert_allclose(
        model.predict(theta, table.iloc[[7, 3]]), expected.to_numpy(float)[[7, 3]] @ theta
    )


def test_a_dot_leaves_out_the_response_and_the_options_columns(table):
    assert bel.glm("gaussian ~ .", table[["gaussian", "x", "count"]], counts="count").names == [
        "Intercept",
        "x",
    ]


def test_columns_may_share_names_with_functions(table):
    renamed = table.rename(columns={"g": "center", "x": "scale"})
    assert bel.glm("gaussian ~ C(center) + I(scale**2) + center(z)", renamed).names[-1] == "center(z)"


def test_other_containers_and_narrow_types_give_the_same_model(table):
    table = table.assign(x=np.round(1e6 + 1e3 * table.x), gaussian=table.gaussian.astype("f4").astype(float))
    formula = "gaussian ~ x + I(x**2) + g"
    model = bel.glm(formula, table)
    narrow = table.astype({"x": "int32", "gaussian": "float32", "g": "category"})
    for other in (
        pl.from_pandas(table),
        table.to_dict("list"),
        narrow,
        table.convert_dtypes(),
        table.astype(object),
    ):
        assert_same_model(bel.glm(formula, other), model)


def test_a_binomial_response_may_be_boolean_or_two_labels(table):
    model = bel.glm("binomial ~ x", table, "binomial")
    assert_same_model(bel.glm("I(binomial > 0) ~ x", table, "binomial"), model)
    labelled = bel.glm("y ~ x", table.assign(y=table.binomial.map({0: "no", 1: "yes"})), "binomial")
    assert_same_model(labelled, model)
    assert "is 'yes' rather than 'no'" in labelled.notes[0]


def test_later_changes_to_the_table_do_not_reach_the_model(table):
    data = {name: table[name].to_numpy().copy() for name in ("gaussian", "x", "shift")}
    model = bel.glm("gaussian ~ x", pd.DataFrame(data, copy=False), offset=data["shift"])
    for column in data.values():
        column[:] = 0
    assert model.log_likelihood(model.initial) == pytest.approx(0, abs=1e-9)


def test_one_mask_drops_incomplete_rows(table):
    table.index = table.index[::-1] // 2
    table = table.astype({"count": float, "cluster": float}).assign(count=lambda t: t["count"] + 1)
    gaps = {
        "gaussian": np.nan,
        "x": np.inf,
        "w": np.nan,
        "g": None,
        "count": np.nan,
        "weight": np.nan,
        "cluster": np.nan,
        "z": -np.inf,
        "shift": np.nan,
    }
    for row, (name, gap) in enumerate(gaps.items()):
        table.iloc[row, table.columns.get_loc(name)] = gap
    table.iloc[0, table.columns.get_loc("g")] = "vanishes"
    options = {"counts": "count", "survey_weights": "weight", "clusters": "cluster", "known_means": {"z": 0}}
    for build in (
        lambda t: bel.glm("gaussian ~ poly(x, 2) + I(w > 0) + g", t, offset=t["shift"].to_numpy(), **options),
        lambda t: bel.iv("gaussian ~ center(x) + g", t, "bs(w, df=4) + g + shift", **options),
    ):
        model = build(table)
        assert_same_model(model, build(table.iloc[9:]))
        assert model.notes[0].startswith("Dropped 9 of 600 rows")
        np.testing.assert_array_equal(model.used_rows, np.arange(9, 600))


def test_values_that_a_transform_spoils_are_dropped_before_states_are_learnt(table):
    formula = "gaussian ~ center(log(poisson)) + scale(x)"
    model = bel.glm(formula, table)
    assert_same_model(model, bel.glm(formula, table[table.poisson > 0]))
    assert f"center(log(poisson)) ({(table.poisson == 0).sum()})" in model.notes[0]


def test_lags_are_taken_before_rows_are_dropped(table):
    table.loc[[10, 50], "gaussian"], table.loc[30, "x"] = np.nan, np.nan
    model = bel.glm("gaussian ~ lag(x)", table, blocks=5)
    by_hand = bel.glm("gaussian ~ x", table.assign(x=table.x.shift()).dropna(), blocks=5)
    assert model.log_posterior([3, 0]) == pytest.approx(by_hand.log_posterior([3, 0]))
    assert "Dropped 4 of" in model.notes[0]
    assert "across the gaps" in model.notes[0]


def with_oddities(table):
    rows = np.arange(len(table))
    return table.assign(
        sign=(table.x > 0) * 1,
        diagonal=(table.x + table.z > 0) * 1,
        flat_in_c=table.gaussian.where(table.g != "c", 1.5),
        lone=np.where(rows == 17, "rare", table.g),
        treated=table.cluster == 3,
        text=table.x.astype(str).where(rows != 5, "n/a"),
        label=[f"row{i}x" for i in rows],
        when=pd.Timestamp("2020-01-01") + pd.to_timedelta(rows, "D"),
        one=1.0,
        empty=np.nan,
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda t: bel.glm("sign ~ z + x + g", t, "binomial"), "separation by 'x':"),
        (lambda t: bel.glm("diagonal ~ z + x + w", t, "binomial", "probit"), "separation by 'z', 'x':"),
        (
            lambda t: bel.glm("gaussian ~ x + w + z + I(x - 2e6 * z)", t),
            "is a linear function of 'x', 'z'\\.",
        ),
        (lambda t: bel.glm("gaussian ~ x + one", t), "'one' is constant"),
        (lambda t: bel.glm("gaussian ~ x + I(0 * z)", t), "is zero in every row"),
        (lambda t: bel.iv("gaussian ~ x", t, "z + I(z + 1)"), "instruments are collinear.*'Intercept', 'z'"),
        (lambda t: bel.iv("gaussian ~ x + z", t, "w"), "3 coefficients but only 2 instruments"),
        (lambda t: bel.iv("gaussian ~ x", t, "x ~ w"), "instruments must have the form"),
        (lambda t: bel.glm("w ~ x + I(w - x)", t), "fit the response exactly"),
        (
            lambda t: bel.glm("gaussian ~ x + treated", t, clusters="cluster"),
            "one cluster alone determines 'treated'",
        ),
        (lambda t: bel.glm("one ~ x", t), "'one' is the same in every row"),
        (lambda t: bel.glm("gaussian ~ log(wieght)", t), "Did you mean 'weight'"),
        (lambda t: bel.glm("gaussian ~ x", t, clusters="clustr"), "Did you mean 'cluster'"),
        (lambda t: bel.glm("gaussian ~ text", t), "'text' looks numeric, but has 'n/a'"),
        (lambda t: bel.glm("gaussian ~ label", t), "take 2.88 MB.*'label' has 600 levels"),
        (lambda t: bel.glm("gaussian ~ C(one)", t), "has only the level 1.0"),
        (lambda t: bel.glm("gaussian ~ C(g, levels=['a', 'b'])", t), "'c' is not among its levels"),
        (lambda t: bel.glm("gaussian ~ when", t), "'when' holds datetime"),
        (lambda t: bel.glm("gaussian ~ empty", t), r"no row is complete.*empty \(600\)"),
        (lambda t: bel.glm("poisson ~ x", t, "binomial"), "must lie from 0 to 1"),
        (lambda t: bel.glm("g ~ x", t, "binomial"), "must have two levels, but 'g' has 3"),
        (lambda t: bel.glm("x ~ z", t, "poisson"), "must not be negative"),
        (lambda t: bel.glm("g ~ x", t), "response 'g' must be one column of numbers"),
        (lambda t: bel.glm("x + z ~ w", t), "must have one response"),
        (lambda t: bel.glm("x + z", t), "must have the form"),
        (lambda t: bel.glm("x ~ (z", t), "cannot be parsed"),
        (lambda t: bel.glm("poisson ~ x + offset(z)", t, "poisson"), "the offset option"),
        (lambda t: bel.glm("x ~ z + z^2", t), r"Write a power as I\(z\*\*2\)"),
        (lambda t: bel.glm("x ~ log(weight)**2", t), r"Write a power as I\(log\(weight\)\*\*2\)"),
        (lambda t: bel.glm("x ~ I(z^2)", t), r"Write a power with \*\*"),
        (lambda t: bel.glm("x ~ factor(count)", t), r"Write a factor as C\("),
        (lambda t: bel.glm("x ~ z + (1 | g)", t), "use mixed"),
        (lambda t: bel.glm("x ~ z + w", t, clusters="g", calibrate=False), "3 clusters and 3 moments"),
        (lambda t: bel.glm("flat_in_c ~ C(g, Treatment('c'))", t), r"the rows \(where C.* is 'c'\) that"),
        (lambda t: bel.glm("gaussian ~ C(lone, Treatment('rare'))", t), r"row 17 \(where C.* is 'rare'\)"),
        (lambda t: bel.glm("x ~ z", t, cluster="g"), "no option 'cluster'. Did you mean 'clusters'"),
        (lambda t: bel.mean(t.x, priors={}), "no option 'priors'. Did you mean 'prior'"),
        (lambda t: bel.glm("x ~ z", t, "binomal"), "Did you mean 'binomial'"),
        (lambda t: bel.glm("x ~ z", t, link="logit"), "Its links are identity, log, inverse"),
        (lambda t: bel.glm("x ~ z", t, counts=np.ones(5)), "each of the 600 rows"),
        (lambda t: bel.glm("x ~ z", t, survey_weights=t.weight.sort_values()), "index in another order"),
        (lambda t: bel.quantile_regression("x ~ z", t, 50), "between 0 and 1"),
    ],
)
def test_errors_name_their_cause(table, build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build(with_oddities(table))


def test_data_that_are_nearly_separated_are_fitted():
    x = np.linspace(-1, 1, 2000)
    y = x > 0
    y[[998, 1001]] = True, False
    model = bel.glm("y ~ x", {"x": x, "y": y}, "binomial")
    assert model.notes == ()
    assert model.log_likelihood(model.initial) == pytest.approx(0, abs=1e-8)


def test_a_design_is_built_in_less_than_twice_its_own_memory():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500_000, 20))).add_prefix("x")
    bel.glm("x0 ~ .", frame[:100])
    tracemalloc.start()
    try:
        size = bel.glm("x0 ~ .", frame).source.design.nbytes
        with pytest.raises(ValueError, match=r"2\.0 TB"):
            bel.glm("x0 ~ C(x1)", frame)
        # Before pandas 3 could copy on write, the predictors that `effects` needs must be copied at once.
        kept = size if int(pd.__version__.split(".")[0]) < 3 else 0
        assert tracemalloc.get_traced_memory()[1] < 2 * size + kept
    finally:
        tracemalloc.stop()


def test_predictions_keep_their_rows(table):
    model = bel.glm("poisson ~ center(x) + g", table, "poisson", offset="log(weight)")
    draws = model.initial + np.random.default_rng(0).normal(0, 0.01, (2, 5, 4))
    new = pl.DataFrame(
        {"x": [0.5, None, 0.1, 0.2, 0.3], "g": ["c", "a", None, "a", "a"], "weight": [2, 1, 1, 0, 1]}
    )
    predicted, centre = model.predict(draws, new), table.x.mean()
    assert predicted.shape == (2, 5, 5)
    assert np.isnan(predicted[..., 1:4]).all()
    np.testing.assert_allclose(predicted[..., 0], 2 * np.exp(draws @ [1, 0.5 - centre, 0, 1]))
    np.testing.assert_allclose(predicted[..., 4], np.exp(draws @ [1, 0.3 - centre, 0, 0]))


@pytest.mark.parametrize(
    ("terms", "new", "message"),
    [
        ("g", {"g": ["a", "d"]}, "category 'd', which the model never saw"),
        ("C(count)", {"count": [1.0, 7.0]}, "category 7.0, which the model never saw"),
        ("x", {"x": ["a", "b"]}, "held numbers when the model was built"),
        ("x", {"X": [1.0]}, "no column 'x'"),
        ("I(x - x.mean())", {"x": [1.0]}, "would be taken over the new table"),
    ],
)
def test_prediction_refuses_what_it_cannot_know(table, terms, new, message):
    model = bel.glm(f"gaussian ~ {terms}", table)
    with pytest.raises(ValueError, match=message):
        model.predict(model.initial, new)


def test_prediction_refuses_an_unknown_offset_and_a_huge_result(table):
    with pytest.raises(ValueError, match="offset was given as values"):
        bel.glm("gaussian ~ x", table, offset=table.z).predict([0, 0], table)
    with pytest.raises(ValueError, match=r"would need 8\.0 TB"):
        bel.glm("gaussian ~ x", table).predict(np.zeros((10**6, 2)), {"x": np.zeros(10**6)})
