import numpy as np
import pytest

import bayesel as bel
from bayesel.results.estimates import summary_record

NAMES = ["x", "I(x ** 2)", "C(g)[T.a b]", "x:C(g)[T.a b]", "lambda", "µ", "2", "log", "a`b", "e5", "x.1"]


@pytest.fixture
def fit():
    draws = np.random.default_rng(1).normal(1, 1, size=(2, 500, len(NAMES)))
    return bel.Fit(draws=draws, names=NAMES, problems=["Stuck."], priors={"x": "flat"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x / (2 * I(x ** 2))", lambda f: -f["x"] / (2 * f["I(x ** 2)"])),
        ("x + x:C(g)[T.a b]-C(g)[T.a b]", lambda f: f["x"] + f["x:C(g)[T.a b]"] - f["C(g)[T.a b]"]),
        ("lambda*µ + x.1", lambda f: f["lambda"] * f["µ"] + f["x.1"]),
        ("2 * `2` + 1e5 * e5", lambda f: 2 * f["2"] + 1e5 * f["e5"]),
        ("log(np.exp(log)) + a`b", lambda f: f["log"] + f["a`b"]),
        ("(x > 0) + (µ > 0)", lambda f: 1.0 * (f["x"] > 0) + (f["µ"] > 0)),
        ("maximum(x, 0) ** 2", lambda f: np.maximum(f["x"], 0) ** 2),
    ],
)
def test_expressions_take_names_as_they_are_printed(fit, text, expected):
    np.testing.assert_allclose(fit.derive({"new one": text})["new one"], expected(fit))


def test_a_derived_fit_keeps_the_problems_and_can_be_saved(fit, tmp_path):
    before = fit.draws.copy()
    derived = fit.derive({"x": lambda p: np.negative(p["x"], out=p["x"]), "b": "2 * x", "c": "b + 1"})
    derived.save(tmp_path / "derived")
    again = bel.load(tmp_path / "derived")
    np.testing.assert_array_equal(fit.draws, before)
    np.testing.assert_allclose(again.draws, np.stack([-fit["x"], 2 * fit["x"], 2 * fit["x"] + 1], axis=2))
    assert (again.names, again.problems) == (["x", "b", "c"], ["Stuck."])
    assert "b = 2 * x" in repr(again.summary())
    with pytest.raises(ValueError, match="Derived quantities cannot predict"):
        derived.predict({"x": [1]})


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("lamda + 1", "'lamda' is not a parameter. Did you mean 'lambda'"),
        ("I(x**2)", r"Did you mean 'I\(x \*\* 2\)'"),
        ("x ^ 2", r"\*\* for a power"),
        ("x +", "cannot read"),
        ("log(x)", "undefined in 1.. of 1,000 draws"),
        ("log(x) > 0", "undefined"),
        ("log(x, µ)", "log must be given 1"),
        ("open('file')", "The functions are"),
        (3, "an expression as text, or a function"),
        (lambda a, b: a, "must take one argument"),
        (lambda p: p["x"].mean(), "one value for each draw"),
        (lambda p: p["y"], "no parameter 'y'"),
    ],
)
def test_a_bad_rule_is_named(fit, rule, message):
    with pytest.raises((TypeError, ValueError, KeyError), match=message):
        fit.derive({"q": rule})


def test_a_name_that_is_also_arithmetic_needs_backticks():
    fit = bel.Fit(draws=np.random.default_rng(1).normal(size=(1, 9, 3)), names=["a", "b", "a-b"])
    with pytest.raises(ValueError, match="backticks"):
        fit.derive({"q": "2*a-b"})
    np.testing.assert_allclose(fit.derive({"q": "2*`a-b`"})["q"], 2 * fit["a-b"])


def test_a_summary_gives_ratios_and_the_chance_of_a_positive_effect():
    draws = np.random.default_rng(1).normal([0.5, 800, -9], [0.5, 1, 2], size=(4, 1000, 3))
    fit = bel.Fit(draws=draws, names=["a", "huge", "tiny"])
    plain, ratios = fit.summary(), fit.summary(exponentiate=True, prob_positive=True)
    ends = ["lower", "median", "upper"]
    np.testing.assert_allclose(ratios.loc[["a", "tiny"], ends], np.exp(plain.loc[["a", "tiny"], ends]))
    assert ratios.loc["a", "mean"] == pytest.approx(np.exp(fit["a"]).mean())
    assert ratios["prob_positive"].tolist() == [(fit["a"] > 0).mean(), 1, 0]
    assert ratios.loc["huge", "median"] == np.inf
    assert float(ratios.formatted().loc["tiny", "lower"]) == pytest.approx(ratios.loc["tiny", "lower"], 0.01)
    assert "value above 1" in repr(ratios)
    record = summary_record(fit, 0.95, True, True)
    assert record["parameters"]["a"] == ratios.loc["a"].to_dict()
