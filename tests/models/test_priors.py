import numba
import numpy as np
import pytest
from cases import centred
from scipy import stats
from support import textbook

import bayesel as bel

COMPILED = [
    stats.norm(1, 2),
    stats.halfnorm(scale=3),
    stats.truncnorm(-1, 2, loc=1, scale=2),
    stats.t(df=3, loc=1),
    stats.cauchy(1, 2),
    stats.halfcauchy(0, 2),
    stats.expon(1, 2),
    stats.gamma(0.7, scale=2),
    stats.chi2(5),
    stats.invgamma(3, scale=2),
    stats.weibull_min(1.7),
    stats.uniform(-1, 3),
    stats.beta(2, 0.6, loc=1, scale=4),
    stats.lognorm(0.5, scale=3),
    stats.laplace(1, 2),
    stats.logistic(1, 2),
]
OTHERS = [stats.gumbel_r(1, 2), stats.weibull_max(2), stats.triang(0.3)]
X = np.random.default_rng(0).normal(size=(30, 2))


@pytest.mark.parametrize("distribution", COMPILED + OTHERS, ids=lambda d: d.dist.name)
def test_a_marginal_equals_scipy(distribution):
    density, free = bel.Density(distribution), bel.Density(distribution).evaluator(unconstrained=True)
    assert density.calls_python == (distribution in OTHERS)
    for x in distribution.ppf([0.01, 0.4, 0.95]):
        assert density.log_density(x) == pytest.approx(distribution.logpdf(x), abs=1e-10)
        slope = (distribution.logpdf(x + 1e-7) - distribution.logpdf(x - 1e-7)) / 2e-7
        assert density.gradient(x)[0] == pytest.approx(slope, rel=1e-4, abs=1e-6)
        point = free.to_free(np.array([x]))
        assert free.to_parameters(point)[0] == pytest.approx(x)
        slope = (free.value(point + 1e-6) - free.value(point - 1e-6)) / 2e-6
        assert free.value_and_gradient(point)[1][0] == pytest.approx(slope, rel=1e-4, abs=1e-6)
    lower, upper = distribution.support()
    assert density.log_density(lower - 1) == density.log_density(upper + 1) == -np.inf


def log_prior(theta):
    return -0.5 * (theta[0] - 1) ** 2 - 0.5 * (theta[1] / 3) ** 2 - np.log(6 * np.pi)


@pytest.mark.parametrize(
    "prior",
    [
        stats.norm([1, 0], [1, 3]),
        [stats.norm(1), stats.norm(0, 3)],
        {"b": stats.norm(scale=3), "a": stats.norm(loc=1)},
        [stats.Normal(mu=1, sigma=1), stats.norm(0, 3)],
        stats.multivariate_normal([1, 0], [1, 9]),
        log_prior,
        numba.njit(log_prior),
    ],
)
def test_every_form_of_a_prior_is_the_same(prior):
    model, theta = textbook.Model(centred, X, [0, 0], prior=prior, names=["a", "b"]), np.array([0.1, -0.2])
    assert model.log_posterior(theta) - model.log_likelihood(theta) == pytest.approx(log_prior(theta))
    plain = textbook.Model(centred, X, [0, 0], prior=stats.norm([1, 0], [1, 3]))
    np.testing.assert_allclose(model.gradient(theta), plain.gradient(theta), rtol=1e-7)


def test_a_multivariate_t_equals_scipy():
    distribution, x = stats.multivariate_t([1, 2], [[2, 1], [1, 3]], df=4), np.array([0.3, -1.0])
    density = bel.Density(distribution)
    assert density.log_density(x) == pytest.approx(distribution.logpdf(x))
    np.testing.assert_allclose(
        density.gradient(x), bel.Density(distribution.logpdf, x).gradient(x), rtol=1e-7
    )


@pytest.mark.parametrize(
    ("prior", "error", "message"),
    [
        (None, TypeError, "prior must be a frozen"),
        (stats.norm, TypeError, r"must be frozen: write stats.norm\("),
        (stats.Normal(mu=[1, 0]), TypeError, "give a list"),
        (stats.poisson(3), TypeError, "must be continuous"),
        ([stats.norm(), 3], TypeError, "each entry of prior"),
        ([stats.norm()] * 3, ValueError, "3 distributions, but there are 2 parameters"),
        ({"alpha": stats.norm()}, ValueError, "no entry for 'beta'"),
        ({"alpha": stats.norm(), "betta": stats.norm()}, ValueError, "Did you mean 'beta'"),
        (stats.norm(0, -1), ValueError, "invalid parameters"),
        (stats.multivariate_normal(np.zeros(3)), ValueError, "3 dimensions"),
        (stats.dirichlet([1, 1]), ValueError, "cannot be a dirichlet"),
        (lambda theta: -(theta**2), ValueError, "must return one number"),
        (lambda theta: None, TypeError, "must hold real numbers"),
    ],
)
def test_a_bad_prior_is_named(prior, error, message):
    with pytest.raises(error, match=message):
        bel.Model(centred, X, [0, 0], prior=prior, names=["alpha", "beta"])


def test_a_wrong_gradient_is_named_even_if_it_is_right_at_the_start():
    with pytest.raises(ValueError, match="gradient is wrong for parameter 1"):
        bel.Density(lambda x: -0.5 * x @ x, [0, 0], gradient=lambda x: -x * [1, 2])


def test_an_exception_in_a_numba_density_reaches_the_user():
    @numba.njit
    def fussy(x):
        if x[0] > 1:
            raise KeyError("too far")
        return -(x[0] ** 2)

    with pytest.raises(KeyError, match="too far") as caught:
        bel.Density(fussy, [0.0]).log_density([2.0])
    assert caught.value.__notes__ == ["Raised at theta = [2.0]"]
