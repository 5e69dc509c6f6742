"""`sample` checks the model as well as the draws."""

import numpy as np
import pytest
from scipy import stats

import bayesel as bel

CARS = bel.datasets.load("cars")


def only_problem(model, pattern):
    with pytest.warns(bel.FitWarning, match=pattern):
        fit = bel.sample(model, seed=1)
    assert len(fit.problems) == 1
    return fit


@pytest.mark.parametrize("calibrate", [True, False])
def test_a_mistyped_known_mean_is_a_problem(calibrate):
    rng = np.random.default_rng(1)
    before = rng.normal(631.9, 125, 200)
    table = {"before": before, "after": before + rng.normal(30, 30, 200)}
    assert not bel.sample(
        bel.mean(table, known_means={"before": 631.9}, calibrate=calibrate), seed=1
    ).problems
    only_problem(
        bel.mean(table, known_means={"before": 700}, calibrate=calibrate), "data contradict the moments"
    )


@pytest.mark.parametrize("prior", [stats.norm(-4, 0.1), stats.uniform(-5, 5)])
def test_a_prior_that_contradicts_the_data_is_a_problem(prior):
    only_problem(bel.glm("dist ~ speed", CARS, prior={"speed": prior}), "below its maximum")


def test_an_informative_prior_that_agrees_is_not():
    assert not bel.sample(
        bel.glm("dist ~ speed", CARS, prior={"speed": stats.norm(3.3, 0.05)}), seed=1
    ).problems


def test_equations_with_no_solution_are_a_problem():
    ratings = np.repeat([1, 2, 3, 4, 5], [40, 60, 200, 140, 60])
    model = bel.Model(lambda theta, x: 0.5 - (x < theta), ratings, [3], prior=stats.norm(0, 10))
    only_problem(model, "solve the equations.*use quantile_regression")


def with_level_of(count):
    return bel.glm(
        "dist ~ speed + rare", CARS.assign(rare=np.isin(np.arange(50), [10, 20, 30][:count]) * 1.0)
    )


def test_a_coefficient_that_rests_on_two_rows_is_a_problem():
    with pytest.warns(bel.FitWarning) as caught:
        bel.sample(with_level_of(2), seed=1)
    assert "Fewer than two degrees of freedom support rare:" in str(caught[0].message)
    with pytest.warns(bel.FitWarning, match="Fewer than two degrees"):
        bel.estimate(with_level_of(2))


def test_few_degrees_of_freedom_are_shown():
    fit = bel.sample(with_level_of(3), seed=1)
    assert not fit.problems
    assert "Effective degrees of freedom, where they are few: rare 2." in str(fit.summary())
    many = bel.sample(bel.mean(np.random.default_rng(0).normal(size=200)), seed=1)
    assert not many.notes


def test_a_level_too_rare_for_its_quantile_is_a_problem():
    table = {"y": np.random.default_rng(0).normal(size=200), "rare": 1.0 * (np.arange(200) < 8)}
    with pytest.warns(bel.FitWarning, match="Too few rows support rare at the quantile 0.9"):
        bel.sample(bel.quantile_regression("y ~ rare", table, 0.9), seed=1)
    assert not bel.sample(bel.quantile_regression("y ~ rare", table, 0.5), seed=1).problems
