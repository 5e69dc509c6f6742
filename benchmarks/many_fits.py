"""The speed of many small fits, and of the chains of an expensive Python model, on one worker and on two.

Usage: python benchmarks/many_fits.py [replicates]. It needs two idle cores.
"""

import sys
import warnings
from functools import partial

import joblib
import numpy as np
from numba.core import event
from scipy import stats
from timing import elapsed

import bayesel as bel

TARGET_SPEEDUP = 1.7


def logistic(replicate):
    rng = np.random.default_rng(replicate)
    x = rng.standard_normal(100)
    return bel.glm("y ~ x", {"x": x, "y": x + rng.logistic(size=100) > 0}, family="binomial")


def many_fits(replicates):
    models = [partial(logistic, replicate) for replicate in range(replicates)]
    run = partial(bel.sample_many, models, seed=1, cores=1)
    bel.sample(models[0](), seed=1)
    with event.install_recorder("numba:compile") as compilations:
        one, serial = elapsed(partial(run, jobs=1))
    print(f"{replicates:,} logistic fits at n = 100: {serial!r}")
    print(f"  compilations after the first fit: {len(compilations.buffer) // 2}")
    print(f"  one worker: {one:.1f} s, {1000 * one / replicates:.1f} ms a fit")
    for state in ("starting them", "already started"):
        two, fits = elapsed(partial(run, jobs=2))
        assert all(np.array_equal(fits[key].draws, fit.draws) for key, fit in serial.items())
        print(f"  two workers, {state}: {two:.1f} s, {one / two:.2f}x (target {TARGET_SPEEDUP}x)")


def expensive_chains():
    def moments(theta, x):
        """Solve an equation of decay by small steps in pure Python."""
        level = 1.0
        for _ in range(10_000):
            level -= float(theta[0]) * level / 10_000
        return x - level

    data = np.random.default_rng(0).normal(0.5, 0.2, 100)
    run = partial(bel.sample, bel.Model(moments, data, [1.0], prior=stats.norm(0, 2)), seed=1, draws=2000)
    one, local = elapsed(run)
    with joblib.parallel_config(backend="loky", n_jobs=2):
        two, remote = elapsed(run)
    assert np.array_equal(local.draws, remote.draws)
    print(f"Chains of a Python model: {one:.1f} s here, {two:.1f} s on two workers, {one / two:.2f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bel.FitWarning)
    many_fits(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
    expensive_chains()
