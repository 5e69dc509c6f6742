"""Hand-written nonlinear models, whose likelihoods have plateaus, ridges and noise far from the estimate."""

import math
from dataclasses import replace

import numpy as np
import pytest
from cases import centred
from scipy import special, stats
from support import textbook

import bayesel as bel
from bayesel.optimize.ascent import Mode
from bayesel.profiles.maxima import find_maxima
from bayesel.profiles.path import ProfilePath

PRIOR = stats.norm(0, 10)


def emax(theta, data):
    dose, response = data
    share = dose / (theta[2] + dose)
    slopes = np.c_[np.ones(dose.size), share, -theta[1] * share / (theta[2] + dose)]
    return slopes * (response - theta[0] - theta[1] * share)[:, None]


def euler(theta, data):
    growth, returns, instruments = data
    return instruments * (theta[0] * growth ** -theta[1] * returns - 1)[:, None]


def test_axes_that_have_lost_a_direction_still_measure_distance():
    along, across = Mode(np.zeros(2), 0.0, np.ones((2, 2))).distances(np.array([[0.0, 0.0], [1.0, -1.0]]))
    assert along == 0
    assert 1e12 < across < math.inf


@pytest.mark.parametrize("seed", [1, 4])
def test_the_plateaus_of_a_dose_response_curve_are_no_problem(seed):
    dose = np.repeat([0, 10, 25, 50, 100, 150.0], 20)
    data = dose, 2 + 10 * dose / (20 + dose) + np.random.default_rng(seed).normal(0, 4, 120)
    result = bel.estimate(bel.Model(emax, data, np.ones(3), prior=[PRIOR, PRIOR, stats.halfnorm(0, 100)]))
    assert emax(result.theta, data).mean(axis=0) == pytest.approx(0, abs=1e-6)
    lower, upper = result.confint(names="theta[1]")[0]
    assert 5 < lower < 10 < upper < 15
    assert not result.problems


def test_an_euler_equation_whose_slopes_are_collinear_far_away():
    rng, shocks = np.random.default_rng(3), np.zeros(302)
    for i in range(1, 302):
        shocks[i] = 0.5 * shocks[i - 1] + 0.015 * rng.normal()
    growth = np.exp(0.02 + shocks)
    returns = growth**2 * np.exp(0.02 * rng.normal(size=302) - 0.0002) / 0.97
    data = growth[2:], returns[2:], np.c_[np.ones(300), growth[1:-1], returns[1:-1]]
    lower, upper = bel.estimate(bel.Model(euler, data, [1, 1], prior=PRIOR)).confint()[1]
    assert 1.5 < lower < 2 < upper < 3


def test_roots_made_by_rounding_error_are_not_maxima():
    def negative_binomial(theta, y):
        mean, size = np.exp(theta)
        score = special.digamma(y + size) - special.digamma(size) + np.log(size / (size + mean))
        return np.c_[(y - mean) * size / (size + mean), size * (score + (mean - y) / (size + mean))]

    y = 1.0 * np.random.default_rng(0).negative_binomial(1.2, 0.07, 150)
    result = bel.estimate(bel.Model(negative_binomial, y, [0, 0], prior=PRIOR))
    assert np.exp(result.confint()[1]) == pytest.approx([1.2, 1.2], rel=0.6)
    assert not result.problems


def test_a_periodic_likelihood_ends_the_search():
    x = np.random.default_rng(0).normal(0.3, 1, 200)
    with pytest.warns(bel.FitWarning):
        result = bel.estimate(bel.Model(lambda t, x: np.sin(x - t)[:, None], x, [0], prior=PRIOR))
    assert any("The search stopped at 32 maxima" in problem for problem in result.problems)


def test_a_path_that_ends_outside_the_support_finds_its_crossing():
    model = textbook.Model(centred, np.random.default_rng(0).normal(size=(60, 1)), [0], prior=PRIOR)
    with np.errstate(all="ignore"):
        maxima = find_maxima(model)
        path = ProfilePath(maxima.profiler(), maxima.top, [0], np.ones(1), maxima.top.point)
        path.places.append(10.0)
        path.modes.append(replace(path.last, point=path.last.point + 10, value=-math.inf))
        path.end_at_crossing(-2.0)
    assert model.log_likelihood(path.last.point) == pytest.approx(-2.0, abs=1e-6)
