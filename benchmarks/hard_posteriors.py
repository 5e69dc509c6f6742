"""The default sampler on the targets of tests/cases.py and tests/hidden_mass.py, or against NUTS.

python benchmarks/hard_posteriors.py [--seeds 20] [--cases NAME ...] [--nuts]
python benchmarks/hard_posteriors.py --high-dimensions
"""

import argparse
import sys
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from timing import timed

import bayesel as bel
from bayesel.calibration.calibrate import calibrated
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import initialise
from bayesel.parallel.workers import Workers
from bayesel.sampling.proposal.mass import prior_like
from bayesel.sampling.proposal.tempering import temper

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import cases
import hidden_mass
from cases import errors, least_ess

CASES = cases.CASES | hidden_mass.CASES
case = cache(lambda name: CASES[name]())


def scores(name, seed, sampler):
    """Return one run's least ESS, largest error, evidence error, whether it had a problem, and time."""
    target, truth = case(name)
    seconds, fit = timed(lambda: bel.sample(target, sampler=sampler, seed=seed, cores=1))
    known = truth.log_evidence
    miss = 0.0 if known is None else abs(bel.evidence(fit, cores=1).log_value - known)
    error = max(map(abs, errors(fit.draws, truth).values()))
    return least_ess(fit.draws), error, miss, bool(fit.problems), seconds


def accuracy(names, seeds, sampler):
    print(f"{'case':22}{'least ESS':>10}{'error/SE':>10}{'evidence':>10}{'problems':>10}{'seconds':>10}")
    runs = []
    for name in names:
        runs += [scores(name, seed, sampler) for seed in range(seeds)]
        show(name, runs[-seeds:])
    show(f"all {len(runs)} runs", runs)


def show(label, runs):
    ess, error, miss, problems, seconds = np.transpose(runs)
    worst = f"{ess.min():10.0f}{error.max():10.1f}{miss.max():10.3f}"
    print(f"{label:22}{worst}{problems.sum():10.0f}{np.median(seconds):10.2f}", flush=True)


def tempering_alone(names, seeds):
    """Set tempering from the prior, with no search, beside the whole method: how often is the mass right?"""
    print(f"{'case':22}{'right':>7}{'evaluations':>13}{'default: right':>16}{'evaluations':>13}")
    for name in names:
        target, truth = case(name)
        alone, whole = [], []
        for seed in range(seeds):
            with Workers(calibrated(target)) as workers, np.errstate(all="ignore"):
                explorer = Explorer(workers, np.random.default_rng(seed))
                found = temper(explorer, prior_like(explorer, initialise(explorer)), 512)
            alone.append(
                (bool(found) and abs(found.log_mass - truth.log_evidence) < 0.2, explorer.evaluations)
            )
            fit = bel.sample(target, seed=seed, cores=1)
            whole.append(
                (abs(bel.evidence(fit, cores=1).log_value - truth.log_evidence) < 0.2, fit.evaluations)
            )
        (right, cost), (ours, our_cost) = np.mean(alone, axis=0), np.mean(whole, axis=0)
        print(f"{name:22}{right:7.0%}{cost:13,.0f}{ours:16.0%}{our_cost:13,.0f}", flush=True)


def regression(dimension, built_in):
    rng, prior = np.random.default_rng(0), stats.norm(0, 10)
    x = np.column_stack([np.ones(20 * dimension), rng.normal(size=(20 * dimension, dimension - 1))])
    y = x.mean(axis=1) + rng.normal(size=len(x))
    if built_in:
        table = pd.DataFrame(x[:, 1:]).add_prefix("x")
        return bel.glm("y ~ " + " + ".join(table.columns), table.assign(y=y), prior=prior)

    def moments(theta, data):
        return data[0] * (data[1] - data[0] @ theta)[:, None]

    return bel.Model(moments, (x, y), np.zeros(dimension), prior=prior)


def hierarchy(has_scale):
    """The parameters are the groups' means, their own mean and, if it is unknown, their log scale."""
    groups = 49 - has_scale
    y = np.random.default_rng(1).normal(0, np.sqrt(2), groups)

    def moments(theta, y):
        return np.column_stack([y - theta[:groups], (y - theta[:groups]) ** 2 - 1])

    def prior(theta):
        log_scale = theta[-1] if has_scale else 0.0
        squares = np.sum((theta[:groups] - theta[groups]) ** 2) * np.exp(-2 * log_scale)
        return -0.5 * (squares + log_scale**2 + theta[groups] ** 2 / 100) - groups * log_scale

    return bel.Model(moments, y, np.zeros(50), prior=prior)


def high_dimensions():
    models = {f"glm, d = {d}": regression(d, True) for d in (10, 20, 30, 50, 100)}
    models |= {f"Model, d = {d}": regression(d, False) for d in (10, 20, 30, 50)}
    models |= {"hierarchy": hierarchy(False), "hierarchy with scale": hierarchy(True)}
    print(
        f"{'model':22}"
        + "".join(f"{name + ' s':>10}{'ESS':>7}{'problems':>10}" for name in ("default", "NUTS"))
    )
    for name, model in models.items():
        row = f"{name:22}"
        for sampler in (None, bel.NUTS()):
            bel.sample(
                model, sampler=sampler, draws=4, warmup=4, chains=1, seed=0, diagnose=False
            )  # compiles
            seconds, fit = timed(partial(bel.sample, model, sampler=sampler, seed=0, cores=1))
            row += f"{seconds:10.1f}{least_ess(fit.draws):7.0f}{len(fit.problems):10}"
        print(row, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="NAME")
    parser.add_argument("--nuts", action="store_true", help="use NUTS instead of the default sampler")
    parser.add_argument("--high-dimensions", action="store_true", help="compare CPU times with NUTS")
    parser.add_argument("--tempering", action="store_true", help="compare with tempering alone")
    options = parser.parse_args()
    warnings.simplefilter("ignore", bel.FitWarning)
    if options.high_dimensions:
        high_dimensions()
    elif options.tempering:
        tempering_alone(options.cases, options.seeds)
    else:
        accuracy(options.cases, options.seeds, bel.NUTS() if options.nuts else None)
