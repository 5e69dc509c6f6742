import numpy as np
import pandas as pd
import pytest
from cases import case, centred, reference_model
from scipy import stats

import bayesel as bel

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(300, 4)), columns=["x1", "x2", "null", "e"]).eval(
    "y = 1 + x1 + 0.5 * x2 + e"
)
PRIOR = stats.norm(0, 3)


@pytest.mark.parametrize("sampler", [bel.NUTS(), bel.RandomWalk()])
def test_evidence_holds_even_if_the_sampler_missed_a_mode(sampler):
    target, truth = case("cauchy_score_modes")
    fit = bel.sample(target, sampler=sampler, draws=50, seed=1, diagnose=False)
    assert bel.evidence(fit).log_value == pytest.approx(truth.log_evidence, abs=0.025)


def test_the_standard_error_is_the_spread_over_seeds():
    target, truth = case("four_points")
    errors = [
        (e.log_value - truth.log_evidence) / e.standard_error
        for e in (bel.evidence(target, seed=k) for k in range(20))
    ]
    assert 0.5 < np.sqrt(np.mean(np.square(errors))) < 1.6


def test_a_distribution_in_forty_dimensions_integrates_to_one():
    found = bel.evidence(bel.sample(bel.Density(stats.gamma(3), np.ones(40)), seed=1))
    assert abs(found.log_value) < 4.5 * found.standard_error < 0.1


def test_a_prior_function_is_normalised():
    model = reference_model("precip_mean", prior=lambda theta: 7 - 0.5 * (theta[0] / 100) ** 2)
    assert bel.evidence(model, seed=1).log_value == pytest.approx(
        case("precip_mean")[1].log_evidence, abs=0.03
    )


@pytest.mark.parametrize("prior", [lambda theta: 0.0, lambda t: -np.log(t[0]) if t[0] > 0 else -np.inf])
def test_an_improper_prior_is_refused(prior):
    with pytest.raises(ValueError, match="needs a proper prior"):
        bel.evidence(reference_model("precip_mean", prior=prior), seed=1)


def test_a_loaded_fit_needs_its_model(tmp_path):
    fit = bel.sample(case("precip_mean")[0], seed=1)
    fit.save(tmp_path / "fit")
    with pytest.raises(ValueError, match="needs the fit's model"):
        bel.evidence(bel.load(tmp_path / "fit"))
    assert bel.evidence(bel.load(tmp_path / "fit", model=fit.model)) == bel.evidence(fit)


def test_a_strong_predictor_wins_and_a_null_one_loses():
    formulas = {"short": "y ~ x1", "true": "y ~ x1 + x2", "long": "y ~ x1 + x2 + null"}
    table = bel.compare({name: bel.glm(formula, TABLE) for name, formula in formulas.items()}, seed=1)
    assert table.probability["true"] > 0.95
    assert table.log_evidence["short"] < table.log_evidence["true"] - 10
    assert table.probability.sum() == pytest.approx(1)


def by_hand(predictors, instruments, table=TABLE, **options):
    x, z = (np.column_stack([np.ones(len(table)), table[names]]) for names in (predictors, instruments))
    data = (x, z, table.y.to_numpy())
    return bel.Model(
        lambda t, d: d[1] * (d[2] - d[0] @ t)[:, None], data, np.ones(x.shape[1]), prior=PRIOR, **options
    )


def test_hand_written_models_on_shared_moments_equal_the_formulas():
    written = bel.compare({name: by_hand([name], ["x1", "x2"]) for name in ("x1", "x2")}, seed=1)
    built = bel.compare({name: bel.glm(f"y ~ {name}", TABLE, prior=PRIOR) for name in ("x1", "x2")}, seed=2)
    np.testing.assert_allclose(written.log_evidence, built.log_evidence, atol=0.04)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (by_hand(["x1"], ["x2"]), "does not have the same moments"),
        (by_hand(["x2"], ["x2"]), "different data"),
        (by_hand(["x1"], ["x1"], TABLE[::-1].assign(y=TABLE.e)), "different data"),
        (by_hand(["x1"], ["x1"], TABLE.assign(y=TABLE.y + 5)), "different data"),
        (by_hand(["x1", "x2"], ["x1", "x2"]), "number of moments"),
        (by_hand(["x1"], ["x1"], TABLE[1:]), "their rows"),
        (by_hand(["x1"], ["x1"], likelihood="etel"), "their likelihood"),
        (by_hand(["x1"], ["x1"], clusters=np.arange(300) // 2), "clusters"),
        (by_hand(["x1"], ["x1"], survey_weights=1 + TABLE.e**2), "weights"),
    ],
)
def test_models_that_do_not_share_their_moments_are_refused(other, message):
    with pytest.raises(ValueError, match=message):
        bel.compare({"first": by_hand(["x1"], ["x1"]), "other": other})


@pytest.mark.parametrize(
    "moment", [lambda t, x: x * t - 1, lambda t, x: np.exp(t * x) - 2, lambda t, x: np.log(t * t * x * x)]
)
def test_meeting_where_the_data_drop_out_does_not_count(moment):
    columns = TABLE[["x1", "x2"]].to_numpy() + 3
    models = {j: bel.Model(lambda t, d, j=j: moment(t, d[:, j]), columns, [1], prior=PRIOR) for j in (0, 1)}
    with pytest.raises(ValueError, match="does not have the same moments"):
        bel.compare(models)


def test_step_moments_that_start_outside_the_data_can_be_compared():
    x, priors = TABLE.x1.to_numpy(), {"near": stats.norm(50, 1), "wide": stats.norm(50, 20)}
    models = {name: bel.Model(lambda t, x: 0.5 - (x < t), x + 50, [0], prior=p) for name, p in priors.items()}
    assert bel.compare(models, seed=1).probability["near"] == pytest.approx(20 / 21, abs=0.01)


@pytest.mark.parametrize(("instrument", "winner"), [("x2", "trusted"), ("I(x2 + e)", "freed")])
def test_a_doubtful_instrument(instrument, winner):
    table = TABLE.eval("x = x1 + x2 + 0.5 * e").eval("y = x + e")
    model = bel.iv("y ~ x", table, instruments=f"x1 + {instrument}")
    freed = bel.free_moments(model, instrument)
    assert freed.names == ["Intercept", "x", f"mean[{instrument}]"]
    assert bel.compare({"trusted": model, "freed": freed}, seed=1).probability[winner] > 0.8


@pytest.mark.parametrize("prior", [PRIOR, stats.multivariate_normal([0], 9)])
def test_a_freed_moment_equals_the_model_written_by_hand(prior):
    x, counts = TABLE[["x1", "x2"]].to_numpy(), np.arange(300) % 3
    model = bel.Model(lambda t, x: x - [t[0], 0], x, [0], prior=prior, counts=counts)
    written = bel.Model(centred, x, [0, 0], prior=PRIOR, counts=counts)
    freed = bel.free_moments(model, 1, prior=PRIOR)
    assert freed.log_posterior([0.1, -0.1]) == pytest.approx(written.log_posterior([0.1, -0.1]))
