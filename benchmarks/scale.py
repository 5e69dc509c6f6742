"""How time and memory grow with the job: ``python benchmarks/scale.py [WORD ...]``.

Each case runs at a size and at ten times it, in a process of its own, after a small run that loads the
libraries and kernels. Memory is the peak above that, and includes the caller's own data. Fits have
4 chains of 100 draws, on all cores, and regressions have 10 coefficients. Needs Linux.
"""

import json
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import bayesel as bel

SHORT = {"draws": 100, "seed": 1}
PRIOR = stats.norm(0, 10)


def regression(rows, columns=10):
    """Return the rows of a linear model: the response, a constant, and the other regressors."""
    table = np.random.default_rng(1).standard_normal((rows, columns + 1))
    table[:, 0] += table[:, 2]
    table[:, 1] = 1
    return table


def least_squares(theta, table):
    return table[:, 1:] * (table[:, 0] - table[:, 1:] @ theta)[:, None]


def numpy_model(rows, **options):
    table = regression(rows)
    return table, bel.Model(least_squares, table, np.eye(10)[1], prior=PRIOR, **options)


def logistic_model(rows):
    generator = np.random.default_rng(1)
    frame = pd.DataFrame({f"x{k}": generator.standard_normal(rows) for k in range(9)}, copy=False)
    formula = "y ~ " + " + ".join(frame)
    frame["y"] = 1.0 * (generator.logistic(size=rows) < frame["x0"])
    return frame, bel.glm(formula, frame, family="binomial")


def fitted(data, model, **settings):
    fit = bel.sample(model.textbook(), **SHORT | settings)
    fit.summary()
    return 8 * data.size + fit.draws.nbytes


def evaluated(data, model):
    assert np.isfinite(model.log_posterior(model.initial))
    return 8 * data.size


def solved(rows, columns):
    moments = np.random.default_rng(1).standard_normal((rows, columns))
    assert np.isfinite(bel.empirical_likelihood(moments).log_ratio)
    return moments.nbytes


def many_moments(columns):
    table = np.random.default_rng(1).standard_normal((20_000, columns))
    return fitted(table, bel.Model(lambda theta, table: table - theta, table, [0], prior=PRIOR))


def metropolis(draws):
    fit = bel.sample(bel.Density(stats.norm()), sampler=bel.RandomWalk(), draws=draws // 4, seed=1)
    fit.summary()
    return fit.draws.nbytes


def clustered(clusters):
    return fitted(*numpy_model(10 * clusters, clusters=np.arange(10 * clusters) % clusters))


def in_blocks(length):
    return evaluated(*numpy_model(1000 * min(length, 1000), blocks=length))


class Case(NamedTuple):
    """``job(size)`` does the work, and returns the bytes of its data and draws."""

    job: Callable[[int], int]
    size: int
    first_run: int = 1000


CASES = {
    "`glm` fit, rows": Case(lambda rows: fitted(*logistic_model(rows)), 100_000),
    "NumPy `Model` fit, rows": Case(lambda rows: fitted(*numpy_model(rows)), 100_000),
    "`empirical_likelihood`, rows": Case(lambda rows: solved(rows, 10), 1_000_000),
    "NumPy `Model` built and evaluated, rows": Case(lambda rows: evaluated(*numpy_model(rows)), 1_000_000),
    "`glm` built and evaluated, rows": Case(lambda rows: evaluated(*logistic_model(rows)), 1_000_000),
    "Fit of 20,000 rows, moments": Case(many_moments, 20, first_run=2),
    "Metropolis with checks and `summary`, draws": Case(metropolis, 1_000_000),
    "Fit of 10 rows a cluster, clusters": Case(clustered, 1000, first_run=100),
    "1,000,000 rows built and evaluated, block length": Case(in_blocks, 1000, first_run=4),
}


def memory(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure(case, size):
    """Return the CPU seconds, the peak bytes, and the bytes of data and draws."""
    warnings.simplefilter("ignore", bel.FitWarning)
    case.job(case.first_run)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, began = memory("VmRSS"), time.process_time()
    own = case.job(size)
    return time.process_time() - began, memory("VmHWM") - before, own


def in_new_process(name, size):
    command = [sys.executable, __file__, "--one", name, str(size)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main(words):
    print("| Job | Size | CPU seconds | Peak MB | Peak / (data + draws) |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        if all(word in name for word in words):
            sizes = (case.size, 10 * case.size)
            runs = [(size, *in_new_process(name, size)) for size in sizes]
            cells = [
                (f"{size:,}", f"{seconds:.3g}", f"{peak / 1e6:,.0f}", f"{peak / own:.1f}")
                for size, seconds, peak, own in runs
            ]
            print("|", " | ".join([name, *map(" → ".join, zip(*cells, strict=True))]), "|", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(CASES[sys.argv[2]], int(sys.argv[3]))))
    else:
        main(sys.argv[1:])
