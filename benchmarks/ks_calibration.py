"""How often `ks_test` rejects, at the 5% level, over 400 chains of each kind.

Correct chains should be rejected at most 10% of the time, and t(20) chains on a Cauchy at least 75%.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import stats

from bayesel.diagnostics import ks_test

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from synthetic_chains import autoregressive, independence, normal_random_walk

SEEDS = 400
CAUCHY, NORMAL = stats.cauchy(), stats.norm()


def cases(generator):
    def on_cauchy(proposal, draws=10_000):
        return independence(generator, CAUCHY, proposal, SEEDS, draws)[:, 100:]

    yield "correct: independent draws", NORMAL, autoregressive(generator, 0, SEEDS, 10_000)
    yield "correct: Cauchy(0, 2) proposal", CAUCHY, on_cauchy(stats.cauchy(0, 2))
    yield "correct: Cauchy(0, 20) proposal", CAUCHY, on_cauchy(stats.cauchy(0, 20))
    yield "correct: random walk, scale 2.4", NORMAL, normal_random_walk(generator, 2.4, SEEDS, 10_000)
    yield "correct: random walk, scale 0.3", NORMAL, normal_random_walk(generator, 0.3, SEEDS, 10_000)
    yield "correct: AR(1) 0.99", NORMAL, autoregressive(generator, 0.99, SEEDS, 10_000)
    yield "correct: AR(1) 0.9, 500 draws", NORMAL, autoregressive(generator, 0.9, SEEDS, 500)
    yield "wrong: t(20) proposal", CAUCHY, on_cauchy(stats.t(20))
    yield "wrong: N(0, 2^2) proposal", CAUCHY, on_cauchy(stats.norm(0, 2))


if __name__ == "__main__":
    for label, target, chains in cases(np.random.default_rng(1)):
        rejected = [ks_test(chain, target, seed=seed).p_value <= 0.05 for seed, chain in enumerate(chains)]
        print(f"{label:34} {np.mean(rejected):6.1%}", flush=True)
