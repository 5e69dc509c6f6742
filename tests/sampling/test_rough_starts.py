"""Nonlinear least squares from starts that are far from the answer, under wide priors."""

import numpy as np
import pytest
from scipy import optimize, stats

import bayesel as bel
from bayesel.calibration.calibrate import calibrated
from bayesel.posterior.evaluator import Tally
from bayesel.posterior.log_posterior import OUTCOMES
from bayesel.sampling.checks.findings import Findings, report_rejections


def michaelis_menten(x, top, half):
    return top * x / (half + x)


def asymptotic(x, top, first, rate):
    return top + (first - top) * np.exp(-rate * x)


def gompertz(x, top, lag, rate):
    return top * np.exp(-lag * np.exp(-rate * x))


DOSES, AGES = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 8), np.repeat([3.0, 5, 10, 15, 20, 25], 14)
CURVES = {
    michaelis_menten: (DOSES, [200, 0.06], 10, stats.halfnorm(0, 1000)),
    asymptotic: (AGES, [102, -8.5, 0.039], 1.7, [stats.norm(0, 100)] * 2 + [stats.halfnorm(0, 10)]),
    gompertz: (AGES, [66, 3.7, 0.15], 2, stats.halfnorm(0, 100)),
}


def least_squares(curve, initial=None, sign=1, **options):
    """Return a model that starts at ones by default, and the estimate and errors from a good start."""
    x, truth, noise, prior = CURVES[curve]
    y = curve(x, *truth) + np.random.default_rng(1).normal(0, noise, x.size)

    def moments(theta, data):
        gradient = [curve(data[0], *theta + 1e-20j * axis).imag / 1e-20 for axis in np.eye(theta.size)]
        return sign * np.transpose(gradient * (data[1] - curve(data[0], *theta)))

    estimate, covariance = optimize.curve_fit(curve, x, y, truth)
    initial = np.ones(len(truth)) if initial is None else initial
    return bel.Model(moments, (x, y), initial, prior=prior, **options), estimate, covariance.diagonal() ** 0.5


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("curve", CURVES)
def test_estimate_from_ones_is_least_squares(curve, sign):
    model, estimate, errors = least_squares(curve, sign=sign)
    assert np.abs((bel.estimate(model).theta - estimate) / errors).max() < 0.01


# Where the Gompertz curve is flat only one moment is left, and the textbook posterior has real mass there.
@pytest.mark.parametrize(
    ("curve", "calibrate"),
    [*((curve, True) for curve in CURVES), (michaelis_menten, False), (asymptotic, False)],
)
def test_posterior_from_ones_is_around_least_squares(curve, calibrate):
    model, estimate, errors = least_squares(curve, calibrate=calibrate)
    low, middle, high = np.quantile(bel.sample(model, seed=1).draws, [0.16, 0.5, 0.84], axis=(0, 1))
    assert np.abs((middle - estimate) / errors).max() < 0.5
    assert np.abs(np.log((high - low) / (2 * errors))).max() < np.log(1.6)


def test_calibration_does_not_depend_on_the_start():
    _, estimate, _ = least_squares(asymptotic)
    starts = estimate, [1, 1, 1], [70, -10, 0.07], [150, -5, 0.02]
    first, *others = (calibrated(least_squares(asymptotic, start)[0]).calibration for start in starts)
    for other in others:
        assert other.text == first.text
        errors = [np.linalg.norm(each.stretch.factor, axis=1) for each in (other, first)]
        np.testing.assert_allclose(*errors, rtol=0.02)


def test_model_without_support_is_refused_with_advice_on_the_start():
    model = bel.Model(lambda theta, x: np.exp(theta) + x**2, np.arange(1.0, 30), [0.0], prior=stats.norm())
    with pytest.raises(bel.SupportError, match="a better `initial` may help"):
        bel.sample(model, seed=1)


@pytest.mark.parametrize(("point", "is_problem"), [([3.0, 3.0], True), ([3.0, -3.0], False)])
def test_undefined_point_is_a_problem_only_beside_the_draws(point, is_problem):
    draws = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], (4, 500))
    counts = np.array([2 * (OUTCOMES[code] == "undefined") for code in range(len(OUTCOMES))])
    report_rejections(findings := Findings(), Tally(counts, [[1e6, 0.0], point]), draws)
    assert [str(point) in problem for problem in findings.problems] == [True] * is_problem
    assert len(findings.notes) == (not is_problem)
