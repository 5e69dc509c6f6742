import os
import signal
import sys
import threading

import joblib
import numpy as np
import pytest
from joblib.parallel import LokyBackend
from scipy import stats

import bayesel as bel

QUICK = {"draws": 50, "diagnose": False, "seed": 1}


def means(count):
    return [bel.mean(np.random.default_rng(k).exponential(size=40)) for k in range(count)]


def assert_same(fits, expected):
    for key, fit in fits.items():
        np.testing.assert_array_equal(fit.draws, expected[key].draws)
        assert (fit.seed, fit.evaluations) == (expected[key].seed, expected[key].evaluations)


@pytest.fixture(scope="module")
def serial():
    return bel.sample_many(means(6), **QUICK)


def test_each_fit_is_what_sample_gives_for_its_seed(serial):
    assert list(serial) == list(range(6))
    assert len({fit.seed for fit in serial.values()}) == 6
    alone = bel.sample(means(6)[4], **QUICK | {"seed": serial[4].seed})
    np.testing.assert_array_equal(serial[4].draws, alone.draws)


def test_seeds_depend_on_position_alone(serial):
    fits = bel.sample_many(dict(zip("ab", means(2), strict=True)), **QUICK)
    assert_same(dict(enumerate(fits.values())), serial)


def test_a_drawn_seed_repeats_the_call():
    first = bel.sample_many(means(2), **QUICK | {"seed": None})
    assert_same(bel.sample_many(means(2), **QUICK | {"seed": first.seed}), first)


class WholeCalls(LokyBackend):
    supports_return_generator = False


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing", WholeCalls(nesting_level=0)])
def test_results_do_not_depend_on_the_back_end(backend, serial, monkeypatch):
    monkeypatch.delattr(os, "fork", raising=False)
    models = means(6)
    with joblib.parallel_config(backend=backend, n_jobs=2):
        fits = bel.sample_many([*models[:3], *(lambda model=model: model for model in models[3:])], **QUICK)
    assert list(fits) == list(serial)
    assert_same(fits, serial)
    assert fits[0].model is models[0]
    assert fits[5].model is None


def test_sums_long_enough_for_blas_threads_do_not_depend_on_workers():
    def build():
        a, b, c, noise = np.random.default_rng(0).standard_normal((4, 30_000))
        return bel.glm("y ~ a + b + c", {"a": a, "b": b, "c": c, "y": a + b + c + noise})

    assert_same(*(bel.sample_many([build], jobs=jobs, **QUICK | {"draws": 5}) for jobs in (1, 2)))


def test_the_configured_workers_are_used_unless_jobs_says_otherwise(processes):
    def build():
        return bel.mean([1.0, 2, 4, 8], names=str(os.getpid()))

    with processes():
        assert bel.sample_many([build], **QUICK)[0].names != [str(os.getpid())]
        assert bel.sample_many([build], jobs=1, **QUICK)[0].names == [str(os.getpid())]


@pytest.mark.parametrize("jobs", [1, 2])
def test_failures_lose_no_other_fits(jobs, serial):
    class AwkwardError(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def awkward():
        raise AwkwardError("this", "that")

    models = means(6)
    models[1:5] = lambda: bel.mean([1.0, np.nan]), lambda: "a model", awkward, sys.exit
    with pytest.warns(bel.FitWarning, match=r"4 of 6 fits failed \(1, 2, 3, 4\)") as caught:
        fits = bel.sample_many(models, jobs=jobs, **QUICK)
    assert [warning.filename for warning in caught] == [__file__]
    assert list(fits) == [0, 5]
    assert_same(fits, serial)
    kinds = [type(failure.error) for failure in fits.failures.values()]
    assert kinds == [ValueError, TypeError, RuntimeError, SystemExit]
    assert "in awkward" in fits.failures[3].traceback
    assert repr(fits) == "<Fits: 2 fits, 4 failed>"
    with pytest.raises(KeyError, match="failed with RuntimeError: AwkwardError: this and that"):
        fits[3]


def test_a_model_that_cannot_be_pickled_fails_alone(serial):
    models, lock = means(3), threading.Lock()
    models[1] = lambda: lock
    with pytest.warns(bel.FitWarning, match="1 of 3 fits failed.*cannot pickle"):
        fits = bel.sample_many(models, jobs=2, **QUICK)
    assert list(fits) == [0, 2]
    assert_same(fits, serial)


def test_only_the_fit_that_kills_its_worker_fails(serial):
    models = means(6)
    models[2] = lambda: os._exit(1)
    with pytest.warns(bel.FitWarning, match=r"1 of 6 fits failed \(2\).*TerminatedWorkerError"):
        fits = bel.sample_many(models, jobs=2, **QUICK)
    assert list(fits) == [0, 1, 3, 4, 5]
    assert_same(fits, serial)


def test_a_broken_back_end_fails_every_fit_quickly():
    attempts = []

    class Broken(LokyBackend):
        def submit(self, func, callback=None):
            attempts.append(func)
            raise OSError("no workers")

    with (
        joblib.parallel_config(backend=Broken(), n_jobs=2),
        pytest.warns(bel.FitWarning, match="500 of 500 fits failed.*no workers"),
    ):
        bel.sample_many(means(1) * 500, **QUICK)
    assert len(attempts) < 10


def test_ctrl_c_during_a_fit_returns_those_before(serial):
    calls = []

    def log_density(x):
        calls.append(x)
        if len(calls) == 100:
            signal.raise_signal(signal.SIGINT)
        return -x @ x

    models = means(4)
    models[2] = bel.Density(log_density, [0.0])
    with pytest.warns(bel.FitWarning, match="interrupted after 2 of 4 fits"):
        fits = bel.sample_many(models, **QUICK)
    assert (list(fits), fits.unfinished, fits.failures) == ([0, 1], [2, 3], {})
    assert_same(fits, serial)


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send SIGINT to one process")
def test_ctrl_c_with_workers_returns_what_is_done(serial):
    parent = os.getpid()

    def interrupt():
        threading.Event().wait(1)
        os.kill(parent, signal.SIGINT)
        threading.Event().wait(60)

    with pytest.warns(bel.FitWarning, match="interrupted after"):
        fits = bel.sample_many([*means(5), interrupt], jobs=2, **QUICK)
    assert len(fits) > 0
    assert 5 in fits.unfinished
    assert_same(fits, serial)


def test_problems_make_one_warning():
    with pytest.warns(
        bel.FitWarning, match=r"7 of 7 fits reported problems \(0, 1, 2, 3, 4 and 2 more\)"
    ) as caught:
        fits = bel.sample_many(means(7), draws=20, seed=1)
    assert len(caught) == 1
    assert fits.problems[6] == fits[6].problems != []


@pytest.mark.parametrize("keys", [["a", "b"], [("a", 1), ("a", 2)], [3, "c"]])
def test_summary_stacks_the_fits(keys):
    fits = bel.sample_many(dict(zip(keys, means(2), strict=True)), seed=1)
    table = fits.summary(0.5)
    assert table.index.names == ["model", "parameter"]
    assert table.index[1] == (keys[1], "mean")
    assert table["upper"].iloc[1] == fits[keys[1]].summary(0.5)["upper"].iloc[0]
    assert table["problems"].tolist() == [0, 0]


def test_a_built_model_comes_back_on_request():
    cars = bel.datasets.load("cars")
    fits = bel.sample_many([lambda: bel.glm("dist ~ speed", cars)], **QUICK)
    assert fits.with_model(0).predict({"speed": [10]}).shape == (4, 50, 1)
    cars = cars[:30]
    with pytest.raises(ValueError, match="now builds another model"):
        fits.with_model(0)


def test_a_folder_of_checkpoints_resumes(tmp_path):
    calls = []
    models = [bel.Density(lambda x: calls.append(1) or -x @ x, [0.0])] * 2
    options = QUICK | {"checkpoint": tmp_path / "runs", "sampler": bel.RandomWalk(), "warmup": 2000}
    first = bel.sample_many(models, **options)
    spent = len(calls)
    assert_same(bel.sample_many(models, **options), first)
    assert len(calls) - spent < spent / 10


def test_progress_counts_fits(capsys):
    bel.sample_many(means(2), progress=True, **QUICK)
    assert "2 of 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"models": bel.Density(stats.norm())}, TypeError, "a dict or a list of models, not Density"),
        ({"models": {"a": 3}}, TypeError, r"models\['a'\] must be a Model"),
        ({"drws": 5}, TypeError, "no option 'drws'. Did you mean 'draws'"),
        ({"draws": 0}, ValueError, "draws must be a whole number"),
        ({"draws": 10**13}, ValueError, "memory"),
        ({"jobs": 0}, ValueError, "jobs cannot be 0"),
        ({"sampler": bel.NUTS}, TypeError, r"write NUTS\(\)"),
        ({"checkpoint": "runs"}, ValueError, "checkpoint needs a seed"),
    ],
)
def test_bad_arguments_are_refused_before_any_fit(arguments, kind, message):
    with pytest.raises(kind, match=message):
        bel.sample_many(**{"models": means(1)} | arguments)
