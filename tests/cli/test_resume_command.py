import shutil
from pathlib import Path

import numpy as np
import pytest

import bayesel as bel
from bayesel.cli.inert import is_inert_formula
from bayesel.results.archive import read_archive, write_archive

OPTIONS = ("--seed", 1, "--json", "--prior", "normal(0, 5)")
SAVING = ("--checkpoint", "run.ckpt", "--draws", 500)
INTERRUPTING = """
import os, signal
from scipy import stats

initial, prior, calls = [0.0], stats.norm(0, 10), 0

def moments(theta, data):
    global calls
    calls += 1
    if calls == int(os.environ["STOP_AT"]):
        signal.raise_signal(signal.SIGINT)
    return data["y"].to_numpy() - theta[0]
"""


def test_a_run_is_extended_from_another_folder_as_if_unbroken(command, table, monkeypatch):
    fit = ("fit", "data.csv", "y ~ np.log(t) + C(group)", *OPTIONS)
    whole = command(*fit).record
    command(*fit, *SAVING, "--out", "run.fit")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert command("resume", "../run.ckpt", "--draws", 1000, "--json").record == whole
    assert bel.load("../run.fit").draws.shape[1] == 1000
    assert command("resume", "../run.ckpt", "--json").record == whole


@pytest.mark.parametrize("stop_at", [30, 3000])
def test_ctrl_c_prints_and_saves_and_can_be_resumed(command, table, monkeypatch, stop_at):
    Path("m.py").write_text(INTERRUPTING)
    fit = ("fit", "data.csv", "--model", "m.py", *OPTIONS, "--chains", 1, "--sampler", "random-walk")
    monkeypatch.setenv("STOP_AT", str(stop_at))
    stopped = command(*fit, "--draws", 100_000, "--checkpoint", "run.ckpt", "--out", "run.fit")
    assert (stopped.code, stopped.record["interrupted"]) == (130, True)
    assert "bayesel resume run.ckpt --model" in stopped.err
    assert Path("run.fit").exists() == (stopped.record["draws"] > 0) == (stop_at > 30)
    monkeypatch.setenv("STOP_AT", "0")
    command("resume", "run.ckpt").refused("give it again")
    assert command("resume", "run.ckpt", "--model", "m.py", "--draws", 6000).code == 0
    command(*fit, "--draws", 6000, "--out", "whole.fit")
    np.testing.assert_array_equal(bel.load("run.fit").draws, bel.load("whole.fit").draws)


def test_a_formula_with_code_must_be_given_again_and_be_the_same(command, table):
    first = command("fit", "data.csv", "y ~ x.clip(0)", *OPTIONS, *SAVING).record
    command("resume", "run.ckpt").refused("bayesel resume run.ckpt 'y ~ x.clip(0)'")
    command("resume", "run.ckpt", "y ~ x.clip(1)").refused("different data")
    assert command("resume", "run.ckpt", "y ~ x.clip(0)", "--json").record == first


def edit_options(**changes):
    header, arrays = read_archive("run.ckpt", "checkpoint")
    header["extra"]["command"] |= changes
    write_archive("run.ckpt", "checkpoint", header, arrays)


@pytest.mark.parametrize("name", ["formula", "instruments", "offset", "subset"])
def test_code_in_a_checkpoint_is_not_run(command, table, name):
    command("fit", "data.csv", "y ~ x", *OPTIONS, *SAVING)
    edit_options(**{name: "y ~ " * (name == "formula") + "I(x.to_csv('ran'))"})
    command("resume", "run.ckpt").refused("give it again")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (
            "y ~ . - z + (a + b)**2 + `a b`:C(g, Treatment('u')) + I(x**2 > -1) + bs(np.log(`a b`), df=4)",
            True,
        ),
        ("y ~ .:print(x)", False),
        ("y ~ {x.sum()}", False),
        ("y ~ log(np.load('a'))", False),
        ("y ~ C(g, levels=open('a'))", False),
        ("y ~ I([a for a in x])", False),
        ("y ~ I(f'{x}')", False),
        ("y ~ I(log)(x)", False),
    ],
)
def test_only_plain_formulas_are_inert(formula, expected):
    assert is_inert_formula(formula) is expected


def test_a_copied_checkpoint_leaves_the_originals_results_alone(command, table):
    command("fit", "data.csv", "y ~ x", *OPTIONS, *SAVING, "--out", "run.fit")
    shutil.copy("run.ckpt", "copy.ckpt")
    assert "unless you name it with --out" in command("resume", "copy.ckpt", "--draws", 600).err
    assert bel.load("run.fit").draws.shape[1] == 500


def test_moved_or_changed_data(command, table):
    command("fit", "data.csv", "y ~ x", *OPTIONS, *SAVING)
    Path("data.csv").rename("moved.csv")
    command("resume", "run.ckpt").refused("--data")
    assert command("resume", "run.ckpt", "--data", "moved.csv").code == 0
    table[1:].to_csv("data.csv")
    command("resume", "run.ckpt", "--data", "data.csv").refused("different data")


def test_a_checkpoint_from_before_an_option_existed_is_resumed(command, table):
    command("fit", "data.csv", "y ~ x", *OPTIONS, *SAVING)
    older = {"delimiter": None, "decimal": None, "header_row": None, "sheet": None, "encoding": None}
    edit_options(layout=older | {"missing": []})
    assert command("resume", "run.ckpt").code == 0


def test_files_that_cannot_be_resumed(command, table):
    bel.sample(bel.glm("y ~ x", table), seed=1, checkpoint="python.ckpt").save("run.fit")
    command("resume", "python.ckpt").refused("was made from Python")
    command("resume", "run.fit").refused("is a saved fit")
    command("resume", "absent").refused("No such file")
    command("fit", "data.csv", "y ~ x", *OPTIONS, *SAVING)
    edit_options(prior=3)
    command("resume", "run.ckpt").refused("are damaged")
