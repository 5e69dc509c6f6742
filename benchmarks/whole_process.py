"""Whole-process time of ``bayesel fit`` on 1,000 rows, against the baseline on the same data and priors.

    taskset -c 0 python whole_process.py [REPEATS]

The commands take turns, after one untimed run of each, which fills the caches. The target is a ratio
under 0.5.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from workloads import PRIOR_SD, logistic_data

ROWS, PARAMETERS = 1000, 5


def seconds(command: list[str]) -> tuple[float, float]:
    """Return the wall and processor time of one process."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    began, before = time.perf_counter(), used()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began, used() - before


def commands(folder: Path) -> dict[str, list[str]]:
    x, y = logistic_data(ROWS, PARAMETERS)
    names, file = [f"x{j}" for j in range(1, PARAMETERS)], folder / "logistic.csv"
    np.savetxt(file, np.c_[y, x[:, 1:]], delimiter=",", header=",".join(["y", *names]), comments="")
    bayesel = [sys.executable, "-m", "bayesel"]
    options = ["--family", "binomial", "--prior", f"normal(0, {PRIOR_SD})", "--seed", "0"]
    return {
        "help": [*bayesel, "--help"],
        "fit": [*bayesel, "fit", str(file), f"y ~ {' + '.join(names)}", *options],
        "baseline": [
            sys.executable,
            str(Path(__file__).with_name("baseline.py")),
            str(ROWS),
            str(PARAMETERS),
        ],
    }


def run(repeats: int = 5) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        named = commands(Path(folder))
        rounds = [[seconds(command) for command in named.values()] for _ in range(repeats + 1)]
    medians = dict(zip(named, np.median(rounds[1:], axis=0), strict=True))
    medians["ratio"] = medians["fit"] / medians["baseline"]
    return {
        name: {"wall": round(wall, 3), "processor": round(cpu, 3)} for name, (wall, cpu) in medians.items()
    }


if __name__ == "__main__":
    print(json.dumps(run(*map(int, sys.argv[1:]))))
