"""Quantiles and quantile regression, against a visit to every step."""

import numpy as np
import pandas as pd
import pytest
from cases import reference_model
from scipy import special, stats
from support import textbook

import bayesel as bel

CRITICAL = stats.chi2(1).ppf(0.95)


def exact_profile(model, x, y):
    """Return the slopes at which the residuals change order, and the least statistic between each two."""
    first, second = np.nonzero(x[:, None] < x)
    slopes = np.unique(((y[first] - y[second]) / (x[first] - x[second])).round(10))
    middles = 0.5 * (slopes[1:] + slopes[:-1])
    residuals = np.sort(y - middles[:, None] * x, axis=1)
    intercepts = 0.5 * (residuals[:, 1:] + residuals[:, :-1])
    values = model.likelihood_evaluator().values(np.c_[intercepts.ravel(), np.repeat(middles, len(x) - 1)])
    is_gap = np.diff(residuals) > 1e-9
    return slopes, -2 * np.where(is_gap, values.reshape(intercepts.shape), -np.inf).max(axis=1)


def assert_exact(model, x, y, tolerance):
    slopes, statistics = exact_profile(model, x, y)
    inside, result = np.flatnonzero(statistics <= statistics.min() + CRITICAL), bel.estimate(model)
    assert -2 * result.log_likelihood == pytest.approx(statistics.min(), abs=1e-9)
    assert result.confint()[1] == pytest.approx(slopes[[inside[0], inside[-1] + 1]], abs=tolerance)
    step = inside[len(inside) // 4]
    test = result.test({result.names[1]: slopes[step : step + 2].mean()})
    assert test.statistic == pytest.approx(statistics[step] - statistics.min(), abs=1e-9)


@pytest.mark.parametrize(("rows", "quantile"), [(60, 0.5), (201, 0.9), (30, 0.25)])
def test_a_quantile_has_the_binomial_interval(rows, quantile):
    x, below = np.sort(np.random.default_rng(rows).exponential(size=rows)), np.arange(1, rows)
    statistics = 2 * (
        special.rel_entr(below, rows * quantile) + special.rel_entr(rows - below, rows * (1 - quantile))
    )
    inside = below[statistics <= statistics.min() + CRITICAL]
    result = bel.estimate(textbook.Model(lambda t, x: quantile - (x < t), x, [100], prior=stats.norm(0, 10)))
    assert result.confint()[0] == pytest.approx(x[[inside[0] - 1, inside[-1]]], abs=1e-10)
    assert result["theta"] == pytest.approx(x[statistics.argmin() :][:2].mean())


@pytest.mark.parametrize("seed", range(6))
def test_quantile_regression_is_exact(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=20 + 10 * seed), rng.standard_t(3, 20 + 10 * seed)
    assert_exact(textbook.quantile_regression("y ~ x", {"x": x, "y": y}, 0.7), x, y, 1e-6)


def test_a_median_line_by_hand():
    assert_exact(reference_model("cars_median_line"), *bel.datasets.load("cars").to_numpy(float).T, 1e-6)


def line_by_hand(x, y, curve=lambda slope: slope, **options):
    def moments(theta, data):
        below = 0.7 - (data[1] < theta[0] + curve(theta[1]) * data[0])
        return np.stack([below, below * data[0]], axis=-1)

    return textbook.Model(moments, (x, y), [0, 0], prior=stats.norm(0, 10), **options)


@pytest.mark.parametrize("seed", range(4))
def test_quantile_lines_by_hand_are_exact(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=20 + 10 * seed), rng.standard_t(3, 20 + 10 * seed)
    assert_exact(line_by_hand(x, y), x, y, 1e-6)


def test_jumps_that_cannot_be_mapped_are_a_problem():
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    with pytest.warns(bel.FitWarning, match="rest on random searches"):
        result = bel.estimate(line_by_hand(x, y, curve=np.arcsinh))
    assert "Not every step" in repr(result.summary())


def test_a_search_ends_at_the_corners_near_it(monkeypatch):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=["y", "a", "b"])
    model = textbook.quantile_regression("y ~ a + b", table)
    exact = bel.estimate(model).confint()
    monkeypatch.setattr("bayesel.costs.EVERY_CORNER_WORK", 0)
    np.testing.assert_allclose(bel.estimate(model).confint(), exact, atol=1e-3)


def test_a_larger_quantile_regression_is_close_to_its_asymptotic_theory():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 3)), columns=["y", "x", "w"])
    result, error = bel.estimate(textbook.quantile_regression("y ~ x + w", table)), np.sqrt(np.pi / 2 / 1500)
    assert result.standard_errors == pytest.approx(np.full(3, error), rel=0.25)
    assert np.ptp(result.confint(names="x")) == pytest.approx(2 * 1.96 * error, rel=0.35)
    with pytest.raises(bel.EstimationError, match="step function, so a region"):
        result.region("x", "w")


def test_heavy_ties_are_reported():
    x = np.random.default_rng(0).integers(1, 6, 500)
    with pytest.warns(bel.FitWarning, match="Tied values|standard errors are NaN"):
        result = bel.estimate(textbook.Model(lambda t, x: 0.5 - (x < t), x, [0], prior=stats.norm(0, 10)))
    lower, upper = result.confint()[0]
    assert lower <= np.median(x) <= upper == lower + 1


def test_a_jump_inside_a_sloping_moment_is_noticed():
    x = np.random.default_rng(1).normal(size=80)
    model = textbook.Model(lambda t, x: 0.5 - (x < t) + 0.1 * (x - t), x, [0], prior=stats.norm(0, 10))
    result, grid = bel.estimate(model), np.linspace(-1, 1, 20_001)
    inside = grid[2 * (result.log_likelihood - model.likelihood_evaluator().values(grid[:, None])) < CRITICAL]
    assert result.confint()[0] == pytest.approx(inside[[0, -1]], abs=1e-4)


def test_quantiles_far_from_their_start():
    x, levels = np.random.default_rng(2).normal(1e6, 1, 40), np.array([0.25, 0.5, 0.75])
    model = textbook.Model(lambda t, x: levels - (x[:, None] < t), x, [0, 0, 0], prior=stats.norm(0, 10))
    assert (x[:, None] < bel.estimate(model).theta).sum(axis=0).tolist() == [10, 20, 30]
