import numpy as np
import pytest
from cases import assert_matches, truth_of
from scipy import stats

import bayesel as bel
from bayesel.samplers.base import Geometry, Walker

ADAPTIVE = [bel.AdaptiveMetropolis(), bel.RobustAdaptiveMetropolis()]


@pytest.mark.parametrize("scale", [2.0, [0.5, 3.0], [[1.0, 0.5], [-2.0, 0.3]]])
def test_a_step_is_the_scale_times_a_standard_normal(scale):
    flat = bel.Density(stats.uniform([-1e9, -1e9], 2e9))
    fit = bel.sample(flat, sampler=bel.RandomWalk(scale), draws=20_000, warmup=0, seed=1, diagnose=False)
    root = scale * np.eye(2) if np.ndim(scale) < 2 else np.array(scale)
    noise = np.diff(fit.draws, axis=1).reshape(-1, 2) @ np.linalg.inv(root).T
    np.testing.assert_allclose(np.cov(noise.T), np.eye(2), atol=4.5 * np.sqrt(2 / len(noise)))


def test_no_warmup_keeps_the_first_state():
    fit = bel.sample(
        bel.Density(stats.norm(), [50.0]), sampler=bel.RandomWalk(1), warmup=0, seed=1, diagnose=False
    )
    assert (fit.draws[:, 0] == 50).all()
    assert fit.draws[:, 10].min() > 30
    assert fit.acceptance_rate == pytest.approx(np.mean(np.diff(fit.draws, axis=1) != 0))


def test_a_distribution_starts_from_its_median():
    fit = bel.sample(
        bel.Density(stats.expon()), sampler=bel.RandomWalk(1), warmup=0, draws=2, seed=1, diagnose=False
    )
    np.testing.assert_allclose(fit.draws[:, 0], np.log(2))


@pytest.mark.parametrize("sampler", ADAPTIVE)
@pytest.mark.parametrize("warmup", [None, 0])
def test_scales_of_one_and_ten_million(sampler, warmup):
    target = bel.Density(lambda x: -0.5 * (x[0] ** 2 + (x[1] / 1e7) ** 2), [1.0, 1.0])
    fit = bel.sample(target, sampler=sampler, draws=5000, warmup=warmup, seed=1)
    assert_matches(fit.draws, truth_of(stats.norm(), stats.norm(0, 1e7)))


@pytest.mark.parametrize("sampler", ADAPTIVE)
def test_adaptation_recovers_when_every_early_proposal_is_rejected(sampler):
    walker, geometry = Walker(position=np.zeros(2), warmup=30_000), Geometry(np.diag([1e4, 1e3]))
    chain = sampler.chain(walker, geometry, np.random.default_rng(1))
    draws, statistics = np.empty((2, 50_000, 2))
    chain.advance(bel.Density(stats.norm([0, 0])).evaluator().density, draws, statistics)
    assert not statistics[:10, 1].any()
    assert_matches(draws[None, 30_000:], truth_of(stats.norm(), stats.norm()))


def test_robust_adaptation_reaches_its_acceptance_rate_without_a_variance():
    target = bel.Density(stats.multivariate_t([0, 0], df=1))
    fit = bel.sample(
        target, sampler=bel.RobustAdaptiveMetropolis(), warmup=50_000, draws=50_000, seed=1, diagnose=False
    )
    assert fit.acceptance_rate == pytest.approx(0.234, abs=0.03)


def test_a_chain_that_never_moves_is_a_problem():
    with pytest.warns(bel.FitWarning):
        fit = bel.sample(bel.Density(stats.norm()), sampler=bel.RandomWalk(1e12), seed=1)
    assert "never move" in " ".join(fit.problems)
    assert fit.summary()["ess_bulk"].max() < 10


@pytest.mark.parametrize(
    ("scale", "message"),
    [
        (-1, "must be positive"),
        ([1, np.nan], "must be finite"),
        ([1, 2, 3], "there are 2 parameters"),
        ([[1, 2], [2, 1]], "positive definite"),
        ([[1, 2], [3, 6]], "singular"),
        (np.ones((2, 3)), "square matrix"),
    ],
)
def test_a_bad_scale_is_named(scale, message):
    with pytest.raises(ValueError, match=message):
        bel.sample(bel.Density(stats.norm([0, 0])), sampler=bel.RandomWalk(scale))
