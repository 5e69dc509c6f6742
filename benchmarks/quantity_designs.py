"""The table of docs/quantities.md: how often effects, joint contrasts and tests of contrasts are right.

python benchmarks/quantity_designs.py [--replicates 400] [--designs PATTERN]
"""

import argparse
import re
import warnings

import numpy as np
from scipy import special, stats

import bayesel as bel


def sampled(model, rng):
    return bel.sample(model, chains=1, draws=2000, seed=rng, cores=1, progress=False, diagnose=False)


def groups(rng, sizes, spreads, is_skewed):
    """Group k has the mean k."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    noise = rng.exponential(size=group.size) - 1 if is_skewed else rng.normal(size=group.size)
    return {"y": group + np.array(spreads)[group] * noise, "group": group}


def all_pairs(sizes, spreads, is_skewed=False):
    earlier, later = np.triu_indices(len(sizes), 1)
    sizes, truth, degrees = np.array(sizes), later - earlier, sum(sizes) - len(sizes)
    critical = stats.studentized_range.ppf(0.95, len(sizes), degrees)

    def replicate(rng):
        table = groups(rng, sizes, spreads, is_skewed)
        ours = sampled(bel.glm("y ~ C(group)", table), rng).contrasts("group")
        means = np.bincount(table["group"], table["y"]) / sizes
        variance = np.square(table["y"] - means[table["group"]]).sum() / degrees
        reaches = critical * np.sqrt(variance / 2 * (1 / sizes[earlier] + 1 / sizes[later]))
        return {
            "all pairs": ((ours["lower"] <= truth) & (truth <= ours["upper"])).all(),
            "Tukey's": (np.abs(means[later] - means[earlier] - truth) <= reaches).all(),
        }

    return replicate


def covering(draws, in_rows, in_population):
    lower, upper = np.quantile(draws, [0.025, 0.975])
    return {"these rows": lower <= in_rows <= upper, "population": lower <= in_population <= upper}


def logistic_slope(rows):
    def slopes(x, z):
        return 0.8 * stats.logistic.pdf(0.8 * x + 0.5 * z - 0.5)

    def replicate(rng):
        x, z = rng.normal(size=(2, rows))
        table = {"y": 1.0 * (rng.random(rows) < special.expit(0.8 * x + 0.5 * z - 0.5)), "x": x, "z": z}
        effect = sampled(bel.glm("y ~ x + z", table, "binomial"), rng).effects("x")
        population = slopes(0, np.hypot(0.8, 0.5) / 0.5 * special.ndtri(np.arange(0.5, 2000) / 2000)).mean()
        return covering(effect["x"], slopes(x, z).mean(), population)

    return replicate


def varying_difference(rows, variation):
    """The effect of a treatment has this standard deviation from row to row, and the noise has 1."""

    def replicate(rng):
        z, treated = rng.normal(size=rows), rng.integers(2, size=rows)
        table = {"y": z + treated * (1 + variation * z) + rng.normal(size=rows), "z": z, "treated": treated}
        effect = sampled(bel.glm("y ~ treated * z", table), rng).effects("treated")
        return covering(effect["treated"], 1 + variation * z.mean(), 1.0)

    return replicate


def tested(sizes, spreads, is_skewed=False):
    def replicate(rng):
        result = bel.estimate(bel.glm("y ~ 0 + C(group)", groups(rng, sizes, spreads, is_skewed)))
        first, second = "C(group)[1] - C(group)[0]", "C(group)[2] - C(group)[1]"
        return {
            "one contrast": result.test({first: 1}).p_value > 0.05,
            "two at once": result.test({first: 1, second: 1}).p_value > 0.05,
        }

    return replicate


DESIGNS = {
    "Contrasts: 3 groups of 10": all_pairs([10] * 3, [1] * 3),
    "Contrasts: 5 groups of 8 to 40, the smallest most variable": all_pairs(
        [8, 15, 20, 30, 40], [3, 2, 1, 1, 1]
    ),
    "Contrasts: 4 skewed groups of 20": all_pairs([20] * 4, [1] * 4, is_skewed=True),
    "Effect: logistic slope, 100 rows": logistic_slope(100),
    "Effect: treatment, 100 rows, varying by half the noise": varying_difference(100, 0.5),
    "Effect: treatment, 100 rows, varying by twice the noise": varying_difference(100, 2.0),
    "Test: groups of 8, 15 and 30, the smallest most variable": tested([8, 15, 30], [3, 2, 1]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--designs", default="")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bel.FitWarning)
    print("| Design | Coverage, % |\n|---|---|")
    for label in filter(re.compile(arguments.designs).search, DESIGNS):
        results = [DESIGNS[label](np.random.default_rng([0, k])) for k in range(arguments.replicates)]
        shares = [f"{name} {100 * np.mean([each[name] for each in results]):.1f}" for name in results[0]]
        print(f"| {label} | {'; '.join(shares)} |", flush=True)
