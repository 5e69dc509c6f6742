"""Two absorbed factors, against pyfixest's clustered estimate: seconds of processor time, on one core.

    taskset -c 0 python benchmarks/absorbed_effects.py [rows] [part of a case's name]

There is a firm for every ten rows, and 20 years. The panel is unbalanced, and its rows are in no order.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import pyfixest
from timing import timed

import bayesel as bel

CLUSTERS = {"1,000 clusters": "county", "a cluster for each firm": "firm", "no clusters": None}


def panel(rows):
    rng = np.random.default_rng(0)
    firm, year = rng.integers(0, rows // 10, rows), rng.integers(0, 20, rows)
    effects = rng.normal(size=rows // 10)[firm] + rng.normal(size=20)[year]
    x1, x2, noise = rng.normal(size=(3, rows)) + np.outer([0.5, 0, 0], effects)
    index = 0.3 * x1 - 0.2 * x2 + 0.5 * effects
    columns = {"gaussian": index + noise, "poisson": rng.poisson(np.exp(index)), "x1": x1, "x2": x2}
    return pd.DataFrame(columns | {"firm": firm, "year": year, "county": firm % 1000})


def measured(table, family, clusters):
    """Return the times of the peer, of building the model, of `estimate`, and of the default `sample`."""
    formula = f"{family} ~ x1 + x2 | firm + year"
    fitter = pyfixest.feols if family == "gaussian" else pyfixest.fepois
    peer_time, peer = timed(lambda: fitter(formula, table, vcov={"CRV1": clusters or "firm"}))
    build_time, model = timed(lambda: bel.glm(formula, table, family, clusters=clusters))
    np.testing.assert_allclose(model.initial, peer.coef(), rtol=1e-4)
    estimate_time = timed(lambda: bel.estimate(model).standard_errors)[0]
    sample_time = timed(lambda: bel.sample(model, seed=1, cores=1, progress=False))[0]
    return peer_time, build_time, estimate_time, sample_time


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    small, table = panel(5000), panel(int(float(sys.argv[1])) if sys.argv[1:] else 10**6)
    print("| Case | pyfixest | Build | `estimate` | `sample` | Build and `sample`, over pyfixest |")
    print("|---|--:|--:|--:|--:|--:|")
    for label, clusters in CLUSTERS.items():
        for family in ("gaussian", "poisson"):
            if sys.argv[2:] and sys.argv[2] not in f"{family}, {label}":
                continue
            measured(small, family, clusters)  # loads compiled code
            times = measured(table, family, clusters)
            cells = [f"{family}, {label}", *(f"{each:.2f}" for each in times)]
            print(f"| {' | '.join(cells)} | {(times[1] + times[3]) / times[0]:.1f} |", flush=True)
