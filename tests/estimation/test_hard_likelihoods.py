"""Poor starts, bounds, several maxima, unbounded sets and the edge of the hull."""

import math

import numpy as np
import pandas as pd
import pytest
from cases import centred, line, mean_variance, reference_model
from scipy import stats
from support import textbook

import bayesel as bel
from bayesel.profiles import maxima as search

PRIOR = stats.norm(0, 10)
CRITICAL = stats.chi2(1).ppf(0.95)
CARS = bel.datasets.load("cars")
X = np.random.default_rng(0).normal(size=(60, 1))


def statistic_on_grid(model, table, slope):
    """Profile out an intercept by trying many values between each residual and the next."""
    residuals = np.unique(table["y"] - slope * table["x"])
    intercepts = (residuals[:-1, None] + np.outer(np.diff(residuals), np.linspace(0.005, 0.995, 150))).ravel()
    return -2 * model.likelihood_evaluator().values(np.c_[intercepts, np.full(intercepts.size, slope)]).max()


def weak_instruments(seed, instruments):
    rng = np.random.default_rng(seed)
    z, confounder = rng.normal(size=(100, 2)), rng.normal(size=100)
    x = 0.12 * z[:, 0] + confounder + 0.5 * rng.normal(size=100)
    table = pd.DataFrame(
        {"z": z[:, 0], "w": z[:, 1], "x": x, "y": x + confounder + 0.3 * rng.normal(size=100)}
    )
    return textbook.iv("y ~ x", table, instruments), table


def test_a_start_far_outside_the_hull():
    result = bel.estimate(textbook.Model(centred, np.array([1000, 1001, 1003, 1007]), [0], prior=PRIOR))
    assert result["theta"] == pytest.approx(1002.75, abs=1e-7)


def test_data_near_a_million_with_a_positive_variance():
    far, near = (
        bel.estimate(textbook.Model(mean_variance, x, [0, 1], prior=[PRIOR, stats.expon()]))
        for x in (X + 1e6, X)
    )
    assert far.theta - [1e6, 0] == pytest.approx([X.mean(), X.var()], abs=1e-8)
    assert far.confint() - [[1e6], [0]] == pytest.approx(near.confint(), abs=1e-7)
    assert far.test({"theta[1]": -1}).statistic == math.inf


def test_the_density_of_the_prior_is_ignored():
    tight, wide = (
        bel.estimate(textbook.Model(centred, X, [5], prior=p)) for p in (stats.norm(5, 1e-4), PRIOR)
    )
    assert tight.confint() == pytest.approx(wide.confint(), abs=1e-9)


@pytest.mark.parametrize(
    ("moments", "message"),
    [
        (lambda t, x: np.c_[x - t[0], x**2 - t[2], x**3], "do not depend on 'b' near"),
        (lambda t, x: np.c_[x - t[0] - t[1], (x - t[0] - t[1]) ** 3, x**2 - t[2]], "identify 'a', 'b':"),
        (lambda t, x: np.c_[x + 2 - t[1] * np.exp(t[2]), x**3, x**2 - t[0]], "identify 'b', 'c':"),
        (lambda t, x: np.c_[x - t[0] - t[1], x**2 - t[2]], "3 parameters, but .* independent moments is 2"),
    ],
)
def test_unidentified_parameters_are_named(moments, message):
    with pytest.raises(bel.EstimationError, match=message):
        bel.estimate(textbook.Model(moments, X, {"a": 0, "b": 1, "c": 1}, prior=PRIOR))


def test_moments_that_no_weights_meet():
    with pytest.raises(bel.SupportError, match="outside the convex hull"):
        bel.estimate(textbook.Model(lambda t, x: np.c_[x - t, x**2 + 1], X, [0], prior=PRIOR))


def test_a_bound_cuts_an_interval_and_the_profiles_of_others():
    rows = CARS.to_numpy()
    model = textbook.Model(line, rows, [0, 1], prior=[PRIOR, stats.uniform(0, 4.2)])
    result, free = bel.estimate(model), bel.estimate(textbook.Model(line, rows, [0, 1], prior=PRIOR))
    (lowest, _), (_, steepest) = result.confint()
    assert steepest == 4.2
    assert -2 * model.log_likelihood([lowest, 4.2]) == pytest.approx(CRITICAL, abs=1e-6)
    assert result.test({"theta[1]": 5}).statistic == pytest.approx(free.test({"theta[1]": 5}).statistic)


@pytest.mark.parametrize("calibrate", [False, True])
@pytest.mark.parametrize("correlation", [0.8, -0.8])
@pytest.mark.parametrize("mean", [-0.05, 1e-6])
@pytest.mark.filterwarnings("ignore:.*bound")
def test_an_estimate_beside_two_bounds(mean, correlation, calibrate):
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 200)
    x += mean - x.mean(axis=0)
    result = bel.estimate(bel.Model(lambda t, x: x - t, x, [1, 1], prior=stats.expon(), calibrate=calibrate))
    np.testing.assert_allclose(result.theta, max(mean, 0), atol=1e-7)
    np.testing.assert_allclose(result.covariance, np.cov(x.T) / len(x), rtol=0.03)
    assert (result.confint()[:, 0] == 0).all()


@pytest.mark.filterwarnings("ignore:.*bound")
def test_a_bound_that_just_binds_leaves_another_parameter_its_calibration():
    rng = np.random.default_rng(1)
    table = {"few": 1.0 * (np.arange(60) < 4), "c": rng.normal(size=60), "y": rng.normal(size=60)}
    free = bel.estimate(bel.glm("y ~ few + c", table))
    bounded = bel.estimate(bel.glm("y ~ few + c", table, prior={"c": stats.expon(free["c"] + 0.01)}))
    np.testing.assert_allclose(bounded.standard_errors, free.standard_errors, rtol=0.03)
    null = {"few": free["few"] + free.standard_errors[1]}
    assert bounded.test(null).variance_df == pytest.approx(free.test(null).variance_df, rel=0.03)


def test_an_estimate_on_a_bound():
    with pytest.warns(bel.FitWarning, match="'slope' is on a bound"):
        result = bel.estimate(
            textbook.Model(line, CARS.to_numpy(), {"a": 0, "slope": 1}, prior=[PRIOR, stats.uniform(0, 3.5)])
        )
    held = bel.estimate(textbook.glm("dist ~ speed", CARS)).test({"speed": 3.5})
    assert result["slope"] == pytest.approx(3.5)
    assert -2 * result.log_likelihood == pytest.approx(held.statistic, abs=1e-7)


def test_several_roots_give_a_set_in_pieces():
    model = reference_model("cauchy_score_modes")
    with pytest.warns(bel.FitWarning, match="not unique"):
        result = bel.estimate(model)
    pieces, grid = result.confidence_set("theta"), np.linspace(-10, 10, 4001)
    inside = -2 * model.likelihood_evaluator().values(grid[:, None]) < CRITICAL
    assert len(pieces) == 3
    assert (((pieces[:, :1] < grid) & (grid < pieces[:, 1:])).any(axis=0) == inside).all()
    with pytest.warns(bel.FitWarning, match="not an interval"):
        assert result.confint().tolist() == [[pieces[0, 0], pieces[-1, 1]]]


def mirrored(theta, x):
    """The first moment has roots at -2 and 2, and the second prefers 2."""
    return np.c_[x[:, 0] + 4 - theta**2, x[:, 1] + 0.1 - 0.05 * theta]


def test_the_highest_of_two_maxima_is_found():
    x = np.random.default_rng(2).normal(size=(400, 2))
    assert bel.estimate(textbook.Model(mirrored, x, [-2], prior=PRIOR))["theta"] == pytest.approx(2, abs=0.05)


def test_a_profile_corrects_an_estimate_that_was_not_the_highest(monkeypatch):
    monkeypatch.setattr(search.Search, "look_everywhere", lambda self: None)
    x = np.random.default_rng(2).normal(size=(400, 2))
    root, result = math.sqrt(4 + x[:, 0].mean()), bel.estimate(textbook.Model(mirrored, x, [-2], prior=PRIOR))
    assert result["theta"] < 0
    with pytest.warns(bel.FitWarning, match="estimate has moved"):
        test = result.test({"theta": root})
    assert result["theta"] > 0
    assert test.statistic == pytest.approx(2 * (result.log_likelihood - result.model.log_likelihood([root])))


def test_a_weak_instrument_gives_two_rays():
    model, table = weak_instruments(5, "z")
    result = bel.estimate(model)
    (below, left), (right, above) = result.confidence_set("x")
    assert (below, above) == (-math.inf, math.inf)
    for end in (left, right):
        assert statistic_on_grid(model, table, end) == pytest.approx(CRITICAL, abs=1e-3)
    assert not result.region("Intercept", "x").is_bounded


def test_unbounded_intervals():
    few = textbook.Model(centred, X[:5], [0], prior=PRIOR, likelihood="adjusted")
    for model in (weak_instruments(4, "z + w")[0], few):
        assert bel.estimate(model).confint()[-1].tolist() == [-math.inf, math.inf]


@pytest.mark.parametrize("seed", range(12))
def test_small_regressions_find_the_best_nuisance_value(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.standard_t(3, 8), "y": rng.standard_t(2, 8)})
    result = bel.estimate(model := textbook.glm("y ~ x", table))
    lower, upper = result.confint(0.99, "x")[0]
    for end in (lower, upper):
        assert -1e-6 < statistic_on_grid(model, table, end) - stats.chi2(1).ppf(0.99) < 0.05
    for null in (2 * lower - upper, 2 * upper - lower):
        assert result.test({"x": null}).statistic <= statistic_on_grid(model, table, null) + 1e-6


def test_a_statistic_is_infinite_only_beyond_every_nuisance_value():
    # The steepest rise between two cars is 66, and the support is a thin spike that ends there.
    result, table = bel.estimate(textbook.glm("dist ~ speed", CARS)), CARS.set_axis(["x", "y"], axis=1)
    assert result.test({"speed": 65}).statistic == pytest.approx(
        statistic_on_grid(result.model, table, 65), abs=0.05
    )
    beyond = result.test({"speed": 67})
    assert (beyond.statistic, beyond.p_value) == (math.inf, 0)


def test_moments_with_kinks():
    def huber(theta, x):
        residuals = np.clip(x[:, 1] - theta[0] - theta[1] * x[:, 0], -10, 10)
        return np.c_[residuals, residuals * x[:, 0]]

    model = textbook.Model(huber, CARS.to_numpy(), [0, 0], prior=PRIOR)
    for end in bel.estimate(model).confint(names="theta[1]")[0]:
        assert statistic_on_grid(model, CARS.set_axis(["x", "y"], axis=1), end) == pytest.approx(
            CRITICAL, abs=1e-3
        )


@pytest.mark.parametrize("seed", range(0, 120, 3))
def test_sets_under_weak_instruments_match_a_fine_grid(seed):
    rng = np.random.default_rng(seed)
    z, confounder = rng.normal(size=(60, 1 + seed % 2)), rng.normal(size=60)
    x = 0.2 * z[:, 0] + confounder + 0.5 * rng.normal(size=60)
    y = x + confounder + 0.3 * rng.normal(size=60)
    model = textbook.Model(lambda t, z: z * (y - t * x)[:, None], z, [0], prior=PRIOR)
    result, grid = bel.estimate(model), 1.5 + 0.3 * np.tan(np.linspace(-1.57, 1.57, 1001))
    statistics = 2 * (result.log_likelihood - model.likelihood_evaluator().values(grid[:, None]))
    pieces = result.confidence_set("theta")
    assert statistics.min() > -1e-7
    assert (((pieces[:, :1] < grid) & (grid < pieces[:, 1:])).any(axis=0) == (statistics < CRITICAL)).all()
