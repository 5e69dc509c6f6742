"""Runs the timing scripts, each pinned to its cores, with BLAS left to choose its own kernels.

    pip install ".[benchmark]"
    python benchmarks/run.py [NAME ...]

With no names it runs them all, which takes about half an hour. Nothing else should be running.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

CORES_BY_SCRIPT = {
    "features": 1,
    "samplers": 1,
    "point_estimates": 1,
    "solver": 1,
    "metropolis": 1,
    "other_outcomes": 1,
    "profile_intervals": 1,
    "whole_process": 1,
    "cores": 2,
    "many_fits": 2,
    "scale": 2,
}


def run(name):
    print(f"\n## {name}", flush=True)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    pin = None
    if hasattr(os, "sched_setaffinity"):
        pin = partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[: CORES_BY_SCRIPT[name]])
    script = Path(__file__).with_name(f"{name}.py")
    subprocess.run([sys.executable, script], check=True, env=environment, preexec_fn=pin)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(CORES_BY_SCRIPT):
        sys.exit(f"unknown benchmark {unknown.pop()!r}; the choices are {', '.join(CORES_BY_SCRIPT)}")
    for name in sys.argv[1:] or CORES_BY_SCRIPT:
        run(name)
