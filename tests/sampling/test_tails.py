import math
import re

import numpy as np
import pytest
from scipy import stats

import bayesel as bel

pytestmark = pytest.mark.filterwarnings("ignore::bayesel.errors.FitWarning")

CORRELATED = stats.multivariate_normal([0, 0], [[1, 0.99], [0.99, 1]])


def tail_problems(target, proposal):
    target = bel.Density(target) if hasattr(target, "logpdf") else target
    fit = bel.sample(target, sampler=bel.Independence(proposal), draws=50, warmup=0, seed=1)
    return [problem for problem in fit.problems if "too light" in problem]


def mean_model(prior):
    return bel.Model(
        lambda theta, x: x - theta, np.random.default_rng(0).normal(3, 1, 50), [3.0], prior=prior
    )


def cauchy_that_raises(x):
    if abs(x[0]) > 200:
        raise RuntimeError("too far")
    return -math.log1p(x[0] ** 2)


def gamma_half(x):
    return -0.5 * math.log(x[0]) - x[0] if x[0] > 0 else -math.inf


class UnderflowingNormal:
    def rvs(self, size, random_state):
        return random_state.normal(0, 2, size)

    def logpdf(self, x):
        return math.log(math.exp(-x * x / 8))


@pytest.mark.parametrize(
    ("target", "proposal"),
    [
        (stats.cauchy(), stats.norm(0, 2)),
        (stats.cauchy(), stats.norm(0, 10)),
        (stats.cauchy(), stats.norm(0, 1000)),
        (stats.cauchy(), stats.t(20)),
        (stats.cauchy(1e6, 1e-2), stats.norm(1e6, 2e-2)),
        (stats.norm(), stats.norm(0, 0.5)),
        (stats.norm(), stats.norm(0, 0.01)),
        (stats.norm(), stats.uniform(-2, 4)),
    ],
)
def test_the_place_and_the_mass_at_stake_agree(target, proposal):
    (problem,) = tail_problems(target, proposal)
    low, high, percent = map(
        float, re.search(r"below (\S+) and above (\S+), where roughly (\S+)%", problem).groups()
    )
    assert percent / 100 == pytest.approx(target.cdf(low) + target.sf(high), rel=0.2)
    assert proposal.cdf(low) + proposal.sf(high) < percent / 100 / 50


@pytest.mark.parametrize(
    ("target", "proposal", "words"),
    [
        (stats.cauchy(), stats.norm(0, 2), "such as stats.cauchy"),
        (stats.cauchy(), UnderflowingNormal(), "below -8 and above 8"),
        (bel.Density(cauchy_that_raises, [0.0]), stats.norm(0, 2), "below -8 and above 8"),
        (stats.gamma(0.5), stats.expon(), "very near 0.*rises at that bound"),
        (bel.Density(gamma_half, [1.0]), stats.expon(), "very near 0"),
        (stats.beta(3, 0.4), stats.uniform(), "very near 1"),
        (stats.norm(1, 1), stats.expon(), "no density for theta below 0.0.*whole support"),
        (stats.t([50] * 17 + [1] + [50] * 12), stats.t(10), r"for theta\[17\]"),
        (stats.multivariate_t(np.zeros(10), df=2), stats.norm(0, 2), "around and beyond"),
        (CORRELATED, stats.norm(0, 0.8), "around and beyond"),
        (mean_model(stats.norm(0, 100)), stats.norm(3.1, 0.05), "for theta"),
    ],
)
def test_light_tails_are_found(target, proposal, words):
    (problem,) = tail_problems(target, proposal)
    assert re.search(words, problem)


@pytest.mark.parametrize(
    ("target", "proposal"),
    [
        (stats.cauchy(), stats.cauchy(0, 2)),
        (stats.cauchy(), stats.cauchy(0, 0.2)),
        (stats.cauchy(), stats.cauchy(0, 1000)),
        (stats.norm(), stats.norm(0, 2)),
        (stats.norm(), stats.norm(0, 0.9)),
        (stats.norm(), stats.uniform(-6, 12)),
        (stats.t(5), stats.norm(0, 3)),
        (stats.gamma(2), stats.expon(0, 3)),
        (stats.beta(2, 12), stats.beta(2, 2)),
        (bel.Density(lambda x: np.log(np.exp(-(x[0] ** 2) / 2)), [0.0]), stats.norm(0, 2)),
        (bel.Density(lambda x: -math.cosh(x[0]), [0.0]), stats.norm(0, 2)),
        (stats.norm(np.zeros(30)), stats.norm(0, 1.5)),
        (stats.cauchy(np.zeros(30)), stats.cauchy(0, 1.1)),
        (CORRELATED, stats.norm(0, 1.5)),
        (mean_model(stats.norm(0, 1000)), stats.t(5, 3, 0.2)),
        (mean_model(stats.cauchy(0, 100)), stats.norm(3, 1)),
    ],
)
def test_tails_that_hold_nothing_are_passed(target, proposal):
    assert not tail_problems(target, proposal)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (bel.Density(stats.cauchy(5, 1e7)), [1]),
        (bel.Density(stats.t([0.5, 2, 7])), [0.5, 2, 7]),
        (bel.Density(stats.invgamma(1.5)), [1.5]),
        (bel.Density(stats.pareto(2.5)), [2.5]),
        (bel.Density(stats.lognorm(2)), [math.inf]),
        (bel.Density(stats.beta(2, 2)), [math.inf]),
        (bel.Density(stats.multivariate_t([0, 0], df=2)), [2, 2]),
        (bel.Density(lambda x: -(x[0] ** 2) if x[0] < 0 else -1.5 * math.log1p(x[0] ** 2), [0.0]), [2]),
        (bel.Density(cauchy_that_raises, [0.0]), [math.nan]),
    ],
)
def test_tail_indices_are_read_from_the_density(target, expected):
    fit = bel.sample(target, sampler=bel.RandomWalk(1.0), draws=20, warmup=0, seed=1)
    np.testing.assert_allclose(fit.tail_indices, expected, atol=1e-3)


def test_an_exception_where_no_chain_went_does_not_cost_the_draws():
    target = bel.Density(cauchy_that_raises, [0.0])
    fit = bel.sample(target, sampler=bel.Independence(stats.norm(0, 2)), seed=1)
    assert any("cut short by RuntimeError('too far'). Raised at theta" in note for note in fit.notes)


@pytest.mark.parametrize("diagnose", [True, False])
def test_a_summary_knows_of_tails_that_the_chains_never_saw(diagnose):
    sampler = bel.Independence(stats.norm(0, 0.5))
    fit = bel.sample(bel.Density(stats.cauchy()), sampler=sampler, seed=1, diagnose=diagnose)
    assert np.abs(fit.draws).max() < 3
    assert "no finite mean or variance" in " ".join(fit.summary().notes)
