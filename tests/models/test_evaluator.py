import numpy as np
import pytest
from scipy import stats

import bayesel as bel
from bayesel.posterior.differences import secant, slope

X = np.random.default_rng(0).exponential(size=40)


def mean_model(prior, **options):
    return bel.Model(lambda theta, x: x - theta, X, [1.0], prior=prior, calibrate=False, **options)


@pytest.mark.parametrize("unconstrained", [False, True])
def test_a_value_is_the_sum_of_the_log_prior_and_the_log_likelihood(unconstrained):
    model, thetas = mean_model(stats.gamma(2), blocks=3), np.array([[0.9], [1.3], [30.0]])
    evaluator, points = model.evaluator(unconstrained), np.log(thetas) if unconstrained else thetas
    priors = stats.gamma(2).logpdf(thetas[:, 0]) + unconstrained * points[:, 0]
    likelihoods = [model.log_likelihood(theta) for theta in thetas]
    np.testing.assert_allclose(evaluator.values(points), priors + likelihoods, atol=1e-6)
    assert likelihoods[2] == -np.inf


@pytest.mark.parametrize("blocks", [None, 4])
def test_the_floor_is_the_likelihood_far_from_the_data(blocks):
    model = mean_model(stats.norm(), blocks=blocks)
    assert model.likelihood_floor == model.log_likelihood([1e5]) == -np.inf
    assert model.without_hull().likelihood_floor == pytest.approx(model.without_hull().log_likelihood([1e5]))


@pytest.mark.parametrize(("lower", "upper", "expected"), [(0, 9, 4), (2, 9, 5), (0, 2, 3), (2, 2, 0)])
def test_a_difference_uses_the_sides_that_are_defined(lower, upper, expected):
    def square(x):
        return x**2 if lower <= x[0] <= upper else None

    assert secant(square, np.array([2.0]), np.array([4.0]), np.ones(1)) == [expected]


def test_a_shorter_central_difference_is_preferred_to_a_one_sided_one():
    def square(x):
        return x[0] ** 2 if x[0] < 2.5 else -np.inf

    assert slope(square, np.array([2.0]), 4.0, np.ones(1), [1.0, 0.25]) == 4.0
