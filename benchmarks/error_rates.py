"""More for the manual: row options, variances, ties, the size of tests, and false alarms.

python benchmarks/error_rates.py [replicates] [pattern for the names of the studies]
"""

import re
import sys
import warnings
from functools import partial

import numpy as np
from calibration import DESIGNS, columns
from scipy import stats

import bayesel as bel

RATINGS = stats.rv_discrete(values=([1, 2, 3, 4, 5], [0.08, 0.12, 0.4, 0.28, 0.12]))
CLOSE_RATINGS = stats.rv_discrete(values=([1, 2, 3, 4, 5], [0.1, 0.16, 0.26, 0.3, 0.18]))
SHAPES = {
    "normal": stats.norm(),
    "exponential": stats.expon(),
    "t(5)": stats.t(5),
    "lognormal(0.5)": stats.lognorm(0.5),
}
MODEL_PROBLEMS = re.compile("contradict|below its maximum|solve the equations|Fewer than two|too weak")


def fitted(model, rng, **options):
    return bel.sample(model, seed=rng, cores=1, progress=False, **{"chains": 1, "diagnose": False} | options)


def covers(model, name, truth, rng):
    lower, upper = np.quantile(fitted(model, rng)[name], [0.025, 0.975])
    return lower <= truth <= upper


def slope_with(rng, n=40, **options):
    x, noise = rng.normal(size=(2, n))
    table = {"x": x, "y": 1 + x + noise * np.sqrt((1 + x**2) / 2), "w": rng.lognormal(0, 0.7, n)}
    return covers(bel.glm("y ~ x", table, **options), "x", 1.0, rng)


def slope_in_blocks(rng, n=200):
    series = rng.normal(size=(n + 50, 2))
    for step in range(1, len(series)):
        series[step] += 0.5 * series[step - 1]
    return covers(
        bel.glm("y ~ x", {"x": series[50:, 0], "y": series[50:].sum(axis=1)}, blocks=10), "x", 1.0, rng
    )


def clustered_median(rng, count=15):
    group = np.repeat(np.arange(count), 10)
    x, noise = rng.normal(size=(2, count))[:, group] + rng.normal(size=(2, len(group)))
    return covers(bel.quantile_regression("y ~ x", {"x": x, "y": x + noise}, clusters=group), "x", 1.0, rng)


def instrumented(rng, strength, instruments=1, endogenous=1, clusters=None, n=400):
    group = np.arange(n) % (clusters or n)
    draws = (rng.normal(size=(n, 20))[group] + rng.normal(size=(n, 20))) / np.sqrt(2)
    z, w, confounder, noise = draws[:, :instruments], draws[:, 10:14], draws[:, 14], draws[:, 15]
    effects = np.resize(np.eye(endogenous), (instruments, endogenous)) * np.sqrt(strength / (clusters or n))
    x = z @ effects + w[:, :1] + 0.8 * confounder[:, None] + 0.6 * draws[:, 16 : 16 + endogenous]
    table = columns(x) | columns(z, "z") | columns(w, "w") | {"y": x.sum(axis=1) + confounder + 0.6 * noise}
    controls = " + ".join(columns(w, "w"))
    formula, listed = (
        f"y ~ {' + '.join(columns(x))} + {controls}",
        f"{' + '.join(columns(z, 'z'))} + {controls}",
    )
    return covers(bel.iv(formula, table, listed, clusters=group if clusters else None), "x1", 1.0, rng)


def control(rng, strength, prior_sd=None, n=200):
    """A control that is unrelated to a strongly endogenous regressor, whose slope may have a true prior."""
    z, w, confounder, noise = rng.normal(size=(4, n))
    x, slope = z * np.sqrt(strength / n) + confounder, rng.normal(1, prior_sd or 0)
    table = {"x": x, "z": z, "w": w, "y": slope * x + w + 0.95 * confounder + 0.31 * noise}
    prior = {"x": stats.norm(1, prior_sd)} if prior_sd else None
    return covers(bel.iv("y ~ x + w", table, "z + w", prior=prior), "w", 1.0, rng)


def variance(distribution, n, rng):
    x = distribution.rvs(n, random_state=rng)
    return covers(bel.mean(x, variances=True), "variance", distribution.var(), rng)


def bonett(distribution, n, rng):
    """Bonett's (2006) interval for a variance, on the same data."""
    x, z = distribution.rvs(n, random_state=rng), stats.norm.ppf(0.975)
    kurtosis = np.mean((x - stats.trim_mean(x, 0.5 / np.sqrt(n - 4))) ** 4) / x.var() ** 2
    factor = n / (n - z)
    error = factor * np.sqrt((kurtosis - (n - 3) / n) / (n - 1))
    return abs(np.log(factor * x.var(ddof=1) / distribution.var())) <= z * error


def tied_quantile(distributions, n, quantile, rng):
    """The last coefficient is one sample's quantile, or the last group's less the first's."""
    y = np.concatenate([each.rvs(size=n, random_state=rng) for each in distributions])
    truths, is_grouped = [each.ppf(quantile) for each in distributions], len(distributions) > 1
    table = {"y": y, "g": np.repeat(np.arange(len(distributions)), n)}
    model = bel.quantile_regression("y ~ C(g)" if is_grouped else "y ~ 1", table, quantile)
    return covers(model, model.names[-1], truths[-1] - truths[0] * is_grouped, rng)


def rejects_true_moments(rng):
    case = DESIGNS["dynamic panel by hand: 140 firms, 28 moments"](rng)
    return bel.estimate(case.build()).overidentification.p_value < 0.05


def rejects_true_leads(rng, units=50, treated=25, periods=10):
    """An event study, with each unit's mean taken out, in which nothing happens before period 6."""
    unit, period = np.divmod(np.arange(units * periods), periods)
    events = np.delete(np.eye(periods), 5, axis=1)[period]
    x = np.c_[events * (unit < treated)[:, None], events].reshape(units, periods, -1)
    y = rng.normal(size=(units, periods)).cumsum(axis=1) + rng.normal(size=(units, periods))
    table = columns((x - x.mean(axis=1, keepdims=True)).reshape(len(unit), -1))
    formula, table["y"] = "y ~ 0 + " + " + ".join(table), (y - y.mean(axis=1, keepdims=True)).ravel()
    result = bel.estimate(bel.glm(formula, table, clusters=unit))
    return result.test({f"x{k}": 0 for k in range(1, 6)}).p_value < 0.05


def rejects_true_value(label, rng):
    case = DESIGNS[label](rng)
    return bel.estimate(case.build()).test({case.name: case.truth}).p_value < 0.05


def alarms(build, rng):
    return any(map(MODEL_PROBLEMS.search, fitted(build(rng), rng, diagnose=True).problems))


def with_known_mean(distribution, n, rng):
    x = distribution.rvs(n, random_state=rng)
    return bel.mean({"x": x, "y": x + rng.normal(size=n)}, known_means={"x": distribution.mean()})


TESTED = ("regression: n 20, d 2", "regression: n 200, d 3, a level of 3 rows", "clusters: 12, half treated")
ALARMED = (
    "regression: n 50, d 5",
    "logistic: n 100, d 5",
    "clusters: 20, unequal, d 6",
    "iv: 20 instruments, F 10",
)
STUDIES = {
    "covers: ETEL, n 40": partial(slope_with, likelihood="etel"),
    "covers: adjusted, n 40": partial(slope_with, likelihood="adjusted"),
    "covers: survey weights, n 40": partial(slope_with, survey_weights="w"),
    "covers: a known mean, n 40": partial(slope_with, known_means={"x": 0.0}),
    "covers: blocks of 10, n 200": slope_in_blocks,
    "covers: median, 15 clusters": clustered_median,
    "covers: iv, two regressors, F 10": partial(instrumented, strength=10, instruments=3, endogenous=2),
    "covers: iv, 10 instruments, F 3": partial(instrumented, strength=2, instruments=10),
    "covers: iv, 20 clusters": partial(instrumented, strength=10, clusters=20),
    "covers: iv, a control, F 2": partial(control, strength=1),
    "covers: iv, a control, F 10": partial(control, strength=9),
    "covers: iv, a control, F 2, a prior on the slope": partial(control, strength=1, prior_sd=0.2),
    **{
        f"{study.__name__}: {name}, n {n}": partial(study, distribution, n)
        for name, distribution in SHAPES.items()
        for n in (20, 50, 200)
        for study in (variance, bonett)
    },
    "tied: median of 500 ratings": partial(tied_quantile, [RATINGS], 500, 0.5),
    "tied: median of 100 ratings, 52% at most 3": partial(tied_quantile, [CLOSE_RATINGS], 100, 0.5),
    "tied: 0.9 quantile of 50 counts": partial(tied_quantile, [stats.nbinom(2, 0.3)], 50, 0.9),
    "tied: median of 200 counts near 30": partial(tied_quantile, [stats.poisson(30)], 200, 0.5),
    "tied: ratings, 2 groups of 60": partial(tied_quantile, [RATINGS, CLOSE_RATINGS], 60, 0.5),
    "tied: counts, 3 groups of 40": partial(tied_quantile, [stats.poisson(k) for k in (1, 2, 5)], 40, 0.75),
    "rejects: Arellano and Bond's 28 moments": rejects_true_moments,
    "rejects: five leads, 25 of 50 clusters treated": rejects_true_leads,
    "rejects: five leads, 10 of 50 clusters treated": partial(rejects_true_leads, treated=10),
    **{f"rejects: {label}": partial(rejects_true_value, label) for label in (*TESTED, "iv: F 5, 3 controls")},
    "alarms: known mean, normal, n 20": partial(alarms, partial(with_known_mean, stats.norm(), 20)),
    "alarms: known mean, exponential, n 50": partial(alarms, partial(with_known_mean, stats.expon(), 50)),
    **{
        f"alarms: {label}": partial(alarms, lambda rng, label=label: DESIGNS[label](rng).build())
        for label in (*ALARMED, "dynamic panel by hand: 140 firms, 28 moments")
    },
}


def outcome(study, replicate):
    try:
        return study(np.random.default_rng([1, replicate]))
    except ValueError:
        return np.nan


if __name__ == "__main__":
    warnings.simplefilter("ignore", bel.FitWarning)
    replicates = int(sys.argv[1]) if sys.argv[1:] else 500
    print("| Study | % | Refused |\n|---|--:|--:|")
    for name in filter(re.compile(sys.argv[2] if sys.argv[2:] else "").search, STUDIES):
        outcomes = np.array([outcome(STUDIES[name], k) for k in range(replicates)], float)
        print(
            f"| {name} | {100 * np.nansum(outcomes) / replicates:.1f} | {np.isnan(outcomes).sum()} |",
            flush=True,
        )
