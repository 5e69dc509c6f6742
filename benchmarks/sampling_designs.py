"""More designs for coverage_study.py: surveys, time series, and few or two-way clusters."""

import numpy as np
from calibration import Case, Design, around, clustered, columns, jackknife_interval, time_series, two_way
from scipy import special, stats

import bayesel as bel


def survey_table(rng, strata, units, rows=8):
    """Clusters are numbered within strata, which differ in level and in weight. Each stratum is symmetric."""
    stratum, unit = np.divmod(np.arange(strata * units * rows) // rows, units)
    shared = rng.normal(size=(strata * units, 3))[stratum * units + unit]
    noise, x, chance = (0.6 * shared + 0.8 * rng.normal(size=shared.shape)).T
    side = np.where(stratum % 2, 1.0, -1.0)
    weight = (1 + stratum // 2 % 3) * rng.uniform(0.5, 1.5, stratum.size)
    return {"y": side + noise, "x": x, "chance": chance, "stratum": stratum, "unit": unit, "weight": weight}


def linearised_error(table, influences):
    """The survey statistician's standard error of a total, and its degrees of freedom."""
    shape = table["stratum"].max() + 1, table["unit"].max() + 1
    totals = np.zeros(shape)
    np.add.at(totals, (table["stratum"], table["unit"]), influences)
    return np.sqrt(shape[1] * totals.var(axis=1, ddof=1).sum()), shape[0] * (shape[1] - 1)


SURVEY = {"survey_weights": "weight", "strata": "stratum", "clusters": "unit"}


def survey_mean(strata: int, units: int, domain: float = 1.0) -> Design:
    def simulate(rng):
        table = survey_table(rng, strata, units)
        inside = table["chance"] < special.ndtri(domain)
        shares = table["weight"] * inside / (table["weight"] @ inside)
        mean = shares @ table["y"]
        reference = around(mean, *linearised_error(table, shares * (table["y"] - mean)))
        return Case(lambda: bel.glm("y ~ 1", table, subset=inside, **SURVEY), "Intercept", 0.0, reference)

    return simulate


def survey_proportion(strata: int, units: int, truth: float) -> Design:
    """The reference is formed on the logit scale."""

    def simulate(rng):
        table = survey_table(rng, strata, units, rows=15)
        y, shares = 1.0 * (table["chance"] < special.ndtri(truth)), table["weight"] / table["weight"].sum()
        mean = shares @ y
        error = linearised_error(table, shares * (y - mean) / (mean * (1 - mean)))
        reference = tuple(special.expit(around(special.logit(mean), *error)))
        options = {option: table[name] for option, name in SURVEY.items()}
        return Case(lambda: bel.mean(y, **options), "mean", truth, reference)

    return simulate


def survey_logistic(strata: int, units: int) -> Design:
    def simulate(rng):
        table = survey_table(rng, strata, units)
        y = table["y"] = 1.0 * (special.ndtr(table["chance"]) < special.expit(0.7 * table["x"] - 0.5))
        x, weights, theta = np.c_[np.ones(y.size), table["x"]], table["weight"], np.zeros(2)
        for _ in range(10):
            mean = special.expit(x @ theta)
            maps = np.linalg.solve((x.T * weights * mean * (1 - mean)) @ x, x.T * weights)
            theta = theta + maps @ (y - mean)
        reference = around(theta[1], *linearised_error(table, maps[1] * (y - mean)))
        return Case(lambda: bel.glm("y ~ x", table, "binomial", **SURVEY), "x", 0.7, reference)

    return simulate


def survey_shares(strata: int, units: int) -> Design:
    """The known shares of a factor explain much of the response. The reference is post-stratification."""

    def simulate(rng):
        table = survey_table(rng, strata, units)
        level = table["level"] = np.digitize(special.ndtr(table["x"]), [0.5, 0.8])
        y, known = table["y"] + level, np.array([0.5, 0.3, 0.2])
        shares = table["weight"] * (known / np.bincount(level, table["weight"]))[level]
        residuals = y - (np.bincount(level, shares * y) / known)[level]
        reference = around(shares @ y, *linearised_error(table, shares * residuals))
        options = SURVEY | {"known_means": {"level": dict(enumerate(known))}}
        return Case(lambda: bel.glm("y ~ 1", table | {"y": y}, **options), "Intercept", 0.7, reference)

    return simulate


def survey_median(strata: int, units: int) -> Design:
    """The reference is Woodruff's interval."""

    def simulate(rng):
        table = survey_table(rng, strata, units)
        y, shares = table["y"], table["weight"] / table["weight"].sum()
        median = np.quantile(y, 0.5, weights=shares, method="inverted_cdf")
        levels = around(0.5, *linearised_error(table, shares * ((y < median) - 0.5)))
        reference = tuple(np.quantile(y, levels, weights=shares, method="inverted_cdf"))
        return Case(lambda: bel.quantile_regression("y ~ 1", table, **SURVEY), "Intercept", 0.0, reference)

    return simulate


def survey_median_line(strata: int, units: int) -> Design:
    """The reference knows the noise's density, and is centred on the truth."""

    def simulate(rng):
        table = survey_table(rng, strata, units)
        x, noise, weights = table["x"], table["chance"], table["weight"]
        influences = weights * x * ((noise < 0) - 0.5) / (weights @ x**2 * stats.norm.pdf(0))
        reference = around(1.0, *linearised_error(table, influences))
        return Case(
            lambda: bel.quantile_regression("y ~ x", table | {"y": x + noise}, **SURVEY), "x", 1.0, reference
        )

    return simulate


def series_mean(n: int, correlation: float, noise: float = 0.0) -> Design:
    """An autoregression of unit variance, beneath independent noise."""

    def simulate(rng):
        y = rng.normal(size=n)
        for step in range(1, n):
            y[step] = correlation * y[step - 1] + np.sqrt(1 - correlation**2) * y[step]
        y, degrees = y + noise * rng.normal(size=n), int(0.4 * n ** (2 / 3))
        cosines = np.cos(np.pi * np.outer(np.arange(1, degrees + 1), np.arange(n) + 0.5) / n)
        reference = around(y.mean(), np.sqrt(2 * np.mean((cosines @ y) ** 2)) / n, degrees)
        return Case(lambda: bel.mean(y, blocks="auto"), "mean", 0.0, reference)

    return simulate


def trial(sites: int, controls: int) -> Design:
    """Half the sites are treated, and the controls vary only within sites."""

    def simulate(rng):
        site = np.repeat(np.arange(sites), 20)
        x = np.c_[site % 2, rng.normal(size=(site.size, controls))]
        y = 1 + x[:, 0] + 0.5 * rng.normal(size=sites)[site] + rng.normal(size=site.size)
        reference = jackknife_interval(np.c_[np.ones(y.size), x], y, 1, clusters=site)
        formula = "y ~ " + " + ".join(columns(x))
        return Case(lambda: bel.glm(formula, columns(x) | {"y": y}, clusters=site), "x1", 1.0, reference)

    return simulate


SAMPLING_DESIGNS: dict[str, Design] = {
    "design: trial of 12 sites, 15 controls": trial(12, 15),
    "design: 16 clusters, d 15": clustered(16, 15),
    "design: two-way, no year effects": two_way(30, 10, 3, year_share=0.0),
    "design: 12 strata of 2 clusters": survey_mean(12, 2),
    "design: the same, a domain of 20%": survey_mean(12, 2, domain=0.2),
    "design: the same, a proportion of 8%": survey_proportion(12, 2, 0.08),
    "design: the same, logistic": survey_logistic(12, 2),
    "design: the same, known shares": survey_shares(12, 2),
    "design: the same, a median": survey_median(12, 2),
    "design: the same, median regression": survey_median_line(12, 2),
    "design: time series, blocks of 3": time_series(200, 0.7, 3),
    "design: time series, blocks of 50": time_series(200, 0.7, 50),
    "design: independent series, n 100": time_series(100, 0.0),
    "design: mean of a series, correlation 0.9": series_mean(300, 0.9),
    "design: the same beneath noise": series_mean(300, 0.9, noise=1.0),
}
