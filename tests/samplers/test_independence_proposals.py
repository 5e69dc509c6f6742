import math

import numpy as np
import pytest
from cases import assert_matches, truth_of
from scipy import stats

import bayesel as bel
from bayesel.samplers.distribution import Proposal

POINTS = np.random.default_rng(0).normal(0, 2, (2, 60))


class OnNumbers:
    def rvs(self, size=None, random_state=None):
        return random_state.laplace(0, 1.5, size)

    def logpdf(self, x):
        return -np.abs(x) / 1.5


class OneNumberAtATime(OnNumbers):
    def logpdf(self, x):
        return -math.fabs(x) / 1.5


class OnRows:
    def __init__(self, width, axis=-1):
        self.width, self.axis = width, axis

    def rvs(self, size, random_state):
        return random_state.laplace(0, 1.5, (size, self.width))

    def logpdf(self, x):
        return -np.abs(x).sum(axis=self.axis) / 1.5


class ByIndex(OnRows):
    """Given three rows, this adds them up, and returns three numbers that look right."""

    def logpdf(self, x):
        return -(abs(x[0]) + abs(x[1]) + abs(x[2])) / 1.5


@pytest.mark.parametrize(
    ("dimension", "proposal"),
    [
        (1, stats.t(4)),
        (3, stats.t(4, 0.3)),
        (1, stats.cauchy),
        (1, stats.norm([0.3], [2])),
        (2, stats.t([3, 6], [0, 0.3], [1, 2])),
        (1, stats.multivariate_normal(0.3, 3)),
        (1, stats.multivariate_t(0.3, 2, df=4)),
        (2, stats.multivariate_t(0.3, 2, df=4)),
        (3, stats.multivariate_t([0, 0.3, 0], np.eye(3) + 0.3, df=4)),
        (2, stats.multivariate_normal([0, 0.3], [[3, 1], [1, 3]])),
        (1, stats.gaussian_kde(POINTS[0])),
        (2, stats.gaussian_kde(POINTS)),
        (2, OnNumbers()),
        (2, OneNumberAtATime()),
        (1, OnRows(1)),
        (3, OnRows(3)),
        (2, OnRows(2, axis=None)),
        (3, ByIndex(3)),
    ],
)
def test_every_kind_of_proposal_gives_the_target(dimension, proposal):
    target = bel.Density(stats.norm(np.zeros(dimension)))
    fit = bel.sample(target, sampler=bel.Independence(proposal), draws=3500, chains=2, seed=1, diagnose=False)
    assert_matches(fit.draws, truth_of(*[stats.norm()] * dimension))
    assert Proposal(proposal, dimension).draw(1, np.random.default_rng(0)).shape == (1, dimension)


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="needs SciPy 1.15")
@pytest.mark.parametrize("centre", [0.3, [0.0, 0.3]])
def test_scipys_newer_distributions_serve(centre):
    sampler = bel.Independence(stats.Normal(mu=centre, sigma=2.0))
    fit = bel.sample(bel.Density(stats.norm([0, 0])), sampler=sampler, draws=3000, seed=1)
    assert_matches(fit.draws, truth_of(stats.norm(), stats.norm()))


def test_a_prior_as_the_proposal_is_not_counted_twice():
    def ten_failures(p):
        return 11 * math.log1p(-p[0]) + math.log(p[0]) if 0 < p[0] < 1 else -math.inf

    fit = bel.sample(
        bel.Density(ten_failures), sampler=bel.Independence(stats.beta(2, 2)), draws=10_000, seed=1
    )
    assert abs(fit.draws.mean() - 1 / 7) < 4 * bel.diagnostics.mcse(fit).item()
    assert_matches(fit.draws, truth_of(stats.beta(2, 12)))


class Unseeded(OnNumbers):
    def rvs(self, size):
        return np.zeros(size)


class InColumns(OnRows):
    def rvs(self, size, random_state):
        return super().rvs(size, random_state).T


@pytest.mark.parametrize(
    ("proposal", "error", "message"),
    [
        (stats.poisson(3), TypeError, "has no logpdf"),
        (stats.t, TypeError, "must be frozen"),
        (Unseeded(), TypeError, "must take size and random_state"),
        (InColumns(2), ValueError, "a row for each point"),
        (stats.norm([0, 0, 0]), ValueError, "3 dimensions, but there are 2"),
    ],
)
def test_a_bad_proposal_is_refused(proposal, error, message):
    with pytest.raises(error, match=message):
        bel.sample(bel.Density(stats.norm([0, 0])), sampler=bel.Independence(proposal))
