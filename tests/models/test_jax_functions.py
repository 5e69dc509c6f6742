"""Functions written with jax.numpy, while JAX's own setting stays at float32."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import reference

import bayesel as bel

jax = pytest.importorskip("jax")
jnp = jax.numpy

RANDOM = np.random.default_rng(0)
X = np.c_[np.ones(80), RANDOM.normal(size=80)]
Y = (RANDOM.random(80) < special.expit(X[:, 1])).astype(float)
TABLE = pd.DataFrame({"x": X[:, 1], "y": Y, "label": ["a", "b"] * 40})
THETA = np.array([0.1, 0.8])


@pytest.fixture(autouse=True)
def setting_is_left_alone():
    assert not jax.config.jax_enable_x64
    yield
    assert jnp.ones(1).dtype == np.float32


def model_of(moments, data=(X, Y), initial=(0.0, 0.0), prior=None, **options):
    return bel.Model(moments, data, initial, prior=prior or stats.norm(0, 10), calibrate=False, **options)


def in_numpy(theta, data):
    x, y = data
    return x * (y - special.expit(x @ theta))[:, None]


def in_jax(theta, data):
    x, y = data
    return x * (y - jax.nn.sigmoid(x @ theta))[:, None]


def jacobian(theta, data):
    p = jax.nn.sigmoid(data[0] @ theta)
    return -jnp.einsum("i,ij,ik->ijk", p * (1 - p), data[0], data[0])


def by_name(theta, data):
    error = data["y"] - jax.nn.sigmoid(theta[0] + theta[1] * data.x)
    return jnp.stack([error, error * data["x"]], axis=-1)


def in_part(theta, data):
    return data[0] * (data[1] - np.asarray(jax.nn.sigmoid(data[0] @ theta)))[:, None]


def branching(theta, data):
    return in_jax(theta, data) if theta[0] < 5 else -in_jax(theta, data)


def looping(theta, data):
    _, copy = jax.lax.while_loop(
        lambda s: s[0] < theta[0] ** 2 + 1, lambda s: (s[0] + 9, theta), (0, 0 * theta)
    )
    return in_jax(copy, data)


def one_row(theta, row):
    return row[0] * (row[1] - jax.nn.sigmoid(row[0] @ theta))


# Each has its data, its options, and whether it should get a reverse pass.
CASES = {
    "plain": (in_jax, (X, Y), {}, True),
    "jitted": (jax.jit(in_jax), (X, Y), {}, True),
    "closure": (lambda theta, data: in_jax(theta, (X, Y)), None, {}, True),
    "at": (lambda theta, data: in_jax(theta.at[0].add(0.0), data), (X, Y), {}, True),
    "frame": (by_name, TABLE, {}, True),
    "frame's methods": (
        lambda t, d: in_jax(t, (np.c_[X[:, 0], d.x.to_numpy()], d.y.values)),
        TABLE,
        {},
        True,
    ),
    "mask": (lambda t, d: in_jax(t, (d[0][d[1] < 2], d[1])), (X, Y), {}, True),
    "with a jacobian": (in_jax, (X, Y), {"jacobian": jacobian}, True),
    "only the jacobian": (in_numpy, (X, Y), {"jacobian": jacobian}, True),
    "row": (one_row, (X, Y), {"per_row": True}, True),
    "row of a frame": (lambda t, row: list(by_name(t, row)), TABLE, {"per_row": True}, True),
    "row that branches": (lambda t, r: one_row(t, r) if t[0] < 5 else 0, (X, Y), {"per_row": True}, False),
    "in part": (in_part, (X, Y), {}, False),
    "branch": (branching, (X, Y), {}, False),
    "loop": (looping, (X, Y), {}, False),
    "stopped gradient": (lambda t, d: in_jax((t + jax.lax.stop_gradient(t)) / 2, d), (X, Y), {}, False),
    "NaN gradient": (lambda t, d: in_jax(jnp.where(t < 9, t, jnp.sqrt(t - 9)), d), (X, Y), {}, False),
}


@pytest.mark.parametrize("case", CASES)
def test_moments_equal_numpy_in_float64(case):
    moments, data, options, has_gradient = CASES[case]
    model, expected = model_of(moments, data, **options), model_of(in_numpy)
    assert model.has_gradient == has_gradient
    assert model.log_posterior(THETA) == pytest.approx(expected.log_posterior(THETA), rel=1e-12)
    np.testing.assert_allclose(model.gradient(THETA), expected.gradient(THETA), rtol=1e-6)


@pytest.mark.parametrize("likelihood", ["etel", "adjusted"])
def test_the_gradient_passes_through_every_option(likelihood):
    options = {"likelihood": likelihood, "clusters": np.arange(80) // 2, "survey_weights": 1 + Y}
    found, expected = (model_of(moments, **options).gradient(THETA) for moments in (in_jax, in_numpy))
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_float32_data_near_a_million():
    data = jnp.asarray(1e6 + np.arange(9.0))
    model = model_of(lambda theta, x: jnp.subtract(x, theta[0]), data, [1e6])
    expected = bel.empirical_likelihood(np.arange(9.0) - 3.01).log_ratio
    assert model.log_likelihood([1e6 + 3.01]) == pytest.approx(expected, rel=1e-8)


def test_text_in_a_row_is_not_traced_away():
    table = TABLE.assign(label=["a"] * 5 + ["b"] + ["a"] * 74)
    model = model_of(lambda t, row: jnp.exp(t[0]) - (row.label == "b"), table, [-3.0], per_row=True)
    assert model.moment_matrix([0.0]).sum() == 79


def test_errors_are_the_functions_own():
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        model_of(lambda theta, data: jnp.exp(data[1]) - theta[2])
    with pytest.raises(ValueError, match="transpose it"):
        model_of(lambda theta, data: in_jax(theta, data).T)
    with pytest.raises(ValueError, match="jacobian is wrong for row"):
        model_of(in_jax, jacobian=lambda theta, data: 2 * jacobian(theta, data))
    with pytest.raises(ValueError, match="gradient is wrong for parameter 0"):
        bel.Density(lambda theta: -jnp.sum(theta**2), [1.0], gradient=lambda theta: -theta)


def test_a_prior_and_a_density():
    def laplace(theta):
        return -jnp.linalg.norm(theta - 0.3)

    density = bel.Density(laplace, [0.0, 0.0])
    assert density.has_gradient
    distance = np.linalg.norm(THETA - 0.3)
    assert density.log_density(THETA) == pytest.approx(-distance, rel=1e-14)
    np.testing.assert_allclose(density.gradient(THETA), (0.3 - THETA) / distance, rtol=1e-14)
    np.testing.assert_allclose(density.gradient([0.3, 0.3]), 0, atol=1e-6)
    model = model_of(in_numpy, prior=laplace)
    assert model.log_posterior(THETA) - model.log_likelihood(THETA) == pytest.approx(-distance, rel=1e-12)


def test_a_run_sees_a_variable_that_changed_after_tracing():
    centre = [0.0]
    density = bel.Density(lambda theta: -jnp.sum((theta - centre[0]) ** 2), [0.0])
    model = model_of(lambda theta, x: jnp.subtract(x, theta[0] + centre[0]), X[:, 1], [0.0])
    expected = model.log_likelihood([0.2])
    centre[0] = 0.2
    assert density.for_run(1, density.initial).log_density([0.2]) == 0
    assert model.for_run(1, model.initial).log_likelihood([0.0]) == pytest.approx(expected)


def standard_normal(theta):
    return -0.5 * jnp.sum(theta**2)


@pytest.mark.parametrize("moments", [in_jax, in_part])
def test_pickling(moments):
    model = model_of(moments, prior=standard_normal)
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.log_posterior(THETA), copy.fingerprint) == (model.log_posterior(THETA), model.fingerprint)
    np.testing.assert_array_equal(copy.gradient(THETA), model.gradient(THETA))


def test_another_thread_computes_in_float64():
    model = model_of(in_jax, prior=standard_normal)
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(pool.submit(model.gradient, THETA).result(), model.gradient(THETA))


def test_nuts_finds_the_reference_posterior():
    case, cars = reference("posteriors")["cases"]["cars_line"], bel.datasets.load("cars")

    def moments(theta, data):
        error = data["dist"] - theta[0] - theta[1] * data["speed"]
        return jnp.column_stack([error, error * data["speed"]])

    fit = bel.sample(model_of(moments, cars, prior=stats.norm(0, 100)), sampler=bel.NUTS(), seed=1)
    # Four standard errors of a mean of 1,000 effective draws.
    assert (np.abs(fit.draws.mean((0, 1)) - case["mean"]) < 4 * np.array(case["sd"]) / 1000**0.5).all()


def test_jax_is_imported_only_by_the_user():
    script = """
import sys
from concurrent.futures import ThreadPoolExecutor
import bayesel as bel
bel.Model(lambda theta, x: x - theta, [1.0, 2.0, 4.0], [2.0], prior=lambda theta: 0.0).gradient([2.0])
assert "jax" not in sys.modules
def density(theta):
    import jax.numpy as jnp
    return jnp.sin(theta[0])
assert bel.Density(density, [0.0]).log_density([1e-60]) == 1e-60
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_closure_runs_on_several_cores_after_jax_has_started():
    jnp.ones(3).sum().block_until_ready()
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    model = bel.Model(lambda theta, _: x - theta, None, [0, 0], prior=stats.norm())
    options = {"draws": 30, "seed": 1, "diagnose": False}
    alone, threaded = (bel.sample(model, cores=cores, **options) for cores in (1, 2))
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        spread = bel.sample_many([model, model], **options)
    np.testing.assert_array_equal(alone.draws, threaded.draws)
    np.testing.assert_allclose(spread[1].draws.mean(axis=(0, 1)), x.mean(axis=0), atol=0.005)
