"""Coverage with absorbed effects, under the rule of calibration.py.

    python benchmarks/panel_designs.py [replicates] [part of a design's name]

The designs whose names start with "prediction" give the share of rows whose mean is in its interval.

Each reference is the jackknife of the regression on dummies, or on firms' deviations from their own means.
"""

import sys

import numpy as np
from calibration import Case, Design, around, jackknife_interval, run_designs
from scipy import signal, special

import bayesel as bel


def within(values, groups, weights):
    """Return each column less its weighted mean in each group."""
    totals = np.bincount(groups, weights)
    return np.column_stack([v - (np.bincount(groups, weights * v) / totals)[groups] for v in values.T])


def counts_with_effects(firms: int, years: int) -> Design:
    """Counts are overdispersed and persistent, a fifth of the rows are missing, and some firms have none."""

    def simulate(rng):
        firm, year = np.divmod(np.arange(firms * years), years)
        effect, (x, shock) = rng.normal(size=firms)[firm], rng.normal(size=(2, firms, years)).cumsum(axis=2)
        x = 0.5 * (x.ravel() + effect)
        noise = np.exp(0.2 * shock.ravel() - 0.02 * (year + 1)) * rng.gamma(4, 0.25, len(x))
        y, seen = rng.poisson(np.exp(0.3 * x + 0.7 * effect + 0.05 * year) * noise), rng.random(len(x)) < 0.8
        table = {"y": y[seen], "x": x[seen], "firm": firm[seen], "year": year[seen]}
        used = seen & (np.bincount(firm, y * seen)[firm] > 0)
        reference = _poisson_reference(np.c_[x, np.eye(years)[year][:, 1:]][used], y[used], firm[used])
        return Case(
            lambda: bel.glm("y ~ x | firm + year", table, "poisson", clusters="firm"), "x", 0.3, reference
        )

    return simulate


def _poisson_reference(x, y, firm):
    """Profile out the firms' effects, and jackknife the last step of reweighted least squares."""
    firm, theta = np.unique(firm, return_inverse=True)[1], np.zeros(x.shape[1])
    for _ in range(10):
        mean = np.exp(x @ theta)
        mean *= (np.bincount(firm, y) / np.bincount(firm, mean))[firm]
        scaled = within(np.c_[x @ theta + y / mean - 1, x], firm, mean) * np.sqrt(mean)[:, None]
        theta = np.linalg.lstsq(scaled[:, 1:], scaled[:, 0])[0]
    return jackknife_interval(scaled[:, 1:], scaled[:, 0], 0, clusters=firm)


def event_study(states: int, treated: int, years: int = 10) -> Design:
    """States adopt a law in different years. The coefficient is that of the second year after."""

    def simulate(rng):
        state, year = np.divmod(np.arange(states * years), years)
        since = np.where(
            state < treated, np.clip(year - rng.integers(3, years - 2, states)[state], -3, 3), -1
        )
        y = 0.5 * np.maximum(since + 1, 0) + rng.normal(size=states)[state] + 0.1 * year
        y += 0.5 * rng.normal(size=(states, years)).cumsum(axis=1).ravel()
        dummies = np.c_[y, since[:, None] == [2, -3, -2, 0, 1, 3], np.eye(years)[year][:, 1:]]
        net = within(dummies, state, np.ones(len(y)))
        table, term = {"y": y, "since": since, "state": state, "year": year}, "C(since, Treatment(-1))"
        return Case(
            lambda: bel.glm(f"y ~ {term} | state + year", table, clusters="state"),
            f"{term}[T.2]",
            1.5,
            jackknife_interval(net[:, 1:], net[:, 0], 0, clusters=state),
        )

    return simulate


def without_clusters(firms: int, years: int, family: str = "gaussian") -> Design:
    """Rows are independent given the effects. The gaussian noise grows with the predictor."""

    def simulate(rng):
        firm = np.arange(firms * years) // years
        effect, own = rng.normal(size=firms)[firm], rng.normal(size=len(firm))
        x = own + 0.5 * effect
        y = 0.5 * x + 0.5 * effect
        if family == "gaussian":
            y = y + rng.normal(size=len(x)) * np.sqrt((1 + own**2) / 2)
        else:
            y = 1.0 * (rng.random(len(x)) < special.expit(y))
        reference = jackknife_interval(np.c_[x, np.eye(firms)[firm]], y, 0, family)
        return Case(
            lambda: bel.glm("y ~ x | firm", {"y": y, "x": x, "firm": firm}, family), "x", 0.5, reference
        )

    return simulate


def dynamic(firms: int, years: int, is_differenced: bool) -> Design:
    """The response follows its lag. With instruments, the reference is the clustered sandwich."""

    def simulate(rng):
        (x, noise), effect = rng.normal(size=(2, firms, years + 20)), 0.5 * rng.normal(size=(firms, 1))
        y, x = signal.lfilter([1], [1, -0.5], x + effect + noise)[:, 20:], x[:, 20:]
        table = {"y": y.ravel(), "x": x.ravel(), "firm": np.arange(y.size) // years}
        if not is_differenced:
            firm = np.arange(firms).repeat(years - 1)
            net = within(np.dstack([y[:, 1:], y[:, :-1], x[:, 1:]]).reshape(-1, 3), firm, np.ones(len(firm)))
            reference = jackknife_interval(net[:, 1:], net[:, 0], 0, clusters=firm)
            return Case(
                lambda: bel.glm("y ~ lag(y) + x | firm", table, clusters="firm"), "lag(y)", 0.5, reference
            )
        term, change = "I(lag(y) - lag(y, 2))", "I(x - lag(x))"
        formula, instruments = f"I(y - lag(y)) ~ {term} + {change}", f"lag(y, 2) + {change}"
        return Case(
            lambda: bel.iv(formula, table, instruments, clusters="firm"), term, 0.5, _anderson_hsiao(y, x)
        )

    return simulate


def _anderson_hsiao(y, x):
    changes, others = np.diff(y), [np.diff(x)[:, 1:], np.ones_like(y[:, 2:])]
    design, instruments = np.dstack([changes[:, :-1], *others]), np.dstack([y[:, :-2], *others])
    influences = instruments @ np.linalg.inv(np.einsum("fta,ftb->ab", design, instruments))
    theta = np.einsum("fta,ft->a", influences, changes[:, 1:])
    totals = (influences[..., 0] * (changes[:, 1:] - design @ theta)).sum(axis=1)
    return around(theta[0], totals.std(ddof=1) * len(y) ** 0.5, len(y) - 1)


def predictions(firms, years, formula, family="gaussian", spread=0.0, shared=0.0, persistence=0.0, **options):
    """The log of the noise's scale has this ``spread`` over firms. Five firms share a part of its variance.

    Workers stand in the place of years, and change firms now and then, if the formula has them.
    """

    def replicate(rng):
        firm, year = np.divmod(np.arange(firms * years), years)
        table = {"year": year, "state": firm // 5}
        if "worker" in formula:
            table["worker"], moves = firm, rng.random(len(firm)) < 0.15
            spells = np.cumsum(moves | (year == 0))
            firm = rng.integers(firms // 8, size=spells.max() + 1)[spells]
        effect = ("firm" in formula) * rng.normal(size=firms)[firm]
        x = rng.normal(size=len(firm)) + 0.5 * effect
        mean = 0.5 * x + 0.5 * effect + ("year" in formula) * np.sin(year)
        noise = signal.lfilter([1], [1, -persistence], rng.normal(size=(firms, years + 20)))[:, 20:].ravel()
        noise = (1 - shared) ** 0.5 * noise + shared**0.5 * rng.normal(size=(firms, years))[firm // 5, year]
        y = mean + np.exp(spread * rng.normal(size=firms))[firm] * noise
        if family == "poisson":
            mean = np.exp(mean + 1)
            y = rng.poisson(mean * rng.gamma(4, 0.25, len(x)))
        elif family == "binary":
            mean = 0.2 + 0.1 * np.tanh(effect) + 0.025 * x.clip(-4, 4)
            y, x = 1.0 * (rng.random(len(x)) < mean), x.clip(-4, 4)
        table |= {"y": y, "x": x, "firm": firm}
        model = bel.glm(formula, table, family.replace("binary", "gaussian"), **options)
        fit = bel.sample(model, chains=1, draws=1000, seed=rng, cores=1, progress=False, diagnose=False)
        lower, upper = np.quantile(fit.predict(table), [0.025, 0.975], axis=(0, 1))[:, model.used_rows]
        truth = mean[model.used_rows]
        return ((lower <= truth) & (truth <= upper)).mean(), np.median(upper - lower)

    return replicate


BOTH = "y ~ x | firm + year"
PREDICTIONS = {
    "8 firms, 12 years": predictions(8, 12, BOTH),
    "the same, on dummies": predictions(8, 12, "y ~ x + C(firm) + C(year)"),
    "3 firms of 5 rows": predictions(3, 5, "y ~ x | firm"),
    "50 firms of 2 rows": predictions(50, 2, "y ~ x | firm"),
    "50 firms, 6 years, clustered by firm": predictions(50, 6, BOTH, clusters="firm"),
    "the same, with unequal variances": predictions(50, 6, BOTH, spread=0.5, clusters="firm"),
    "the same, with very unequal variances": predictions(50, 6, BOTH, spread=1.5, clusters="firm"),
    "the same, with a binary response": predictions(50, 6, BOTH, "binary", clusters="firm"),
    "the same, with an autocorrelation of 0.5": predictions(50, 6, BOTH, persistence=0.5, clusters="firm"),
    "the same, with an autocorrelation of 0.8": predictions(50, 6, BOTH, persistence=0.8, clusters="firm"),
    "the same, with counts": predictions(50, 6, BOTH, "poisson", clusters="firm"),
    "10 firms, 4 years, clustered by firm": predictions(10, 4, BOTH, clusters="firm"),
    "10 firms, 20 years, with an autocorrelation of 0.7": predictions(
        10, 20, BOTH, persistence=0.7, clusters="firm"
    ),
    "4 firms, 20 years, clustered by firm": predictions(4, 20, BOTH, clusters="firm"),
    "years alone, clustered by 10 states": predictions(50, 6, "y ~ x | year", shared=0.5, clusters="state"),
    "200 workers who move among 25 firms": predictions(200, 4, "y ~ x | worker + firm", clusters="worker"),
}

PANEL_DESIGNS: dict[str, Design] = {
    "panel: counts, 50 firms, 6 years": counts_with_effects(50, 6),
    "panel: event study, 40 states, 12 treated": event_study(40, 12),
    "panel: event study, 10 states, 5 treated": event_study(10, 5),
    "panel: 30 firms of 2 rows, no clusters": without_clusters(30, 2),
    "panel: 30 firms of 3 rows, no clusters": without_clusters(30, 3),
    "panel: logistic, 10 groups of 50": without_clusters(10, 50, "binomial"),
    "panel: lagged response, 8 firms, 300 years": dynamic(8, 300, False),
    "panel: lagged response, 100 firms, 6 years, by iv": dynamic(100, 6, True),
    "panel: lagged response, 10 firms, 20 years, by iv": dynamic(10, 20, True),
}

if __name__ == "__main__":
    run_designs(PANEL_DESIGNS)
    for label, replicate in PREDICTIONS.items():
        if "".join(sys.argv[2:3]) in (label := f"prediction: {label}"):
            seeds = range(int(sys.argv[1]) if sys.argv[1:] else 1000)
            covered, width = np.mean([replicate(np.random.default_rng([0, k])) for k in seeds], axis=0)
            print(f"{label:56} coverage {covered:.3f}  width {width:.3g}", flush=True)
