"""Coverage of Cox, ordinal and multinomial models and of treatment effects, under the rule of calibration.py.

    python benchmarks/model_designs.py [replicates] [part of a design's name]

Cox's reference is the Wald interval of statsmodels, or the jackknife of clusters. For the others it is the
one-step jackknife of all the equations with Student's t, on the units of the smaller arm if there are arms.
"""

import numpy as np
from calibration import Case, Design, Interval, around, columns, run_designs
from scipy import special

import bayesel as bel


def jackknifed(moments, theta, column: int, clusters=None, degrees=None) -> Interval:
    """Solve equations from a good start, and leave out each unit by one Newton step."""

    def by_unit(theta):
        values = moments(theta)
        return (
            values if clusters is None else np.add.reduceat(values, np.unique(clusters, return_index=True)[1])
        )

    for _ in range(7):
        values = by_unit(theta)
        slopes = np.stack([by_unit(theta + 1e-6 * axis) - values for axis in np.eye(len(theta))], 2) / 1e-6
        theta = theta - np.linalg.solve(slopes.sum(axis=0), values.sum(axis=0))
    deviations = np.linalg.solve(slopes.sum(axis=0) - slopes, values[..., None])[:, column, 0]
    return around(theta[column], np.sqrt(deviations.var() * (len(values) - 1)), degrees or len(values) - 1)


def formula_on(x, response: str = "y") -> str:
    return f"{response} ~ " + " + ".join(columns(x))


def survival(n: int, d: int, treated: float = 0.5, visits: int = 0, stratum: int = 0) -> Design:
    """About 40% are censored. With ``visits``, times are rounded up to so many to a unit of time."""

    def simulate(rng):
        from statsmodels.duration.hazard_regression import PHReg

        x, strata = rng.normal(size=(n, d)), np.arange(n) // stratum if stratum else None
        x[:, 0] = rng.permutation(n) < treated * n if treated else x[:, 0]
        baseline = rng.lognormal(0, 0.5, n)[strata] if stratum else 1.0
        failure, censoring = rng.exponential(np.exp(-0.5 * x[:, 0]) / baseline), rng.uniform(0, 2, n)
        if visits:
            failure, censoring = np.ceil(visits * failure), np.ceil(visits * censoring)
        table = columns(x) | {"time": np.minimum(failure, censoring), "event": 1 * (failure <= censoring)}
        reference = PHReg(table["time"], x, table["event"], strata=strata, ties="efron").fit().conf_int()[0]
        return Case(
            lambda: bel.cox(formula_on(x, "time"), table, "event", baseline_strata=strata),
            "x1",
            0.5,
            reference,
        )

    return simulate


def clustered_survival(count: int, size: int, stratum: int = 0) -> Design:
    """Half the clusters are treated, and a normal copula joins the times within each.

    The reference leaves each cluster out of the partial likelihood in turn. With ``stratum`` clusters to each
    baseline stratum, it leaves out whole strata.
    """

    def simulate(rng):
        cluster = np.arange(count * size) // size
        x, noise = 1.0 * (cluster % 2), rng.normal(size=count)[cluster] + 2 * rng.normal(size=len(cluster))
        failure = -special.log_ndtr(noise / np.sqrt(5)) * np.exp(-0.5 * x)
        censoring = rng.uniform(0, 2, len(x))
        time, event = np.minimum(failure, censoring), failure <= censoring
        order = np.argsort(-time)
        units, strata = (cluster // stratum,) * 2 if stratum else (cluster, 0 * cluster)
        left_out, members = np.arange(-1, units.max() + 1), np.eye(strata.max() + 1)[strata[order]]
        kept, slopes = units[order] != left_out[:, None], np.full((len(left_out), 1), 0.5)

        def at_risk(values):
            return ((values[..., None] * members).cumsum(1) * members).sum(2)

        for _ in range(6):
            hazards = kept * np.exp(slopes * x[order])
            means = at_risk(hazards * x[order]) / (at_risk(hazards) + 1e-300)
            score, information = (
                (kept * event[order] * v).sum(1) for v in (x[order] - means, means - means**2)
            )
            slopes[:, 0] += score / information
        reference = around(slopes[0, 0], np.sqrt(slopes[1:].var() * units.max()), units.max())
        table = {"time": time, "x": x, "event": event}
        return Case(
            lambda: bel.cox("time ~ x", table, "event", "efron", strata, clusters=cluster),
            "x",
            0.5,
            reference,
        )

    return simulate


def ordinal(n: int, d: int, cutpoints: tuple[float, ...], of_cutpoint: bool = False) -> Design:
    def simulate(rng):
        x = rng.normal(size=(n, d))
        y = np.searchsorted(cutpoints, 0.7 * x[:, 0] + rng.logistic(size=n))
        seen, y = np.unique(y, return_inverse=True)
        present = np.array(cutpoints)[seen[:-1]]

        def moments(theta):
            ends, index = np.r_[-np.inf, theta[d:], np.inf], x @ theta[:d]
            upper, lower = special.expit(ends[y + 1] - index), special.expit(ends[y] - index)
            rise, fall = ((each * (1 - each) / (upper - lower))[:, None] for each in (upper, lower))
            places = y[:, None] - np.arange(len(present))
            return np.c_[x * (fall - rise), rise * (places == 0) - fall * (places == 1)]

        truth, column = np.r_[0.7, np.zeros(d - 1), present], d if of_cutpoint else 0
        return Case(
            lambda: bel.glm(formula_on(x), columns(x) | {"y": y}, "ordinal"),
            "0|1" if of_cutpoint else "x1",
            truth[column],
            jackknifed(moments, truth, column),
        )

    return simulate


def multinomial(n: int, d: int) -> Design:
    def simulate(rng):
        x, truth = np.c_[np.ones(n), rng.normal(size=(n, d - 1))], np.zeros((2, d))
        truth[:, :2] = [[-0.5, 0.7], [0.0, -0.4]]
        y = (np.c_[np.zeros(n), x @ truth.T] + rng.gumbel(size=(n, 3))).argmax(axis=1)

        def moments(theta):
            chances = special.softmax(np.c_[np.zeros(n), x @ theta.reshape(2, d).T], axis=1)
            return ((np.eye(3)[y] - chances)[:, 1:, None] * x[:, None, :]).reshape(n, -1)

        table, reference = columns(x[:, 1:]) | {"y": y}, jackknifed(moments, truth.ravel(), 1)
        return Case(lambda: bel.glm(formula_on(x[:, 1:]), table, "multinomial"), "x1[1]", 0.7, reference)

    return simulate


def treatment_case(x, treated, y, truth: float, clusters=None) -> Case:
    design = np.c_[np.ones(len(y)), x]

    def moments(theta):
        log_odds, without, under = theta[1:].reshape(3, -1) @ design.T
        chance = special.expit(log_odds)
        residuals = treated - chance, (1 - treated) * (y - without), treated * (y - under)
        effects = under - without + residuals[2] / chance - residuals[1] / (1 - chance)
        return np.column_stack([effects - theta[0], *(design * each[:, None] for each in residuals)])

    units = np.arange(len(y)) if clusters is None else clusters
    degrees = min(len(set(units[treated == arm])) for arm in (0, 1)) - 1
    table = columns(x) | {"y": y, "a": treated}
    return Case(
        lambda: bel.treatment_effect(formula_on(x), table, "a", clusters=clusters),
        "ate",
        truth,
        jackknifed(moments, np.zeros(1 + 3 * design.shape[1]), 0, clusters, degrees),
    )


def treatment(n: int, d: int, confounding: float = 0.7, wrong: str = "", skewed: bool = False) -> Design:
    """The effect grows with the first predictor. A ``wrong`` model misses a curve in it."""

    def simulate(rng):
        x = rng.normal(size=(n, d))
        curve = np.abs(x[:, 0]) - np.sqrt(2 / np.pi)
        log_odds = confounding * x[:, 0] - 0.5 + curve * (wrong == "propensity")
        treated = 1.0 * (rng.random(n) < special.expit(log_odds))
        noise = rng.exponential(size=n) if skewed else rng.normal(size=n)
        y = x[:, 0] + x[:, 1] + treated * (1 + 0.5 * x[:, 0]) + 1.5 * curve * (wrong == "outcome") + noise
        return treatment_case(x, treated, y, 1.0)

    return simulate


def cluster_trial(count: int, treated: int) -> Design:
    def simulate(rng):
        cluster = np.arange(10 * count) // 10
        x, arm = rng.normal(size=(len(cluster), 2)), 1.0 * (cluster < treated)
        y = x[:, 0] + arm + rng.normal(size=count)[cluster] + rng.normal(size=len(cluster))
        return treatment_case(x, arm, y, 1.0, cluster)

    return simulate


MODEL_DESIGNS: dict[str, Design] = {
    "cox: n 100, d 3": survival(100, 3),
    "cox: n 40, d 2, a normal predictor": survival(40, 2, treated=0),
    "cox: n 200, d 3, a tenth treated, ties": survival(200, 3, treated=0.1, visits=5),
    "cox: 40 strata of 4": survival(160, 2, stratum=4),
    "cox: 16 clusters, half treated": clustered_survival(16, 10),
    "cox: 8 clusters, half treated": clustered_survival(8, 20),
    "cox: 24 clusters in 12 baseline strata": clustered_survival(24, 15, stratum=2),
    "ordinal: n 100, d 4, a rare category": ordinal(100, 4, (-1.5, 0, 0.1, 1)),
    "ordinal: n 100, d 4": ordinal(100, 4, (-1.5, 0, 1)),
    "ordinal: n 100, d 4, a cutpoint": ordinal(100, 4, (-1.5, 0, 1), of_cutpoint=True),
    "multinomial: n 150, d 4": multinomial(150, 4),
    "treatment: n 100, d 4": treatment(100, 4),
    "treatment: n 300, wrong outcome model": treatment(300, 2, wrong="outcome"),
    "treatment: n 300, wrong propensity": treatment(300, 2, wrong="propensity"),
    "treatment: n 300, thin overlap, skewed": treatment(300, 4, confounding=1.5, skewed=True),
    "treatment: 30 clusters, 6 treated": cluster_trial(30, 6),
}

if __name__ == "__main__":
    run_designs(MODEL_DESIGNS)
