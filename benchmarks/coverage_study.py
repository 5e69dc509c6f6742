"""The main table of docs/reference/coverage.md: the designs of calibration.py, at three levels.

    python benchmarks/coverage_study.py [--replicates 1000] [--textbook-replicates 100] [--designs PATTERN]

For the second table, give --designs "^(design|panel):" --textbook-replicates 0.

The data and the seeds are those of calibration.py, and so is the rule for whether a design is met.
"""

import argparse
import re
import warnings

import numpy as np
from calibration import DESIGNS, SHORTFALL, WIDENING
from panel_designs import PANEL_DESIGNS
from sampling_designs import SAMPLING_DESIGNS

import bayesel as bel

ALL_DESIGNS = DESIGNS | SAMPLING_DESIGNS | PANEL_DESIGNS
LEVELS = np.array([0.8, 0.95, 0.99])
HEADINGS = "Design|Sandwich|Parametric|Textbook|Reference|Calibrated|Width|80%, 99%|Difference|Prediction|Met"


def covers(draws, truth):
    lower, upper = np.quantile(draws, [(1 - LEVELS) / 2, (1 + LEVELS) / 2])
    return (lower <= truth) & (truth <= upper)


def one_replicate(label, replicate, is_textbook):
    """Return our width and the reference's, whether that covers, and whether our three quantities do."""
    case, missing = ALL_DESIGNS[label](np.random.default_rng([0, replicate])), [np.nan] * len(LEVELS)
    low, high = case.reference
    try:
        model = case.build().textbook() if is_textbook else case.build()
        fit = bel.sample(model, chains=1, seed=replicate, cores=1, progress=False, diagnose=False)
    except ValueError:
        return [np.nan, high - low, low <= case.truth <= high, *[False] * len(LEVELS), *missing, *missing]
    # Only x1 has an effect, and the prediction is of the linear predictor with every x at 1.
    intercept, has_extras = -0.5 if label.startswith("logistic") else 1.0, label not in PANEL_DESIGNS
    return [
        np.ptp(np.quantile(fit[case.name], [0.025, 0.975])),
        high - low,
        low <= case.truth <= high,
        *covers(fit[case.name], case.truth),
        *(covers(fit["x1"] - fit["x2"], case.truth) if has_extras and "x2" in fit else missing),
        *(covers(fit.draws.sum(axis=2), intercept + case.truth) if has_extras and "x1" in fit else missing),
    ]


def usual_coverages(label, replicate):
    case = ALL_DESIGNS[label](np.random.default_rng([0, replicate]))
    return [np.nan if np.isnan(low) else low <= case.truth <= high for low, high in case.usual()]


def percentages(values):
    return (
        "" if np.isnan(values).all() else ", ".join(f"{100 * share:.1f}" for share in np.nanmean(values, 0))
    )


def row(label, replicates, textbook_replicates):
    ours = np.array([one_replicate(label, k, False) for k in range(replicates)], float)
    textbook = [one_replicate(label, k, True)[4] for k in range(textbook_replicates)]
    usual = np.array([usual_coverages(label, k) for k in range(replicates)], float)
    width, reference = np.nanmedian(ours[:, 0]) / np.median(ours[:, 1]), ours[:, 2].mean()
    is_met = ours[:, 4].mean() >= min(reference, 0.95) - SHORTFALL and width <= WIDENING
    is_quantile = label.startswith("quantile") or label.endswith("median regression")
    return [
        label,
        percentages(usual[:, [0]]),
        percentages(usual[:, [1]]),
        f"{100 * np.mean(textbook):.0f}" if textbook else "",
        "" if is_quantile else f"{100 * reference:.1f}",
        f"**{percentages(ours[:, [4]])}**",
        f"{width:.2f}",
        percentages(ours[:, [3, 5]]),
        percentages(ours[:, 6:9]),
        "" if is_quantile else percentages(ours[:, 9:12]),
        "Yes" if is_met else "No",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--textbook-replicates", type=int, default=100)
    parser.add_argument("--designs", default="^(?!design:|panel:|nonlinear:)")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bel.FitWarning)
    print(f"| {HEADINGS.replace('|', ' | ')} |\n|---{'|--:' * HEADINGS.count('|')}|")
    for label in filter(re.compile(arguments.designs).search, ALL_DESIGNS):
        print(
            f"| {' | '.join(row(label, arguments.replicates, arguments.textbook_replicates))} |", flush=True
        )
