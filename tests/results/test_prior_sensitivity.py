import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

import bayesel as bel


def prior_notes(fit):
    return [note for note in fit.notes if "prior decides" in note]


@pytest.fixture(scope="module")
def swayed():
    rng = np.random.default_rng(1)
    table = {"y": rng.normal(size=200), "x": rng.normal(size=200)}
    return bel.sample(bel.glm("y ~ x", table, prior={"x": stats.norm(0, 0.02)}), seed=1)


def test_a_tight_prior_is_noted_for_its_own_parameter(swayed):
    (note,), table = prior_notes(swayed), swayed.prior_sensitivity()
    assert f"more than the data do, for x (sensitivity {table.loc['x', 'prior']:.2f})." in note
    assert table.loc["x", "prior"] > 0.05 > table.loc["x", "likelihood"]
    assert table.loc["Intercept", "prior"] < 0.05 < table.loc["Intercept", "likelihood"]


def test_a_prior_at_odds_with_the_data_is_noted():
    x = stats.zscore(np.random.default_rng(0).normal(size=100))
    assert "at odds" in prior_notes(bel.sample(bel.mean(x, prior=stats.norm(0.6, 0.3)), seed=1))[0]


def test_the_measure_is_that_of_arviz_stats(swayed):
    log_prior = stats.norm(0, 0.02).logpdf(swayed["x"])
    weights = [np.exp(array_stats.power_scale_lw(log_prior, power, axis=(0, 1))) for power in (0.99, 1.01)]
    expected = array_stats.power_scale_sense(swayed["x"], *weights, 0.99, 1.01)
    assert swayed.prior_sensitivity().loc["x", "prior"] == pytest.approx(expected, rel=0.03)


def test_saved_and_derived_fits_keep_it(swayed, tmp_path):
    swayed.derive({"twice": "2 * x"}).save(tmp_path / "fit")
    again = bel.load(tmp_path / "fit").prior_sensitivity()
    np.testing.assert_allclose(again.loc["twice"], swayed.prior_sensitivity().loc["x"])


@pytest.mark.parametrize("rows", [6, 12, 200])
def test_the_default_priors_earn_no_note(rows):
    rng = np.random.default_rng(rows)
    fit = bel.sample(bel.mean(1e6 + rng.normal(size=rows)), seed=1)
    assert not prior_notes(fit)
    assert (fit.prior_sensitivity()["prior"] < 0.05).all()


def test_a_flat_prior_has_none_and_a_fit_without_a_prior_says_so():
    fit = bel.sample(bel.mean(np.arange(30.0), prior=stats.uniform(-100, 200)), seed=1)
    assert fit.prior_sensitivity()["prior"].tolist() == [0]
    with pytest.raises(ValueError, match="does not hold the prior's density"):
        bel.Fit(draws=fit.draws, names=["x"]).prior_sensitivity()
