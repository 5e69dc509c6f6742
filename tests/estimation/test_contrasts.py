import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bayesel as bel


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(2)
    a, b, noise, z = rng.normal(size=(4, 60))
    table = pd.DataFrame({"a": a, "b": b, "y": a + 1.4 * b + noise * (1 + a**2) / 2, "z": a + z})
    return table.assign(both=a + b, hit=table["y"] + 2 * z > 0, firm=np.arange(60) % 12)


@pytest.mark.parametrize(
    ("build", "response", "tolerance"),
    [
        (bel.glm, "y", 1e-6),
        (lambda *call: bel.glm(*call, calibrate=False), "y", 1e-6),
        (lambda *call: bel.glm(*call, clusters="firm"), "y", 1e-6),
        # Its rows' slopes are differences, along axes that depend on how the parameters are written.
        (lambda *call: bel.glm(*call, family="binomial"), "hit", 1e-4),
        (lambda *call: bel.iv(*call, instruments="z + b"), "y", 1e-6),
        (bel.quantile_regression, "y", 1e-6),
    ],
)
def test_a_contrast_is_tested_as_the_parameter_that_it_could_be(table, build, response, tolerance):
    ours = bel.estimate(build(f"{response} ~ a + b", table)).test({"b - a": -0.2})
    direct = bel.estimate(build(f"{response} ~ both + b", table)).test({"b": -0.2})
    assert ours.statistic == pytest.approx(direct.statistic, rel=tolerance)
    assert ours.variance_df == pytest.approx(direct.variance_df, rel=tolerance)
    assert ours.statistic > 0.1


def test_the_way_that_a_hypothesis_is_written_does_not_matter(table):
    result = bel.estimate(bel.glm("y ~ a + b", table.assign(b=1e6 * table["b"]), calibrate=False))
    joint = result.test({"a": 1, "b": 1e-6})
    for null in ({"a + 1e6 * b": 2, "(a - b * 1e6) / 2 + 3": 3}, {"a - 1e6 * b": 0, "-2 * a": -2}):
        assert result.test(null).statistic == pytest.approx(joint.statistic, rel=1e-6)
        assert result.test(null).df == 2


def test_bounded_parameters_can_be_compared(table):
    x = np.exp(table[["a", "b"]].to_numpy())
    model = bel.Model(lambda t, x: x - t, x, {"a": 1, "b": 1}, prior=stats.expon(), calibrate=False)
    best = optimize.minimize_scalar(lambda t: -model.log_likelihood([t + 0.5, t]), bounds=(0.8, 2.5))
    assert bel.estimate(model).test({"a - b": 0.5}).statistic == pytest.approx(2 * best.fun, rel=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_contrast_can_push_either_parameter_to_its_bound(sign):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 3)) @ [[1, 0.9, 0.5], [0, 0.3, 0.3], [0, 0, 0.5]]
    x += 0.5 + sign * np.array([0.45, -0.3, 0]) - x.mean(axis=0)
    model = bel.Model(
        lambda t, x: x - t, x, [0.5] * 3, names=list("abc"), prior=stats.uniform(), calibrate=False
    )
    best = optimize.minimize(
        lambda t: -model.log_likelihood([t[0] + sign * 0.43, t[0] - sign * 0.43, t[1]]),
        [0.5, 0.5],
        bounds=[(0.43, 0.57), (0, 1)],
    )
    assert best.x[0] in (0.43, 0.57)
    assert bel.estimate(model).test({"a - b": sign * 0.86}).statistic == pytest.approx(2 * best.fun, rel=1e-5)


@pytest.mark.parametrize(
    ("null", "message"),
    [
        ({"a * b": 0}, "not linear"),
        ({"abs(a)": 0}, "not linear"),
        ({"a - c": 0}, "'c' is not a parameter"),
        ({"a - a": 0}, "does not depend"),
        ({"a / 0": 0}, "not finite"),
        ({"a - b": 0, "b - a": 1}, "follow from the others"),
    ],
)
def test_a_bad_contrast_is_named(table, null, message):
    with pytest.raises(ValueError, match=message):
        bel.estimate(bel.glm("y ~ a + b", table)).test(null)


@pytest.mark.filterwarnings("ignore")
def test_an_estimate_gives_ratios_and_goes_into_tables(table):
    result = bel.estimate(bel.glm("hit ~ a", table, "binomial", clusters="firm"))
    ratio = result.summary(exponentiate=True).loc["a", ["estimate", "lower", "upper"]]
    np.testing.assert_allclose(ratio, np.exp([result["a"], *result.confint()[1]]))
    column = bel.table({"": result}, exponentiate=True, decimals=2)[""]
    assert column.tolist()[1:] == ["{:.2f} [{:.2f}, {:.2f}]".format(*ratio), "60", "12"]
    cells = pytest.importorskip("maketables").ETable([result], coef_fmt="p:.5f").df.iloc[:, 0].tolist()
    assert f"{result.test({'a': 0}).p_value:.5f}" in cells
