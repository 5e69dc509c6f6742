"""Whole-process time of ``bayesel fit`` on 1,000 rows, against a script that fits them with statsmodels.

    taskset -c 0 python whole_process.py [--repeats N] [--older CHECKOUT] [--baseline]

The commands take turns, after one untimed run of each, which fills the caches of kernels and of bytecode.
``--older`` also times a first run, with no kernels compiled, against that of another checkout. ``--baseline``
adds the baseline, on the same data and priors.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from workloads import PRIOR_SD, logistic_data

ROWS, PARAMETERS = 1000, 5
FIRST_RUNS = 3
STATSMODELS = """
import sys
import pandas as pd
import statsmodels.formula.api as smf

print(smf.logit(sys.argv[2], pd.read_csv(sys.argv[1])).fit(cov_type="HC1", disp=False).summary())
"""
RATIOS = (
    ("fit", "statsmodels"),
    ("fit, default priors", "statsmodels"),
    ("fit", "baseline"),
    ("first run", "older first run"),
)

Timer = Callable[[], tuple[float, float]]


def seconds(folder: Path, arguments: list[str], **variables: str) -> tuple[float, float]:
    """Return the wall and processor time of one Python process."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    # pip compiles what it installs to bytecode, which a checkout or another installer may lack.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    environment = bytecode | variables
    began, before = time.perf_counter(), used()
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, check=True, capture_output=True
    )
    return time.perf_counter() - began, used() - before


def first_run(folder: Path, arguments: list[str], checkout: Path) -> tuple[float, float]:
    empty = tempfile.mkdtemp(dir=folder)
    return seconds(folder, arguments, NUMBA_CACHE_DIR=empty, PYTHONPATH=str(checkout.resolve() / "src"))


def written_problem(folder: Path) -> list[str]:
    """Write the data, and return the file and the formula."""
    x, y = logistic_data(ROWS, PARAMETERS)
    names, file = [f"x{j}" for j in range(1, PARAMETERS)], folder / "logistic.csv"
    np.savetxt(file, np.c_[y, x[:, 1:]], delimiter=",", header=",".join(["y", *names]), comments="")
    return [str(file), f"y ~ {' + '.join(names)}"]


def medians(timers: dict[str, Timer], repeats: int) -> dict[str, np.ndarray]:
    rounds = [[timer() for timer in timers.values()] for _ in range(repeats + 1)]
    return dict(zip(timers, np.median(rounds[1:], axis=0), strict=True))


def measure(folder: Path, repeats: int, older: Path | None, baseline: bool) -> dict[str, np.ndarray]:
    problem = written_problem(folder)
    plain = ["-m", "bayesel", "fit", *problem, "--family", "binomial", "--seed", "0"]
    fit = [*plain, "--prior", f"normal(0, {PRIOR_SD})"]
    commands = {
        "help": ["-m", "bayesel", "--help"],
        "fit": fit,
        "fit, default priors": plain,
        "statsmodels": ["-c", STATSMODELS, *problem],
    }
    if baseline:
        commands["baseline"] = [str(Path(__file__).with_name("baseline.py")), str(ROWS), str(PARAMETERS)]
    times = medians({name: partial(seconds, folder, command) for name, command in commands.items()}, repeats)
    if older is not None:
        checkouts = {"first run": Path(__file__).resolve().parents[1], "older first run": older}
        timers = {name: partial(first_run, folder, fit, checkout) for name, checkout in checkouts.items()}
        times |= medians(timers, min(repeats, FIRST_RUNS))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--older", type=Path, metavar="CHECKOUT")
    parser.add_argument("--baseline", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        times = measure(Path(folder), **vars(parser.parse_args()))
    ratios = {f"{ours} / {theirs}": times[ours] / times[theirs] for ours, theirs in RATIOS if theirs in times}
    print(f"{'':36}{'wall':>8}{'processor':>11}")
    for name, (wall, processor) in (times | ratios).items():
        print(f"{name:36}{wall:8.2f}{processor:11.2f}")


if __name__ == "__main__":
    main()
