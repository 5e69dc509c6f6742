"""What an estimate offers: weights, tests, regions, tables and its errors."""

import math
import pickle

import matplotlib
import numpy as np
import pytest
from cases import centred, fertility, mean_variance
from matplotlib import pyplot
from scipy import stats
from support import textbook

import bayesel as bel

PRIOR = stats.norm(0, 10)
CARS = bel.datasets.load("cars")
X = np.random.default_rng(0).normal(size=60)
COUNTS = np.random.default_rng(1).integers(0, 4, 60)


def symmetric(theta, x):
    return np.c_[x - theta, (x - theta) ** 3]


@pytest.fixture(scope="module")
def cars():
    return bel.estimate(textbook.glm("dist ~ speed", CARS))


@pytest.mark.parametrize("likelihood", ["el", "etel", "adjusted"])
@pytest.mark.parametrize("counts", [None, COUNTS, COUNTS + 1])
def test_weights_meet_the_moments_and_ends_meet_the_level(likelihood, counts):
    model = textbook.Model(symmetric, X, [0], prior=PRIOR, likelihood=likelihood, counts=counts)
    result = bel.estimate(model)
    assert result.weights.sum() == pytest.approx(1)
    assert result.weights @ symmetric(result.theta, X) == pytest.approx([0, 0], abs=1e-9)
    for end in result.confint(0.9)[0]:
        assert 2 * (result.log_likelihood - model.log_likelihood([end])) == pytest.approx(
            stats.chi2(1).ppf(0.9)
        )


@pytest.mark.filterwarnings("ignore:The data contradict the moments")
def test_merged_rows_get_their_own_weights_back():
    table = bel.datasets.load("fertility")
    rows = table.loc[table.index.repeat(table["count"])]
    result = bel.estimate(textbook.glm("birth ~ child", rows, "binomial", known_means={"birth": 0.06179}))
    expected = bel.empirical_likelihood(fertility(result.theta, rows[["child", "birth"]].to_numpy()))
    assert result.weights == pytest.approx(expected.weights)


def test_a_cluster_whose_counts_are_zero_has_weight_zero():
    clusters = np.arange(60) // 3
    counts = np.where(clusters == 4, 0, COUNTS + 1)
    result = bel.estimate(textbook.Model(symmetric, X, [0], prior=PRIOR, clusters=-clusters, counts=counts))
    assert result.weights.shape == (20,)
    assert result.weights[4] == 0
    assert (result.weights[clusters] * counts) @ symmetric(result.theta, X) == pytest.approx([0, 0], abs=1e-9)


def test_blocks_have_the_long_run_variance():
    result = bel.estimate(textbook.Model(centred, X, [0], prior=PRIOR, blocks=5))
    means = np.convolve(X, np.ones(5) / 5, "valid")
    assert result.weights == pytest.approx(np.full(56, 1 / 56))
    assert result.covariance[0, 0] == pytest.approx(5 * means.var() / 60)
    assert np.ptp(result.confint()) == pytest.approx(3.92 * result.standard_errors[0], rel=0.1)


def test_degrees_of_freedom_count_independent_moments():
    plain = bel.estimate(textbook.Model(symmetric, X, [0], prior=PRIOR)).overidentification
    repeated = textbook.Model(
        lambda t, x: symmetric(t, x) @ [[1, 0, 2, 0], [0, 1, 3, 0]], X, [0], prior=PRIOR
    )
    test = bel.estimate(repeated).overidentification
    assert (test.df, test.statistic) == (1, pytest.approx(plain.statistic))


def test_a_just_identified_model_has_nothing_to_test(cars):
    assert cars.overidentification.df == 0
    assert math.isnan(cars.overidentification.p_value)
    assert "nothing to test" in repr(cars)


def test_a_test_of_all_parameters_is_the_likelihood_itself(cars):
    test = cars.test({"speed": 3.5, "Intercept": -10})
    assert (test.df, test.statistic) == (2, pytest.approx(-2 * cars.model.log_likelihood([-10, 3.5])))
    assert cars.test({"speed": cars["speed"]}).statistic == pytest.approx(0, abs=1e-9)


def test_the_boundary_of_a_region_is_at_its_level():
    result = bel.estimate(textbook.glm("dist ~ speed + I(speed**2)", CARS))
    region = result.region(result.names[2], "Intercept", 0.9)
    assert region.is_bounded
    assert np.c_[region.boundary.min(axis=0), region.boundary.max(axis=0)] == pytest.approx(
        region.limits, rel=0.01
    )
    for point in region.boundary[::8]:
        assert result.test(dict(zip(region.names, point, strict=True))).p_value == pytest.approx(
            0.1, abs=1e-6
        )


def test_a_region_in_two_pieces_is_plotted():
    model = textbook.Model(
        lambda t, x: mean_variance([t[0], t[1] ** 2], x[:, None]), X, {"$a$": 0, "sd": 1}, prior=PRIOR
    )
    with pytest.warns(bel.FitWarning, match="not unique"):
        region = bel.estimate(model).region("$a$", "sd")
    matplotlib.use("agg")
    axes = (figure := region.plot()).axes[0]
    pyplot.close(figure)
    assert len(region.outlines) == len(axes.patches) == 2
    assert (axes.get_xlabel(), axes.xaxis.label.get_parse_math()) == ("$a$", False)


def test_summary_and_pickling(cars):
    summary = pickle.loads(pickle.dumps(cars)).summary(0.9)
    assert list(summary.index) == cars.names
    assert summary.to_numpy() == pytest.approx(np.c_[cars.theta, cars.standard_errors, cars.confint(0.9)])
    assert "90% profile likelihood interval" in repr(summary)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda e: bel.estimate(stats.norm()), TypeError, "must be a Model"),
        (lambda e: e["sped"], KeyError, "Did you mean 'speed'"),
        (lambda e: e.confint(95), ValueError, "level must be between 0 and 1"),
        (lambda e: e.confint(names=["sped"]), ValueError, "Did you mean 'speed'"),
        (lambda e: e.test([0]), TypeError, "must be a dict"),
        (lambda e: e.test({}), ValueError, "at least one parameter"),
        (lambda e: e.test({"speed": math.nan}), ValueError, "null value of 'speed' must be finite"),
        (lambda e: e.test({"speed": [1, 2]}), ValueError, "one number"),
        (lambda e: e.region("speed", "speed"), ValueError, "two different parameters"),
    ],
)
def test_bad_arguments(cars, call, error, message):
    with pytest.raises(error, match=message):
        call(cars)


def test_rows_and_clusters_that_were_dropped_have_weight_zero():
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    y[[0, 1, 7]], labels = np.nan, np.r_[0, 1, np.arange(58) // 2 + 1][:60]
    table = {"x": x, "y": y, "label": labels}
    weights = bel.estimate(textbook.glm("y ~ 1", table, known_means={"x": 0.0})).weights
    assert np.flatnonzero(weights == 0).tolist() == [0, 1, 7]
    assert weights @ x == pytest.approx(0, abs=1e-9)
    weights = bel.estimate(textbook.glm("y ~ 1", table, known_means={"x": 0.0}, clusters="label")).weights
    assert np.flatnonzero(weights == 0).tolist() == [0]
    assert weights @ np.bincount(labels, x * np.isfinite(y)) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("repeats", [1, 8])
def test_implied_weights_include_the_survey_weights(repeats):
    rng = np.random.default_rng(0)
    table = {name: np.tile(rng.lognormal(size=40), repeats) for name in "xyw"}
    result = bel.estimate(bel.glm("y ~ 1", table, survey_weights="w", known_means={"x": 1.5}))
    assert result.weights @ table["x"] == pytest.approx(1.5)
    assert result.weights @ table["y"] == pytest.approx(result["Intercept"])


def test_a_calibrated_estimate_can_be_pickled():
    result = bel.estimate(bel.glm("dist ~ speed", bel.datasets.load("cars")))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).confint(), result.confint())


def test_moments_that_the_data_reject_are_a_problem():
    x = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.warns(bel.FitWarning, match="The data contradict the moments: .* on 1 df"):
        rejected = bel.estimate(bel.Model(lambda t, x: x - t, x + np.array([0, 0.7]), [0], prior=PRIOR))
    assert len(rejected.problems) == 1
    assert not bel.estimate(bel.Model(lambda t, x: x - t, x, [0], prior=PRIOR)).problems
