import dataclasses
import json
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from synthetic_chains import autoregressive, holding, with_margin

import bayesel as bel
from bayesel.results.estimates import summary_record


@pytest.fixture
def fit():
    generator = np.random.default_rng(1)
    marked = np.arange(4000).reshape(4, 1000)
    return bel.Fit(
        draws=generator.normal([1, -20], [1, 5], size=(4, 1000, 2)),
        names=["Intercept", "speed"],
        statistics={
            "log_density": generator.normal(size=(4, 1000)),
            "acceptance": np.full((4, 1000), 0.75),
            "energy": generator.normal(size=(4, 1000)),
            "diverged": (marked < 2).astype(float),
            "left_support": marked < 7,
            "depth": np.full((4, 1000), 3.0),
        },
        method="NUTS",
        description={"Rows": "50"},
        priors={"Intercept": "normal(0, 10)", "speed": "normal(0, 10)"},
        notes=["Two rows were dropped."],
        problems=["Something diverged."],
    )


def of_one(draws, **fields):
    return bel.Fit(draws=draws[:, :, None], names=["x"], **fields)


def test_members(fit):
    np.testing.assert_array_equal(fit["speed"], fit.draws[:, :, 1])
    assert (fit.acceptance_rate, fit.divergences, fit.hull_exits) == (0.75, 2, 7)
    assert repr(fit) == "<Fit: NUTS, 4 chains of 1,000 draws, 2 parameters, 1 problem>"
    assert fit.versions["NumPy"] == np.__version__
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).draws, fit.draws)
    with pytest.raises(KeyError, match="Did you mean 'speed'"):
        fit["sped"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"names": ["a", "a"]}, "'a' repeats"),
        ({"draws": np.ones((4, 2))}, "must have shape"),
        ({"statistics": {"energy": np.ones(3)}}, "'energy' must have shape"),
    ],
)
def test_inconsistent_fields_are_refused(fit, change, message):
    with pytest.raises(ValueError, match=message):
        dataclasses.replace(fit, **change)


def test_predict_needs_a_model_that_can(fit):
    line = SimpleNamespace(predict=lambda draws, table: draws @ table.T)
    np.testing.assert_array_equal(dataclasses.replace(fit, model=line).predict(np.eye(2)), fit.draws)
    with pytest.raises(ValueError, match="no model"):
        fit.predict({})
    with pytest.raises(TypeError, match="cannot predict"):
        dataclasses.replace(fit, model=object()).predict({})


def test_summary_is_a_data_frame_of_the_right_figures(fit):
    summary = fit.summary(level=0.9)
    speed = fit["speed"]
    assert isinstance(summary, pd.DataFrame)
    np.testing.assert_allclose(
        summary.loc["speed", ["mean", "sd", "lower", "median", "upper"]],
        [speed.mean(), speed.std(ddof=1), *np.quantile(speed, [0.05, 0.5, 0.95])],
    )
    assert summary.loc["speed", "ess_bulk"] == bel.diagnostics.ess(speed)
    assert type(summary.round(2)) is pd.DataFrame
    assert str(pickle.loads(pickle.dumps(summary))) == str(summary)
    with pytest.raises(ValueError, match="level must be between 0 and 1"):
        fit.summary(95)


def test_printed_summary_has_the_facts_and_findings(fit):
    summary = fit.summary()
    summary["unit"] = ["ft", "mph"]
    for text in ("Method: NUTS", "Rows: 50", "Intercept, speed ~ normal(0, 10)", "95%", "mph"):
        assert text in str(summary)
    assert str(summary).endswith("Note: Two rows were dropped.\nProblem: Something diverged.")


def test_printed_summary_hides_no_row_or_digit():
    draws = np.random.default_rng(2).normal(size=(2, 50, 80))
    draws[:, :, 0] = 1e9 + 0.5 + 1e-3 * draws[:, :, 0]
    draws[:, :, 1] = 1e-20 * (5.5 + 0.1 * draws[:, :, 1])
    text = str(bel.diagnostics.diagnose(draws).summary())
    assert all(f"theta[{j}] " in text for j in range(80))
    assert "1000000000.50" in text
    assert "e-20" in text


def test_names_stay_text_in_html(fit):
    page = dataclasses.replace(fit, names=["<b>", "x"], notes=["<b>"]).summary()._repr_html_()
    assert "<b>" not in page
    assert page.count("&lt;b&gt;") == 2


@pytest.mark.parametrize("shape", [(4, 0), (0, 0), (1, 1), (1, 3), (2, 5)])
def test_fit_with_hardly_any_draws(shape):
    draws = np.random.default_rng(3).normal(size=shape)
    fit = of_one(draws, statistics={"acceptance": np.ones(shape)}, interrupted=True, tail_indices=np.ones(1))
    assert "interrupted" in str(fit.summary())
    assert json.loads(json.dumps(summary_record(fit), allow_nan=False))["draws"] == shape[1]


def test_record_matches_the_table(fit):
    record = json.loads(json.dumps(summary_record(fit), allow_nan=False))
    assert record["parameters"] == fit.summary().to_dict("index")
    assert record["problems"] == fit.problems


@pytest.mark.parametrize("margin", [stats.cauchy(), stats.pareto(1)])
def test_heavy_tailed_summary_leads_with_quantiles(margin):
    generator = np.random.default_rng(4)
    for _ in range(20):
        summary = of_one(holding(generator, margin.rvs((4, 1000), random_state=generator), 0.4)).summary()
        assert summary.columns[0] == "median"
        assert "no finite" in str(summary)
        assert np.isnan(summary.loc["x", "mcse_mean"])


@pytest.mark.parametrize(
    "margin", [stats.lognorm(1), stats.lognorm(2), stats.gamma(0.3), stats.t(5), stats.norm()]
)
@pytest.mark.parametrize("stay", [0, 0.95])
def test_finite_variance_is_not_doubted(margin, stay):
    generator = np.random.default_rng(5)
    for _ in range(10):
        draws = with_margin(holding(generator, autoregressive(generator, 0.3), stay), margin)
        assert summary_record(of_one(draws))["notes"] == []


def test_small_distant_mode_is_not_a_heavy_tail():
    generator = np.random.default_rng(6)
    draws = generator.normal(size=(4, 1000)) + 100 * (generator.random((4, 1000)) < 0.02)
    assert summary_record(of_one(draws))["notes"] == []


@pytest.mark.parametrize(
    ("index", "phrase"), [(1, "no finite mean or variance"), (2, "no finite variance"), (np.inf, None)]
)
def test_known_tail_index_overrides_the_draws(index, phrase):
    draws = np.random.default_rng(7).standard_t(50 if phrase else 1, size=(4, 1000))
    notes = summary_record(of_one(draws, tail_indices=np.array([index])))["notes"]
    assert [phrase in note for note in notes] == ([True] if phrase else [])


@pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing:FutureWarning")
def test_to_arviz(fit):
    arviz = pytest.importorskip("arviz")
    data = fit.to_arviz()
    assert data.posterior["speed"].dims == ("chain", "draw")
    np.testing.assert_array_equal(data.posterior["speed"], fit["speed"])
    assert {"lp", "acceptance_rate", "diverging", "energy", "tree_depth"} <= set(data.sample_stats.data_vars)
    assert data.sample_stats["diverging"].dtype == bool
    assert float(arviz.ess(data)["speed"]) == pytest.approx(fit.summary().loc["speed", "ess_bulk"])
    assert list(arviz.summary(data).index) == fit.names

    awkward = dataclasses.replace(fit, names=["I(x / 2)", "draw"], statistics={}).to_arviz()
    assert list(awkward.posterior.data_vars) == ["I(x \N{DIVISION SLASH} 2)", "draw_"]
