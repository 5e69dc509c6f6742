import subprocess
import sys
import warnings

import numpy as np
import pytest

import bayesel as bel
from bayesel.likelihood.matrix import log_ratio_and_derivative

with warnings.catch_warnings(action="ignore"):
    pm = pytest.importorskip("pymc")
pytensor = pytest.importorskip("pytensor")
pt = pytensor.tensor
log_ratio = pytest.importorskip("bayesel.integrations.pytensor").log_ratio

G = np.random.default_rng(0).normal(size=(30, 2))


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"])
@pytest.mark.parametrize(
    ("g", "options"), [(G, {}), (G[:, 0], {"kind": "etel", "counts": np.arange(30) % 3})]
)
def test_value_and_derivative(g, options, mode):
    matrix = pt.tensor(shape=(None,) * g.ndim)
    value = 2 * log_ratio(matrix, **options)
    both = pytensor.function([matrix], [value, pytensor.grad(value, matrix)], mode=mode)
    for found, expected in zip(both(g), log_ratio_and_derivative(g, **options), strict=True):
        np.testing.assert_allclose(found, 2 * np.squeeze(expected), rtol=1e-12)
    for shift in (100.0, np.nan):
        rejected, derivative = both(g + shift)
        assert rejected == -np.inf
        assert not derivative.any()


def test_the_jax_back_end():
    pytest.importorskip("jax")
    # That back end switches the whole process to float64.
    script = """
import numpy as np, pytensor, pytensor.tensor as pt
from bayesel.integrations.pytensor import log_ratio
g, matrix = np.random.default_rng(0).normal(size=(30, 2)), pt.matrix()
outputs = [log_ratio(matrix), pytensor.grad(log_ratio(matrix), matrix)]
results = [pytensor.function([matrix], outputs, mode=mode)(g) for mode in ("JAX", "FAST_COMPILE")]
for found, expected in zip(*results):
    np.testing.assert_allclose(found, expected, rtol=1e-12)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_refusals():
    with pytest.raises(TypeError, match="must be float64, not float32"):
        log_ratio(pt.fmatrix())
    with pytest.raises(ValueError, match="each of the 30 rows"):
        log_ratio(G, counts=[1, 2])
    matrix = pt.matrix()
    with pytest.raises(TypeError, match="first derivatives only"):
        pytensor.grad(pytensor.grad(log_ratio(matrix), matrix).sum(), matrix)


def test_pymc_reproduces_the_reference(assert_reproduces):
    precip = bel.datasets.load("precip")["precip"].to_numpy()
    with pm.Model():
        mean = pm.Normal("mean", 0, 100, initval=35)
        pm.Potential("likelihood", log_ratio(precip - mean))
        trace = pm.sample(1000, tune=300, chains=2, cores=1, random_seed=1, progressbar=False)
    assert_reproduces("precip_mean", trace.posterior["mean"].values[..., None])
