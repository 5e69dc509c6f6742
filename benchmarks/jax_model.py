"""NUTS on moments written in JAX, to set beside baseline.py.

Everything in `sample` is timed, the search for the mode and warm-up included. Compilation is
reported apart, as it is for the baseline.

    taskset -c 0 python jax_model.py [N D [SEED]]
    taskset -c 0 python baseline.py N D [SEED]
"""

import json
import sys
import time

import jax
import numpy as np
from scipy import stats
from workloads import CHAINS, DRAWS, PRIOR_SD, effective_draws, logistic_data

import bayesel as bel


def moments(theta: jax.Array, data: tuple[jax.Array, jax.Array]) -> jax.Array:
    x, y = data
    return x * (y - jax.nn.sigmoid(x @ theta))[:, None]


def run(n: int = 2000, d: int = 50, seed: int = 0) -> dict[str, float]:
    began = time.perf_counter()
    model = bel.Model(moments, logistic_data(n, d, seed), np.zeros(d), prior=stats.norm(0, PRIOR_SD))
    bel.sample(bel.Density(stats.norm()), sampler=bel.NUTS(), draws=10, diagnose=False, progress=False)
    ready = time.perf_counter()
    fit = bel.sample(
        model, sampler=bel.NUTS(), draws=DRAWS, chains=CHAINS, seed=seed, diagnose=False, progress=False
    )
    seconds = time.perf_counter() - ready
    ess = effective_draws(fit.draws)
    return {
        "compile_seconds": ready - began,
        "seconds": seconds,
        "evaluations": int(fit.evaluations),
        "ess": ess,
        "ess_per_second": ess / seconds,
    }


if __name__ == "__main__":
    print(json.dumps(run(*map(int, sys.argv[1:]))))
