"""Built-in models against the same models written by hand, and against statsmodels."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from support import reference, textbook

import bayesel as bel
from bayesel.regression.index_source import IndexSource

PRIOR = stats.norm(0, 10)
LINKS = {
    "gaussian": ["Identity", "Log", "InversePower"],
    "binomial": ["Logit", "Probit", "CLogLog", "LogLog", "Cauchy", "Log", "Identity"],
    "poisson": ["Log", "Identity", "Sqrt"],
    "gamma": ["InversePower", "Log", "Identity"],
}
ROW_OPTIONS = [
    {},
    {"counts": "count"},
    {"survey_weights": "weight"},
    {"clusters": "cluster"},
    {"blocks": (6, 2)},
    {"known_means": {"z": 0.0}},
    {"counts": "count", "survey_weights": "weight", "clusters": "cluster", "known_means": {"z": 0.0}},
]


def columns(table, *names):
    return np.column_stack([np.ones(len(table)), *(table[name] for name in names)])


def assert_same(model, moments, table, smooth=True, **options):
    by_hand = textbook.Model(moments, table, model.initial, prior=PRIOR, **options)
    theta = model.initial * (1 + 0.01 * np.cos(np.arange(len(model.names))))
    assert np.isfinite(model.log_posterior(theta))
    assert model.log_posterior(theta) == pytest.approx(by_hand.log_posterior(theta), rel=1e-9)
    if smooth:
        steps = 1e-6 * np.eye(len(theta))
        differences = [
            (model.log_posterior(theta + h) - model.log_posterior(theta - h)) / 2e-6 for h in steps
        ]
        np.testing.assert_allclose(model.gradient(theta), differences, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("family", "link"), [(family, link) for family in LINKS for link in LINKS[family]])
def test_every_family_and_link_has_the_quasi_score_and_starts_at_its_root(table, family, link):
    name = {"InversePower": "inverse", "Cauchy": "cauchit"}.get(link, link)
    model = textbook.glm(f"{family} ~ x", table, family, name, "shift", prior=PRIOR, survey_weights="weight")
    x = columns(table, "x")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = getattr(sm.families, family.title())(getattr(sm.families.links, link)())
        peer = sm.GLM(table[family], x, theirs, offset=table["shift"], var_weights=table.weight).fit(
            tol=1e-13
        )

    def moments(theta, data):
        index = x @ theta + data["shift"].to_numpy()
        mean = theirs.link.inverse(index)
        return (
            x
            * ((data[family].to_numpy() - mean) * theirs.link.inverse_deriv(index) / theirs.variance(mean))[
                :, None
            ]
        )

    assert_same(model, moments, table, survey_weights="weight")
    np.testing.assert_allclose(model.initial, peer.params, rtol=1e-6)
    np.testing.assert_allclose(model.predict(model.initial, table), peer.mu, rtol=1e-6)
    if link == LINKS[family][0]:
        assert textbook.glm(f"{family} ~ x", table, family).family.link == name.lower()


@pytest.mark.parametrize("likelihood", ["el", "etel", "adjusted"])
@pytest.mark.parametrize("row_options", ROW_OPTIONS, ids=lambda options: "+".join(options))
def test_models_equal_their_hand_written_forms(table, likelihood, row_options):
    options = row_options | {"likelihood": likelihood}
    x, z, y = columns(table, "x"), columns(table, "w", "z"), table.gaussian.to_numpy()
    model = textbook.glm("binomial ~ x", table, "binomial", prior=PRIOR, **options)
    assert_same(
        model, lambda t, d: x * (d.binomial.to_numpy() - special.expit(x @ t))[:, None], table, **options
    )
    model = textbook.iv("gaussian ~ x", table, instruments="w + z", prior=PRIOR, **options)
    assert_same(model, lambda t, _: z * (y - x @ t)[:, None], table, **options)
    model = textbook.quantile_regression("gaussian ~ x", table, 0.3, prior=PRIOR, **options)
    assert_same(model, lambda t, _: x * (0.3 - (y < x @ t))[:, None], table, smooth=False, **options)
    used = [
        *(name for name in row_options.values() if isinstance(name, str)),
        *row_options.get("known_means", ()),
    ]
    model = textbook.mean(table[["gaussian", "gamma", *used]], variances=True, prior=PRIOR, **options)
    both = table[["gaussian", "gamma"]].to_numpy()
    assert_same(model, lambda t, _: np.c_[both - t[:2], (both - t[:2]) ** 2 - t[2:]], table, **options)


@pytest.mark.parametrize(
    ("residual", "y", "index", "expected"),
    [
        ("binomial_logit", 1.0, 50.0, special.expit(-50)),
        ("binomial_logit", 0.0, 800.0, -1.0),
        ("binomial_probit", 1.0, 10.0, stats.norm.pdf(10)),
        ("binomial_probit", 0.0, 60.0, -np.sqrt(2 / np.pi) / special.erfcx(60 / np.sqrt(2))),
        ("binomial_cloglog", 1.0, -800.0, 1.0),
        ("binomial_cloglog", 1.0, 800.0, 0.0),
        ("binomial_cloglog", 0.0, 5.0, -np.exp(5)),
        ("binomial_log", 0.0, -1e-12, -1 / np.expm1(1e-12)),
    ],
)
def test_residuals_are_accurate_in_the_tails(residual, y, index, expected):
    ones = np.ones((1, 1))
    value, slope = IndexSource(residual, ones, ones, np.array([y]), np.zeros(0)).residuals_at(
        np.array([index])
    )
    assert value[0] == pytest.approx(expected, rel=1e-11, abs=0)
    assert slope[0] <= 0


@pytest.mark.parametrize("likelihood", ["el", "adjusted"])
@pytest.mark.parametrize(
    ("family", "link", "theta"),
    [
        ("gamma", "inverse", [0.1, 1]),
        ("binomial", "log", [-0.1, 1]),
        ("poisson", "log", [900, 0]),
        ("gaussian", "log", [-900, 0]),
    ],
)
def test_an_invalid_mean_has_zero_likelihood_and_is_no_fault(table, family, link, theta, likelihood):
    evaluator = bel.glm(f"{family} ~ x", table, family, link, likelihood=likelihood).evaluator()
    assert evaluator.value(np.array(theta, float)) == -np.inf
    assert evaluator.outcome == "outside_hull"


def test_the_fertility_analysis_is_one_call():
    case = reference("posteriors")["cases"]["fertility"]
    known = {"birth": bel.datasets.FERTILITY_RATE}
    model = bel.glm(
        "birth ~ child",
        bel.datasets.load("fertility"),
        "binomial",
        counts="count",
        known_means=known,
        prior=stats.norm(0, 100),
    )
    assert (np.abs(model.initial - case["mean"]) < case["sd"]).all()
    axes = [mean + sd * np.linspace(-6, 6, 400) for mean, sd in zip(case["mean"], case["sd"], strict=True)]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    weights = special.softmax(model.evaluator().values(grid))
    np.testing.assert_allclose(weights @ grid, case["mean"], atol=1e-4)
    np.testing.assert_allclose(np.sqrt(weights @ (grid - case["mean"]) ** 2), case["sd"], rtol=1e-3)


def test_iv_and_quantiles_start_at_the_classical_estimates(table):
    x, z = columns(table, "x"), columns(table, "w", "z")
    fitted = z @ np.linalg.lstsq(z, x)[0]
    np.testing.assert_allclose(
        bel.iv("gaussian ~ x", table, "w + z").initial, np.linalg.lstsq(fitted, table.gaussian)[0]
    )
    for quantile in (0.05, 0.5, 0.9):
        peer = sm.QuantReg(table.gamma.to_numpy(), x).fit(quantile)
        model = bel.quantile_regression("gamma ~ x", table, quantile)
        assert (np.abs(model.initial - peer.params) < peer.bse).all()
        assert model.source.is_smooth is False


BUILDERS = [
    lambda t, f="x", **o: bel.glm(f"gaussian ~ {f}", t, **o),
    lambda t, f="x", **o: bel.glm(f"binomial ~ {f}", t, "binomial", **o),
    lambda t, f="x", **o: bel.glm(f"gamma ~ {f}", t, "gamma", **o),
    lambda t, f="x", **o: bel.iv(f"gaussian ~ {f}", t, f"{f} + w", **o),
    lambda t, f="x", **o: bel.quantile_regression(f"gaussian ~ {f}", t, **o),
]


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_predictors_units_change_only_its_coefficient(table, build, unit):
    plain, scaled, change = build(table), build(table.assign(x=table.x * unit)), np.array([1, unit])
    np.testing.assert_allclose(scaled.initial * change, plain.initial, rtol=1e-8)
    np.testing.assert_allclose(scaled.prior.quantiles * change, plain.prior.quantiles, rtol=1e-8)
    theta = plain.initial * 1.01
    assert scaled.log_likelihood(theta / change) == pytest.approx(plain.log_likelihood(theta), rel=1e-8)


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize("terms", ["x + g", "poly(x, 2) + scale(z)", "bs(x, df=4)"])
def test_counts_equal_repeated_rows(table, build, terms):
    table.loc[table.index[table["count"] == 0][0], "g"] = "never occurs"
    counted, repeated = (
        build(table, terms, counts="count"),
        build(table.loc[table.index.repeat(table["count"])], terms),
    )
    assert counted.names == repeated.names
    np.testing.assert_allclose(counted.prior.quantiles, repeated.prior.quantiles, rtol=1e-7)
    np.testing.assert_allclose(counted.initial, repeated.initial, rtol=1e-6)
    theta = counted.initial * 1.003
    assert counted.log_likelihood(theta) == pytest.approx(repeated.log_likelihood(theta), rel=1e-7)


def test_equal_rows_merge(table):
    assert bel.glm("binomial ~ g", table, "binomial").source.rows == 6
    assert bel.mean(table.binomial).source.rows == 2


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize(
    "terms", ["year + I(year**2) + I(year**3)", "x + I(x + 1e-5 * z)", "0 + g", "0 + year"]
)
def test_default_priors_stay_weak(table, build, terms):
    model = build(table.assign(year=np.round(2000 + 15 * table.x).astype(np.int16)), terms)
    _, centre, above = model.prior.quantiles
    assert (np.abs(model.initial - centre) <= 0.1001 * (above - centre)).all()
    assert model.log_likelihood(model.initial) > (-1 if model.moment_names == model.names else -np.inf)


def test_textbook_priors_widen_with_weak_instruments(table):
    strong, weak = (textbook.iv("gaussian ~ x", table, z).prior.quantiles[2, 1] for z in ("w", "weight"))
    assert weak > 5 * strong


def test_a_dict_replaces_priors_by_name(table):
    default, model = (
        bel.glm("gaussian ~ x", table),
        bel.glm("gaussian ~ x", table, prior={"x": stats.expon()}),
    )
    assert model.priors == {"Intercept": default.priors["Intercept"], "x": "expon(0, 1)"}
    assert f"x ~ {default.priors['x']}" in repr(default)
    with pytest.raises(ValueError, match="Did you mean 'Intercept'"):
        bel.glm("gaussian ~ x", table, prior={"intercept": PRIOR})


def test_models_survive_pickling(table):
    model = bel.glm("poisson ~ bs(x, df=4) + C(g, Sum)", table, "poisson", offset="log(weight)")
    copy, theta = pickle.loads(pickle.dumps(model)), model.initial * 1.01
    assert copy.log_posterior(theta) == model.log_posterior(theta)
    assert copy.fingerprint == model.fingerprint
    np.testing.assert_array_equal(copy.predict(theta, table), model.predict(theta, table))
    assert copy.source.instruments is copy.source.design
    assert copy.source.design.ctypes.data % 64 == 0


def test_mean_names_its_parameters_and_keeps_variances_positive(table):
    assert textbook.mean([1, 2, 4]).names == ["mean"]
    assert textbook.mean(table[["x", "z"]].to_numpy()).names == ["mean[0]", "mean[1]"]
    model = textbook.mean(table.x, variances=True)
    assert model.names == ["x", "variance[x]"]
    np.testing.assert_allclose(model.initial, [table.x.mean(), table.x.var(ddof=0)])
    expected = stats.norm(table.x.mean(), 10 * table.x.std(ddof=0)).logpdf(0.01)
    expected += stats.lognorm(5, scale=table.x.var(ddof=0)).logpdf(0.3)
    assert model.log_posterior([0.01, 0.3]) - model.log_likelihood([0.01, 0.3]) == pytest.approx(expected)
    assert textbook.mean([1, 2, 3]).log_likelihood(3.0) == -np.inf


@pytest.mark.parametrize(
    ("x", "variances", "message"),
    [
        (pd.DataFrame({"a": [1, np.nan, 2]}), False, "column 'a' must be finite, but is nan at row 1"),
        ([2, 2, 2], False, "all the same"),
        ([0, 1, 1, 0, 1], True, "'mean', 'variance' are collinear"),
        (np.ones((2, 50)), False, "more rows than moments"),
    ],
)
def test_mean_refuses_what_it_cannot_fit(x, variances, message):
    with pytest.raises(ValueError, match=message):
        bel.mean(x, variances=variances)


def test_an_extreme_quantile_starts_near_its_root_under_heavy_and_unequal_tails():
    rng = np.random.default_rng(3)
    x, group = rng.normal(size=1000), np.arange(1000) % 2
    data = {"x": x, "group": group, "y": x + rng.standard_cauchy(1000) * (1 + 30 * group)}
    model = bel.quantile_regression("y ~ x + group", data, 0.9)
    assert model.log_likelihood(model.initial) > -1


def test_a_fit_predicts():
    cars = bel.datasets.load("cars")
    fit = bel.sample(bel.glm("dist ~ speed", cars), seed=1)
    np.testing.assert_allclose(fit.predict({"speed": [10, 20]}), fit.draws @ [[1, 1], [10, 20]])
