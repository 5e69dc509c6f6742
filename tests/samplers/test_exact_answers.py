"""Every sampler goes through one harness, which is shown to reject wrong samplers."""

import numpy as np
import pytest
from cases import assert_matches, case
from scipy import stats

import bayesel as bel


def wide_proposal(truth):
    return stats.t(2, truth.quantiles[:, 3], (truth.quantiles[:, 5] - truth.quantiles[:, 1]) / 2)


# Each sampler for a given truth, and the draws that it needs.
SAMPLERS = {
    "NUTS": (lambda truth: bel.NUTS(), 2000),
    "HMC": (lambda truth: bel.HMC(), 2000),
    "Independence": (lambda truth: bel.Independence(wide_proposal(truth)), 20_000),
    "RandomWalk": (lambda truth: bel.RandomWalk(), 10_000),
    "RandomWalk with a scale": (lambda truth: bel.RandomWalk(truth.sd), 30_000),
    "AdaptiveMetropolis": (lambda truth: bel.AdaptiveMetropolis(), 10_000),
    "RobustAdaptiveMetropolis": (lambda truth: bel.RobustAdaptiveMetropolis(), 10_000),
}


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("name", ["correlated_normal", "lognormal", "bounded", "hidden_box", "cars_line"])
def test_sampler_matches_the_truth(sampler, name):
    (target, truth), (build, draws) = case(name), SAMPLERS[sampler]
    fit = bel.sample(target, sampler=build(truth), draws=draws, seed=1, diagnose=False)
    assert_matches(fit.draws, truth)


@pytest.mark.parametrize(
    "name", ["four_points", "precip_mean", "cars_line_etel", "fertility", "skewed_mean_variance"]
)
@pytest.mark.filterwarnings("ignore:The data contradict.*30.7 on 1 df")  # as the fertility survey does
def test_nuts_matches_the_reference_and_finds_no_problem(name):
    target, truth = case(name)
    assert_matches(bel.sample(target, sampler=bel.NUTS(), draws=1500, seed=2).draws, truth)


def test_a_model_without_a_gradient():
    target, truth = case("cars_median_line")
    assert_matches(
        bel.sample(target, sampler=bel.RobustAdaptiveMetropolis(), draws=10_000, seed=1).draws, truth
    )


class Misreported:
    """A proposal that draws from one distribution and reports another."""

    def __init__(self, drawn, reported):
        self.rvs, self.logpdf = drawn.rvs, reported.logpdf


@pytest.mark.parametrize("reported", [stats.t(2, 1, 1.15), stats.t(2, 1.1, 1), stats.uniform(-1e9, 2e9)])
def test_the_harness_rejects_a_wrong_hastings_ratio(reported):
    target, truth = case("lognormal")
    sampler = bel.Independence(Misreported(stats.t(2, 1, 1), reported))
    with pytest.raises(AssertionError, match="standard errors off"):
        assert_matches(bel.sample(target, sampler=sampler, draws=20_000, seed=1, diagnose=False).draws, truth)


def test_the_harness_rejects_a_wrong_correlation():
    target, truth = case("correlated_normal")
    draws = bel.sample(target, seed=1).draws.copy()
    draws[:, ::5, 1] = np.roll(draws[:, ::5, 1], 1, axis=0)
    with pytest.raises(AssertionError, match="correlation"):
        assert_matches(draws, truth)
