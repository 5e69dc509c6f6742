"""The architecture page's worked example: a likelihood that the package does not have."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize

import bayesel as bel
from bayesel.compiled.routine import routine
from bayesel.likelihood.dual import COTANGENT, VALUE, current_block
from bayesel.likelihood.record import DualObjective, Likelihood
from bayesel.likelihood.registry import LIKELIHOODS


@routine
def add_block(dual):
    margins, factors, counts = current_block(dual)
    for i in range(margins.size):
        root = 1 / (1 + margins[i] / 2)
        dual.objective_value += counts[i] * margins[i] * root if margins[i] > -2 else -np.inf
        dual.first_derivatives[i] = counts[i] * factors[i] * root**2
        dual.second_derivatives[i] = counts[i] * factors[i] ** 2 * root**3


@routine
def finish(dual):
    mean_slope = 1 - dual.objective_value / (2 * dual.total_count)
    for i in range(0 if dual.task == VALUE else dual.by_observation.shape[1]):
        slope = 1 / (1 + dual.by_observation[0, i] / 2) ** 2
        dual.by_observation[0, i] = -slope if dual.task == COTANGENT else slope / mean_slope


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    hellinger = Likelihood("Hellinger", DualObjective(add_block, finish, extreme_margin=1e4))
    monkeypatch.setitem(LIKELIHOODS, "hellinger", hellinger)


@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")  # from older versions of SLSQP
def test_it_agrees_with_a_direct_search_over_the_weights():
    g = np.random.default_rng(1).exponential(size=(12, 2)) - [0.8, 1.1]
    direct = minimize(
        lambda w: 24 * (1 - np.sqrt(w / 12).sum() ** 2),
        np.full(12, 1 / 12),
        method="SLSQP",
        bounds=[(1e-9, 1)] * 12,
        constraints={"type": "eq", "fun": lambda w: [w.sum() - 1, *(w @ g)]},
        tol=1e-13,
    )
    solution = bel.empirical_likelihood(g, kind="hellinger")
    assert solution.log_ratio == pytest.approx(-direct.fun, rel=1e-8)
    np.testing.assert_allclose(solution.weights, direct.x, atol=1e-6)


@pytest.mark.parametrize("g", [[1, 2, 3], [0, 1, 2], [[1, 0], [-1, 0], [0, 1], [1, 2]]])
def test_it_gets_the_test_of_the_hull(g):
    assert bel.empirical_likelihood(g, kind="hellinger").status == "outside_hull"


def test_a_model_gets_its_value_and_gradient():
    x, counts = np.random.default_rng(2).exponential(size=30), 1 + np.arange(30) % 3
    options = {"likelihood": "hellinger", "counts": counts, "calibrate": False}
    model = bel.Model(lambda theta, x: x - theta, x, [1.0], prior=stats.uniform(0, 5), **options)
    expected = bel.empirical_likelihood(np.repeat(x, counts) - 1.2, kind="hellinger").log_ratio
    assert model.log_likelihood([1.2]) == pytest.approx(expected)
    difference = (model.log_posterior([1.2001]) - model.log_posterior([1.1999])) / 2e-4
    assert model.gradient([1.2]) == pytest.approx([difference], rel=1e-5)


def test_its_posterior_is_sampled_rightly():
    x = np.random.default_rng(3).exponential(size=60)
    model = bel.mean(x, prior=stats.norm(1, 1), likelihood="hellinger")
    grid = np.linspace(x.min(), x.max(), 2000)
    density = np.exp([model.log_posterior([theta]) for theta in grid])
    draws = bel.sample(model, seed=1).draws
    # Four Monte Carlo errors, at an effective sample size of 1,000.
    assert draws.mean() == pytest.approx(np.average(grid, weights=density), abs=4 * draws.std() / 1000**0.5)
