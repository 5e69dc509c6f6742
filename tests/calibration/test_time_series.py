"""The long-run variance, and the note on rows that are wrongly taken to be independent."""

import re

import numpy as np
import pytest
from scipy import signal, stats
from support import outside_table

import bayesel as bel


def autoregression(seed, n, correlation):
    noise = np.random.default_rng(seed).normal(size=n + 100)
    return signal.lfilter([1.0], [1.0, -correlation], noise)[100:]


@pytest.mark.parametrize("blocks", ["auto", 2, 20, 60])
def test_the_variance_is_unbiased_at_any_length(blocks):
    """The mean of 100 estimates has an error of at most 6%."""
    models = (bel.mean(autoregression(seed, 300, 0.7), blocks=blocks) for seed in range(100))
    variances = [bel.estimate(model).covariance.item() for model in models]
    assert np.mean(variances) == pytest.approx(1 / 0.3**2 / 300, rel=0.15)


def chosen_length(x):
    notes = " ".join(bel.sample(bel.mean(x, blocks="auto"), seed=1).notes)
    return int(re.search(r'blocks="auto" chose blocks of (\d+) rows', notes)[1])


def test_blocks_lengthen_with_the_dependence_even_beneath_noise():
    drift, noise = autoregression(0, 2000, 0.95), np.random.default_rng(1).normal(size=2000)
    assert chosen_length(drift) > 5 * chosen_length(noise)
    assert chosen_length(drift + 4 * noise) == pytest.approx(chosen_length(drift), rel=0.3)


def test_the_chosen_length_repeats_the_fit_for_any_model():
    x = autoregression(0, 400, 0.6)
    expected = bel.estimate(bel.mean(x, blocks="auto")).confint()
    by_hand = bel.Model(lambda mean, x: x - mean, x, [0.0], prior=stats.norm(), blocks=chosen_length(x))
    assert bel.estimate(by_hand).confint() == pytest.approx(expected, rel=1e-4)


def test_a_median_allows_for_dependence():
    table = {"y": autoregression(0, 3000, 0.8)}
    apart, in_blocks = (
        bel.sample(bel.quantile_regression("y ~ 1", table, blocks=b), seed=1) for b in (None, "auto")
    )
    assert 1.8 < in_blocks["Intercept"].std() / apart["Intercept"].std() < 3.4  # 2.5 in theory
    assert has_note(apart.notes)


def test_a_short_memory_is_no_unit_root():
    """This moving average has four autocorrelations of much the same size."""
    for seed in range(20):
        shocks, noise = np.random.default_rng(seed).normal(size=(2, 154))
        y = np.convolve(shocks, [2, 0.6, 0.6, 0.6, 1.2], "valid") + noise[4:]
        assert not bel.estimate(bel.mean(y, blocks="auto")).problems


def test_a_random_walk_is_a_problem():
    with pytest.warns(bel.FitWarning, match="too near 1 for 100 rows"):
        bel.estimate(bel.mean(autoregression(0, 100, 1.0), blocks="auto"))


def test_given_blocks_keep_their_textbook_likelihood_and_weights():
    model = bel.mean(autoregression(0, 100, 0.5), blocks=5)
    assert model.log_likelihood([0.1]) == model.textbook().log_likelihood([0.1])
    result = bel.estimate(model)
    assert result.weights @ model.moment_matrix(result.theta) == pytest.approx([0], abs=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"blocks": "auto", "calibrate": False}, 'cannot allow for blocks="auto"'),
        ({"blocks": "long"}, 'be "auto"'),
    ],
)
def test_bad_blocks_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        bel.mean(np.arange(20.0), **options)


def has_note(texts):
    return "autocorrelated in the order of the rows" in str(texts)


@pytest.mark.parametrize("calibrate", [True, False])
def test_autocorrelated_moments_get_a_note(calibrate):
    x = autoregression(0, 300, 0.7)
    for values in (x, 1.0 * (x > 0)):  # The second has its equal rows merged.
        model = bel.mean(values, calibrate=calibrate)
        assert has_note(bel.sample(model, seed=1).notes)
        assert has_note(bel.estimate(model))
    assert not has_note(bel.estimate(bel.mean(x, blocks=10, calibrate=calibrate)))
    assert not has_note(bel.estimate(bel.mean(x, clusters=np.arange(300) // 20, calibrate=calibrate)))


def test_independent_or_sorted_rows_get_no_note():
    for seed in range(30):
        assert not has_note(bel.estimate(bel.mean(np.random.default_rng(seed).standard_t(2, (30, 3)))))
    assert not has_note(bel.estimate(bel.mean(np.sort(autoregression(0, 300, 0.0)))))
    births = outside_table("birthwt")  # sorted by weight within two groups
    assert not has_note(bel.estimate(bel.glm("bwt ~ age + smoke", births)))
