import numba
import numpy as np
import pytest
from cases import assert_matches, case, reference_model, truth_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesel as bel
from bayesel.samplers import leapfrog


@numba.njit
def integrate(phase, metric, density, step, steps):
    leapfrog.update_force(phase, metric, density)
    for _ in range(steps):
        leapfrog.leapfrog(phase, metric, density, step, np.zeros(phase.position.size))
    phase.momentum[:] = -phase.momentum


def phase_at(position, momentum):
    return leapfrog.PhasePoint(position=np.array(position), momentum=np.array(momentum), force=np.zeros(2))


@given(st.integers(0, 2**32), st.booleans(), st.sampled_from([0.02, np.inf]))
def test_leapfrog_is_reversible(seed, is_dense, largest_kick):
    rng, density = np.random.default_rng(seed), case("four_points")[0].evaluator().density
    root = np.eye(2) + 0.2 * rng.normal(size=(2, 2)) if is_dense else np.zeros((0, 0))
    metric = leapfrog.Metric(root=root, diagonal=np.array([0.5, 1.0]), largest_kick=largest_kick)
    position, momentum = rng.uniform(-0.5, 0.5, (2, 2))
    phase = phase_at(position, momentum)
    integrate(phase, metric, density, 0.03, 10)
    assert np.abs(phase.position - position).max() > 1e-3
    integrate(phase, metric, density, 0.03, 10)
    np.testing.assert_allclose([phase.position, phase.momentum], [position, momentum], atol=1e-7)


def test_leapfrog_follows_a_harmonic_oscillator():
    density = bel.Density(stats.norm([0, 0], [1, 0.5])).evaluator().density
    phase = phase_at([1.0, 1.0], [0.0, 0.0])
    integrate(
        phase, leapfrog.Metric(root=np.eye(2), diagonal=np.ones(2), largest_kick=np.inf), density, 1e-3, 1000
    )
    np.testing.assert_allclose(
        [phase.position, phase.momentum], [np.cos([1, 2]), np.sin([1, 2]) * [1, 2]], atol=1e-5
    )


def test_leaving_the_hull_is_not_a_divergence():
    fit = bel.sample(case("four_points")[0], sampler=bel.NUTS(), seed=1)
    assert fit.hull_exits > 0
    assert fit.divergences == 0
    assert fit.rejections["outside_hull"] >= fit.hull_exits


@pytest.mark.parametrize("sampler", [bel.NUTS(), bel.HMC(), bel.HMC(0.05, mass=1)])
def test_chains_leave_the_very_edge_of_the_hull(sampler):
    model = reference_model("four_points", initial=[1 - 1e-9, 1 - 1e-6])
    fit = bel.sample(model, sampler=sampler, warmup=0, draws=1500, seed=1, diagnose=False)
    assert_matches(fit.draws[:, 100:], case("four_points")[1])


def test_a_funnel_is_reported():
    def funnel(x):
        return -(x[0] ** 2) / 18 - 0.5 * np.exp(-x[0]) * (x[1:] @ x[1:]) - 4.5 * x[0]

    def gradient(x):
        return np.append(-x[0] / 9 + 0.5 * np.exp(-x[0]) * (x[1:] @ x[1:]) - 4.5, -np.exp(-x[0]) * x[1:])

    with pytest.warns(bel.FitWarning):
        assert bel.sample(
            bel.Density(funnel, np.ones(10), gradient=gradient), sampler=bel.NUTS(), seed=1
        ).problems


def test_what_is_given_is_kept():
    fit = bel.sample(case("precip_mean")[0], sampler=bel.HMC(0.7, steps=3, mass=0.5), seed=1)
    assert set(fit.statistics["step_size"].flat) == {0.7}
    assert set(fit.statistics["steps"].flat) == {3}


def test_many_parameters_get_a_diagonal_metric():
    scales = np.geomspace(1e-3, 1e3, 420)
    fit = bel.sample(
        bel.Density(stats.logistic(0, scales)), sampler=bel.NUTS(), draws=500, seed=1, diagnose=False
    )
    assert_matches(fit.draws[:, :, [0, -1]], truth_of(stats.logistic(0, 1e-3), stats.logistic(0, 1e3)))


def test_a_gradient_that_is_nan_at_the_start():
    target = bel.Density(lambda x: -np.sqrt(x @ x), [0.0], gradient=lambda x: -x / np.sqrt(x @ x))
    assert_matches(
        bel.sample(target, sampler=bel.NUTS(), draws=2000, seed=1).draws, truth_of(stats.laplace())
    )
    with pytest.raises(ValueError, match="gradient is NaN"):
        bel.Density(lambda x: -x @ x, [0.0], gradient=lambda x: x * np.nan)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bel.HMC(step_size=0), "step_size must be positive"),
        (lambda: bel.HMC(steps=0), "steps must be a whole number"),
        (lambda: bel.HMC(mass=[[1, 2], [2, 1]]), "mass must be positive definite"),
        (lambda: bel.HMC(mass=[[1, 0.5], [0, 1]]), "not symmetric"),
        (lambda: bel.HMC(mass=[1, 2, 3]), "there are 2 parameters"),
        (lambda: bel.NUTS(target_acceptance=1), "between 0 and 1"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        bel.sample(case("four_points")[0], sampler=build())
