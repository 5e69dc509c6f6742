from pathlib import Path

import pytest

MOMENTS = """
import os
import numpy as np
from scipy import stats
import bayesel as bel

print("loading")
os.write(1, b"from below Python")

def moments(theta, data):
    return data["y"].to_numpy() - theta[0]
"""
PARTS = MOMENTS + "initial, names, prior = [0.0], ['centre'], stats.norm(0, 10)\n"
BUILD = MOMENTS + "build = lambda t: bel.Model(moments, t, {'centre': 0.0}, prior=stats.norm(0, 10))\n"
OBJECT = BUILD + "model = build(bel.read_table('data.csv'))\ndel build\n"


@pytest.fixture
def fit_with(command, table):
    def run(text, *words):
        Path("m.py").write_text(text)
        return command("fit", *words, "--model", "m.py", "--seed", 1, "--json")

    return run


def test_the_three_forms_agree_and_their_printing_stays_off_stdout(fit_with, table):
    first = fit_with(PARTS, "data.csv")
    assert first.record["parameters"]["centre"]["mean"] == pytest.approx(table["y"].mean(), abs=0.05)
    assert "loading" in first.err
    assert "from below Python" in first.err
    assert first.record == fit_with(BUILD, "data.csv").record == fit_with(OBJECT).record


def test_an_option_replaces_one_prior_of_the_file(fit_with):
    text = PARTS + "initial, names = [0.0, 0.0], ['centre', 'spare']\n"
    record = fit_with(text, "data.csv", "--prior", "spare ~ normal(3, 1)").record
    assert record["priors"] == {"centre": "normal(0, 10)", "spare": "normal(3, 1)"}


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("x = 1", ["data.csv"], "must define moments, initial and prior"),
        (MOMENTS, ["data.csv"], "must define initial"),
        (MOMENTS + "initial = [0]", ["data.csv"], "defines no prior"),
        (PARTS + "likelihood = 'etel'", ["data.csv"], "give it as an option"),
        (PARTS, [], "needs a data file"),
        (OBJECT, ["data.csv"], "would be ignored"),
        (BUILD, ["data.csv", "--clusters", "site"], "--clusters cannot change"),
        (PARTS, ["data.csv", "--out", "m.py"], "would overwrite the model file"),
        ("def build(table): pass", ["data.csv"], "must return a Model"),
        ("def moments(:", ["data.csv"], "SyntaxError"),
        ("raise SystemExit(0)", ["data.csv"], "SystemExit"),
    ],
)
def test_an_unusable_file_is_refused(fit_with, text, words, message):
    fit_with(text, *words).refused(message)


def test_an_exception_shows_the_users_lines_and_theta(fit_with):
    text = PARTS.replace('data["y"]', 'data["y" if theta[0] < 0.5 else "absent"]')
    outcome = fit_with(text, "data.csv")
    for part in ('m.py", line 11, in moments', "KeyError: 'absent'", "Raised at theta = ["):
        outcome.refused(part)
    assert outcome.err.count('File "') == 1
