import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import centred
from scipy import stats
from support import textbook

import bayesel as bel

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2)) + 1
THETA = np.array([1.05, 1.1])
PRIOR = stats.norm(0, 10)
COUNTS, WEIGHTS, CLUSTERS = RNG.integers(0, 4, 60), RNG.uniform(0.5, 2, 60), RNG.integers(0, 25, 60)


def moments(theta, x):
    return np.column_stack([x - theta, (x[:, 0] - theta[0]) ** 2 - theta[1]])


def jacobian(theta, x):
    slopes = np.tile([[-1.0, 0], [0, -1], [0, -1]], (len(x), 1, 1))
    slopes[:, 2, 0] = -2 * (x[:, 0] - theta[0])
    return slopes


def row_moments(theta, row):
    return moments(theta, row[None])[0]


def row_jacobian(theta, row):
    return jacobian(theta, row[None])[0]


def cluster_sums(g):
    return pd.DataFrame(g).groupby(CLUSTERS).sum().to_numpy()


def block_sums(g, length, step):
    return np.array([g[start : start + length].sum(axis=0) for start in range(0, len(g) - length + 1, step)])


# Each option, what it should do to the matrix, and the power on the likelihood.
ROW_OPTIONS = {
    "plain": ({}, lambda g: g, 1),
    "counts": ({"counts": COUNTS}, lambda g: np.repeat(g, COUNTS, axis=0), 1),
    "weights": ({"survey_weights": WEIGHTS}, lambda g: g * WEIGHTS[:, None], 1),
    "clusters": ({"clusters": CLUSTERS.astype(str)}, cluster_sums, 1),
    "all three": (
        {"clusters": CLUSTERS, "survey_weights": WEIGHTS, "counts": COUNTS + 1},
        lambda g: cluster_sums(g * (WEIGHTS * (COUNTS + 1))[:, None]),
        1,
    ),
    "blocks": ({"blocks": 3}, lambda g: block_sums(g, 3, 1), 60 / (58 * 3)),
    "spaced blocks": ({"blocks": (4, 2)}, lambda g: block_sums(g, 4, 2), 60 / (29 * 4)),
}
FORMS = {
    "vectorised": {"moments": moments},
    "with jacobian": {"moments": moments, "jacobian": jacobian},
    "per row": {"moments": row_moments, "per_row": True},
    "per row with jacobian": {"moments": row_moments, "jacobian": row_jacobian, "per_row": True},
}


def differences(function, theta, steps):
    return [(function(theta + step) - function(theta - step)) / (2 * step.sum()) for step in np.diag(steps)]


@pytest.mark.parametrize("likelihood", ["el", "etel", "adjusted"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", ROW_OPTIONS)
def test_value_and_gradient(likelihood, form, rows):
    options, arranged, power = ROW_OPTIONS[rows]
    model = textbook.Model(
        data=X, initial=[1, 1], prior=PRIOR, likelihood=likelihood, **FORMS[form], **options
    )
    expected = power * bel.empirical_likelihood(arranged(moments(THETA, X)), kind=likelihood).log_ratio
    assert np.isfinite(expected)
    assert model.log_likelihood(THETA) == pytest.approx(expected, rel=1e-9)
    assert model.log_posterior(THETA) == pytest.approx(expected + PRIOR.logpdf(THETA).sum(), rel=1e-9)
    slopes = differences(model.log_posterior, THETA, [1e-5, 1e-5])
    np.testing.assert_allclose(model.gradient(THETA), slopes, rtol=1e-5)


def test_a_known_mean_is_one_more_weighted_moment():
    data = {"x": X[:, 0], "z": X[:, 1], "w": WEIGHTS}
    model = bel.Model(
        lambda t, d: d["x"] - t, data, [1], prior=PRIOR, known_means={"z": 0.9}, survey_weights="w"
    )
    expected = bel.empirical_likelihood((X - [1.1, 0.9]) * WEIGHTS[:, None]).log_ratio
    assert model.log_likelihood([1.1]) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_gradient_holds_in_any_units(unit):
    def scaled(theta, x):
        return moments(theta / unit, x)

    model = bel.Model(scaled, X, [0, 0], prior=stats.norm(0, 10 * unit))
    exact = bel.Model(moments, X, [0, 0], prior=PRIOR, jacobian=jacobian)
    np.testing.assert_allclose(model.gradient(THETA * unit) * unit, exact.gradient(THETA), rtol=1e-7)


def test_outside_the_hull():
    model = textbook.Model(centred, [1, 2, 3], [2], prior=PRIOR)
    assert model.log_likelihood(3.0) == model.log_posterior([3.5]) == -np.inf
    assert np.isnan(model.gradient([3.5])).all()


def test_equal_rows_are_merged_only_for_a_function_of_one_row():
    x = np.repeat(X[:6], 500, axis=0)
    merged, whole = (bel.Model(centred, x, [1, 1], prior=PRIOR, per_row=per_row) for per_row in (True, False))
    assert (merged.source.rows, whole.source.rows) == (6, 3000)
    theta = x.mean(axis=0) + 0.01
    assert merged.log_likelihood(theta) == pytest.approx(whole.log_likelihood(theta), rel=1e-9)


@pytest.mark.parametrize("kind", [np.float32, np.int32, np.uint32])
@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda x: x, lambda d: d),
        (lambda x: (x, "label"), lambda d: d[0]),
        (lambda x: {"x": x}, lambda d: d["x"]),
        (pd.Series, lambda d: d.to_numpy()),
        (lambda x: pd.DataFrame({"x": x, "name": "a"}), lambda d: d.x.to_numpy()),
        (lambda x: pl.DataFrame({"x": x}), lambda d: d["x"].to_numpy()),
    ],
)
def test_data_keeps_its_container_and_is_widened(kind, wrap, unwrap):
    x = 1_000_000 + np.array([0, 1, 3, 7, 2])
    given = wrap(x.astype(kind))

    def squares(theta, data):
        assert type(data) is type(given)
        return unwrap(data) ** 2 - 10**12 - theta

    expected = bel.empirical_likelihood(x**2 - 10**12 - 5e6).log_ratio
    assert bel.Model(squares, given, [0], prior=PRIOR).log_likelihood([5e6]) == pytest.approx(expected)


def test_a_model_is_immutable_and_picklable():
    data = X.copy()
    model = bel.Model(moments, data, {"a": 1, "b": 1}, prior=[stats.t(3), stats.gamma(2)])
    value = model.log_posterior(THETA)
    data += 1
    with pytest.raises(AttributeError, match="immutable"):
        model.initial = THETA
    copy = pickle.loads(pickle.dumps(model))
    assert model.log_posterior(THETA) == copy.log_posterior(THETA) == value
    assert (copy.names, copy.fingerprint) == (["a", "b"], model.fingerprint)


def test_a_model_of_lambdas_is_picklable_and_stays_immutable():
    shift = 0.01
    model = bel.Model(lambda t, x: x - t + shift, X, [1, 1], prior=lambda t: -t @ t)
    twin = pickle.loads(pickle.dumps(model))
    assert twin.log_posterior(THETA) == model.log_posterior(THETA)
    twin.names.clear()
    assert twin.names == model.names != []
    assert not (twin.initial.flags.writeable or twin.source.data.flags.writeable)
    with pytest.raises(AttributeError, match="immutable"):
        del twin.prior


def test_labelled_parameters_go_by_name():
    labelled = pd.Series({"b": 1.1, "a": 1.05})
    model = bel.Model(moments, X, labelled, prior=np.array([PRIOR, PRIOR]), names=["a", "b"])
    np.testing.assert_array_equal(model.initial, THETA)
    assert model.log_posterior(labelled) == model.log_posterior(dict(labelled)) == model.log_posterior(THETA)


@pytest.mark.parametrize("option", ["counts", "survey_weights", "clusters"])
def test_a_series_in_another_order_is_refused(option):
    table, shuffled = pd.DataFrame(X), {option: pd.Series(CLUSTERS + 1)[::-1]}
    with pytest.raises(ValueError, match=f"{option} has the table's index in another order"):
        bel.Model(centred, table, [1, 1], prior=PRIOR, **shuffled)
    with pytest.raises(ValueError, match="another order"):
        bel.mean(table[0], **shuffled)


def rebinding(theta, data):
    data["x"] = data["x"] - theta
    return data["x"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"moments": lambda t, x: None, "per_row": True}, "returned None"),
        ({"prior": PRIOR.pdf}, "not its pdf"),
        ({"names": {"a", "b"}}, "a set has none"),
    ],
)
def test_wrong_types_are_named(change, message):
    with pytest.raises(TypeError, match=message):
        bel.Model(**{"moments": moments, "data": X, "initial": [1, 1], "prior": PRIOR} | change)


def test_a_function_cannot_change_the_data():
    def in_place(theta, x):
        x -= theta
        return x

    with pytest.raises(ValueError, match="read-only"):
        bel.Model(in_place, X, [1, 1], prior=PRIOR)


def wrong_jacobian(theta, x):
    slopes = jacobian(theta, x)
    slopes[:, 2, 0] /= 2
    return slopes


def with_entry(value):
    x = X.copy()
    x[7, 1] = value
    return x


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": with_entry(np.nan)}, "nan at row 7, column 1"),
        ({"data": {"x": with_entry(np.inf)}}, r"data\['x'\].* inf at row 7, column 1"),
        ({"data": pd.DataFrame(with_entry(np.nan), columns=["a", "b"])}, "column 'b'.* row 7"),
        ({"data": pl.DataFrame({"a": [1.0, None, 2]})}, "column 'a'.* row 1"),
        ({"data": with_entry(np.nan).astype(object)}, "nan at row 7, column 1"),
        ({"data": pd.DataFrame(with_entry(np.nan)).to_dict("records"), "per_row": True}, "nan at row 7"),
        ({"data": list(X.T), "per_row": True}, "could be 2 rows or 60"),
        ({"data": None, "per_row": True}, "must have rows: give an array"),
        ({"moments": lambda t, x: [x - t, x[0]], "per_row": True}, "mixture of numbers and arrays"),
        ({"moments": lambda t, x: x - t + RNG.normal(size=x.shape)}, "two different results"),
        ({"moments": lambda t, x: x - t + RNG.normal(), "per_row": True}, "two different results"),
        ({"moments": rebinding, "data": {"x": X}, "initial": [0, 0]}, "must not change its data"),
        ({"moments": rebinding, "data": pd.DataFrame({"x": X[:, 0]}), "initial": 0}, "must not change"),
        ({"data": X[:3]}, "more rows than independent moments"),
        ({"clusters": np.arange(60) % 3, "calibrate": False}, "more clusters than independent moments"),
        ({"moments": lambda t, x: moments(t, x).T}, r"transpose it to \(60, 3\)"),
        ({"moments": lambda t, x: (x - t).mean()}, r"shaped \(60, q\)"),
        ({"jacobian": wrong_jacobian}, r"jacobian is wrong for row \d+, moment 2, parameter 0"),
        ({"jacobian": lambda t, x: 0 * jacobian(t, x)}, "jacobian is wrong for row 0, moment 0, parameter 0"),
        ({"jacobian": lambda t, x: jacobian(t, x).T}, r"\(n, q, d\) = \(60, 3, 2\)"),
        ({"initial": [1, np.nan]}, "initial must be finite"),
        ({"names": ["a"]}, "1 names, but initial has 2"),
        ({"names": ["a", "a"]}, "'a' repeats"),
        ({"likelihood": "tilted"}, "likelihood cannot be 'tilted'"),
        ({"counts": [1, 2]}, "each of the 60 rows"),
        ({"survey_weights": -WEIGHTS}, "must not be negative"),
        ({"clusters": [None] + [1] * 59}, "missing label at row 0"),
        ({"clusters": "firm"}, "column 'firm'"),
        ({"blocks": 40}, "at least 80 rows"),
        ({"blocks": 3, "counts": COUNTS}, "cannot go with"),
        ({"known_means": {0: 100}}, "Check its units"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        bel.Model(**{"moments": moments, "data": X, "initial": [1, 1], "prior": PRIOR} | change)


def test_a_shape_that_changes_is_an_error():
    model = bel.Model(lambda t, x: x[x > t] - 1, X[:, 0], [-10], prior=PRIOR)
    with pytest.raises(ValueError, match=r"must always return shape \(60,\)"):
        model.log_likelihood([1.0])


@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (1e6, 1), (0, 1e-8), (0, 1e8)])
def test_a_right_jacobian_passes_at_kinks_and_in_any_units(centre, unit):
    x = centre + unit * np.array([-3, -1, 0, 0.5, 1, 2])

    def huber(theta, x):
        return np.clip((x - theta) / unit, -1, 1)

    def slope(theta, x):
        return -1.0 * (np.abs(x - theta) < unit) / unit

    assert bel.Model(huber, x, [centre], prior=PRIOR, jacobian=slope).has_gradient
