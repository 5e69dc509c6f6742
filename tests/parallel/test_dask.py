"""A real cluster on loopback, whose workers are killed in the middle of their jobs."""

import os

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesel as bel

distributed = pytest.importorskip("distributed")

QUICK = {"draws": 100, "diagnose": False, "seed": 1}


@pytest.fixture(scope="module")
def cluster():
    """Return a function giving a context in which joblib uses the cluster."""
    settings = {"distributed.scheduler.allowed-failures": 1}
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        # The scheduler serves health checks even without a dashboard, by default on a fixed buffers.
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        pytest.importorskip("dask").config.set(settings),
        distributed.LocalCluster(2, threads_per_worker=1, silence_logs=50, **local) as workers,
        distributed.Client(workers) as client,
    ):

        def use():
            client.wait_for_workers(2, timeout=120)
            return joblib.parallel_config(backend="dask")

        yield use


@pytest.fixture
def dying(tmp_path):
    """Return a function that ends the first worker to call it for the given time. One must have died."""
    parent, marker, calls = os.getpid(), tmp_path / "died", []

    def die(at_call=1):
        if os.getpid() == parent:
            return
        calls.append(None)
        if len(calls) >= at_call:
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os._exit(1)

    yield die
    assert marker.exists()


def mean_of(k):
    return bel.mean(np.random.default_rng(k).exponential(size=300))


def test_sample_many(cluster, dying):
    models = [mean_of(k) for k in range(12)]
    sixth = models[6]
    models[6] = lambda: dying() or sixth
    serial = bel.sample_many(models, **QUICK)
    with cluster():
        fits = bel.sample_many(models, **QUICK)
    np.testing.assert_array_equal(
        [fit.draws for fit in fits.values()], [fit.draws for fit in serial.values()]
    )


def test_coverage(cluster, dying):
    def simulate(rng):
        data = rng.exponential(size=30)
        if data[0] > 2:
            dying()
        return data

    serial = bel.coverage(simulate, bel.mean, 1, replicates=30, **QUICK)
    with cluster():
        result = bel.coverage(simulate, bel.mean, 1, replicates=30, **QUICK)
    pd.testing.assert_frame_equal(result.table, serial.table, check_exact=True)


def test_chains(cluster, dying):
    target = bel.Density(lambda x: dying(at_call=200) or -x @ x, [0.0, 0.0])
    serial = bel.sample(target, sampler=bel.NUTS(), warmup=100, **QUICK)
    with cluster():
        fit = bel.sample(target, sampler=bel.NUTS(), warmup=100, **QUICK)
    np.testing.assert_array_equal(fit.draws, serial.draws)
    assert fit.evaluations == serial.evaluations


def test_proposal_study(cluster, dying):
    target = bel.Density(lambda x: dying(at_call=200) or -x @ x, [0.0])
    options = {"scales": [0.3, 1, 5], "lengths": [200], "replicates": 4, "proposal": stats.cauchy, "seed": 1}
    serial = bel.proposal_study(target, **options)
    with cluster():
        study = bel.proposal_study(target, **options)
    pd.testing.assert_frame_equal(study.table, serial.table, check_exact=True)


def test_a_fit_that_kills_every_worker_fails_alone(cluster):
    parent = os.getpid()
    models = [mean_of(0), lambda: os.getpid() == parent or os._exit(1), mean_of(2)]
    with cluster(), pytest.warns(bel.FitWarning, match=r"1 of 3 fits failed \(1\).*KilledWorker"):
        fits = bel.sample_many(models, **QUICK)
    assert list(fits) == [0, 2]
