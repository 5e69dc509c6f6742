"""How often the intervals of `mixed` hold a coefficient, the spread, and the groups' own means.

    python benchmarks/mixed_designs.py [replicates] [part of a design's name]

The coefficient is judged by the rule of calibration.py. Its reference is the jackknife of the groups in
generalised least squares that knows the true variances. The groups' means must be covered 92% of the time.
"""

import sys
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from calibration import SHORTFALL, WIDENING, Case, jackknife_interval
from scipy import linalg, stats

import bayesel as bel

LEAST_FOR_GROUPS = 0.92


@dataclass(frozen=True)
class Grouped:
    """Groups of 2 to ``most`` rows, or of one row with a known standard error if ``most`` is 1."""

    count: int
    most: int
    spreads: tuple[float, ...]  # of the intercept and of any slope
    distribution: Any = stats.norm  # of the effects, and of errors that are not known

    def standardised(self, rng, *shape):
        return (
            self.distribution.rvs(size=shape, random_state=rng) - self.distribution.mean()
        ) / self.distribution.std()

    def simulate(self, rng):
        """Return the case, a row for each group, and the true means of those rows."""
        is_known = self.most == 1
        group = np.repeat(np.arange(self.count), rng.integers(min(2, self.most), self.most + 1, self.count))
        x = (rng.normal(size=self.count)[group] + rng.normal(size=group.size)) / np.sqrt(2)
        design = np.c_[np.ones(group.size), x]
        loadings = design[:, : len(self.spreads)] * self.spreads
        means = 1 + x + (loadings * self.standardised(rng, self.count, len(self.spreads))[group]).sum(axis=1)
        errors = np.exp(rng.uniform(-0.7, 0.7, group.size)) if is_known else np.ones(group.size)
        y = means + errors * (rng.normal(size=group.size) if is_known else self.standardised(rng, group.size))
        covariance = np.diag(errors**2) + (group[:, None] == group) * (loadings @ loadings.T)
        white = linalg.solve_triangular(np.linalg.cholesky(covariance), np.c_[design, y], lower=True)
        formula = f"y ~ x + ({'1 + x' if len(self.spreads) > 1 else '1'} | group)"
        case = Case(
            lambda: bel.mixed(formula, {"y": y, "x": x, "group": group}, errors if is_known else None),
            "x",
            1.0,
            jackknife_interval(white[:, :2], white[:, 2], 1, clusters=group),
        )
        firsts = np.unique(group, return_index=True)[1]
        return case, {"x": x[firsts], "group": group[firsts]}, means[firsts]

    def __call__(self, rng):
        return self.simulate(rng)[0]


MIXED_DESIGNS = {
    "mixed: 30 areas, normal": Grouped(30, 1, (1.0,)),
    "mixed: 30 areas, skewed": Grouped(30, 1, (1.0,), stats.expon),
    "mixed: 30 areas, no spread": Grouped(30, 1, (0.0,)),
    "mixed: 10 studies, skewed": Grouped(10, 1, (0.7,), stats.expon),
    "mixed: 30 groups, skewed": Grouped(30, 8, (0.5,), stats.expon),
    "mixed: 20 groups with slopes, normal": Grouped(20, 14, (1.0, 0.5)),
    "mixed: 20 groups with slopes, skewed": Grouped(20, 14, (1.0, 0.5), stats.expon),
    "mixed: 8 groups with slopes, normal": Grouped(8, 30, (1.0, 0.5)),
}


def covers(draws, truth):
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=(0, 1))
    return np.mean((lower <= truth) & (truth <= upper))


def one_replicate(design, replicate):
    """Return the two widths, and the coverage of the reference, coefficient, spread and means."""
    case, rows, means = design.simulate(np.random.default_rng([0, replicate]))
    low, high = case.reference
    reference = [high - low, low <= case.truth <= high]
    try:
        fit = bel.sample(case.build(), chains=1, seed=replicate, cores=1, progress=False, diagnose=False)
    except ValueError:
        return [np.nan, *reference, 0, 0, 0]
    return [
        np.ptp(np.quantile(fit["x"], [0.025, 0.975])),
        *reference,
        covers(fit["x"], case.truth),
        covers(fit["sd(Intercept)"], design.spreads[0]),
        covers(fit.predict(rows), means),
    ]


def row(label, replicates):
    design = MIXED_DESIGNS[label]
    results = np.array([one_replicate(design, k) for k in range(replicates)], float)
    width = np.nanmedian(results[:, 0]) / np.median(results[:, 1])
    reference, coefficient, spread, groups = results[:, 2:].mean(axis=0)
    is_met = coefficient >= min(reference, 0.95) - SHORTFALL and width <= WIDENING
    return [
        label.removeprefix("mixed: "),
        f"{100 * reference:.1f}",
        f"{100 * coefficient:.1f}",
        f"{width:.2f}",
        f"{100 * spread:.1f}" if design.spreads[0] else "",
        f"{100 * groups:.1f}",
        "Yes" if is_met and groups >= LEAST_FOR_GROUPS else "No",
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", bel.FitWarning)
    print(
        "| Design | Reference | Coefficient | Width | Spread | Groups' means | Met |\n|---" + "|--:" * 6 + "|"
    )
    for label in MIXED_DESIGNS:
        if not sys.argv[2:] or sys.argv[2] in label:
            print(f"| {' | '.join(row(label, int(sys.argv[1]) if sys.argv[1:] else 1000))} |", flush=True)
