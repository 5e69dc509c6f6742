import subprocess
import sys

import numpy as np
import pytest

SCRIPT = """
import atexit, sys
from bayesel.cli.app import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""
SLOW_TO_IMPORT = {
    *("scipy.stats", "scipy.optimize", "scipy.signal", "scipy.interpolate", "scipy.integrate"),
    *("arviz", "arviz_stats", "xarray", "matplotlib", "jinja2", "joblib", "jax", "clevercsv"),
}
COMPILER = "numba.np.linalg"  # Numba imports it before it compiles anything.


def modules_of(*arguments):
    ended = subprocess.run(
        [sys.executable, "-c", SCRIPT, *arguments], capture_output=True, text=True, check=True
    )
    return set(ended.stderr.split())


@pytest.mark.parametrize("options", [(), ("--prior", "normal(0, 10)")])
def test_a_plain_fit_imports_only_what_it_needs(options, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    file = tmp_path / "data.csv"
    np.savetxt(file, np.c_[x + rng.logistic(size=500) > 0, x], delimiter=",", header="y,x", comments="")
    arguments = ("fit", str(file), "y ~ x", "--family", "binomial", "--seed", "0", *options)
    modules = modules_of(*arguments)
    if COMPILER in modules:  # The cache of kernels was not yet full.
        modules = modules_of(*arguments)
    assert "numba" in modules
    assert not modules & {*SLOW_TO_IMPORT, COMPILER}


def test_help_imports_no_numerical_library():
    assert not modules_of("--help") & {"numpy", "numba", "pandas", "scipy"}
