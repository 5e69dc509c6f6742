"""A function of one row beside the vectorised one, over a whole run, with compiling reported apart.

taskset -c 0 python per_row.py
"""

import json
import time
from collections.abc import Callable

import numpy as np
from scipy import stats
from workloads import PRIOR_SD, logistic_data

import bayesel as bel


def vectorised(theta: np.ndarray, data: tuple) -> np.ndarray:
    x, y = data
    return x * (y - 1 / (1 + np.exp(-x @ theta)))[:, None]


def per_row(theta: np.ndarray, row: tuple) -> np.ndarray:
    x, y = row
    return x * (y - 1 / (1 + np.exp(-x @ theta)))


def seconds(moments: Callable, n: int, d: int) -> float:
    data, began = logistic_data(n, d), time.perf_counter()
    model = bel.Model(moments, data, np.zeros(d), prior=stats.norm(0, PRIOR_SD), per_row=moments is per_row)
    bel.sample(model, seed=0, cores=1, progress=False)
    return time.perf_counter() - began


if __name__ == "__main__":
    seconds(vectorised, 100, 2)
    for n, d in [(1_000, 5), (10_000, 10)]:
        first, again, whole = (seconds(moments, n, d) for moments in (per_row, per_row, vectorised))
        print(json.dumps({"n": n, "compiling": first - again, "per_row": again, "vectorised": whole}))
