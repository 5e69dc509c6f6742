"""A formula means what it says: its names, its operators, and each function that it can call."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from formulaic.transforms import stateful_transform
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import interpolate

import bayesel as bel
from bayesel.cli.inert import is_inert_formula
from bayesel.regression.transforms import FUNCTIONS

PROPERTY = settings(max_examples=60, deadline=None, derandomize=True, database=None)

AWKWARD = [
    *("CD4+", "CD4-", "a b", "a_b", "a.b", "a  b", " a", "a-b", "a:b", "a~b", "a|b", "2020", "1", "0", "."),
    *("yield", "class", "lambda", "in", "None", "Intercept", "log", "np", "C", "I", "Q", "Sum", "scale"),
    *("it's", 'the "x"', "a\\b", "(%)", "a)", "{a}", "a#b", "\u00b5g", "\u03bcg", "x\u00b2", "\u8eab\u9577"),
    *("x", "e", "_quoted0_", "_column_0_", "__x", "log(x)", "np.log"),
]
NAMES = st.sampled_from(AWKWARD) | st.text(
    st.characters(exclude_characters="`", exclude_categories=["Cs"]), min_size=1, max_size=4
)
TEMPLATES = [
    "{y} ~ {a} + {b} + {g}",
    "{y} ~ {a} * {b} + {a}:{g}",
    "log({y}) ~ scale({a}) + scale({b})",
    "I({y} - {a}) ~ I({a} + {b}) + np.exp({a}) + exp({b})",
    "{y} ~ C({g}, Sum) + bs({a}, df=4) + np.where(center({b}) > 0, center({b}), 0)",
    "{y} ~ 0 + C({g}, Treatment('b')) + lag({a}) + I({b}.clip(0))",
    "sqrt({y}) ~ .",
    "{y} ~ . - {b}",
]


@PROPERTY
@given(st.lists(NAMES, min_size=4, max_size=4, unique=True), st.sampled_from(TEMPLATES))
@example(["y", "CD4+", "CD4-", "g"], TEMPLATES[2])
@example(["y", "a b", "a_b", "g"], TEMPLATES[3])
@example(["yield", "\u00b5g", "\u03bcg", "class"], TEMPLATES[4])
@example(["0", "1", "Intercept", "."], TEMPLATES[0])
@example(["sqrt", "1", "Intercept", "."], TEMPLATES[6])
@example(["y", "np", "exp", "g"], TEMPLATES[3])
def test_a_formula_on_awkward_names_equals_that_on_plain_ones(shared_table, names, template):
    plain = shared_table[["gamma", "x", "z", "g"]][:80].set_axis(list("yabg"), axis=1)
    awkward = plain.set_axis(names, axis=1)
    expected = bel.glm(template.format(y="y", a="a", b="b", g="g"), plain)
    model = bel.glm(
        template.format(**{k: f"`{name}`" for k, name in zip("yabg", names, strict=True)}), awkward
    )
    np.testing.assert_array_equal(model.source.design, expected.source.design)
    np.testing.assert_array_equal(model.source.response, expected.source.response)
    np.testing.assert_array_equal(
        model.predict(expected.initial, awkward[:9]), expected.predict(expected.initial, plain[:9])
    )


@pytest.mark.parametrize(
    ("name", "term"),
    [
        ("Petal.Length", "log({})"),
        ("Petal.Length", "{}.clip(1)"),
        ("yield", "log({})"),
        ("class", "C({} > 1)"),
        ("\u00b5g", "log({})"),
        ("1st", "log({})"),
        ("np", "np.log({})"),
        ("scale", "scale({})"),
        ("Sum", "C({} > 1, Sum)"),
    ],
)
def test_a_name_needs_no_backticks_where_it_can_mean_nothing_else(table, name, term):
    model = bel.glm(f"gaussian ~ {term.format(name)}", table.rename(columns={"weight": name}))
    assert model.names[1].startswith(term.format(name))
    expected = bel.glm(f"gaussian ~ {term.format('weight')}", table)
    np.testing.assert_array_equal(model.source.design, expected.source.design)


@pytest.mark.parametrize("name", ["body mass", "CD4-CD8", "lambda", "2020", "dose/kg", "mother's"])
@pytest.mark.parametrize("term", ["x + {}", "log({})"])
def test_otherwise_the_error_suggests_them(table, name, term):
    if (name, term) == ("lambda", "x + {}"):
        term = "I(x + {})"
    if (name, term) == ("2020", "log({})"):
        term = "x:{}"
    with pytest.raises(ValueError, match=f"`{name}` in backticks"):
        bel.glm(f"gaussian ~ {term.format(name)}", table.rename(columns={"weight": name}))


def test_a_column_that_is_named_like_another_term_keeps_its_backticks(table):
    named = table.rename(columns={"w": "exp(x)", "weight": "x:z", "shift": "Intercept"})
    model = bel.glm("gaussian ~ exp(x) + `exp(x)` + `x:z` + Intercept + x:z", named)
    assert model.names == ["Intercept", "exp(x)", "`exp(x)`", "`x:z`", "`Intercept`", "x:z"]
    expected = bel.glm("gaussian ~ exp(x) + w + weight + shift + x:z", table)
    np.testing.assert_array_equal(model.source.design, expected.source.design)


def test_columns_may_be_named_by_numbers(table):
    numbered = table[["gaussian", "x", "z"]].set_axis(["y", 1, 2020], axis=1)
    model = bel.glm("y ~ .", numbered)
    assert model.names == ["Intercept", "`1`", "2020"]
    np.testing.assert_allclose(model.predict([0, 1, 2], numbered), table.x + 2 * table.z)


@pytest.mark.parametrize("label", ["(0, 1]", "it's `b`", "__other__"])
def test_a_level_is_itself_whatever_its_label(table, label):
    relabelled = table.assign(g=pd.Categorical(table.g).rename_categories({"b": label}))
    for term in ("g", "C(g, Treatment({!r}))", "C(g, Treatment('c'))", "x:g", "I(g == {!r})"):
        model = bel.glm(f"gaussian ~ {term.format(label)}", relabelled)
        expected = bel.glm(f"gaussian ~ {term.format('b')}", table)
        np.testing.assert_array_equal(model.source.design, expected.source.design)
    assert bel.glm("gaussian ~ g", relabelled).names[1] == f"g[T.{label}]"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("gaussian - w ~ x", r"one response, not 'gaussian - w'.*I\("),
        ("(gaussian - w) ~ x", "one response"),
        ("gaussian - 1 ~ x", "one response"),
        ("-gaussian ~ x", "one response"),
        ("gaussian * gaussian ~ x", "one response"),
        ("gaussian ~ x - z", r"z is not among those before it.*I\("),
        ("gaussian ~ x * z - x:w", "x:w is not among"),
        ("gaussian ~ g:(x - z)", "z is not among"),
        ("gaussian ~ x + (-z)", "z is not among"),
        ("gaussian ~ x - 5", "5 is not among"),
        ("gaussian ~ . - wieght", "wieght is not among"),
        ("gaussian ~ (x - 1)", "within brackets does nothing"),
        ("gaussian ~ z * (x - 1)", "within brackets does nothing"),
        ("gaussian ~ (x + z) / 2", "/ is not arithmetic"),
        ("gaussian ~ 1 / x", "/ is not arithmetic"),
        ("gaussian ~ 2 * x", r"\* is not arithmetic"),
        ("gaussian ~ x**0.5", "Write a power as"),
        ("gaussian ~ x + x * x", "crosses a term with itself"),
        ("gaussian ~ z:x:x", "crosses a term with itself"),
        ("gaussian ~ (x)**2", r"I\(x\*\*2\)"),
        ("gaussian ~ x | g | count", "must have the form"),
        ("gaussian ~ log(weight, 2)", "log takes 1 argument, not 2"),
        ("gaussian ~ np.maximum(x, z, w)", "takes 2 arguments, not 3"),
        ("gaussian ~ scale(x, z)", "takes one column"),
        ("gaussian ~ bs(x, knots=[0.5, -0.5])", "increasing order"),
        ("gaussian ~ bs(x, knots=[0, 7])", "within the range"),
        ("gaussian ~ hashed(g, 2, hash_func=int)", "hash_func"),
        ("gaussian ~ ns(x, df=3)", r"natural spline as cr\("),
        ("gaussian ~ I(x.groupby(g).rolling(2).mean())", "rows in another order"),
        ("gaussian ~ C(mixed)", "written alike"),
    ],
)
def test_nothing_in_a_formula_is_ignored(table, formula, message):
    with pytest.raises(ValueError, match=message):
        bel.glm(formula, table.assign(mixed=[1, "1", 2] * 200))


@pytest.mark.parametrize(
    "terms",
    [
        "0 + x - 1",
        "-1 + x",
        "x * z - z:x",
        "(x + z + w)**2 - x:w",
        "(x + z)**1",
        "g / x",
        "x %in% g",
        "x + x",
    ],
)
def test_operators_that_do_something_are_formulaics(table, terms):
    assert bel.glm(f"gaussian ~ {terms}", table).names == list(formulaic.model_matrix(terms, table).columns)


def test_a_dot_may_lose_a_column_that_it_never_had(table):
    model = bel.glm(
        "gaussian ~ . - weight - z", table[["gaussian", "x", "z", "weight"]], survey_weights="weight"
    )
    assert model.names == ["Intercept", "x"]


def test_instruments_follow_the_same_rules(table):
    assert bel.iv("gaussian ~ x", table, "~ w + z").moment_names == ["Intercept", "w", "z"]
    with pytest.raises(ValueError, match="z is not among"):
        bel.iv("gaussian ~ x", table, "w - z")


def natural_spline(x, knots):
    return interpolate.CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(x)


def cyclic_spline(x, knots):
    values = np.eye(len(knots) - 1)
    return interpolate.CubicSpline(knots, np.vstack([values, values[0]]), bc_type="periodic")(x)


def orthonormal_powers(x, degree):
    q, r = np.linalg.qr(np.vander(x, degree + 1, increasing=True))
    return (q * np.sign(r.diagonal()))[:, 1:]


def coded(t, rows):
    return np.array(rows)[t.g.map({"a": 0, "b": 1, "c": 2})]


def knots_of(t):
    return [t.x.min(), 0, 0.5, t.x.max()]


DEFINITIONS = {
    "log(weight)": lambda t: np.log(t.weight),
    "log2(weight)": lambda t: np.log(t.weight) / np.log(2),
    "log10(weight)": lambda t: np.log(t.weight) / np.log(10),
    "log1p(weight)": lambda t: np.log(1 + t.weight),
    "sqrt(weight)": lambda t: t.weight**0.5,
    "exp(x)": lambda t: np.e**t.x,
    "exp2(x)": lambda t: 2**t.x,
    "exp10(x)": lambda t: 10**t.x,
    "exp(x > 0)": lambda t: np.where(t.x > 0, np.e, 1),
    "I((x > 0) + (z > 0))": lambda t: 1 * (t.x > 0) + 1 * (t.z > 0),
    "I((x > 0) - (z > 0))": lambda t: 1 * (t.x > 0) - 1 * (t.z > 0),
    "I(-(x > 0))": lambda t: -1 * (t.x > 0),
    "I(sum(v**2 for v in (x, z)))": lambda t: t.x**2 + t.z**2,
    "np.maximum(x, z)": lambda t: t[["x", "z"]].max(axis=1),
    "np.mean([x, z], axis=0)": lambda t: (t.x + t.z) / 2,
    "Q('x')": lambda t: t.x,
    "center(x)": lambda t: t.x - t.x.mean(),
    "scale(x)": lambda t: (t.x - t.x.mean()) / t.x.std(ddof=1),
    "scale(x, center=x.median())": lambda t: (d := t.x - t.x.median()) / np.sqrt(d @ d / 599),
    "standardize(x)": lambda t: (t.x - t.x.mean()) / t.x.std(ddof=0),
    "np.where(center(x) > 0, center(x), 0)": lambda t: np.maximum(t.x - t.x.mean(), 0),
    "I(sum(scale(v) for v in (x, w)))": lambda t: sum((v - v.mean()) / v.std() for v in (t.x, t.w)),
    "poly(x, 3)": lambda t: orthonormal_powers(t.x, 3),
    "poly(x, 2, raw=True)": lambda t: np.c_[t.x, t.x**2],
    "bs(x, knots=[0, 0.5])": lambda t: interpolate.BSpline.design_matrix(
        t.x, np.pad(knots_of(t), 3, "edge"), 3
    ).toarray()[:, 1:],
    "0 + cr(x, knots=[0, 0.5])": lambda t: natural_spline(t.x, knots_of(t)),
    "0 + cs(x, knots=[0, 0.5])": lambda t: natural_spline(t.x, knots_of(t)),
    "0 + cc(x, knots=[0, 0.5])": lambda t: cyclic_spline(t.x, knots_of(t)),
    "C(g, Treatment('b'))": lambda t: coded(t, [[1, 0], [0, 0], [0, 1]]),
    "C(g, Treatment(g.iloc[0]))": lambda t: pd.get_dummies(t.g).drop(columns=t.g[0]),
    "C(g, Sum)": lambda t: coded(t, [[1, 0], [0, 1], [-1, -1]]),
    "C(g, contr.sum)": lambda t: coded(t, [[1, 0], [0, 1], [-1, -1]]),
    "C(g, Helmert)": lambda t: coded(t, [[-1, -1], [1, -1], [0, 2]]),
    "C(g, Diff)": lambda t: coded(t, [[-2, -1], [1, -1], [1, 2]]) / 3,
    "C(g, Poly)": lambda t: coded(t, orthonormal_powers(np.arange(3), 2)),
    "0 + hashed(cluster, 3)": lambda t: formulaic.model_matrix(
        "0 + hashed(cluster, 3)", t[["cluster"]] * 1.0
    ),
}


def test_every_function_has_a_definition_here():
    used = " ".join(DEFINITIONS) + " lag("
    assert [name for name in FUNCTIONS if not any(f"{name}{end}" in used for end in "().")] == []


@pytest.mark.parametrize("term", DEFINITIONS)
def test_each_function_follows_its_definition(table, term):
    model = bel.glm(f"gaussian ~ {term}", table)
    columns = np.array([name != "Intercept" for name in model.names])
    expected = np.asarray(DEFINITIONS[term](table), float).reshape(len(table), -1)
    np.testing.assert_allclose(model.predict(np.eye(len(columns))[columns], table).T, expected, atol=1e-11)


@settings(PROPERTY, max_examples=120)
@given(st.sampled_from(list(DEFINITIONS)), st.lists(st.integers(0, 599), min_size=1, max_size=5))
@example("np.where(center(x) > 0, center(x), 0)", [3])
@example("C(g, Treatment(g.iloc[0]))", [1, 2, 3])
def test_a_rows_prediction_does_not_depend_on_its_neighbours(shared_table, term, rows):
    model = bel.glm(f"gaussian ~ {term}", shared_table)
    fitted = model.initial @ model.source.design
    np.testing.assert_allclose(
        model.predict(model.initial, shared_table.iloc[rows]), fitted[rows], rtol=1e-10
    )


@pytest.mark.parametrize(
    "term",
    [
        "I(x - np.nanmean(x))",
        "I(x / len(x))",
        "np.cumsum(x)",
        "x.diff()",
        "I(x.rolling(3).mean())",
        "x.clip(upper=x.quantile(0.998))",
        "gappy.fillna(gappy.mean())",
        "I(x.groupby(g).transform('mean'))",
        "I(x * (x @ z))",
        "I(x - x[0])",
        "np.arange(len(x))",
        "lag(x - x.mean())",
        "I(lag(x) - x.mean())",
    ],
)
@pytest.mark.parametrize("rows", [1, 50])
def test_a_term_that_does_depend_on_them_cannot_predict(table, term, rows):
    table["gappy"] = table.x.where(table.index != 300)
    model = bel.glm(f"gaussian ~ {term}", table)
    with pytest.raises(ValueError, match="depends on other rows"):
        model.predict(model.initial, table[:rows])


def test_nor_can_one_that_depends_on_them_in_the_new_table_alone(table):
    model = bel.glm("gaussian ~ x.fillna(x.mean())", table)
    with pytest.raises(ValueError, match="depends on other rows"):
        model.predict(model.initial, {"x": [0.1, np.nan, 0.3]})


def test_a_stateful_transform_of_the_users_is_learnt_once(table):
    @stateful_transform
    def from_least(values, _state):
        return values - _state.setdefault("least", values.min())

    model = bel.glm("gaussian ~ from_least(x)", table)
    assert model.predict([0, 1], {"x": [5.0]}) == pytest.approx([5 - table.x.min()])


def test_a_new_table_may_store_categories_and_times_otherwise(table):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(table.cluster, "D")
    table = table.assign(g=table.g.astype("category"), day=days.dt.as_unit("ns"))
    model = bel.glm("gaussian ~ I(g.cat.codes) + scale(day)", table)
    new = table[table.g == "c"]
    stored_otherwise = new.assign(g=new.g.cat.remove_unused_categories(), day=new.day.dt.as_unit("s"))
    np.testing.assert_allclose(
        model.predict(model.initial, stored_otherwise), model.predict(model.initial, new)
    )


@pytest.fixture
def panel():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"id": np.repeat(np.arange(60), 4), "time": np.tile(np.arange(4), 60)})
    frame = frame.assign(x=rng.normal(size=240), g=rng.choice(list("abc"), 240))
    return frame.assign(y=2 * frame.groupby("id").x.shift(fill_value=0) + rng.normal(size=240))


@pytest.mark.parametrize("order", [["id", "time"], ["time", "id"], ["time", "x"]])
@pytest.mark.parametrize(
    ("term", "by_hand", "offset"),
    [
        ("lag(x)", "earlier", 1),
        ("lag(x, 2)", "earlier", 2),
        ("lag(x, -1)", "earlier", -1),
        ("lag(lag(x))", "earlier", 2),
        ("lag(g)", "earlier_g", 1),
        ("lag(C(g, Sum))", "C(earlier_g, Sum)", 1),
        ("center(lag(x))", "center(earlier)", 1),
        ("abs(x - lag(x))", "abs(x - earlier)", 1),
    ],
)
def test_a_lag_stays_within_its_cluster(panel, order, term, by_hand, offset):
    units = panel.groupby("id")
    panel = panel.assign(earlier=units.x.shift(offset), earlier_g=units.g.shift(offset)).sort_values(order)
    model, expected = (bel.glm(f"y ~ {each}", panel, clusters="id") for each in (term, by_hand))
    assert len(model.used_rows) == 60 * (4 - abs(offset))
    np.testing.assert_allclose(model.initial, expected.initial)
    np.testing.assert_allclose(model.predict(model.initial, panel), expected.predict(model.initial, panel))


def test_a_lag_never_crosses_clusters_for_want_of_them(panel):
    with pytest.raises(ValueError, match="needs the column 'id'"):
        bel.glm("y ~ lag(x)", panel, clusters="id").predict([0, 1], panel[["x"]])
    with pytest.raises(ValueError, match="clusters were given as values"):
        bel.glm("y ~ lag(x)", panel, clusters=panel.id).predict([0, 1], panel)
    for term in ("x.shift()", "x.diff()", "np.cumsum(x)"):
        with pytest.raises(ValueError, match="from one cluster into the next"):
            bel.glm(f"y ~ {term}", panel, clusters="id")
    np.testing.assert_array_equal(
        bel.glm("y ~ I(x.groupby(id).shift())", panel, clusters="id").initial,
        bel.glm("y ~ lag(x)", panel, clusters="id").initial,
    )


def test_judging_a_formula_inert_runs_none_of_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert is_inert_formula("log(`yield`) ~ C(`it's`, Treatment('(0, 1]')) + exp10(`a`)")
    assert not is_inert_formula("I(open('ran', 'w').close()) ~ x")
    assert not is_inert_formula("y ~ I(`'` + open('ran', 'w') + `'`)")
    assert not list(tmp_path.iterdir())
