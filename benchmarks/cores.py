"""What a second core gains, and what checkpoints cost. It needs two idle cores. Run it through run.py.

The models are not calibrated, so that the chains are exact and take most of the time.
"""

import tempfile
import warnings
from pathlib import Path

from interfaces import builder
from timing import elapsed, header, in_units, row
from workloads import logistic_data

import bayesel as bel


def seconds(build, repeats, **options):
    return elapsed(lambda: bel.sample(build(), seed=1, **options), repeats)[0]


def second_core():
    header("Two cores against one", "Model", "n, d", "Chains x draws", "One core", "Two", "Ratio")
    for interface, n, d, chains, draws in [
        ("glm", 10_000, 10, 4, 1000),
        ("glm", 100_000, 20, 4, 1000),
        ("NumPy", 10_000, 10, 4, 1000),
        ("NumPy", 100_000, 20, 4, 1000),
        ("glm", 1_000_000, 10, 1, 500),
    ]:
        build, repeats = builder(interface, *logistic_data(n, d), calibrate=False), 5 if n <= 10_000 else 1
        one, two = (seconds(build, repeats, cores=cores, chains=chains, draws=draws) for cores in (1, 2))
        row(
            interface,
            f"{n:,}, {d}",
            f"{chains} x {draws:,}",
            in_units(one),
            in_units(two),
            f"{one / two:.2f}x",
        )


def checkpoints():
    header("Checkpoints", "n, d", "Draws a chain", "Without", "With", "Cost")
    for n, d, draws in [(1000, 5, 1000), (1000, 5, 200_000), (10_000, 10, 10_000)]:
        build, plain, saved = builder("glm", *logistic_data(n, d), calibrate=False), [], []
        for _ in range(3):
            plain.append(seconds(build, 1, cores=1, draws=draws))
            with tempfile.TemporaryDirectory() as folder:
                saved.append(seconds(build, 1, cores=1, draws=draws, checkpoint=Path(folder) / "run"))
        cost = f"{min(saved) / min(plain) - 1:.1%}"
        row(f"{n:,}, {d}", f"{draws:,}", in_units(min(plain)), in_units(min(saved)), cost)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bel.FitWarning)
    second_core()
    checkpoints()
