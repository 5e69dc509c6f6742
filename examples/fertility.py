"""Draw the manual's picture of what one known population rate adds to a survey of 11,640 rows.

Usage: python examples/fertility.py [FILE.png]
"""

import sys

import numpy as np
from matplotlib import pyplot
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy import stats

import bayesel as bel

RATE = bel.datasets.FERTILITY_RATE
GROUPS = ("Women with no child", "Women with a child")
BLUE, ORANGE, INK, GREY = "#1f6fb2", "#c77c00", "#222b35", "#6b7580"


def birth_probabilities(known_means):
    """Return posterior draws, with a row for each group."""
    births = bel.datasets.load("fertility")
    model = bel.glm("birth ~ child", births, "binomial", counts="count", known_means=known_means)
    return bel.sample(model, draws=25_000, seed=1).predict({"child": [0, 1]}).reshape(-1, 2).T


def draw_posterior(axes, draws, label, colour, side):
    """Draw a density, with its central 95% shaded and a label on one side of its peak."""
    lower, middle, upper = np.quantile(draws, [0.025, 0.5, 0.975])
    grid = middle + draws.std() * np.linspace(-3.8, 3.8, 400)
    density = stats.gaussian_kde(draws, 0.15)(grid)
    axes.plot(grid, density, color=colour, linewidth=2)
    axes.fill_between(grid, density, where=(lower < grid) & (grid < upper), color=colour, alpha=0.2, lw=0)
    axes.annotate(
        f"{label}\n{lower:.1%} to {upper:.1%}",
        (middle + side * 1.05 * draws.std(), 0.8 * density.max()),
        ha="left" if side > 0 else "right",
        color=colour,
        fontsize=11,
        linespacing=1.4,
    )


def main(path):
    alone, informed = birth_probabilities(None), birth_probabilities({"birth": RATE})
    figure, panels = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.25, h_pad=0.12)
    title = f"One known figure, a population birth rate of {RATE:.2%}, corrects and sharpens a survey"
    figure.suptitle(title, color=INK, fontsize=15)
    figure.supxlabel(
        "Probability of a birth within a year: posteriors and 95% intervals", color=GREY, size=11
    )
    for axes, group, before, after in zip(panels, GROUPS, alone, informed, strict=True):
        draw_posterior(axes, before, "Survey alone", ORANGE, side=-1)
        draw_posterior(axes, after, "With the\nknown rate", BLUE, side=1)
        axes.set_title(group, color=INK, fontsize=12)
        axes.margins(x=0.08)
        axes.set(yticks=[], ylim=(0, None))
        axes.xaxis.set(major_locator=MaxNLocator(6, steps=[1, 5]), major_formatter=PercentFormatter(1, 1))
        axes.tick_params(colors=GREY)
        axes.spines[["left", "right", "top"]].set_visible(False)
        axes.spines["bottom"].set_color(GREY)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "fertility.png")
