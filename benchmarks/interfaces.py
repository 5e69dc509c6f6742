"""The logistic workload through each interface, and the helpers that the timing scripts share."""

import time

import numpy as np
import pandas as pd
from scipy import stats
from workloads import PRIOR_SD

import bayesel as bel

PRIOR = stats.norm(0, PRIOR_SD)


def vectorised(theta, data):
    x, y = data
    return x * (y - 1 / (1 + np.exp(-x @ theta)))[:, None]


def per_row(theta, row):
    x, y = row
    return x * (y - 1 / (1 + np.exp(-x @ theta)))


def with_jax(theta, data):
    import jax

    x, y = data
    return x * (y - jax.nn.sigmoid(x @ theta))[:, None]


def formula_and_table(x, y):
    names = [f"x{j}" for j in range(1, x.shape[1])]
    return "y ~ " + " + ".join(names), pd.DataFrame(x[:, 1:], columns=names).assign(y=y)


def builder(interface, x, y, **options):
    """Return a function that builds the model, from data in the form that a user would have."""
    if interface == "glm":
        formula, table = formula_and_table(x, y)
        return lambda: bel.glm(formula, table, family="binomial", prior=PRIOR, **options)
    moments = {"NumPy": vectorised, "per row": per_row, "JAX": with_jax}[interface]
    start = np.zeros(x.shape[1])
    return lambda: bel.Model(moments, (x, y), start, prior=PRIOR, per_row=moments is per_row, **options)


def timed(function):
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def typical_seconds(function, budget=0.3):
    """Return the median time of as many calls as fit in the budget, after one that is not timed."""
    function()
    times = [timed(function)[0]]
    while sum(times) < budget:
        times.append(timed(function)[0])
    return float(np.median(times))


def in_units(seconds):
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def header(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
