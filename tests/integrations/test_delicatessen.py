import numpy as np
import pytest
from scipy import special, stats

import bayesel as bel

PRIOR = stats.norm(0, 10)


def test_a_doubly_robust_effect_agrees_with_delicatessen():
    delicatessen = pytest.importorskip("delicatessen")
    from delicatessen.estimating_equations import ee_aipw

    random, n = np.random.default_rng(1), 600
    w = random.normal(size=n)
    a = random.binomial(1, special.expit(0.5 * w))
    y = 2 * a + w + random.normal(size=n)
    propensity = np.c_[np.ones(n), w]
    designs = {name: np.c_[propensity, a * 0 + value] for name, value in [("X", a), ("X1", 1), ("X0", 0)]}

    def psi(theta):
        return ee_aipw(theta, y=y, A=a, W=propensity, **designs)

    estimator = delicatessen.MEstimator(psi, init=[0.0] * 8)
    estimator.estimate()
    error = np.sqrt(estimator.variance[0, 0])
    model = bel.from_delicatessen(psi, np.zeros(8), prior=PRIOR)
    assert model.log_likelihood(np.delete(estimator.theta, 2)) == pytest.approx(0, abs=1e-8)
    effect = bel.sample(model, seed=1).draws[..., 0]
    # The two agree to order 1 / sqrt(n), which is also about the Monte Carlo error.
    assert abs(effect.mean() - estimator.theta[0]) < 0.15 * error
    assert effect.std() == pytest.approx(error, rel=0.1)


def test_options_and_a_single_equation():
    x, clusters = np.random.default_rng(0).normal(size=40), np.arange(40) // 2
    options = {"prior": PRIOR, "clusters": clusters, "likelihood": "etel"}
    expected = bel.Model(lambda theta, x: x - theta, x, [0], **options).log_posterior([0.1])
    for psi in (lambda theta: x - theta, lambda theta: [x - theta]):
        assert bel.from_delicatessen(psi, {"mean": 0}, **options).log_posterior([0.1]) == expected


def test_blocks_can_be_left_to_the_data():
    x, options = np.random.default_rng(0).normal(size=40), {"prior": PRIOR, "blocks": "auto"}
    expected = bel.Model(lambda theta, x: x - theta, x, [0], **options).log_posterior([0.1])
    assert bel.from_delicatessen(lambda theta: x - theta, [0], **options).log_posterior([0.1]) == expected


def test_a_saved_fit_notices_data_that_the_start_hides(tmp_path):
    y = np.arange(10.0)

    def model(x):
        return bel.from_delicatessen(lambda theta: y - theta * x, [0], prior=PRIOR)

    bel.sample(model(y + 1), draws=20, seed=1, diagnose=False).save(tmp_path / "fit")
    assert bel.load(tmp_path / "fit", model=model(y + 1)).model is not None
    with pytest.raises(ValueError, match="different model"):
        bel.load(tmp_path / "fit", model=model(y + 2))


def test_refusals():
    x = np.arange(10.0)
    with pytest.raises(ValueError, match=r"shaped \(q, n\), but returned shape \(10, 2\)"):
        bel.from_delicatessen(lambda theta: x[:, None] - theta, [0, 0], prior=PRIOR)
    with pytest.raises(TypeError, match="clusters must be an array"):
        bel.from_delicatessen(lambda theta: x - theta, [0], prior=PRIOR, clusters="id")
    with pytest.raises(TypeError, match="known_means needs a table"):
        bel.from_delicatessen(lambda theta: x - theta, [0], prior=PRIOR, known_means={"x": 4})


ARMS = np.random.default_rng(0).normal([[3.0], [2.0]], 1, (2, 200))


def two_means(theta):
    return ARMS - theta[-2:, None]


@pytest.mark.parametrize(
    ("definition", "free"),
    [(np.subtract, ["effect", "first"]), (lambda a, b: np.log(a / b), ["first", "second"])],
)
def test_a_defined_parameter_is_computed_for_each_draw(definition, free):
    def psi(theta):
        return np.vstack([(definition(*theta[1:]) - theta[0]) * ARMS[0] ** 2, two_means(theta)])

    model = bel.from_delicatessen(psi, {"effect": 0, "first": 1, "second": 1}, prior=PRIOR)
    assert model.names == free
    fit = bel.sample(model, seed=1)
    assert fit.names == ["effect", "first", "second"]
    np.testing.assert_allclose(fit["effect"], definition(fit["first"], fit["second"]), atol=1e-9)
    np.testing.assert_allclose(fit.draws[..., 1:].std((0, 1)), ARMS.std(1) / 200**0.5, rtol=0.1)


def test_a_prior_on_a_defined_parameter_counts():
    def psi(theta):
        return np.vstack([np.full(200, theta[1] - theta[2] - theta[0]), two_means(theta)])

    priors = [stats.norm(0, 1), stats.norm(0, 2), stats.norm(0, 3)]
    expected = sum(prior.logpdf(value) for prior, value in zip(priors, [1, 3, 2], strict=True))
    model = bel.from_delicatessen(psi, np.zeros(3), prior=priors, calibrate=False)
    assert model.log_posterior([1, 3]) - model.log_likelihood([1, 3]) == pytest.approx(expected)


def test_a_step_function_far_from_the_data_is_not_a_definition():
    model = bel.from_delicatessen(lambda theta: 0.5 - (ARMS[0] < theta), [-50], prior=PRIOR)
    assert model.log_likelihood([np.median(ARMS[0])]) == pytest.approx(0, abs=1e-9)


def test_a_curved_constraint_is_refused():
    def psi(theta):
        return np.vstack([np.full(200, theta[0] * theta[1] - 6), two_means(theta)])

    with pytest.raises(ValueError, match=r"equations \[0\] of psi do not depend on the data"):
        bel.from_delicatessen(psi, [3, 2], prior=PRIOR)
