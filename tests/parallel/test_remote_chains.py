import os
import signal
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest
from joblib.parallel import LokyBackend
from scipy import stats

import bayesel as bel
from bayesel import costs

QUICK = {"draws": 120, "chains": 3, "seed": 1, "diagnose": False}


def model(on_worker=lambda: None):
    """Return a model with a bounded parameter, and a region where its moments are NaN."""
    parent = os.getpid()

    def moments(theta, x):
        if os.getpid() != parent:
            on_worker()
        return np.column_stack([x - theta[0], (x - theta[0]) ** 2 - theta[1] + 0 * np.log(3 - theta[1])])

    data = np.random.default_rng(0).standard_normal(40)
    return bel.Model(moments, data, [0, 1], prior=[stats.norm(0, 5), stats.expon(0, 5)])


def assert_same(fit, expected):
    np.testing.assert_array_equal(fit.draws, expected.draws)
    np.testing.assert_equal(fit.statistics, expected.statistics)
    assert (fit.evaluations, fit.rejections) == (expected.evaluations, expected.rejections)


@pytest.fixture(autouse=True)
def _short_slices(monkeypatch):
    monkeypatch.setattr(costs, "SHORTEST_REMOTE_SLICE_SECONDS", 0)


@pytest.mark.filterwarnings("ignore:The function gave NaN")
@pytest.mark.parametrize(
    ("sampler", "warmup"),
    [
        (None, None),
        (bel.NUTS(), 150),
        (bel.HMC(steps=4), 150),
        (bel.RandomWalk(), 100),
        (bel.RandomWalk(0.3), 0),
        (bel.AdaptiveMetropolis(), 100),
        (bel.RobustAdaptiveMetropolis(), 100),
        (bel.Independence(stats.multivariate_t([0, 1], 0.1, df=3)), 100),
    ],
)
def test_every_sampler_gives_the_local_draws(sampler, warmup, processes, tmp_path):
    target = model((tmp_path / "visited").touch)
    local = bel.sample(target, sampler=sampler, warmup=warmup, **QUICK)
    with processes():
        assert_same(bel.sample(target, sampler=sampler, warmup=warmup, **QUICK), local)
    assert (tmp_path / "visited").exists()


@pytest.mark.filterwarnings("ignore:The function gave NaN")
def test_warm_up_batches_give_the_local_values(processes, monkeypatch, tmp_path):
    monkeypatch.setattr(costs, "TRIPS_IN_A_BATCH", 0)
    target, options = model((tmp_path / "visited").touch), QUICK | {"chains": 1}
    local = bel.sample(target, **options)
    with processes():
        assert_same(bel.sample(target, **options), local)
    assert (tmp_path / "visited").exists()


def test_slices_grow_when_a_trip_takes_longer_than_a_usual_slice():
    trips = []

    class Distant(LokyBackend):
        def configure(self, *arguments, **options):
            trips.append(threading.Event().wait(0.6))
            return super().configure(*arguments, **options)

    with joblib.parallel_config(backend=Distant(), n_jobs=2):
        bel.sample(bel.Density(lambda x: -x @ x, [0.0]), sampler=bel.RandomWalk(), warmup=0, **QUICK)
    assert 0 < len(trips) < 10


def test_an_exception_arrives_as_itself(processes):
    with processes(), pytest.raises(ZeroDivisionError, match=r"(?s)Raised at theta.*in moments"):
        bel.sample(model(lambda: 1 / 0), sampler=bel.RandomWalk(), **QUICK)


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send SIGINT to one process")
@pytest.mark.filterwarnings("ignore:The function gave NaN")
def test_ctrl_c_saves_a_checkpoint_that_resumes_anywhere(processes, tmp_path, capsys):
    parent, options = os.getpid(), QUICK | {"sampler": bel.RandomWalk(), "warmup": 0}

    def interrupt_once():
        try:
            (tmp_path / "sent").touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(parent, signal.SIGINT)

    target = model(interrupt_once)
    with processes():
        with pytest.warns(bel.FitWarning, match="interrupted after 1 of 120"):
            bel.sample(target, checkpoint=tmp_path / "run", **options)
        resumed = bel.sample(target, checkpoint=tmp_path / "run", progress=True, **options)
    assert "120 of 120" in capsys.readouterr().err
    assert_same(resumed, bel.sample(target, **options))


def test_a_model_that_cannot_be_pickled_runs_here(processes):
    lock = threading.Lock()
    target = bel.Density(lambda x: lock.locked() - x @ x, [0.0])
    with processes(), pytest.warns(bel.FitWarning, match="cannot be pickled"):
        fit = bel.sample(target, **QUICK)
    assert_same(fit, bel.sample(target, **QUICK))


def test_a_plain_run_does_not_import_joblib():
    program = (
        "import sys, bayesel as bel; bel.sample(bel.Density(lambda x: -x @ x, [0.0]), seed=1);"
        "sys.exit('joblib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
