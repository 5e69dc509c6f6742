"""What Cox, ordinal and multinomial models and treatment effects share with every other model."""

import pickle

import numpy as np
import pytest

import bayesel as bel

MODELS = {
    "cox": lambda table, **options: bel.cox("time ~ x + z", table, "binomial", **options),
    "small strata": lambda table, **options: MODELS["cox"](table, baseline_strata="cluster", **options),
    "ordinal": lambda table, **options: bel.glm("y ~ x + z", table, "ordinal", **options),
    "loglog": lambda table, **options: MODELS["ordinal"](table, link="loglog", **options),
    "cutpoints": lambda table, **options: bel.glm("y ~ 1", table, "ordinal", "probit", **options),
    "multinomial": lambda table, **options: bel.glm("y ~ x", table, "multinomial", **options),
    "treatment": lambda table, **options: bel.treatment_effect("gaussian ~ x", table, "binomial", **options),
}


@pytest.fixture
def table(table):
    return table.assign(time=np.ceil(3 * table["gamma"]), y=np.digitize(table["gaussian"], [2.4, 3, 3.7]))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    "options",
    [{"counts": "count"}, {"survey_weights": "weight", "clusters": "cluster"}, {"likelihood": "etel"}],
)
def test_the_gradient_is_that_of_the_density(table, kind, options):
    model = MODELS[kind](table, calibrate=False, **options)
    theta = model.initial + 0.03 * np.cos(np.arange(len(model.names)))
    steps = 1e-5 * np.eye(len(theta))
    slopes = [
        (model.log_posterior(theta + step) - model.log_posterior(theta - step)) / 2e-5 for step in steps
    ]
    assert model.has_gradient and model.gradient(theta) == pytest.approx(slopes, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("kind", ["cox", "ordinal", "multinomial", "treatment"])
def test_a_survey_fit_is_saved_and_opened(table, kind, tmp_path):
    model = MODELS[kind](table, survey_weights="weight", strata="g", clusters="cluster", subset="w < 2")
    fit, found = bel.sample(model, seed=1), bel.estimate(model)
    assert not fit.problems and fit.draws.std(axis=(0, 1)) == pytest.approx(found.standard_errors, rel=0.1)
    fit.save(tmp_path / "fit")
    opened = bel.load(tmp_path / "fit", model=pickle.loads(pickle.dumps(model)))
    assert np.array_equal(opened.draws, fit.draws) and opened.description == fit.description
    if kind != "treatment":
        assert opened.predict(table[:2]).shape == (4, 1000, 2, *model.prediction_shape)


@pytest.mark.parametrize("kind", ["ordinal", "multinomial"])
def test_a_known_mean_moves_the_estimate_of_categories(table, kind):
    model = MODELS[kind](table, known_means={"y": table["y"].mean() + 0.05})
    chances = model.predict(bel.estimate(model).theta, table).mean(axis=0)
    assert table["y"].mean() + 0.01 < chances @ model.categories < table["y"].mean() + 0.05
