"""A function of one row gives the same posterior whether or not it is compiled."""

import math
import pickle
import tracemalloc
from collections import namedtuple

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats
from scipy.special import expit

import bayesel as bel

LONG_RUN = 10**6
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=60)
Y = (RANDOM.random(60) < expit(X)).astype(float)
DESIGN = np.c_[np.ones(60), X]
COLUMNS = {"x": X, "y": Y, "my group": np.arange(60) % 2, "label": np.array(["a", "b"] * 30, dtype=object)}
THETA = np.array([0.1, 0.8])
Pair = namedtuple("Pair", "x y")
SHIFT = 0.0


def model_of(function, data, initial=(0.0, 0.5), **options):
    return bel.Model(function, data, initial, prior=stats.norm(0, 10), per_row=True, **options)


def compiled(model):
    faster = model.for_run(LONG_RUN, model.initial)
    assert not faster.calls_python
    return faster


def residual(theta, x, y):
    return y - special.expit(theta[0] + theta[1] * x)


def from_tuple(theta, row):
    x, y = row
    return x * (y - 1 / (1 + np.exp(-x @ theta)))


def jacobian(theta, row):
    x, _ = row
    p = expit(np.dot(x, theta))
    return -p * (1 - p) * np.outer(x, x)


def from_array(theta, row):
    error = residual(theta, row[0], row[1])
    return np.array([error, error * row[0]])


def by_name(theta, row):
    error = residual(theta, row["x"], row["y"])
    return [error, error * row["x"]]


def by_attribute(theta, row):
    error = residual(theta, row.x, row.y)
    return error, error * row.x


def shifted(theta, row):
    return row - theta[0] - (SHIFT if theta[0] > 0.2 else 0.0)


FORMS = {
    "tuple": (from_tuple, (DESIGN, Y)),
    "array": (from_array, np.c_[X, Y]),
    "dict": (by_name, COLUMNS),
    "pandas": (by_name, pd.DataFrame(COLUMNS)),
    "polars": (by_name, pl.DataFrame({"x": X, "y": Y})),
    "records": (by_name, np.rec.fromarrays([X, Y], names="x,y")),
    "attributes": (by_attribute, pd.DataFrame(COLUMNS)),
    "named tuple": (by_attribute, Pair(X, Y)),
    "already compiled": (numba.njit(from_tuple), (DESIGN, Y)),
}


@pytest.fixture(scope="module")
def vectorised():
    def moments(theta, data):
        return DESIGN * residual(theta, *data)[:, None]

    return bel.Model(moments, (X, Y), [0, 0.5], prior=stats.norm(0, 10))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_equals_the_vectorised_model(form, vectorised, capfd):
    plain = model_of(*FORMS[form])
    capfd.readouterr()
    faster = compiled(plain)
    assert capfd.readouterr().err == ""
    assert faster.fingerprint == plain.fingerprint
    for model in (plain, faster):
        assert model.log_posterior(THETA) == pytest.approx(vectorised.log_posterior(THETA), rel=1e-12)
        np.testing.assert_allclose(model.gradient(THETA), vectorised.gradient(THETA), rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "data"),
    [
        (lambda theta, row: row - theta[0], X),
        (lambda theta, row: (row[0] - theta[0]) * row[1], (X, 2.0)),
        (lambda theta, row: [row - theta, (row - theta) ** 2 - 1], X),
        (lambda theta, row: (row["x"] - theta[0], 2 * row["my group"] - 1), pd.DataFrame(COLUMNS)),
        (lambda theta, row: np.concatenate([row[:1] - theta, row[1:] - 0.5]), np.c_[X, Y]),
    ],
)
def test_kinds_of_result(function, data):
    plain = model_of(function, data, [0.0])
    np.testing.assert_allclose(compiled(plain).moment_matrix([0.1]), plain.moment_matrix([0.1]), rtol=1e-13)


@pytest.mark.parametrize("options", [{}, {"likelihood": "etel", "clusters": np.arange(60) // 2}])
def test_the_jacobian_is_compiled_too(options):
    plain = model_of(from_tuple, (DESIGN, Y), jacobian=jacobian, **options)
    faster = compiled(plain)
    assert faster.has_gradient
    np.testing.assert_allclose(faster.gradient(THETA), plain.gradient(THETA), rtol=1e-11)


def test_a_result_is_not_changed_by_later_writes():
    def moments(theta, row):
        errors = row - theta
        result = errors * 2.0
        if theta[0] > 0.1:
            errors[0] = 0.0
        return result

    model = compiled(model_of(moments, np.c_[X, Y]))
    np.testing.assert_array_equal(model.moment_matrix([0.2, 0.5]), 2 * (np.c_[X, Y] - [0.2, 0.5]))


def test_a_short_run_compiles_only_what_is_compiled_already():
    assert model_of(from_tuple, (DESIGN, Y)).for_run(100, THETA).calls_python
    jitted = numba.njit(lambda theta, row: row["x"] - theta[0])
    assert not model_of(jitted, pd.DataFrame(COLUMNS), [0.0]).for_run(100, np.zeros(1)).calls_python


@pytest.mark.parametrize(
    "function",
    [
        lambda theta, row: stats.norm.cdf(row["x"] - theta[0]) - 0.5,
        lambda theta, row: row["x"] - theta[0] * (row["label"] == "a"),
        # Numba adds booleans as integers, and NumPy does not.
        lambda theta, row: ((row["x"] > 0) + (row["y"] > 0)) - theta[0],
    ],
)
def test_what_numba_refuses_or_changes_stays_in_python(function):
    model = model_of(function, COLUMNS, [0.1])
    assert model.for_run(LONG_RUN, model.initial) is model


def test_a_global_that_matters_only_far_from_the_start_is_not_stale(monkeypatch):
    plain = model_of(shifted, X, [0.0])
    before = compiled(plain).log_likelihood([0.3])
    monkeypatch.setitem(globals(), "SHIFT", 0.1)
    assert compiled(plain).log_likelihood([0.3]) == plain.log_likelihood([0.3]) != before


def test_an_array_changed_in_place_is_not_stale():
    shift = np.zeros(1)
    plain = model_of(lambda theta, row: row - theta[0] - shift[0], X, [0.0])
    before = compiled(plain).log_likelihood([0.1])
    shift[0] = 0.1
    assert compiled(plain).log_likelihood([0.1]) == plain.log_likelihood([0.1]) != before


def test_failures_reach_the_user_as_python_would_raise_them():
    def moments(theta, row):
        if theta[0] > 3:
            raise KeyError("too far")
        if theta[0] > 2:
            return row[5]
        return row[0] - math.log(1 + theta[0]) + 0 * np.sqrt(1 - theta[0])

    model = compiled(model_of(moments, np.c_[X, Y], [0.0])).textbook()
    for theta, kind, text in [
        (4.0, KeyError, "too far"),
        (2.5, IndexError, "5"),
        (-2.0, ValueError, "domain|positive"),
    ]:
        with pytest.raises(kind, match=text) as caught:
            model.log_posterior([theta])
        assert caught.value.__notes__ == [f"Raised at theta = [{theta}]"]
    assert model.log_posterior([1.5]) == -math.inf
    assert math.isfinite(model.log_posterior([0.1]))


def test_a_result_that_changes_length_is_refused():
    model = compiled(model_of(lambda theta, row: (row - theta[0])[: 1 + (theta[0] > 1)], np.c_[X, Y], [0.0]))
    with pytest.raises(ValueError, match=r"must always return shape \(60, 1\)"):
        model.log_posterior([2.0])


def test_a_compiled_model_pickles():
    model = compiled(model_of(from_tuple, (DESIGN, Y)))
    copy = pickle.loads(pickle.dumps(model))
    assert not copy.calls_python
    assert copy.log_posterior(THETA) == model.log_posterior(THETA)


def test_draws_do_not_depend_on_the_cores(vectorised):
    model = model_of(from_tuple, (DESIGN, Y))
    one, two = (bel.sample(model, draws=5000, seed=1, cores=cores).draws for cores in (1, 2))
    np.testing.assert_array_equal(one, two)
    other = bel.sample(vectorised, draws=5000, seed=2).draws
    # Each run has over 5,000 effective draws.
    assert (np.abs(one.mean((0, 1)) - other.mean((0, 1))) < 4 * other.std((0, 1)) / 50).all()


def test_a_row_of_a_frame_acts_as_a_series():
    def moments(theta, row):
        assert row.name in table.index
        assert len(row) == 2
        return np.r_[(row - theta)["x"], row.iloc[1] - theta[1]] + 0 * (row[["y", "x"]] @ theta)

    table = pd.DataFrame({"x": X, "y": Y}, index=np.arange(60) + 7)
    np.testing.assert_array_equal(model_of(moments, table).moment_matrix(THETA), np.c_[X, Y] - THETA)


def test_rows_of_a_frame_are_not_stored():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50_000, 2)), columns=["x", "y"])
    model_of(lambda theta, row: [row.x - theta[0]], table[:10], [0.0])
    tracemalloc.start()
    model_of(lambda theta, row: [row.x - theta[0]], table, [0.0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * table.memory_usage().sum()


def test_a_row_with_another_shape_is_named():
    with pytest.raises(ValueError, match=r"\(1,\) for row 0 and \(2,\) for row 4096"):
        model_of(lambda theta, row: [row - theta[0]] * (1 + (row > 4095)), np.arange(5000.0), [0.0])


def catching(theta, row):
    try:
        ratio = float(row[0]) / float(row[1])
    except Exception:
        ratio = 0.0
    return min(ratio, 100.0) - theta[0]


def overflowing(theta, row):
    return math.log1p(abs(int(row[2]) ** 4)) - theta[0]


def adding_truth_values(theta, row):
    return np.sum((row[1:2] == 0) + (row[2:3] > 100)) + row[0] - theta[0]


@pytest.mark.parametrize("function", [catching, overflowing, adding_truth_values])
def test_three_odd_rows_in_five_thousand_get_pythons_answer(function):
    data = np.random.default_rng(0).uniform(1, 2, (5000, 3))
    data[[1, 2, 4997], 1:] = 0.0, 1e6
    model = model_of(function, data, [1.0])
    faster = model.for_run(LONG_RUN, model.initial)
    np.testing.assert_allclose(faster.moment_matrix([1.1]), model.moment_matrix([1.1]), atol=1e-12)


@pytest.mark.parametrize(
    "term",
    [lambda k: k**20 / 1e20, lambda k: 2**-k, lambda k: (1 << 7 * k) / 1e21, lambda k: k * 10**18 / 1e19],
)
def test_whole_numbers_are_exact_far_from_the_start_too(term):
    plain = model_of(lambda theta, row: row - term(int(theta[0])), X, [0.1])
    np.testing.assert_allclose(compiled(plain).moment_matrix([10.0]), plain.moment_matrix([10.0]))
    density = bel.Density(lambda x: -1.0 * term(int(x[0])), [0.1])
    assert compiled(density).log_density([10.0]) == pytest.approx(-term(10))


def test_a_function_that_differs_only_in_the_posterior_goes_back_to_python():
    def log_density(x):
        return -0.5 * (x[0] - 10 - np.sum((x > 5) + (x > 6))) ** 2

    density = bel.Density(log_density, [0.0])
    compiled(density)
    fit = bel.sample(density, sampler=bel.RandomWalk(), draws=50_000, seed=1, diagnose=False)
    assert fit.draws.mean() == pytest.approx(11, abs=0.05)


def test_compiling_teaches_numba_nothing():
    compiled(model_of(from_array, np.c_[X, Y]))
    with pytest.raises(numba.TypingError):
        numba.njit(lambda x: expit(x))(0.0)


def test_scipys_link_functions_compile():
    plain = model_of(lambda theta, row: special.logit(special.ndtr(row - theta[0])), X, [0.0])
    np.testing.assert_allclose(compiled(plain).moment_matrix([0.1]), plain.moment_matrix([0.1]))
