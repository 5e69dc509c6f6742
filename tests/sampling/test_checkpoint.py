import errno
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from cases import case, centred
from scipy import stats

import bayesel as bel
from bayesel import costs
from bayesel.results.archive import read_archive, write_archive
from bayesel.sampling import checkpoint

SAMPLERS = [
    None,
    bel.NUTS(),
    bel.HMC(),
    bel.HMC(0.1, mass=1),
    bel.RandomWalk(),
    bel.AdaptiveMetropolis(),
    bel.RobustAdaptiveMetropolis(),
    bel.Independence(stats.t(3, [2.5, 10], [1, 4])),
]
X = np.random.default_rng(0).normal(size=30)


def assert_same(fit, expected):
    np.testing.assert_array_equal(fit.draws, expected.draws)
    np.testing.assert_equal(fit.statistics, expected.statistics)
    assert (fit.evaluations, fit.rejections, fit.problems) == (
        expected.evaluations,
        expected.rejections,
        expected.problems,
    )


@pytest.fixture
def saving_often(monkeypatch):
    monkeypatch.setattr(costs, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(costs, "CHECKPOINT_PATIENCE", 0)
    monkeypatch.setattr(costs, "SLICE_SECONDS", 0.003)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_run_resumes_bit_for_bit_from_any_of_its_saves(sampler, tmp_path, monkeypatch, saving_often):
    target, saves, write = case("skewed_mean_variance")[0], [], checkpoint.write_archive
    options = {"sampler": sampler, "draws": 150, "warmup": 120, "chains": 2, "seed": 1, "diagnose": False}

    def keep_each(path, *contents):
        write(path, *contents)
        saves.append(shutil.copy(path, tmp_path / f"{len(saves)}"))

    expected = bel.sample(target, **options)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "write_archive", keep_each)
        assert_same(bel.sample(target, checkpoint=tmp_path / "run", **options), expected)
    monkeypatch.setattr(costs, "CHECKPOINT_SECONDS", 100)
    for save in {*saves[:: len(saves) // 8 + 1], saves[-2], saves[-1]}:
        assert_same(bel.sample(target, checkpoint=save, cores=1, **options), expected)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("warmup", [0, 50])
def test_more_draws_extend_a_run_and_fewer_leave_it_alone(sampler, warmup, tmp_path):
    target, path = case("skewed_mean_variance")[0], tmp_path / "run"
    options = {"sampler": sampler, "warmup": warmup, "chains": 2, "diagnose": False}
    seed = bel.sample(target, draws=40, checkpoint=path, **options).seed
    longer = bel.sample(target, draws=90, checkpoint=path, **options)
    assert_same(longer, bel.sample(target, draws=90, seed=seed, **options))
    saved = path.read_bytes()
    np.testing.assert_array_equal(
        bel.sample(target, draws=9, checkpoint=path, **options).draws, longer.draws[:, :9]
    )
    assert path.read_bytes() == saved
    np.testing.assert_array_equal(bel.load(path).draws, longer.draws)


def mean_model(moments=centred, x=X, prior=None, initial=0, **options):
    return bel.Model(moments, x, initial, prior=prior or stats.norm(), **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": mean_model(x=X + 1e-12)}, "different data"),
        ({"target": mean_model(prior=stats.norm(0, 2))}, "priors"),
        ({"target": mean_model(likelihood="etel")}, "options"),
        ({"target": mean_model(initial=0.1)}, "different initial"),
        ({"target": mean_model(lambda t, x: x - t - t**3)}, "different model"),
        ({"sampler": bel.NUTS()}, "different sampler"),
        ({"seed": 2}, "different seed"),
        ({"chains": 3}, "different chains"),
        ({"warmup": 7}, "different warmup"),
    ],
)
def test_another_call_is_refused_and_the_file_left_alone(change, message, tmp_path):
    call = {"target": mean_model(), "seed": 1, "draws": 20, "diagnose": False, "checkpoint": tmp_path / "run"}
    bel.sample(**call)
    saved = call["checkpoint"].read_bytes()
    with pytest.raises(ValueError, match=message):
        bel.sample(**call | change)
    assert call["checkpoint"].read_bytes() == saved


def truncated(low, high, gap=(0, 0)):
    def prior(theta):
        return -0.5 * theta[0] ** 2 if low < theta[0] < high and not gap[0] < theta[0] < gap[1] else -np.inf

    return mean_model(x=X - X.mean() + 0.2, prior=prior, initial=0.2)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (truncated(-9, 9), truncated(0, 9)),
        (truncated(0, 9), truncated(-9, 9)),
        (truncated(-9, 9), truncated(-9, 0.62)),
        (truncated(-9, 9), truncated(-9, 9, gap=(0.1, 0.102))),
    ],
)
def test_a_prior_that_changes_in_part_of_the_posterior_is_refused(before, after, tmp_path):
    path = tmp_path / "run"
    draws = bel.sample(before, seed=1, checkpoint=path, diagnose=False).draws
    saved = path.read_bytes()
    with pytest.raises(ValueError, match="its density has other values"):
        bel.sample(after, seed=1, checkpoint=path, draws=2000, diagnose=False)
    assert path.read_bytes() == saved
    np.testing.assert_array_equal(bel.sample(before, seed=1, checkpoint=path, diagnose=False).draws, draws)


def test_the_same_model_written_otherwise_is_accepted(tmp_path):
    options = {"seed": 1, "checkpoint": tmp_path / "run", "diagnose": False}
    first = bel.sample(mean_model(initial=0.1), draws=50, **options)
    rewritten = mean_model(lambda t, x: (3 * x - 3 * t) / 3, initial=np.nextafter(0.1, 1))
    np.testing.assert_array_equal(bel.sample(rewritten, draws=99, **options).draws[:, :50], first.draws)


@pytest.mark.parametrize("sampler", [None, bel.NUTS(), bel.RandomWalk(0.3)])
def test_draws_against_a_bound_are_accepted(sampler, tmp_path):
    options = {"sampler": sampler, "seed": 1, "checkpoint": tmp_path / "run", "diagnose": False}
    first, again = (bel.sample(bel.Density(stats.beta(0.3, 0.3)), **options) for _ in range(2))
    np.testing.assert_array_equal(first.draws, again.draws)


def test_a_checkpoint_of_another_release_is_refused(tmp_path):
    call = {"target": mean_model(), "seed": 1, "draws": 20, "diagnose": False, "checkpoint": tmp_path / "run"}
    bel.sample(**call)
    header, arrays = read_archive(tmp_path / "run", "checkpoint")
    write_archive(tmp_path / "run", "checkpoint", header | {"versions": {"bayesel": "0.0.1"}}, arrays)
    with pytest.raises(ValueError, match=r"other software \(bayesel 0\.0\.1\)"):
        bel.sample(**call)


def test_a_second_run_on_a_checkpoint_in_use_is_refused(tmp_path):
    path, refusals, calls = tmp_path / "run", [], []

    def log_density(x):
        calls.append(x)
        if len(calls) == 10:
            with pytest.raises(ValueError, match="in use by another run") as caught:
                bel.sample(mean_model(), seed=2, checkpoint=path)
            refusals.append(caught)
        return -x @ x

    fit = bel.sample(bel.Density(log_density, [0.0]), seed=1, checkpoint=path)
    assert (len(refusals), list(tmp_path.iterdir())) == (1, [path])
    np.testing.assert_array_equal(bel.load(path).draws, fit.draws)


def refusing_renames(monkeypatch, refused):
    attempts, rename = iter(range(10**6)), Path.replace

    def replace(source, target):
        if next(attempts) in refused:
            raise PermissionError(errno.EACCES, "Access is denied")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)


def test_a_rename_that_fails_for_a_moment_is_tried_again(tmp_path, monkeypatch):
    refusing_renames(monkeypatch, (0, 1, 3))
    fit = bel.sample(mean_model(), seed=1, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(bel.load(tmp_path / "run").draws, fit.draws)


def test_a_run_outlasts_a_program_that_holds_its_checkpoint(tmp_path, monkeypatch, saving_often):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    refusing_renames(monkeypatch, range(1, 20))
    with pytest.warns(bel.FitWarning, match="the run goes on") as caught:
        fit = bel.sample(mean_model(), seed=1, checkpoint=tmp_path / "run")
    assert (len(caught), len(list(tmp_path.iterdir()))) == (1, 1)
    np.testing.assert_array_equal(bel.load(tmp_path / "run").draws, fit.draws)


def test_another_kind_of_file_is_never_overwritten(tmp_path):
    (path := tmp_path / "data.csv").write_text("x\n1\n")
    with pytest.raises(ValueError, match=r"data\.csv"):
        bel.sample(mean_model(), checkpoint=path)
    assert path.read_text() == "x\n1\n"


def test_a_full_disk_leaves_the_last_save(tmp_path, monkeypatch, saving_often):
    options = {"sampler": bel.NUTS(), "seed": 1, "diagnose": False}
    path, room, sync = tmp_path / "run", iter(range(12, -(10**6), -1)), os.fsync

    def filling(descriptor):
        if next(room) <= 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(os, "fsync", filling)
        bel.sample(mean_model(), checkpoint=path, **options)
    assert list(tmp_path.iterdir()) == [path]
    assert bel.load(path).interrupted
    assert_same(bel.sample(mean_model(), checkpoint=path, **options), bel.sample(mean_model(), **options))


# Starting Python fifty times would take minutes, so a warm server forks a child for each attempt.
SERVER = """
import os, pickle, sys
import bayesel as bel
from bayesel import costs
from bayesel.sampling import run
costs.CHECKPOINT_SECONDS, costs.CHECKPOINT_PATIENCE, costs.SLICE_SECONDS = 0.002, 1, 0.002
costs.CHECKPOINT_VERIFYING_SECONDS = 0
call = pickle.loads(open(sys.argv[1], "rb").read())
bel.sample(**call | {"draws": 5, "checkpoint": sys.argv[1] + ".warm"})
for line in sys.stdin:
    if os.fork() == 0:
        print(os.getpid(), flush=True)
        bel.sample(**call)
        sys.stdin.read()
    os.wait()
    print("ended", flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_fifty_kills_at_random_moments_lose_nothing(tmp_path):
    target, path = bel.mean(np.random.default_rng(0).lognormal(size=(300, 2))), tmp_path / "run"
    call = {"target": target, "draws": 40_000, "seed": 1, "cores": 1, "diagnose": False, "checkpoint": path}
    (tmp_path / "call").write_bytes(pickle.dumps(call))
    command, progress = [sys.executable, "-W", "ignore", "-c", SERVER, tmp_path / "call"], [-1]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for delay in np.random.default_rng(0).uniform(0, 1, 50) * np.linspace(0.02, 0.15, 50):
            print(file=server.stdin, flush=True)
            child = int(server.stdout.readline())
            time.sleep(delay)
            os.kill(child, signal.SIGKILL)
            assert server.stdout.readline() == "ended\n"
            if path.exists():
                progress.append(read_archive(path, "checkpoint")[0].get("done", 0))
    assert progress == sorted(progress)
    assert len(set(progress)) > 3
    assert_same(bel.sample(**call), bel.sample(**call | {"checkpoint": None}))
