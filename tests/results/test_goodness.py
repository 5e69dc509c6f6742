import numpy as np
import pytest
from scipy import stats
from synthetic_chains import autoregressive, independence, normal_random_walk

from bayesel.diagnostics import ks_distance, ks_test

RUNS = 100
CAUCHY, NORMAL = stats.cauchy(), stats.norm()


def rejection_rate(chains, target):
    return np.mean([ks_test(chain, target, seed=seed).p_value <= 0.05 for seed, chain in enumerate(chains)])


def test_correct_chains_are_rarely_rejected():
    generator = np.random.default_rng(1)
    rates = [
        rejection_rate(independence(generator, CAUCHY, stats.cauchy(0, 2), RUNS, 4000), CAUCHY),
        rejection_rate(normal_random_walk(generator, 1.0, RUNS, 4000), NORMAL),
        rejection_rate(autoregressive(generator, 0.95, 4 * RUNS, 1000).reshape(RUNS, 4, -1), NORMAL),
    ]
    assert np.mean(rates) <= 0.1


def test_light_tailed_proposal_on_a_cauchy_is_rejected():
    chains = independence(np.random.default_rng(2), CAUCHY, stats.t(20), RUNS, 10_000)
    assert rejection_rate(chains, CAUCHY) >= 0.75


def test_stuck_chain_is_rejected():
    assert ks_test(np.zeros(1000), NORMAL) == (0.5, 0.001)


def test_distance_is_that_of_scipy_with_ties():
    draws = normal_random_walk(np.random.default_rng(3), 3.0, 2, 500)
    assert ks_distance(draws, NORMAL) == pytest.approx(stats.kstest(draws.ravel(), NORMAL.cdf).statistic)
    assert ks_test(draws, NORMAL.cdf, seed=4) == ks_test(draws, NORMAL, seed=4)


def test_distance_from_a_discrete_distribution():
    assert ks_distance([0, 0, 0, 1], stats.bernoulli(0.5)) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("formula", "distribution"),
    [
        (lambda x: x, stats.uniform()),
        (lambda x: 1 - np.exp(-x), stats.expon()),
        (lambda x: 1 - x**-2.0, stats.pareto(2)),
    ],
)
def test_formula_that_holds_only_on_the_support_is_accepted(formula, distribution):
    draws = distribution.rvs(200, random_state=1)
    assert ks_distance(draws, formula) == pytest.approx(ks_distance(draws, distribution))


@pytest.mark.parametrize("check", [ks_test, ks_distance])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (stats.cauchy(0.5).pdf, "decreases"),
        (stats.norm(5).pdf, "tends to 0 on the right"),
        (stats.uniform().pdf, "tends to 0 on the right"),
        (NORMAL.sf, "decreases"),
        (NORMAL.logcdf, "outside 0 to 1"),
        (NORMAL.ppf, "outside 0 to 1"),
        (np.ones_like, "tends to 1 on the left"),
    ],
)
def test_what_is_not_a_cdf_is_refused(check, function, message):
    with pytest.raises(ValueError, match=f"not a cumulative distribution function.*{message}"):
        check(np.linspace(0.1, 0.9, 50), function)


def test_bad_arguments():
    with pytest.raises(TypeError, match="cdf must be a function"):
        ks_test(np.arange(50), "norm")
    with pytest.raises(ValueError, match="one value for each point"):
        ks_test(np.arange(50), lambda x: 0.5)
    with pytest.raises(ValueError, match="one parameter, not 2"):
        ks_test(np.ones((1, 50, 2)), NORMAL)
    with pytest.raises(ValueError, match="20 draws a chain"):
        ks_test(np.arange(5), NORMAL)
