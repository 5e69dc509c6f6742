"""False alarms, detections and running time of the convergence checks and the heavy-tail note."""

import sys
import timeit
from pathlib import Path

import numpy as np
from scipy import stats

from bayesel import diagnostics
from bayesel.results.checks import convergence_problems
from bayesel.results.diagnostics.mixing import Mixing
from bayesel.results.diagnostics.tails import finite_moments

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from synthetic_chains import autoregressive, holding, with_margin

generator = np.random.default_rng(1)
FIRST_CHAIN = np.array([[1.0], [0], [0], [0]])


def smooth():
    return autoregressive(generator, 0.6)  # ESS 1,000


def sticky(stay=0.6):
    return holding(generator, generator.normal(size=(4, 1000)), stay)  # ESS 1,000, in the tails too


def alarms():
    for label, make, parameters, runs in [
        ("sound, AR(1)", smooth, 5, 1000),
        ("sound, sticky", sticky, 5, 1000),
        ("sound, AR(1)", smooth, 100, 50),
        ("sound, sticky", sticky, 100, 50),
        ("one chain off by 0.5 sd", lambda: smooth() + 0.5 * FIRST_CHAIN, 1, 200),
        ("one chain 1.7 times as wide", lambda: smooth() * (1 + 0.7 * FIRST_CHAIN), 1, 200),
        ("drift of 1 sd", lambda: smooth() + np.linspace(0, 1, 1000), 1, 200),
        ("ESS 200", lambda: autoregressive(generator, 0.905), 1, 200),
    ]:
        names = [str(j) for j in range(parameters)]
        found = [convergence_problems(np.dstack([make() for _ in names]), names, {}) for _ in range(runs)]
        print(f"{label:28} d = {parameters:3}: {sum(map(bool, found))} of {runs} flagged", flush=True)


def heavy_tails(runs=100):
    heavy = [stats.cauchy(), stats.halfcauchy(), stats.pareto(1)]
    for margin in [*heavy, stats.t(3), stats.t(5), stats.lognorm(1), stats.lognorm(2), stats.gamma(0.5)]:
        for label, make in [("independent", lambda: sticky(0)), ("AR(1)", smooth), ("sticky", sticky)]:
            moments = np.array([finite_moments(Mixing(with_margin(make(), margin))) for _ in range(runs)])
            name = f"{margin.dist.name}{margin.args or ''}, {label}"
            print(f"{name:28} no variance {np.mean(moments < 2):4.0%}, no mean {np.mean(moments < 1):4.0%}")


def timings():
    cube, chain = np.dstack([smooth() for _ in range(10)]), autoregressive(generator, 0.8, 1, 10_000)[0]
    normal = stats.norm()
    for label, call in {
        "checks, 4 x 1,000 x 10": lambda: convergence_problems(cube, list("abcdefghij"), {}),
        "autocorrelation, 10,000": lambda: diagnostics.autocorrelation(chain, 1),
        "ess, 10,000": lambda: diagnostics.ess(chain),
        "burn_in, 10,000": lambda: diagnostics.burn_in(chain),
        "ks_distance, 10,000": lambda: diagnostics.ks_distance(chain, normal),
    }.items():
        print(f"{label:28} {1000 * min(timeit.repeat(call, number=1, repeat=30)):.2f} ms")


if __name__ == "__main__":
    alarms()
    heavy_tails()
    timings()
