"""The logistic workload through each interface."""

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
