"""Surveys, against the linearisation formulas and against R's survey package."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesel as bel
from bayesel.calibration.assessment import Assessment
from bayesel.calibration.maximum import find_maximum

DESIGN = {"survey_weights": "w", "strata": "h", "clusters": "psu"}


@pytest.fixture
def table():
    """Twenty strata of three clusters, which are numbered within them."""
    rng, row = np.random.default_rng(0), np.arange(600)
    x, noise = rng.normal(size=(2, 60))[:, row // 10] + rng.normal(size=(2, 600))
    h = row // 30
    columns = {"y": 0.5 * h + x + noise, "x": x, "h": h, "psu": row // 10 % 3, "size": 6.0 + h % 4}
    return pd.DataFrame(columns | {"w": rng.uniform(1, 2, 600), "kind": rng.choice(list("abc"), 600)})


def linearised_error(table, influences, has_fpc=False):
    totals = pd.Series(influences).groupby([table.h, table.psu]).sum().groupby("h")
    unsampled = 1 - totals.size() / table.groupby("h")["size"].first() if has_fpc else 1
    return np.sqrt((unsampled * totals.size() * totals.var()).sum())


def error_of_mean(table, inside=True, **options):
    shares = table.w * inside / (table.w * inside).sum()
    return linearised_error(table, shares * (table.y - shares @ table.y), **options)


def error(model):
    return bel.estimate(model).standard_errors[-1]


def interval(model, name):
    fit = bel.sample(model, seed=1)
    assert not fit.problems
    return np.quantile(fit[name], [0.025, 0.975])


def test_a_stratified_mean_has_the_textbook_error():
    y, h, sizes = np.random.default_rng(1).gamma(2, size=40), np.arange(40) // 10, np.array([20, 20, 20, 20])
    variance = ((1 - 10 / sizes) * y.reshape(4, 10).var(axis=1, ddof=1) / 10).sum() / 16
    assert error(bel.mean(y, strata=h, fpc=sizes[h])) == pytest.approx(np.sqrt(variance), rel=1e-6)
    assert error(bel.mean(y, strata=h, fpc=0.5)) == pytest.approx(np.sqrt(variance), rel=1e-6)


def test_two_units_in_each_stratum_give_a_degree_of_freedom_for_each():
    y = np.repeat(np.arange(9.0), 2) + np.tile([0.0, 1.0], 9)
    assert bel.estimate(bel.mean(y, strata=np.arange(18) // 2)).test(
        {"mean": 0}
    ).variance_df == pytest.approx(9)


def test_degrees_of_freedom_agree_with_the_whole_matrix(table):
    """Each deviation is linear in y, and the rows of `maps` say how."""
    table = table[table.h < 6].assign(y=lambda t: (-1.0) ** t.psu * np.sign(t.x))
    x, unit = np.c_[np.ones(len(table)), table.x], (3 * table.h + table.psu).to_numpy()
    whole, maps = np.linalg.pinv(x)[1], np.zeros((18, len(table)))
    for k in range(18):
        maps[k, unit != k] = np.linalg.pinv(x[unit != k])[1]
    maps = (maps.reshape(6, 3, -1) - maps.reshape(6, 3, -1).mean(axis=1, keepdims=True)).reshape(18, -1)
    working = maps @ maps.T
    model = bel.glm("y ~ x", table, strata="h", clusters="psu")
    found = Assessment(find_maximum(model.to_calibrate())).marginal
    assert found.variance[1] == pytest.approx(
        np.square(maps @ table.y).sum() * (whole @ whole) / working.trace()
    )
    assert found.design_degrees[1] == pytest.approx(working.trace() ** 2 / np.square(working).sum())


@pytest.mark.parametrize("has_fpc", [False, True])
def test_clusters_are_numbered_within_strata(table, has_fpc):
    options = DESIGN | ({"fpc": "size"} if has_fpc else {})
    expected = error_of_mean(table, has_fpc=has_fpc)
    by_hand = bel.Model(lambda mean, t: t["y"] - mean[0], table, [0.0], prior=stats.norm(0, 100), **options)
    for model in (
        bel.glm("y ~ 1", table, **options),
        bel.mean(table[["y", *options.values()]], **options),
        by_hand,
    ):
        assert error(model) == pytest.approx(expected, rel=0.02)
    assert np.ptp(interval(by_hand, "theta")) == pytest.approx(2 * 2.03 * expected, rel=0.08)


def test_population_sizes_alone_give_the_weights(table):
    weighted = bel.glm("y ~ 1", table.assign(w=table["size"] / 3), fpc="size", **DESIGN)
    alone = bel.glm("y ~ 1", table, strata="h", clusters="psu", fpc="size")
    assert alone.log_posterior([5.0]) == pytest.approx(weighted.log_posterior([5.0]))


def test_a_domain_and_incomplete_rows_keep_the_whole_design(table):
    inside = (table.x > 0) & ((table.psu == 0) | (table.h > 9))  # Ten strata are left with one cluster.
    expected = error(bel.glm("y ~ 1", table, subset=inside, **DESIGN))
    assert expected == pytest.approx(error_of_mean(table, inside), rel=0.06)
    gappy = table.assign(y=table.y.where(inside))
    for model in (
        bel.glm("y ~ 1", table, subset="x > 0 and (psu == 0 or h > 9)", **DESIGN),
        bel.glm("y ~ 1", gappy, **DESIGN),
        bel.glm("y ~ 1", table.assign(w=table.w * inside), **DESIGN),
        bel.mean(gappy[["y", "w", "h", "psu"]], subset=inside, **DESIGN),
        bel.Model(
            lambda mean, t: t["y"] - mean[0], table, [0.0], prior=stats.norm(), subset=inside, **DESIGN
        ),
    ):
        assert error(model) == pytest.approx(expected, rel=1e-5)
    with pytest.raises(ValueError, match=r"only one cluster in stratum 0, .* with subset="):
        bel.glm("y ~ 1", table[inside], **DESIGN)


def test_counts_are_repeated_rows(table):
    table = table[:90].assign(n=np.arange(90) % 3)
    repeated = table.loc[table.index.repeat(table.n)]
    for options in ({"strata": "h", "fpc": 50}, DESIGN):
        expected = error(bel.glm("y ~ x", repeated, **options))
        assert error(bel.glm("y ~ x", table, counts="n", **options)) == pytest.approx(expected, rel=1e-5)


def test_a_unit_that_was_certain_adds_no_variance(table):
    certain = table.assign(
        h=np.where(table.index < 10, 99, table.h), size=lambda t: np.where(t.h == 99, 1, 50)
    )
    with pytest.raises(ValueError, match=r"only one cluster in stratum 99.*Merge it.*fpc of 1"):
        bel.glm("y ~ 1", certain, **DESIGN)
    totals = (certain.w * (certain.y - np.average(certain.y, weights=certain.w)) / certain.w.sum())[10:]
    expected = linearised_error(certain[10:], totals, has_fpc=True)
    assert error(bel.glm("y ~ 1", certain, fpc="size", **DESIGN)) == pytest.approx(expected, rel=0.03)


@pytest.mark.filterwarnings("ignore:The data contradict the moments")
def test_known_shares_are_post_stratification(table):
    shares = {"a": 0.3, "b": 0.33, "c": 0.37}
    result = bel.estimate(bel.glm("y ~ 1", table, known_means={"kind": shares}))
    assert result["Intercept"] == pytest.approx(table.groupby("kind").y.mean() @ pd.Series(shares))
    assert result.overidentification.df == 2


def test_rounded_shares_of_the_strata_themselves_are_not_rejected(table):
    table = table.assign(h=table.h % 3)  # 0.35, 0.35 and 0.3, which the design fixes exactly
    model = bel.glm("y ~ 1", table, strata="h", known_means={"h": {0: 0.34, 1: 0.35, 2: 0.31}})
    assert bel.estimate(model).overidentification.p_value > 0.5


def test_a_median_has_about_woodruffs_interval(table):
    shares = table.w / table.w.sum()
    median = np.quantile(table.y, 0.5, weights=shares, method="inverted_cdf")
    reach = 2.02 * linearised_error(table, shares * ((table.y < median) - 0.5))
    expected = np.quantile(table.y, [0.5 - reach, 0.5 + reach], weights=shares, method="inverted_cdf")
    model = bel.quantile_regression("y ~ 1", table, **DESIGN)
    for found in (interval(model, "Intercept"), bel.estimate(model).confint()[0]):
        assert np.abs(found - expected).max() < 0.2 * np.ptp(expected)


def test_each_coefficient_of_a_quantile_has_its_own_design_effect():
    rng, psu = np.random.default_rng(3), np.arange(2000) // 50
    x = rng.normal(size=2000)
    table = {"y": x + rng.normal(size=40)[psu] + rng.normal(size=2000), "x": x}
    fit = bel.sample(bel.quantile_regression("y ~ x", table, strata=psu // 4, clusters=psu), seed=1)
    assert fit["Intercept"].std() == pytest.approx(0.17, rel=0.35)
    assert fit["x"].std() == pytest.approx(0.04, rel=0.35)


def test_freed_moments_keep_the_design(table):
    freed = bel.free_moments(bel.glm("y ~ 1", table, known_means={"x": 0}, **DESIGN), 1)
    assert bel.estimate(freed).standard_errors[0] == pytest.approx(error_of_mean(table), rel=0.03)


def test_files_know_the_design(table, tmp_path):
    model, other = (bel.glm("y ~ x", table, fpc=fpc, **DESIGN) for fpc in ("size", 20))
    whole = bel.sample(model, seed=1, draws=1000)
    bel.sample(model, seed=1, draws=600, checkpoint=tmp_path / "run", diagnose=False)
    with pytest.raises(ValueError, match="different data, names, priors or options"):
        bel.sample(other, seed=1, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(bel.sample(model, seed=1, checkpoint=tmp_path / "run").draws, whole.draws)
    whole.save(tmp_path / "fit")
    assert bel.load(tmp_path / "fit", model=model).description == whole.description
    with pytest.raises(ValueError, match="model"):
        bel.load(tmp_path / "fit", model=other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strata": "h", "calibrate": False}, "cannot allow for strata or fpc"),
        ({"strata": "h", "blocks": "auto"}, "cannot go with"),
        ({"strata": "h", "clusters": ["psu", "kind"]}, "first stage's units alone"),
        ({"strata": "h", "fpc": "size"}, "stratum 0 has a population of 6 units, but 30 were sampled"),
        ({"strata": "h", "fpc": "w"}, "one positive number for each stratum, but in stratum 0 it runs"),
        ({"fpc": -1}, "in the sample it is -1"),
        ({"subset": "h"}, "true or false"),
        ({"subset": "h > 50"}, "false in every row"),
        ({"subset": "age > 50"}, "neither a column nor a condition"),
        ({"subset": "h > 5", "known_means": {"x": 0}}, "describe the whole population"),
        ({"known_means": {"kind": {"a": 0.3, "d": 0.3}}}, "share for 'd', but no row of 'kind'"),
        ({"known_means": {"kind": {"a": 0.5, "b": 0.5}}}, "leave nothing for 'c'"),
        ({"known_means": {"kind": {"a": 30, "b": 30, "c": 40}}}, "must sum to 1"),
    ],
)
def test_bad_designs_are_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        bel.glm("y ~ 1", table, **options)
    with pytest.raises(ValueError, match=message):
        bel.Model(lambda mean, t: t["y"] - mean[0], table, [0.0], prior=stats.norm(), **options)


def test_what_cannot_be_calibrated_is_refused(table):
    with pytest.raises(ValueError, match="no sampling error"):
        bel.sample(bel.glm("y ~ 1", table, fpc=600))
    model = bel.Model(lambda theta, t: t["y"] - theta.sum(), table, [0, 0], prior=stats.norm(), strata="h")
    with pytest.raises(bel.EstimationError, match="only at an estimate"):
        bel.sample(model)


API = {"survey_weights": "pw", "strata": "stype", "fpc": "fpc"}
NHANES = {"survey_weights": "WTMEC2YR", "strata": "SDMVSTRA", "clusters": "SDMVPSU"}


@pytest.mark.parametrize(
    ("file", "formula", "options", "name", "expected", "standard_error", "degrees"),
    [
        ("apistrat", "enroll ~ 1", API, "Intercept", 595.3, 18.5, 197),
        ("apistrat", "api00 ~ ell + meals + mobility", API, "meals", -3.142, 0.284, 194),
        ("nhanes", "I(race == 2) ~ 1", NHANES, "Intercept", 0.657, 0.0337, 16),
    ],
)
def test_agrees_with_r(file, formula, options, name, expected, standard_error, degrees):
    """The tables come with R's survey package, and may not be copied here."""
    if not (folder := os.environ.get("BAYESEL_SURVEY_DATA")):
        pytest.skip("set BAYESEL_SURVEY_DATA to a folder with apistrat.csv and nhanes.csv")
    model = bel.glm(formula, pd.read_csv(Path(folder) / f"{file}.csv"), **options)
    result, ends = bel.estimate(model), stats.t(degrees, expected, standard_error).interval(0.95)
    assert result[name] == pytest.approx(expected, rel=1e-3)
    assert result.standard_errors[result.names.index(name)] == pytest.approx(standard_error, rel=0.02)
    for found in (interval(model, name), result.confint(names=name)[0]):
        assert np.abs(found - ends).max() < 0.1 * np.ptp(ends)
