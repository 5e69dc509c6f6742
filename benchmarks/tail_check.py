"""How often `sample` reports light tails, over 100 seeds of 4 chains of 10,000 draws.

Light proposals should be flagged in at least 95 runs, and sound ones in at most 5.
"""

import warnings

from scipy import stats

import bayesel as bel

SEEDS = 100
CASES = [
    ("light: N(0, 2^2) on Cauchy", stats.cauchy(), stats.norm(0, 2)),
    ("light: N(0, 10^2) on Cauchy", stats.cauchy(), stats.norm(0, 10)),
    ("light: t(20) on Cauchy", stats.cauchy(), stats.t(20)),
    ("light: exponential on gamma(0.5)", stats.gamma(0.5), stats.expon()),
    ("sound: Cauchy(0, 2) on Cauchy", stats.cauchy(), stats.cauchy(0, 2)),
    ("sound: N(0, 2^2) on N(0, 1)", stats.norm(), stats.norm(0, 2)),
]

if __name__ == "__main__":
    warnings.simplefilter("ignore", bel.FitWarning)
    print(f"{'':34} {'light tails':>12} {'any problem':>12}")
    for label, distribution, proposal in CASES:
        target, sampler = bel.Density(distribution), bel.Independence(proposal)
        runs = [
            bel.sample(target, sampler=sampler, draws=10_000, seed=seed).problems for seed in range(SEEDS)
        ]
        flagged = sum(any("too light" in problem for problem in problems) for problems in runs)
        print(f"{label:34} {flagged:12} {sum(map(bool, runs)):12}", flush=True)
