"""Run as a script: interrupts public functions at random moments, and prints how each attempt ended.

The arguments are the number of attempts for each function and kind of interrupt, and optionally their names.
"""

import gc
import json
import math
import signal
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import stats

import bayesel as bel

X = np.random.default_rng(0).normal(size=40)
PRIOR = stats.norm(0, 3)
SHORT = {"draws": 50, "chains": 2, "seed": 1}
BUILT_IN = bel.mean(X, prior=PRIOR)
LARGE = bel.mean(np.random.default_rng(0).normal(size=3000), prior=PRIOR)
IN_PYTHON = bel.Model(lambda theta, x: x - theta, X, [0.0], prior=PRIOR)
DENSITY = bel.Density(lambda x: -0.5 * x @ x, [0.0])
FOLDER = tempfile.TemporaryDirectory()
CHECKPOINT = Path(FOLDER.name) / "run"


def with_checkpoint():
    CHECKPOINT.unlink(missing_ok=True)
    return bel.sample(DENSITY, sampler=bel.RandomWalk(), warmup=20, checkpoint=CHECKPOINT, **SHORT)


CALLS = {
    "evidence": lambda: bel.evidence(BUILT_IN, seed=1),
    "sample": lambda: bel.sample(BUILT_IN, **SHORT),
    "sample on threads": lambda: bel.sample(LARGE, cores=2, **SHORT),
    "sample in Python": lambda: bel.sample(IN_PYTHON, sampler=bel.NUTS(), warmup=20, **SHORT),
    "checkpoint": with_checkpoint,
    "sample_many": lambda: bel.sample_many([DENSITY, BUILT_IN], **SHORT),
    "estimate": lambda: bel.estimate(IN_PYTHON).confint(),
    "proposal_study": lambda: bel.proposal_study(
        stats.norm(), scales=[1], lengths=[100], replicates=2, seed=1
    ),
    "elhmc": lambda: bel.elhmc([0.0], X[:10], lambda t, x: x - t, prior=lambda t: 0.0, n_samples=5, seed=1),
    "Model": lambda: bel.Model(lambda theta, x: x - theta, X, [0.0], prior=lambda theta: 0.0),
    "evaluation": lambda: [(IN_PYTHON.moment_matrix([0.1]), IN_PYTHON.gradient([0.1])) for _ in range(10)],
}
# What the handler raises, and how many times in quick succession.
KINDS = {
    "Ctrl-C": (KeyboardInterrupt, 1),
    "Ctrl-C twice": (KeyboardInterrupt, 2),
    "exit": (SystemExit, 1),
    "timeout": (TimeoutError, 1),
}


class Alarm:
    error, left, has_fired = None, 0, False

    def __call__(self, number, frame):
        if self.left:
            self.left, self.has_fired = self.left - 1, True
            raise self.error


def attempt(call, alarm, delay, gap):
    """Return what the call gave or raised. A second interrupt may land in the handling of the first."""
    outcome = None
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, delay, gap)
            outcome = call()
        finally:
            alarm.left = 0
    except BaseException as error:
        outcome = error
    signal.setitimer(signal.ITIMER_REAL, 0)
    return outcome


def verdict(outcome, alarm, caught):
    if isinstance(outcome, BaseException):
        return "raised" if isinstance(outcome, alarm.error) else f"became {outcome!r}"
    if not alarm.has_fired:
        return "too late"
    is_reported = any("interrupted" in str(warning.message) for warning in caught)
    return "reported" if is_reported and alarm.error is KeyboardInterrupt else "swallowed"


def main(attempts, names):
    alarm, random, verdicts = Alarm(), np.random.default_rng(0), {}
    signal.signal(signal.SIGALRM, alarm)
    warnings.simplefilter("ignore")
    value = IN_PYTHON.log_likelihood([0.1])
    for name in names or CALLS:
        CALLS[name]()
        began = time.perf_counter()
        CALLS[name]()
        seconds, counts = time.perf_counter() - began, Counter()
        gc.freeze()
        for error, times in list(KINDS.values()) * attempts:
            gc.collect()  # Python drops an exception in the finaliser of an earlier attempt's garbage.
            alarm.error, alarm.left, alarm.has_fired = error, times, False
            delay, gap = random.uniform(1e-6, seconds), math.exp(random.uniform(-10, -6))
            with warnings.catch_warnings(record=True, action="always") as caught:
                outcome = attempt(CALLS[name], alarm, delay, gap)
            counts[verdict(outcome, alarm, caught)] += 1
            assert signal.getsignal(signal.SIGALRM) is alarm, name
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler, name
            assert IN_PYTHON.log_likelihood([0.1]) == value, name
            if CHECKPOINT.exists():
                bel.load(CHECKPOINT)
                CHECKPOINT.unlink()
        verdicts[name] = counts
    print(json.dumps(verdicts))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    main(int(sys.argv[1]), sys.argv[2:])
