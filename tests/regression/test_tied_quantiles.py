"""Quantiles of ratings and counts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesel as bel

VALUES, COUNTS = np.arange(1, 6), np.array([40, 60, 200, 140, 60])
RATINGS = np.repeat(VALUES, COUNTS)


def interval(model, name="Intercept", **options):
    return np.quantile(bel.sample(model, seed=1, **options)[name], [0.025, 0.975])


@pytest.mark.parametrize(("quantile", "truth"), [(0.03, 1), (0.5, 3), (0.75, 4), (0.97, 5)])
def test_a_clear_quantile_is_spread_over_its_own_cell(quantile, truth):
    model = bel.quantile_regression("y ~ 1", {"y": RATINGS}, quantile)
    np.testing.assert_allclose(interval(model), [truth - 0.475, truth + 0.475], atol=0.02)


def test_a_quantile_on_the_border_of_two_values_holds_both():
    model = bel.quantile_regression("y ~ 1", {"y": VALUES, "n": COUNTS}, 0.59, counts="n")
    lower, upper = interval(model)
    assert 2.5 < lower < 3 and 4 < upper < 4.5


def test_the_estimate_is_the_sample_quantile():
    result = bel.estimate(bel.quantile_regression("y ~ 1", {"y": RATINGS}))
    assert result["Intercept"] == pytest.approx(3)
    assert result.test({"Intercept": 3}).p_value > 0.99 > 1e-4 > result.test({"Intercept": 4}).p_value


@pytest.mark.parametrize("odd", [3.02, 3.1, 3 + 1e-15])
def test_a_stray_value_does_not_cut_a_cell(odd):
    model = bel.quantile_regression("y ~ 1", {"y": np.r_[RATINGS, odd]})
    np.testing.assert_allclose(interval(model), [2.525, 3.475], atol=0.03)


def test_the_textbook_likelihood_misses_the_median():
    with pytest.warns(bel.FitWarning, match="solve the equations"):
        assert interval(bel.quantile_regression("y ~ 1", {"y": RATINGS}, calibrate=False))[0] > 3


@settings(max_examples=25)
@given(seed=st.integers(0, 10_000), quantile=st.floats(0.1, 0.9), unit=st.sampled_from([0.1, 1.0, 250.0]))
def test_the_groups_own_quantiles_have_the_highest_likelihood(seed, quantile, unit):
    rng, group = np.random.default_rng(seed), np.arange(180) % 3
    y = unit * rng.poisson(1 + group)
    model = bel.quantile_regression(
        "y ~ 0 + C(g)", {"y": y, "g": group}, quantile, prior=stats.uniform(-5e3, 1e4)
    )
    quantiles = [np.quantile(y[group == k], quantile, method="inverted_cdf") for k in range(3)]
    assert model.log_posterior(quantiles) == pytest.approx(3 * np.log(1e-4), abs=1e-6)


def test_intervals_for_a_difference_between_groups_cover():
    first, second, covered = stats.poisson(2.6), stats.poisson(4.7), 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        table = {
            "y": np.append(first.rvs(50, random_state=rng), second.rvs(50, random_state=rng)),
            "g": np.arange(100) // 50,
        }
        lower, upper = interval(bel.quantile_regression("y ~ g", table), "g", chains=1, diagnose=False)
        covered += lower <= second.median() - first.median() <= upper
    assert covered >= stats.binom(40, 0.95).ppf(0.001)


def test_ties_on_the_fit_of_a_continuous_predictor_are_refused():
    table = {"y": RATINGS, "x": np.random.default_rng(0).normal(size=500)}
    with pytest.raises(ValueError, match=r"rows are tied on the fitted quantile.*by groups"):
        bel.quantile_regression("y ~ x", table)


def test_a_heap_at_zero_is_refused_only_where_it_leaves_the_quantile_in_doubt():
    rng = np.random.default_rng(1)
    table = {"y": np.where(np.arange(400) < 200, 0.0, 100 * rng.exponential(size=400) ** 2)}
    with pytest.raises(ValueError, match="many rows are tied at 0"):
        bel.quantile_regression("y ~ 1", table, 0.5)
    lower, upper = interval(bel.quantile_regression("y ~ 1", table, 0.25))
    assert lower < 0 < upper < np.sort(table["y"])[200]
    assert interval(bel.quantile_regression("y ~ 1", table, 0.75))[0] > 10


def test_a_rounded_response_with_a_real_slope_is_fitted_as_usual():
    rng = np.random.default_rng(2)
    x = rng.normal(size=5000)
    lower, upper = interval(
        bel.quantile_regression("y ~ x", {"x": x, "y": np.round(3 * x + rng.normal(size=5000))}), "x"
    )
    assert lower < 3 < upper
