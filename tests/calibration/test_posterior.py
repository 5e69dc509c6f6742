"""The calibrated posterior is sampled exactly, and is still a prior times a likelihood."""

import re

import numpy as np
import pytest
from cases import assert_matches, cauchy_score, centred, mean_variance, truth_of, truth_of_points
from scipy import stats

import bayesel as bel

CARS, BIRTHS = bel.datasets.load("cars"), bel.datasets.load("fertility")


def by_quadrature(model, centres, widths, size):
    """Integrate `log_posterior` on a grid that spreads out, so as to reach far into Student's tails."""
    steps = np.linspace(-5, 5, size)
    grids = np.meshgrid(*[steps] * len(centres))
    places = np.stack([grid.ravel() for grid in grids], axis=1)
    points = centres + widths * np.sinh(places)
    volumes = np.log(widths * np.cosh(places) * (steps[1] - steps[0])).sum(axis=1)
    return truth_of_points(points, np.array([model.log_posterior(point) for point in points]) + volumes)


def skewed_line():
    rng = np.random.default_rng(1)
    x = rng.normal(size=40)
    return bel.glm("y ~ x", {"x": x, "y": x + rng.exponential(size=40)}, prior=stats.norm(0, 2))


def weak_instrument(by_hand=False):
    rng = np.random.default_rng(2)
    z, confounder, noise = rng.normal(size=(3, 200))
    x = 0.3 * z + confounder
    y, prior = x + confounder + noise, stats.norm(0, 3)
    if not by_hand:
        return bel.iv("y ~ x", {"y": y, "x": x, "z": z}, "z", prior=prior)

    def moments(theta, data):
        error = data[0] - theta[0] - theta[1] * data[1]
        return np.column_stack([error, error * data[2]])

    return bel.Model(moments, (y, x, z), [0, 0], prior=prior)


def two_modes(calibrate=True):
    """The roots of x = theta**2 (1 + theta / 5) near -2.4 and 1.5 have different slopes."""
    x = np.random.default_rng(3).normal(3, 1, 100)
    prior = stats.uniform(-3.2, 6)
    return bel.Model(lambda t, x: x - t**2 * (1 + t / 5), x, [1.0], prior=prior, calibrate=calibrate)


EXACT = {
    "stretched": lambda: (model := skewed_line(), by_quadrature(model, model.initial, 0.1, 201)),
    "weak": lambda: (model := weak_instrument(), by_quadrature(model, model.initial, 0.2, 301)),
    "tempered": lambda: (model := two_modes(), by_quadrature(model, np.zeros(1), 1.0, 40_001)),
}


@pytest.fixture(scope="module", params=EXACT)
def exact(request):
    return request.param, *EXACT[request.param]()


def test_the_default_sampler_and_the_evidence_are_exact(exact):
    _, model, truth = exact
    fit = bel.sample(model, seed=1, draws=4000)
    assert_matches(fit.draws, truth)
    found = bel.evidence(fit)
    assert abs(found.log_value - truth.log_evidence) < 4.5 * found.standard_error + 1e-3


@pytest.mark.parametrize(
    "sampler",
    [
        bel.NUTS(),
        bel.HMC(),
        bel.RandomWalk(),
        bel.AdaptiveMetropolis(),
        bel.RobustAdaptiveMetropolis(),
        bel.Independence(stats.cauchy(1, 0.3)),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_every_named_sampler_is_exact(sampler):
    model, truth = EXACT["stretched"]()
    assert_matches(bel.sample(model, sampler=sampler, seed=1, draws=10_000, diagnose=False).draws, truth)


def test_the_harness_tells_the_textbook_posterior_from_the_calibrated_one():
    model, truth = EXACT["stretched"]()
    with pytest.raises(AssertionError, match="standard errors off"):
        assert_matches(bel.sample(model.textbook(), seed=1, draws=4000).draws, truth)


def test_a_small_symmetric_sample_gives_students_posterior():
    x = np.array([1.0, 2, 3, 4, 5])
    fit = bel.sample(bel.mean(x, prior=stats.uniform(-1e3, 2e3)), seed=1)
    student = truth_of(stats.t(4, 3, stats.sem(x)))
    assert_matches(fit.draws, type(student)(student.quantiles))


@pytest.mark.parametrize("build", [skewed_line, weak_instrument, lambda: weak_instrument(by_hand=True)])
def test_the_gradient_is_that_of_the_log_posterior(build):
    model = build()
    theta = bel.estimate(model).theta + np.array([0.1, -0.15])
    slopes = [
        (model.log_posterior(theta + h) - model.log_posterior(theta - h)) / 2e-5 for h in 1e-5 * np.eye(2)
    ]
    np.testing.assert_allclose(model.gradient(theta), slopes, rtol=1e-4)


def test_instruments_by_hand_give_the_built_in_posterior():
    by_hand, built_in = weak_instrument(by_hand=True), weak_instrument()
    for theta in ([0.0, 1.0], [0.2, -3.0], [-0.1, 1.5]):
        assert by_hand.log_posterior(theta) == pytest.approx(built_in.log_posterior(theta), abs=1e-3)


@pytest.mark.parametrize("prior", [stats.norm(3, 0.2), stats.halfnorm(4, 1), stats.uniform(2, 1.5)])
def test_a_prior_only_reweights_the_likelihood(prior):
    wide = stats.norm(0, 100)
    first, second = (bel.glm("dist ~ speed", CARS, prior=[wide, each]) for each in (wide, prior))
    for slope in prior.ppf([0.1, 0.5, 0.9]):
        change = second.log_posterior([-15, slope]) - first.log_posterior([-15, slope])
        assert change == pytest.approx(prior.logpdf(slope) - wide.logpdf(slope), abs=1e-6)


def test_log_likelihood_stays_textbook():
    model = bel.glm("dist ~ speed", CARS)
    ratio = bel.empirical_likelihood(model.moment_matrix([-15, 4])).log_ratio
    assert model.log_likelihood([-15, 4]) == pytest.approx(ratio)
    assert bel.sample(model, seed=1).model.log_likelihood([-15, 4]) == pytest.approx(ratio)
    assert model.log_posterior([-15, 5]) > model.textbook().log_posterior([-15, 5]) + 1


def rooted_variance(theta, x):
    return np.column_stack([x - theta[0], np.abs(x - theta[0]) - np.sqrt(theta[1])])


RARE, SPREAD = 1.0 * (np.arange(30) < 4), np.random.default_rng(4).lognormal(size=(12, 1))
IN_RANGE = {
    "proportion": lambda: bel.mean(RARE),
    "proportion by hand": lambda: bel.Model(centred, RARE, [0.5], prior=stats.norm(0, 10)),
    "variance": lambda: bel.mean(SPREAD, variances=True, prior={"variance": stats.norm(0, 100)}),
    "bounded prior": lambda: bel.Model(mean_variance, SPREAD, [1, 1], prior=[stats.norm(), stats.expon()]),
    "undefined moments": lambda: bel.Model(rooted_variance, SPREAD[:, 0], [1, 1], prior=stats.norm(0, 10)),
    "identity link": lambda: bel.glm("y ~ 1", {"y": RARE}, "binomial", "identity"),
}


@pytest.mark.filterwarnings("ignore:The function gave NaN")
@pytest.mark.parametrize("name", IN_RANGE)
def test_a_parameter_stays_in_its_range(name):
    assert bel.sample(IN_RANGE[name](), seed=1, diagnose=False).draws[..., -1].min() > 0


def test_a_steep_prior_does_not_draw_a_variance_onto_zero():
    x = np.random.default_rng(0).lognormal(0, 1.5, 15)
    draws = bel.sample(bel.mean(x, variances=True), seed=1, diagnose=False)["variance"]
    assert np.quantile(draws, 0.025) > 0.01 * x.var()
    assert 0.5 < np.median(draws) / x.var() < 2


def test_the_interval_for_a_variance_reaches_as_high_as_the_exact_one():
    """These scores have about a normal's kurtosis. An interval that misses a variance is mostly too low."""
    x = stats.t(12).ppf((np.arange(20) + 0.5) / 20)
    exact, model = len(x) * x.var() / stats.chi2(19).ppf(0.025), bel.mean(x, variances=True)
    posterior = np.quantile(bel.sample(model, seed=1, draws=4000)["variance"], [0.025, 0.975])
    for interval in (posterior, bel.estimate(model).confint(names="variance")[0]):
        assert interval[1] == pytest.approx(exact, rel=0.1)


def test_a_geometric_mean_is_not_taken_for_a_scale():
    x = stats.norm.ppf((np.arange(10) + 0.5) / 10)
    result = bel.estimate(bel.Model(lambda t, x: x - np.log(t), x, [1.0], prior=stats.expon()))
    assert result.test({result.names[0]: 1.0}).statistic == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("name", ["proportion", "variance", "identity link"])
def test_a_profile_interval_stays_in_its_range(name):
    assert bel.estimate(IN_RANGE[name]()).confint()[-1, 0] > 0


def test_a_nonlinear_function_is_never_called_outside_its_priors_bounds():
    def moments(theta, x):
        assert theta[1] > 0
        return mean_variance(theta, x)

    model = bel.Model(
        moments, np.random.default_rng(0).normal(size=(30, 1)), [1, 1], prior=[stats.norm(), stats.expon()]
    )
    assert bel.sample(model, seed=1, diagnose=False).description["Calibration"] == "jackknife"


def three_modes(calibrate=True):
    x = np.random.default_rng(3).normal(np.repeat([-9, 0, 14], [30, 15, 25]), 0.5)
    return bel.Model(cauchy_score, x, [14], prior=stats.norm(0, 10), calibrate=calibrate)


def mirrored(calibrate=True):
    x = np.random.default_rng(5).normal(4, 1, (100, 2))
    return bel.Model(
        lambda t, x: x - [t[0] ** 2, t[1]], x, [2, 4], prior=stats.norm(1, 3), calibrate=calibrate
    )


@pytest.mark.parametrize("build", [two_modes, three_modes, mirrored])
def test_modes_keep_their_shares(build):
    ours, textbook = (bel.sample(build(each), seed=1, draws=4000) for each in (True, False))
    assert ours.description["Calibration"].startswith("the power")
    shares = [np.mean(fit.draws[..., 0] < -1) for fit in (ours, textbook)]
    assert 0.1 < shares[1] < 0.9
    assert shares[0] == pytest.approx(shares[1], abs=0.04)


@pytest.mark.filterwarnings("ignore:The data contradict")
@pytest.mark.parametrize("known", [None, {"birth": bel.datasets.FERTILITY_RATE}])
def test_a_large_sample_gives_the_textbook_posterior(known):
    model = bel.glm("birth ~ child", BIRTHS, "binomial", counts="count", known_means=known)
    ours, textbook = (bel.sample(each, seed=1, draws=40_000).summary() for each in (model, model.textbook()))
    ends = ["lower", "upper"]
    assert ((ours[ends] - textbook[ends]).abs().max(axis=1) < 0.1 * textbook["sd"]).all()


OPTIONS = {
    "none": {},
    "counts": {"counts": np.arange(50) % 3},
    "survey_weights": {"survey_weights": 1.0 + np.arange(50) % 4},
    "clusters": {"clusters": np.arange(50) % 12},
    "blocks": {"blocks": 3},
    "strata": {"strata": np.arange(50) % 4, "fpc": 40},
    "two ways": {"clusters": [np.arange(50) % 12, np.arange(50) // 5]},
    "known_means": {"known_means": {"speed": 15}},
}


@pytest.mark.parametrize("likelihood", ["el", "etel", "adjusted"])
@pytest.mark.parametrize("option", OPTIONS)
def test_every_likelihood_and_row_option_gives_the_jackknifes_interval(option, likelihood):
    model = bel.glm("dist ~ speed", CARS, likelihood=likelihood, **OPTIONS[option])
    fit, result = bel.sample(model, seed=1), bel.estimate(model)
    assert re.search("jackknife|long-run variance", fit.description["Calibration"])
    ours, (lower, upper) = np.quantile(fit["speed"], [0.025, 0.975]), result.confint(names="speed")[0]
    assert np.abs(ours - [lower, upper]).max() < 0.12 * (upper - lower)
    assert 1.9 < (upper - lower) / 2 / result.standard_errors[1] < 3.6


def test_the_summary_says_when_calibration_cannot_apply():
    x = np.random.default_rng(6).normal(2, 1, 50)
    summary = str(
        bel.sample(bel.Model(lambda t, x: x - t.sum(), x, [1, 1], prior=stats.norm()), seed=1).summary()
    )
    assert "Calibration: none, since there are fewer moments than parameters" in summary
    assert "could not be calibrated" in summary


def test_calibrate_must_be_true_or_false():
    with pytest.raises(TypeError, match="calibrate must be True or False, not 'no'"):
        bel.glm("dist ~ speed", CARS, calibrate="no")
