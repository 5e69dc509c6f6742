"""One seed of each quick case of hidden mass. benchmarks/hard_posteriors.py runs them all, on many."""

import numpy as np
import pandas as pd
import pytest
from cases import assert_matches, case, instrumented
from hidden_mass import CASES
from scipy import stats
from support import textbook

import bayesel as bel
from bayesel.optimize.explorer import Explorer
from bayesel.parallel.workers import Workers
from bayesel.samplers.autoregressive import Autoregressive
from bayesel.samplers.coordinate_jumps import CoordinateJumps
from bayesel.samplers.mixture import Mixture
from bayesel.samplers.product import Product
from bayesel.sampling.proposal.tempering import temper

QUICK = [name for name in CASES if name.startswith(("spike", "tiny", "funnel", "narrow"))]
QUICK += ["selection_5", "one_mirror_4", "all_mirrors_8", "labels_4", "hierarchy_8", "grouped_means_8"]


@pytest.mark.parametrize("name", QUICK)
def test_the_default_sampler_and_the_evidence_find_all_the_mass(name):
    target, truth = CASES[name]()
    fit = bel.sample(target, seed=1)
    assert_matches(fit.draws, truth, min_ess=800)
    assert bel.evidence(fit).log_value == pytest.approx(truth.log_evidence, abs=0.05)


def test_more_modes_than_can_be_listed_or_crossed_are_a_problem():
    target, _ = CASES["labels_5"]()
    with pytest.warns(bel.FitWarning) as caught:
        fit = bel.sample(target, seed=1, draws=200)
    assert any("The search stopped at" in str(warning.message) for warning in caught)
    with pytest.warns(bel.FitWarning, match="The search stopped at"):
        bel.evidence(fit)


def one_instrument(build):
    z, u, e = np.random.default_rng(0).normal(size=(3, 300))
    x = 0.5 * z + u
    return build(instrumented, np.column_stack([x + 0.5 * u + e, x, z]), [0.0], prior=lambda theta: 0.0)


IMPROPER = {
    "an instrument": lambda: one_instrument(textbook.Model),
    "a calibrated instrument": lambda: one_instrument(bel.Model),
    "one over x": lambda: bel.Density(lambda x: -0.5 * np.log1p(x @ x), [0.0]),
    "one over r squared": lambda: bel.Density(lambda x: -np.log1p(x @ x), [0.0, 0.0]),
}


@pytest.mark.parametrize("name", IMPROPER)
def test_an_improper_posterior_is_reported(name):
    with pytest.warns(bel.FitWarning):
        fit = bel.sample(IMPROPER[name](), seed=1)
    assert "is improper" in fit.problems[0]
    with pytest.raises(ValueError, match="proper"):
        bel.evidence(fit)


def test_long_tails_are_not_called_improper():
    target = bel.Density(lambda x: -0.6 * np.log1p(x @ x), [0.0])
    assert bel.evidence(target, seed=1).log_value == pytest.approx(np.log(11.323), abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_scale_that_may_be_zero_raises_no_false_alarm(seed):
    y, errors = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])

    def moments(theta, _):
        e, v = y - theta[0], errors**2 + theta[1] ** 2
        return np.column_stack([e / v, (e**2 - v) / v**2])

    model = textbook.Model(
        moments, None, {"mu": 5, "tau": 5}, prior=[stats.norm(0, 20), stats.halfnorm(0, 10)]
    )
    assert bel.sample(model, seed=seed).problems == []


def test_step_functions_in_many_dimensions_agree_with_a_random_walk():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 10))).add_prefix("x")
    model = bel.quantile_regression("x0 ~ " + " + ".join(table.columns[1:]), table)
    walk = bel.sample(model, sampler=bel.RobustAdaptiveMetropolis(thinning=100), seed=1).draws
    draws = bel.sample(model, seed=1).draws
    for power in (1, 2):
        ours, theirs = ((each - walk.mean(axis=(0, 1))) ** power for each in (draws, walk))
        errors = np.hypot(bel.diagnostics.mcse(ours), bel.diagnostics.mcse(theirs))
        assert (np.abs(ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))) < 4.5 * errors).all()


def poor_mixture(truth):
    """Two components that are off in place, size and tails, so that only the Hastings ratio can mend them."""
    centres = truth.mean + np.outer([-0.7, 0.5], truth.sd)
    return Mixture(
        np.array([0.3, 0.7]),
        centres,
        np.array([np.diag(truth.sd), np.diag(2 * truth.sd)]),
        np.array([3.0, 9.0]),
    )


def poor_product(truth):
    shear = np.eye(3) + np.diag([-10.0, 0.0], -1)
    centres = (shear @ truth.mean)[:, None] + np.outer(truth.sd, [-1, 0.5])
    return Product(np.tile([0.2, 0.8], (3, 1)), centres, np.outer(truth.sd, [0.3, 1]), shear)


@pytest.mark.parametrize(
    "build",
    [
        lambda truth: Autoregressive(poor_mixture(truth), 0.4, 30),
        lambda truth: CoordinateJumps(poor_product(truth), poor_mixture(truth), 10),
    ],
)
def test_the_fitted_samplers_are_exact_with_poor_proposals(build):
    target, truth = case("correlated_normal")
    assert_matches(bel.sample(target, sampler=build(truth), draws=5000, seed=1).draws, truth)


def test_tempering_estimates_the_evidence():
    target, truth = case("mirrored_3")
    with Workers(target) as workers:
        explorer, reference = (
            Explorer(workers, np.random.default_rng(0)),
            Product.of(np.zeros((3, 1)), np.full((3, 1), 3.0)),
        )
        found = [temper(explorer, reference, 256).log_mass for _ in range(8)]
    assert np.mean(found) == pytest.approx(truth.log_evidence, abs=4.5 * stats.sem(found))
    assert np.std(found) < 0.5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:The draws lie where")
def test_a_narrow_prior_with_heavy_tails_keeps_its_own_mode(seed):
    x = np.random.default_rng(0).normal(size=2000)
    error = x.std() / np.sqrt(x.size)
    model = bel.mean(x - x.mean() + 7.3 * error, prior=stats.t(4, 0, 1e-4))
    grid = 1e-5 * np.sinh(np.linspace(-9, 11.5, 1500))
    masses = np.exp([model.log_posterior([value]) for value in grid]) * np.gradient(grid)
    share = masses[np.abs(grid) < error].sum() / masses.sum()
    assert 0.1 < share < 0.99
    assert np.mean(np.abs(bel.sample(model, seed=seed).draws) < error) == pytest.approx(share, abs=0.04)
