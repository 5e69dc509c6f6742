"""How often effects, joint contrasts and tests of contrasts are right.

python benchmarks/quantity_designs.py [--replicates 400] [--designs PATTERN]
"""

import argparse
import re
import warnings
from functools import partial

import numpy as np
from scipy import signal, special, stats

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


def covering(fit, name, table, in_rows, in_population):
    """Say whether the default interval holds the population's average, and that with ``table=`` the rows'."""

    def holds(effects, truth):
        lower, upper = np.quantile(effects[name], [0.025, 0.975])
        return lower <= truth <= upper

    found = {"population": holds(fit.effects(name), in_population)}
    return (
        found if in_rows is None else found | {"these rows": holds(fit.effects(name, table=table), in_rows)}
    )


def logistic_slope(rows):
    def slopes(x, z):
        return 0.8 * stats.logistic.pdf(0.8 * x + 0.5 * z - 0.5)

    def replicate(rng):
        x, z = rng.normal(size=(2, rows))
        table = {"y": 1.0 * (rng.random(rows) < special.expit(0.8 * x + 0.5 * z - 0.5)), "x": x, "z": z}
        fit = sampled(bel.glm("y ~ x + z", table, "binomial"), rng)
        population = slopes(0, np.hypot(0.8, 0.5) / 0.5 * special.ndtri(np.arange(0.5, 2000) / 2000)).mean()
        return covering(fit, "x", table, slopes(x, z).mean(), population)

    return replicate


def varying_difference(sample, variation=2.0):
    """The effect of a treatment has this standard deviation from row to row, and the noise has 1.

    ``sample`` gives what the effect varies with, whose mean is 0, and the options that describe the design.
    """

    def replicate(rng):
        z, options = sample(rng)
        treated = rng.integers(2, size=len(z))
        table = {"y": z + treated * (1 + variation * z) + rng.normal(size=len(z)), "z": z, "treated": treated}
        fit = sampled(bel.glm("y ~ treated * z", table, **options), rng)
        return covering(fit, "treated", table, None if options else 1 + variation * z.mean(), 1.0)

    return replicate


def independent(rng, **options):
    return rng.normal(size=100), options


def clustered(rng, count=20, size=10):
    cluster = np.arange(count * size) // size
    return (rng.normal(size=count)[cluster] + rng.normal(size=cluster.size)) / 2**0.5, {"clusters": cluster}


def clustered_two_ways(rng):
    first, second = np.divmod(np.arange(400), 20)
    z = rng.normal(size=20)[first] + rng.normal(size=20)[second] + rng.normal(size=400)
    return z / 3**0.5, {"clusters": [first, second]}


def stratified(rng):
    """The strata are equal in the population, and one is sampled three times as heavily as the other."""
    stratum = np.repeat([0, 1], [40, 120])
    z = 1.6 * stratum - 0.8 + 0.6 * rng.normal(size=160)
    return z, {"strata": stratum, "survey_weights": 3 - 2 * stratum}


def autoregressive(rng):
    return signal.lfilter([0.8], [1, -0.6], rng.normal(size=250))[50:], {"blocks": "auto"}


def slope_of_a_wrong_curve(rng):
    """A parabola is fitted to a cubic, so the rows' slopes are correlated with their residuals."""
    x = rng.uniform(0, 1, 200)
    table = {"y": x**3 + 0.01 * rng.normal(size=200), "x": x}
    return covering(sampled(bel.glm("y ~ x + I(x ** 2)", table), rng), "x", table, None, 0.9)


def varying_pairs(rng):
    z, group = rng.normal(size=150), rng.integers(3, size=150)
    table = {"y": group + np.array([0, 2, -1])[group] * z + rng.normal(size=150), "z": z, "group": group}
    ours, truth = sampled(bel.glm("y ~ C(group) * z", table), rng).contrasts("group"), [1, 2, 1]
    return {"all pairs": ((ours["lower"] <= truth) & (truth <= ours["upper"])).all()}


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
    "Contrasts: 3 groups of about 50, with differences that vary by row": varying_pairs,
    "Effect: logistic slope, 100 rows": logistic_slope(100),
    "Effect: treatment, 100 rows, varying by half the noise": varying_difference(independent, 0.5),
    "Effect: treatment, 100 rows, varying by twice the noise": varying_difference(independent),
    "Effect: the same, with a known mean": varying_difference(partial(independent, known_means={"z": 0})),
    "Effect: the same, in 20 clusters of 10": varying_difference(clustered),
    "Effect: the same, in 6 clusters of 30": varying_difference(partial(clustered, count=6, size=30)),
    "Effect: the same, in 20 by 20 clusters": varying_difference(clustered_two_ways),
    "Effect: the same, in 2 strata with weights": varying_difference(stratified),
    "Effect: the same, in a time series of 200": varying_difference(autoregressive),
    "Effect: slope of a parabola fitted to a cubic, 200 rows": slope_of_a_wrong_curve,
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
