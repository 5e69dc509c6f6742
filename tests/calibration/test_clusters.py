"""Two-way clusters, and fewer clusters than coefficients."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import outside_table

import bayesel as bel

CONTROLS = [f"c{k}" for k in range(15)]
TRIAL = f"y ~ arm + {' + '.join(CONTROLS)}"


@pytest.fixture(scope="module")
def petersen():
    return outside_table("PetersenCL")


@pytest.fixture
def trial():
    rng, site = np.random.default_rng(0), np.arange(240) // 20
    y = site % 2 + rng.normal(size=12)[site] + rng.normal(size=240)
    return pd.DataFrame(rng.normal(size=(240, 15)), columns=CONTROLS).assign(y=y, site=site, arm=site % 2)


def test_petersens_two_way_interval(petersen):
    model = bel.glm("y ~ x", petersen, clusters=["firm", "year"])
    fit, result = bel.sample(model, seed=1), bel.estimate(model)
    assert not fit.problems
    assert fit.description["Rows"] == "5,000, in 500 by 10 clusters"
    assert result.standard_errors == pytest.approx([0.0670, 0.0536], rel=0.01)  # the first is by firm alone
    for found in (np.quantile(fit["x"], [0.025, 0.975]), result.confint(names="x")[0]):
        assert np.abs(found - [0.910, 1.160]).max() < 0.25 * 0.25


def test_two_ways_may_be_given_in_any_form(petersen):
    table = petersen[:400]
    expected = bel.estimate(bel.glm("y ~ x", table, clusters=["firm", "year"])).standard_errors
    x, pair = np.c_[np.ones(400), table.x], table[["year", "firm"]]
    for clusters in (pair, pair.to_numpy(), (table.firm, table.year.astype(str))):
        model = bel.Model(
            lambda b, d: d[0] * (d[1] - d[0] @ b)[:, None],
            (x, table.y.to_numpy()),
            [0, 0],
            prior=stats.norm(),
            clusters=clusters,
        )
        assert bel.estimate(model).standard_errors == pytest.approx(expected, rel=1e-4)


def test_a_way_that_is_nested_in_the_other_adds_nothing(petersen):
    table = petersen.assign(state=petersen.firm // 10, y=petersen.y + np.sin(petersen.firm // 10))
    one, two = (bel.estimate(bel.glm("y ~ 1", table, clusters=c)) for c in (["state"], ["firm", "state"]))
    assert two.standard_errors == pytest.approx(one.standard_errors, rel=0.01)


def test_a_coefficient_for_each_year_leaves_the_slope_calibrated(petersen):
    fit = bel.sample(bel.glm("y ~ x + C(year)", petersen, clusters=["firm", "year"]), seed=1)
    assert fit["x"].std() == pytest.approx(0.054, rel=0.08)
    assert any("One cluster alone determines a part of Intercept, C(year)" in note for note in fit.notes)


def test_one_treated_cluster_is_a_problem(trial):
    with pytest.warns(bel.FitWarning, match="One cluster alone determines a part of arm, so"):
        bel.estimate(bel.glm(TRIAL, trial.assign(arm=1 * (trial.site == 0)), clusters="site"))


def test_fewer_clusters_than_coefficients_get_the_jackknife_of_refitting(trial):
    x, site = np.c_[np.ones(240), trial[["arm", *CONTROLS]]], trial.site.to_numpy()
    whole, maps = np.linalg.pinv(x)[1], np.zeros((12, 240))
    for k in range(12):
        maps[k, site != k] = np.linalg.pinv(x[site != k])[1]
    maps -= maps.mean(axis=0)
    error = np.sqrt(np.square(maps @ trial.y).sum() * (whole @ whole) / np.square(maps).sum())
    model = bel.glm(TRIAL, trial, clusters="site")
    result, fit = bel.estimate(model), bel.sample(model, seed=1)
    assert result.standard_errors[1] == pytest.approx(error, rel=0.01)
    assert np.ptp(np.quantile(fit["arm"], [0.025, 0.975])) == pytest.approx(2 * 2.23 * error, rel=0.12)
    assert not fit.problems
    assert any("no region for more than 11" in note for note in fit.notes)


def test_few_clusters_cannot_judge_all_the_coefficients_at_once(trial):
    model = bel.glm(TRIAL, trial, clusters="site")
    with pytest.raises(bel.EstimationError, match="too few clusters to test 15 parameters"):
        bel.estimate(model).test(dict.fromkeys(CONTROLS, 0))
    with pytest.raises(ValueError, match="too few to show it"):
        bel.evidence(model)
    with pytest.raises(ValueError, match="cannot allow for 12 clusters with 17 moments"):
        model.textbook()
    assert model.fingerprint != bel.glm(TRIAL, trial, clusters=np.arange(240) % 12).fingerprint


def test_many_clusters_need_no_matrix_for_each():
    rng, row = np.random.default_rng(1), np.arange(30_000)
    firm, year = row // 10, row % 500
    x, noise = rng.normal(size=(2, 3000))[:, firm] + rng.normal(size=(2, 500))[:, year]
    scores = (x - x.mean()) * (noise - np.polyval(np.polyfit(x, noise, 1), x)) / np.square(x - x.mean()).sum()
    variance = sum(
        sign * np.square(np.bincount(way, scores)).sum() for sign, way in ((1, firm), (1, year), (-1, row))
    )
    result = bel.estimate(bel.glm("y ~ x", {"x": x, "y": noise}, clusters=[firm, year]))
    assert result.standard_errors[1] == pytest.approx(np.sqrt(variance), rel=0.02)


def test_the_first_stage_allows_for_both_ways():
    rng, (firm, year) = np.random.default_rng(2), np.divmod(np.arange(1600), 40)
    z, noise = rng.normal(size=(2, 40))[:, year] + rng.normal(size=(2, 1600))
    table = {"z": z, "x": z + noise, "y": z + noise + rng.normal(size=1600)}
    by_firm, by_year, by_both = (
        bel.iv("y ~ x", table, "z", clusters=c).first_stage["x"] for c in (firm, year, [firm, year])
    )
    assert by_both == pytest.approx(by_year, rel=0.15)
    assert by_firm > 3 * by_both


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusters": ["site", "arm", "c0"]}, "a list of two"),
        ({"clusters": ["site", "sight"]}, "Did you mean 'site'"),
        ({"clusters": ["site", "arm"], "calibrate": False}, "cannot allow for two-way clusters"),
        ({"clusters": np.zeros(240)}, "all the rows are in one cluster"),
    ],
)
def test_bad_clusters_are_named(trial, options, message):
    with pytest.raises(ValueError, match=message):
        bel.glm("y ~ c1", trial, **options)
