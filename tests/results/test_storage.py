import dataclasses
import errno
import io
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import bayesel as bel
from bayesel.results.archive import archive_kind, atomic_file, read_archive, write_archive

VERSION_1 = Path(__file__).parent / "fixtures" / "version_1.bayesel"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


def example():
    """The fit that the version 1 fixture holds."""
    return bel.Fit(
        draws=np.arange(20.0).reshape(2, 5, 2) / 7,
        names=["Intercept", "größe/m"],
        statistics={"acceptance": np.full((2, 5), 0.5), "diverged": np.eye(2, 5, dtype=bool)},
        evaluations=np.int64(123),
        method="NUTS",
        reason="named by the user",
        seed=2**127 + 1,
        warmup=10,
        description={"Rows": "50", "Likelihood": "el"},
        priors={"Intercept": "normal(0, 10)"},
        notes=["A note."],
        problems=["A problem."],
        rejections={"outside_hull": 3},
        interrupted=True,
        tail_indices=np.array([np.inf, np.nan]),
        versions={"bayesel": "0.1.0"},
        fingerprint="abc",
    )


def assert_same(fit, other):
    np.testing.assert_equal(dataclasses.asdict(fit), dataclasses.asdict(other))


@pytest.fixture
def path(tmp_path):
    example().save(tmp_path / "fit.bayesel")
    return tmp_path / "fit.bayesel"


def replace_member(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in (members | {name: content}).items():
            archive.writestr(member, data)


def test_round_trip(path):
    assert_same(bel.load(path), example())
    assert list(bel.load(path).description) == ["Rows", "Likelihood"]
    np.testing.assert_array_equal(np.load(path)["draws"], example().draws)


def test_version_1_still_loads():
    assert_same(bel.load(VERSION_1), example())


def test_fit_without_draws(path):
    empty = bel.Fit(draws=np.empty((4, 0, 1)), names=["x"])
    empty.save(str(path))
    assert_same(bel.load(str(path)), empty)


def test_model_is_not_saved_and_must_match(path):
    model = SimpleNamespace(fingerprint="abc", moments=lambda: None)
    dataclasses.replace(example(), model=model).save(path)
    assert bel.load(path).model is None
    assert bel.load(path, model=model).model is model
    with pytest.raises(ValueError, match="different model"):
        bel.load(path, model=SimpleNamespace(fingerprint="other"))
    with pytest.raises(TypeError, match="must be a Model"):
        bel.load(path, model="y ~ x")


def test_no_changed_byte_changes_the_fit_unnoticed(path):
    original = path.read_bytes()
    for position in range(len(original)):
        changed = bytearray(original)
        changed[position] ^= 1 << position % 8
        path.write_bytes(changed)
        try:
            loaded = bel.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            assert_same(loaded, example())


def test_truncated_and_foreign_files(path):
    original = path.read_bytes()
    for content in (b"", b"x,y\n1,2\n", original[:100], original[:-1]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged, or is not a bayesel file"):
            bel.load(path)
    with pytest.raises(FileNotFoundError):
        bel.load(path.with_name("absent"))


def test_newer_version(path):
    replace_member(path, "header.json", json.dumps({"format": "bayesel", "version": 2}))
    with pytest.raises(ValueError, match=r"newer bayesel.*Upgrade"):
        bel.load(path)


def test_wrong_kind(path):
    write_archive(path, "checkpoint", {"step": 1}, {"state": np.arange(3, dtype=np.uint64)})
    assert archive_kind(path) == "checkpoint"
    assert read_archive(path, "checkpoint")[1]["state"].dtype == np.uint64
    with pytest.raises(ValueError, match="holds a checkpoint, not a fit"):
        read_archive(path, "fit")


@pytest.mark.parametrize("change", [{"names": ["one"]}, {"problems": "text"}, {"notes": [1]}])
def test_header_that_does_not_describe_a_fit(path, change):
    header, arrays = read_archive(path, "fit")
    write_archive(path, "fit", header | change, arrays)
    with pytest.raises(ValueError, match="is damaged"):
        bel.load(path)


@pytest.mark.parametrize(("dtype", "message"), [("|O", "Python objects"), ("<f8", "claims shape")])
def test_objects_and_absurd_sizes_are_refused(path, dtype, message):
    member = io.BytesIO()
    np.lib.format.write_array_header_1_0(member, {"descr": dtype, "fortran_order": False, "shape": (10**14,)})
    replace_member(path, "draws.npy", member.getvalue())
    with pytest.raises(ValueError, match=message):
        bel.load(path)


def test_full_disk_leaves_the_old_file_alone(path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match=r"No space left on device: '.+'"):
        dataclasses.replace(example(), method="HMC").save(path)
    assert list(path.parent.iterdir()) == [path]
    assert_same(bel.load(path), example())


@posix_only
def test_killed_writer_leaves_the_old_file_and_is_cleared_up_after(path):
    script = (
        "import os, sys; from bayesel.results.archive import atomic_file\n"
        "with atomic_file(sys.argv[1]) as file: file.write(b'half'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == -signal.SIGKILL
    assert len(list(path.parent.iterdir())) == 2
    assert_same(bel.load(path), example())
    example().save(path)
    assert list(path.parent.iterdir()) == [path]


def test_two_writers_do_not_disturb_each_other(path):
    with atomic_file(path) as slower:
        example().save(path)
        slower.write(b"last")
    assert path.read_bytes() == b"last"


@posix_only
def test_permissions_and_links_are_kept(path):
    ordinary = path.with_name("ordinary")
    ordinary.touch()
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    dataclasses.replace(example(), method="HMC").save(link)
    assert link.is_symlink()
    assert (bel.load(path).method, path.stat().st_mode & 0o777) == ("HMC", 0o600)


def test_bad_destinations(tmp_path):
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        example().save(tmp_path / "absent" / "fit")
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        example().save(tmp_path)


def test_a_function_is_known_by_its_values(path):
    def model(shift=0.0, width=10.0, start=0.0):
        x = np.random.default_rng(0).normal(size=50)
        return bel.Model(lambda t, x: x - t + shift, x, [start], prior=lambda t: -((t[0] / width) ** 2))

    bel.sample(model(), seed=1).save(path)
    assert bel.load(path, model=model(start=0.1)).model is not None
    for other in (model(shift=0.01), model(width=1.0)):
        with pytest.raises(ValueError, match="different model"):
            bel.load(path, model=other)


def test_a_version_1_checkpoint_opens_as_its_draws():
    fit = bel.load(VERSION_1.with_name("version_1_checkpoint.bayesel"))
    assert (fit.draws.shape, fit.method, fit.seed) == ((2, 5, 1), "RandomWalk", 1)
    assert fit.draws[1, -1, 0] == -1.0779271308935752


CARS = bel.datasets.load("cars")
SAME_CALLS = {
    "glm": lambda table: bel.glm("dist ~ log(speed)", table),
    "iv": lambda table: bel.iv("dist ~ speed", table, "I(speed > 15)"),
}


@pytest.mark.parametrize("kind", SAME_CALLS)
def test_a_fit_from_before_calibration_loads_with_the_same_call(kind):
    path = Path(__file__).with_name("fixtures") / f"version_1_{kind}.bayesel"
    fit = bel.load(path, model=SAME_CALLS[kind](CARS))
    speed = np.log(10) if kind == "glm" else 10
    np.testing.assert_allclose(fit.predict({"speed": [10]})[..., 0], fit.draws @ [1, speed])
    assert not fit.model.calibrate
    with pytest.raises(ValueError, match="different model, prior or data"):
        bel.load(path, model=SAME_CALLS[kind](CARS.assign(dist=np.roll(CARS["dist"], 1))))


def test_a_computed_column_may_differ_in_its_last_digit(tmp_path):
    model = SAME_CALLS["glm"](CARS)
    bel.sample(model, seed=1).save(tmp_path / "fit")
    elsewhere = SAME_CALLS["glm"](CARS.assign(speed=CARS["speed"] * (1 + 1e-15)))
    assert elsewhere.fingerprint != model.fingerprint
    assert bel.load(tmp_path / "fit", model=elsewhere).model is elsewhere
    with pytest.raises(ValueError, match="different model"):
        bel.load(tmp_path / "fit", model=model.textbook())


def test_a_prior_that_rules_out_a_few_draws_is_another_model(tmp_path):
    def model(least):
        return bel.Model(
            lambda t, x: x - t, CARS["speed"].to_numpy(), 15, prior=lambda t: 0 if t[0] > least else -np.inf
        )

    fit = bel.sample(model(0), seed=1)
    fit.save(tmp_path / "fit")
    with pytest.raises(ValueError, match="different model"):
        bel.load(tmp_path / "fit", model=model(np.quantile(fit.draws, 0.002)))
