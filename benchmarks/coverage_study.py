"""How well 95% intervals cover: the tables of docs/coverage.md.

Usage: python benchmarks/coverage_study.py [--jobs 2] [--cases mean quantile] [--sizes 20 100]

Rows go to standard output. Each failed, flagged or slow replicate goes to standard error, with its seed.
"""

import argparse
import itertools
import math
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import bayesel as bel

CLUSTER_SIZE = 5
SLOW_SECONDS = 1.0


def skewed(n, rng):
    return rng.lognormal(size=n)


def heteroskedastic(n, rng):
    x, noise = rng.standard_normal((2, n))
    return {"x": x, "y": 1 + x + np.sqrt((1 + x**2) / 2) * noise}


def clustered(n, rng):
    """Half of the variance of both the predictor and the noise is shared within a cluster."""
    group = np.arange(n) // CLUSTER_SIZE
    shared = rng.standard_normal((2, group[-1] + 1))[:, group]
    x, noise = (shared + rng.standard_normal((2, n))) / math.sqrt(2)
    return {"x": x, "y": 1 + x + noise, "group": group}


def weakly_instrumented(n, rng):
    """The concentration parameter is 4 at every n, so the first stage's F averages about 5."""
    z, confounder, noise = rng.standard_normal((3, n))
    x = 2 / math.sqrt(n) * z + confounder
    return {"z": z, "x": x, "y": 1 + x + 0.8 * confounder + 0.6 * noise}


def exponential(n, rng):
    return {"y": rng.exponential(size=n)}


class Case(NamedTuple):
    simulate: Callable[..., Any]
    build: Callable[..., Any]
    truth: dict[str, float]


CASES = {
    "mean": Case(skewed, bel.mean, {"mean": math.exp(0.5)}),
    "regression": Case(heteroskedastic, partial(bel.glm, "y ~ x"), {"x": 1}),
    "clusters": Case(clustered, partial(bel.glm, "y ~ x", clusters="group"), {"x": 1}),
    "quantile": Case(
        exponential, partial(bel.quantile_regression, "y ~ 1", quantile=0.75), {"Intercept": math.log(4)}
    ),
    "instrument": Case(weakly_instrumented, partial(bel.iv, "y ~ x", instruments="z"), {"x": 1}),
}


def study(name, n, likelihood, arguments):
    case, started = CASES[name], []

    def simulate(rng):
        started.append(time.process_time())
        return case.simulate(n, rng)

    # EL and ETEL have the same seed, and so the same data sets.
    result = bel.coverage(
        simulate,
        partial(case.build, likelihood=likelihood),
        case.truth,
        replicates=arguments.replicates,
        seed=10_000 * list(CASES).index(name) + n,
        jobs=arguments.jobs,
        draws=arguments.draws,
        cores=1,
    )
    # Times are known only when the fits ran in this process.
    seconds = np.diff([*started, time.process_time()])
    slow = {i: f"took {seconds[i]:.1f} s" for i in np.flatnonzero(seconds > SLOW_SECONDS)}
    for i, what in [*result.failures.items(), *result.problems.items(), *slow.items()]:
        print(f"{name} n={n} {likelihood} seed={result.seeds[i]}: {what}", file=sys.stderr, flush=True)
    return result.table.iloc[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--sizes", nargs="+", type=int, default=[20, 100, 1000])
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bel.FitWarning)
    print("| Case | n | Likelihood | Coverage, % | Too low, % | Too high, % | Width | Failed | Flagged |")
    print("|---|--:|---|--:|--:|--:|--:|--:|--:|")
    for name, n, likelihood in itertools.product(arguments.cases, arguments.sizes, ("el", "etel")):
        row = study(name, n, likelihood, arguments)
        print(
            f"| {name} | {n:,} | {likelihood.upper()} "
            f"| {100 * row.coverage:.1f} ({100 * row.coverage_se:.1f}) "
            f"| {100 * row.too_low:.1f} | {100 * row.too_high:.1f} | {row.width:.3f} ({row.width_se:.3f}) "
            f"| {row.failed:.0f} | {row.flagged:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
