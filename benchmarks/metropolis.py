"""Metropolis steps a second on one core, against BlackJAX and emcee, and the time of the Cauchy study.

Usage: python benchmarks/metropolis.py

Each figure is the least processor time of five runs, after one that compiles. Every sampler works in
double precision and keeps all its draws.
Ours is timed from the call of `sample`, with its search for the mode.
"""

import math
import os
import warnings

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import blackjax
import emcee
import jax
import jax.numpy as jnp
import numba
import numpy as np
from scipy import stats
from timing import timed

import bayesel as bel

jax.config.update("jax_enable_x64", True)
COMPILED_STEPS, PYTHON_STEPS, EMCEE_STEPS, WALKERS = 1_000_000, 100_000, 32_000, 32


def cauchy(x):
    return -math.log1p(x[0] * x[0])


def normal(x):
    return -0.5 * (x * x).sum()


def best_seconds(run, repeats=5):
    run()
    return timed(run, runs=repeats)[0]


def our_rate(target, sampler, steps):
    options = {"draws": steps, "warmup": 0, "chains": 1, "cores": 1, "seed": 1, "diagnose": False}
    return steps / best_seconds(lambda: bel.sample(target, sampler=sampler, **options))


def blackjax_rate(log_density, dimension, scale):
    walk = blackjax.normal_random_walk(log_density, jnp.full(dimension, scale))

    def step(state, key):
        state, _ = walk.step(key, state)
        return state, state.position

    @jax.jit
    def chain(key):
        return jax.lax.scan(step, walk.init(jnp.zeros(dimension)), jax.random.split(key, COMPILED_STEPS))[1]

    return COMPILED_STEPS / best_seconds(lambda: chain(jax.random.key(1)).block_until_ready())


def emcee_rate(log_density, dimension):
    start = np.random.default_rng(1).standard_normal((WALKERS, dimension))
    return EMCEE_STEPS / best_seconds(
        lambda: emcee.EnsembleSampler(WALKERS, dimension, log_density).run_mcmc(start, EMCEE_STEPS // WALKERS)
    )


def bare_rate(log_density, dimension):
    """Return how fast a Python loop can call the density, which no sampler can beat by much."""
    points = list(np.zeros((PYTHON_STEPS, dimension)))
    return PYTHON_STEPS / best_seconds(lambda: list(map(log_density, points)))


def compare(name, distribution, function, jax_function, dimension):
    start, scale = np.zeros(dimension), 2.4 / math.sqrt(dimension)
    walk, jumps = bel.RandomWalk(scale), bel.Independence(stats.norm(0, 2))
    peer = blackjax_rate(jax_function, dimension, scale)
    print(f"\n{name}\n  {'BlackJAX random walk':32} {peer:12,.0f}")
    for label, target, sampler in [
        ("random walk, SciPy density", bel.Density(distribution), walk),
        ("random walk, Numba density", bel.Density(numba.njit(function), start), walk),
        ("independence, SciPy density", bel.Density(distribution), jumps),
    ]:
        rate = our_rate(target, sampler, COMPILED_STEPS)
        print(f"  {label:32} {rate:12,.0f} {rate / peer:6.1f}x")
    peer = emcee_rate(function, dimension)
    print(f"  {f'emcee, {WALKERS} walkers':32} {peer:12,.0f}")
    for label, rate in [
        ("Python density, long run", our_rate(bel.Density(function, start), walk, COMPILED_STEPS)),
        ("Python density, not compiled", our_rate(bel.Density(function, start), walk, PYTHON_STEPS)),
        ("the Python density alone", bare_rate(function, dimension)),
    ]:
        print(f"  {label:32} {rate:12,.0f} {rate / peer:6.1f}x", flush=True)


def published_study():
    cauchy, short = stats.cauchy(), {"scales": [0.5, 10], "lengths": [200, 400, 600, 800]}
    bel.proposal_study(cauchy, scales=[2, 4, 6, 8], burn_in=1000, seed=1)
    bel.proposal_study(cauchy, **short, burn_in=0.01, seed=1)
    bel.proposal_study(cauchy, **short, burn_in=0.1, seed=1)
    bel.proposal_study(cauchy, scales=[2], burn_in=100, seed=1)
    bel.proposal_study(cauchy, scales=[1], proposal=stats.t(20), burn_in=100, seed=1)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bel.FitWarning)
    compare("Cauchy", stats.cauchy(), cauchy, lambda x: -jnp.log1p(x[0] * x[0]), 1)
    compare("Normal in 10 dimensions", stats.norm(np.zeros(10)), normal, normal, 10)
    print(f"\nThe published study, with 100 replicates: {best_seconds(published_study, repeats=1):.1f} s")
