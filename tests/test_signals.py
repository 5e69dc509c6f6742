"""No signal, at any moment, crashes the process or goes unseen."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from scipy import stats
from support import TESTS

import bayesel as bel

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX signals")
X = np.random.default_rng(0).normal(size=30)


def test_thousands_of_timed_interrupts_are_each_raised_or_reported():
    command = [sys.executable, "-X", "faulthandler", TESTS / "interrupting.py", "60"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert ended.returncode == 0, ended.stderr
    verdicts = json.loads(ended.stdout)
    for name, counts in verdicts.items():
        assert set(counts) - {"too late", "reported"} == {"raised"}, (name, counts, ended.stderr)
    assert sum(sum(counts.values()) for counts in verdicts.values()) > 2000


@pytest.fixture
def raising_on_signal():
    """Return a function that sets what the handler of SIGUSR1 raises."""

    def install(error):
        def handler(number, frame):
            raise error

        signal.signal(signal.SIGUSR1, handler)

    before = signal.getsignal(signal.SIGUSR1)
    yield install
    signal.signal(signal.SIGUSR1, before)


def signalling_at(call, act=lambda: signal.raise_signal(signal.SIGUSR1)):
    calls = []

    def log_density(x):
        calls.append(None)
        if len(calls) == call:
            act()
        return -0.5 * x @ x

    return bel.Density(log_density, [1.0]), calls


@pytest.mark.parametrize("error", [SystemExit, TimeoutError, ValueError])
def test_a_handlers_exception_passes_the_checks_that_forgive_a_function(error, raising_on_signal, tmp_path):
    options = {"sampler": bel.NUTS(), "draws": 400, "seed": 1}
    density, calls = signalling_at(-1)
    whole = bel.sample(density, checkpoint=tmp_path / "whole", **options)
    raising_on_signal(error)
    for call in (1, 30, len(calls) // 2, len(calls) - 100, len(calls) - 5):
        with pytest.raises(error):
            bel.sample(signalling_at(call)[0], checkpoint=tmp_path / f"{call}", **options)
        resumed = bel.sample(density, checkpoint=tmp_path / f"{call}", **options)
        np.testing.assert_array_equal(resumed.draws, whole.draws)


@pytest.mark.parametrize("error", [SystemExit, TimeoutError])
def test_a_handlers_exception_is_no_failure_of_one_fit_among_many(error, raising_on_signal):
    raising_on_signal(error)
    with pytest.raises(error):
        bel.sample_many([signalling_at(100)[0], bel.Density(stats.norm())], seed=1)


@pytest.mark.parametrize("error", [SystemExit, TimeoutError, KeyboardInterrupt])
def test_an_exception_in_a_finaliser_is_not_dropped(error, raising_on_signal):
    class Signalling:
        def __del__(self):
            signal.raise_signal(signal.SIGUSR1)

    raising_on_signal(error)
    with pytest.raises(error):
        bel.evidence(signalling_at(100, Signalling)[0], seed=1)


def test_a_function_may_catch_its_own_timeout(raising_on_signal):
    def time_out():
        with suppress(TimeoutError):
            signal.raise_signal(signal.SIGUSR1)

    raising_on_signal(TimeoutError)
    assert not bel.sample(signalling_at(100, time_out)[0], seed=1).problems


def test_ctrl_c_after_the_last_draw_is_reported():
    density, calls = signalling_at(-1)
    whole = bel.sample(density, sampler=bel.NUTS(), seed=1)
    late, _ = signalling_at(len(calls), lambda: signal.raise_signal(signal.SIGINT))
    with pytest.warns(bel.FitWarning, match="interrupted after its last draw") as caught:
        fit = bel.sample(late, sampler=bel.NUTS(), seed=1)
    assert fit.interrupted
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(fit.draws, whole.draws)


def test_a_signal_waits_for_the_compiler(tmp_path):
    script = """
import signal, numpy as np
from numba.core import event
from bayesel.likelihood.matrix import transposed

class Pressing(event.Listener):
    def on_start(self, started): signal.raise_signal(signal.SIGINT); print("went on")
    def on_end(self, ended): pass

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with event.install_listener("numba:compile", Pressing()):
        transposed(np.eye(3))
except KeyboardInterrupt:
    print("raised", transposed(np.eye(3)).sum())
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.splitlines()[-2:] == ["went on", "raised 3.0"]
