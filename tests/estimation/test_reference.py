"""Estimates, errors and profiles against the reference values and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from cases import centred, fertility
from scipy import special, stats
from support import outside_table, reference, textbook

import bayesel as bel

PROBLEMS = {problem["id"]: problem for problem in reference("el_values")["problems"]}
PRIOR = stats.norm(0, 100)


def index_moments(theta, data):
    y, x, z = data
    return z * (y - x @ theta)[:, None]


def logistic_moments(theta, data):
    y, x, _ = data
    return x * (y - special.expit(x @ theta))[:, None]


def by_hand(moments, table, response, predictors, instruments=None):
    x, z = (np.c_[np.ones(len(table)), table[columns]] for columns in (predictors, instruments or predictors))
    return textbook.Model(moments, (table[response].to_numpy(), x, z), np.zeros(x.shape[1]), prior=PRIOR)


def both_models(name):
    if name.startswith("mean"):
        x = bel.datasets.load(name.split("_")[1]).select_dtypes("number").to_numpy()
        return textbook.Model(centred, x, np.zeros(x.shape[1]), prior=PRIOR), textbook.mean(x)
    if name == "lm_cars":
        cars = bel.datasets.load("cars")
        return by_hand(index_moments, cars, "dist", ["speed"]), textbook.glm("dist ~ speed", cars)
    if name == "logit_birthwt":
        births = outside_table("birthwt")
        built_in = textbook.glm("low ~ age + lwt + smoke", births, "binomial")
        return by_hand(logistic_moments, births, "low", ["age", "lwt", "smoke"]), built_in
    if name == "iv_mroz":
        women = outside_table("mroz").query("inlf == 1")
        instruments = ["exper", "expersq", "motheduc", "fatheduc"]
        built_in = textbook.iv("lwage ~ educ + exper + expersq", women, " + ".join(instruments))
        return by_hand(index_moments, women, "lwage", ["educ", "exper", "expersq"], instruments), built_in
    table = bel.datasets.load("fertility")
    rows = table[["child", "birth"]].to_numpy()
    built_in = textbook.glm(
        "birth ~ child", table, "binomial", counts="count", known_means={"birth": 0.06179}
    )
    return textbook.Model(fertility, rows, [0, 0], prior=PRIOR, counts=table["count"]), built_in


@pytest.mark.parametrize("which", [0, 1], ids=["by hand", "built in"])
@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.filterwarnings("ignore:The data contradict the moments")
def test_reference_values(name, which):
    expected, model = PROBLEMS[name]["estimate"], both_models(name)[which]
    result, errors = bel.estimate(model), np.array(expected["asymptotic_se"])
    assert np.abs((result.theta - expected["theta"]) / errors).max() < 1e-6
    assert result.standard_errors == pytest.approx(errors, rel=1e-6)
    assert result.overidentification.statistic == pytest.approx(expected["minus2logR"], abs=1e-8)
    assert result.overidentification.df == model.moment_count - len(errors)
    intervals = result.confint()
    for profile in PROBLEMS[name]["profile"]:
        j = profile["index"]
        assert intervals[j] == pytest.approx(profile["ci95"], abs=1e-6 * errors[j])
        test = result.test({result.names[j]: profile["null_value"]})
        assert test.statistic == pytest.approx(profile["test_minus2logR"], rel=1e-6)
        assert test.p_value == pytest.approx(stats.chi2(1).sf(test.statistic))


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    x, w, group = rng.normal(size=300), rng.random(300), rng.integers(40, size=300)
    mean = np.exp(0.3 + 0.4 * x - 0.5 * w + 0.3 * rng.normal(size=40)[group])
    responses = {
        "gaussian": mean + rng.normal(size=300),
        "poisson": rng.poisson(mean),
        "binomial": rng.binomial(1, mean / (1 + mean)),
    }
    return pd.DataFrame({"x": x, "w": w, "group": group, **responses})


@pytest.mark.parametrize("clusters", [None, "group"])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_glm_matches_statsmodels(table, family, clusters):
    formula, options = f"{family} ~ x + w", {"groups": table["group"], "use_correction": False}
    peer = smf.glm(formula, table, family=getattr(sm.families, family.title())()).fit(
        tol=1e-13, **({"cov_type": "cluster", "cov_kwds": options} if clusters else {"cov_type": "HC0"})
    )
    result = bel.estimate(textbook.glm(formula, table, family, clusters=clusters))
    assert result.theta == pytest.approx(peer.params.to_numpy(), abs=1e-8)
    assert result.covariance == pytest.approx(peer.cov_params().to_numpy(), rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("is_built_in", [False, True])
@pytest.mark.parametrize(("scale", "shift"), [(1e8, 0), (1e-8, 0), (1, 1e6)])
def test_units_change_only_their_coefficient(table, scale, shift, is_built_in):
    def columns(data):
        model = by_hand(logistic_moments, data, "binomial", ["x", "w"])
        result = bel.estimate(textbook.glm("binomial ~ x + w", data, "binomial") if is_built_in else model)
        return np.c_[result.theta, result.standard_errors, result.confint()]

    plain, changed = columns(table), columns(table.assign(x=table["x"] * scale + shift))
    changed[1] *= scale
    rows = slice(1 if shift else 0, None)
    assert changed[rows] == pytest.approx(plain[rows], abs=1e-5)
