"""The clocks and the tables that the timing scripts share."""

import time

import numpy as np


def timed(function, clock=time.process_time, runs=1):
    """Return the least time of some calls, and the last one's result."""
    times = []
    for _ in range(runs):
        began, result = clock(), function()
        times.append(clock() - began)
    return min(times), result


def elapsed(function, runs=1):
    """Like `timed`, by the wall clock, for work that other threads or processes may share."""
    return timed(function, time.perf_counter, runs)


def typical_seconds(function, budget=0.3):
    """Return the median time of as many calls as fit in the budget, after one that is not timed."""
    function()
    times = [elapsed(function)[0]]
    while sum(times) < budget:
        times.append(elapsed(function)[0])
    return float(np.median(times))


def in_units(seconds):
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def header(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
