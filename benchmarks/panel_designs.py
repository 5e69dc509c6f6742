"""Coverage with absorbed effects, under the rule of calibration.py.

    python benchmarks/panel_designs.py [replicates] [part of a design's name]

Each reference is the jackknife of the regression on dummies, or on firms' deviations from their own means.
"""

import numpy as np
from calibration import Case, Design, jackknife_interval, run_designs
from scipy import special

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


PANEL_DESIGNS: dict[str, Design] = {
    "panel: counts, 50 firms, 6 years": counts_with_effects(50, 6),
    "panel: event study, 40 states, 12 treated": event_study(40, 12),
    "panel: event study, 10 states, 5 treated": event_study(10, 5),
    "panel: 30 firms of 2 rows, no clusters": without_clusters(30, 2),
    "panel: 30 firms of 3 rows, no clusters": without_clusters(30, 3),
    "panel: logistic, 10 groups of 50": without_clusters(10, 50, "binomial"),
}

if __name__ == "__main__":
    run_designs(PANEL_DESIGNS)
