"""Times profile intervals for a linear regression against statsmodels' ``conf_int_el``.

Run with ``taskset -c 0 python benchmarks/profile_intervals.py``. Both times include the fit, and are
for every coefficient. bayesel's is the best of three runs, after its kernels are compiled.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from timing import timed

import bayesel as bel


def simulated(rows: int, predictors: int) -> tuple[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, predictors))).add_prefix("x")
    return "y ~ " + " + ".join(table), table.assign(y=1 + table.sum(axis=1) + rng.standard_t(5, rows))


def ours(formula: str, table: pd.DataFrame) -> np.ndarray:
    return bel.estimate(bel.glm(formula, table)).confint()


def theirs(formula: str, table: pd.DataFrame) -> np.ndarray:
    fit = smf.ols(formula, table).fit()
    with warnings.catch_warnings(action="ignore"):
        return np.array([fit.conf_int_el(j) for j in range(len(fit.params))])


def main() -> None:
    workloads = [("dist ~ speed", bel.datasets.load("cars")), simulated(200, 2), simulated(1000, 4)]
    ours(*workloads[0])
    print("  rows  parameters  bayesel (s)  statsmodels (s)  ratio  largest gap / width")
    for formula, table in workloads:
        fast, intervals = timed(partial(ours, formula, table), runs=3)
        slow, peer = timed(partial(theirs, formula, table))
        gap = (np.abs(intervals - peer) / np.diff(intervals)).max()
        print(f"{len(table):6} {len(peer):11} {fast:12.4f} {slow:16.3f} {slow / fast:6.0f} {gap:20.1e}")


if __name__ == "__main__":
    main()
