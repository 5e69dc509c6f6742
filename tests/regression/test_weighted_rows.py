"""Rows of weight zero, and averages given with their denominators."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bayesel as bel

BUILDERS = [
    lambda t, **o: bel.glm("gaussian ~ center(x) + g", t, **o),
    lambda t, **o: bel.mean(t[["gaussian", *(name for name in o.values() if name in t)]], **o),
    lambda t, **o: bel.Model(lambda m, d: d["gaussian"] - m, t, [3], prior=stats.norm(0, 10), **o),
]


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize("likelihood", ["el", "etel", "adjusted"])
@pytest.mark.parametrize("options", [{}, {"counts": "count"}, {"clusters": "cluster"}])
def test_rows_of_weight_zero_do_not_count(table, build, likelihood, options):
    table = table[:200].assign(weight=table.weight.where(table.index % 8 == 3, 0))
    table.loc[0, "g"] = "only with no weight"
    options = options | {"survey_weights": "weight", "likelihood": likelihood}
    model, expected = build(table, **options), build(table[table.weight > 0], **options)
    assert model.description["Rows"] == expected.description["Rows"]
    assert model.observations.rows.total_count == expected.observations.rows.total_count
    theta = expected.initial * 1.02
    assert model.log_posterior(theta) == pytest.approx(expected.log_posterior(theta), rel=1e-9)
    assert model.notes == ()


def test_the_few_rows_that_have_weight_are_noted_and_keep_their_places(table):
    weights = 1.0 * (np.arange(200) % 8 == 3)
    model = bel.mean(table.gaussian[:200], survey_weights=weights)
    assert model.description["Rows"] == "25, with survey weights"
    assert any(
        "only about 25 independent rows" in note for note in bel.sample(model.textbook(), seed=1).notes
    )
    np.testing.assert_allclose(bel.estimate(model).weights, weights / 25, atol=1e-9)


@pytest.mark.parametrize("length", [2, 20])
def test_blocks_of_weight_zero_do_not_count(table, length):
    y, weights = table.gaussian.to_numpy(), 1.0 * (np.arange(600) // 200 == 1)
    model = bel.mean(y, survey_weights=weights, blocks=length)
    assert model.observations.rows.observations == 200 + length
    by_hand = bel.Model(lambda m, d: weights * (d - m), y, [3], prior=stats.norm(), blocks=length)
    assert model.log_likelihood(3.01) == pytest.approx(by_hand.log_likelihood(3.01))


def test_a_known_mean_must_lie_among_the_rows_that_have_weight(table):
    with pytest.raises(ValueError, match="no weights on its values"):
        bel.mean(table[["x", "z"]], survey_weights=1.0 * (table.z > 0), known_means={"z": -0.1})


@pytest.fixture
def groups():
    rng = np.random.default_rng(0)
    x, trials = rng.normal(size=40), rng.integers(10, 40, 40)
    successes = rng.binomial(trials, 1 / (1 + np.exp(-x / 2)))
    return pd.DataFrame({"x": x, "trials": trials, "successes": successes, "id": np.arange(40)})


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("I(successes / trials)", "binomial"),
        ("np.round(successes / trials, 2)", "binomial"),
        ("I((successes + 0.5) / (trials + 1))", "binomial"),
        ("I(successes / trials)", "gaussian"),
        ("I(1000 * successes / trials)", "poisson"),
    ],
)
def test_a_denominator_is_not_a_count(groups, response, family):
    with pytest.raises(ValueError, match="denominators as survey_weights"):
        bel.glm(f"{response} ~ x", groups, family, counts="trials")


def test_proportions_equal_the_successes_and_failures_in_clusters(groups):
    trials = pd.concat(
        [groups.assign(y=1, n=groups.successes), groups.assign(y=0, n=groups.trials - groups.successes)]
    )
    expected = bel.glm("y ~ x", trials, "binomial", counts="n", clusters="id")
    for options in ({"survey_weights": "trials"}, {"counts": "trials", "clusters": "id"}):
        model = bel.glm("I(successes / trials) ~ x", groups, "binomial", **options)
        assert model.log_likelihood([0.1, 0.4]) == pytest.approx(expected.log_likelihood([0.1, 0.4]))


def test_fractions_may_have_true_frequencies(table):
    model = bel.glm("I(weight / 2) ~ x", table, "binomial", counts="count")
    repeated = bel.glm("I(weight / 2) ~ x", table.loc[table.index.repeat(table["count"])], "binomial")
    assert model.log_likelihood([0.5, 0]) == pytest.approx(repeated.log_likelihood([0.5, 0]))


@pytest.mark.parametrize("container", [list, pl.Series, partial(pd.array, dtype="Int64")])
def test_long_identifiers_given_as_values_stay_apart_beside_a_missing_one(table, container):
    labels = container([None, *(1234567890123456789 + row // 5 for row in range(1, 300))])
    assert bel.glm("gaussian ~ x", table[:300], clusters=labels).description["Rows"] == "299, in 60 clusters"
