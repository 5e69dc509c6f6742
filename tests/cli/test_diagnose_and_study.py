from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesel as bel
from bayesel.results.estimates import summary_record

DRAWS = np.random.default_rng(1).normal(size=(3, 400, 2))


def long_table():
    chain, draw = np.indices(DRAWS.shape[:2]).reshape(2, -1)
    return pd.DataFrame(
        {"chain": chain, "draw": draw, "a": DRAWS[..., 0].ravel(), "b": DRAWS[..., 1].ravel()}
    )


def expected(draws=DRAWS):
    return summary_record(bel.diagnostics.diagnose(draws, ["a", "b"]))["parameters"]


def write_stan(name, draws, warmup=0, divergent=0):
    def rows(values):
        return "".join(f"-1.5,{divergent},{a!r},{b!r}\n" for a, b in values.tolist())

    Path(name).write_text(
        f"# model = m\n#   save_warmup = {int(warmup > 0)}\nlp__,divergent__,a,b\n{rows(draws[:warmup] + 50)}"
        f"# Adaptation terminated\n# 1.1, 0.9\n{rows(draws)}# \n#  Elapsed Time: 0.01 seconds (Warm-up)\n"
    )


@pytest.mark.parametrize(
    ("arrange", "words"),
    [
        (lambda t: t, []),
        (lambda t: t.sample(frac=1, random_state=0), []),
        (lambda t: t.drop(columns="draw").sort_values("chain", kind="stable"), []),
        (
            lambda t: t.rename(columns={"chain": ".chain", "draw": ".iteration"}).assign(
                **{".draw": t.index}
            ),
            [],
        ),
        (
            lambda t: t.rename(columns={"chain": "c", "draw": "k"}),
            ["--chain-column", "c", "--draw-column", "k"],
        ),
        (lambda t: t.assign(note="x"), ["--parameter", "a", "--parameter", "b"]),
    ],
)
def test_layouts_of_one_table_agree(command, arrange, words):
    arrange(long_table()).to_csv("draws.csv")
    outcome = command("diagnose", "draws.csv", "--json", *words)
    assert (outcome.code, outcome.record["parameters"]) == (0, expected())


@pytest.mark.parametrize("warmup", [0, 30])
def test_stan_files_are_chains(command, warmup):
    for k, chain in enumerate(DRAWS):
        write_stan(f"{k}.csv", chain, warmup)
    record = command("diagnose", "0.csv", "1.csv", "2.csv", "--json", "--burn-in", 0.25).record
    assert record["parameters"] == expected(DRAWS[:, 100:])


def test_divergences_and_disagreement_are_problems(command):
    write_stan("0.csv", DRAWS[0], divergent=1)
    write_stan("1.csv", DRAWS[1] + 3)
    outcome = command("diagnose", "0.csv", "1.csv", "--json")
    assert (outcome.code, outcome.record["divergences"]) == (3, 400)
    assert "R-hat" in outcome.err
    command("diagnose", "0.csv", "./0.csv").refused("given twice")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t[:-1], "equally long"),
        (lambda t: t.drop(columns="chain"), "--chain-column"),
        (lambda t: t.assign(a=t["a"].mask(t.index == 4)), "'a' is missing or infinite in row 5"),
        (lambda t: t.assign(chain=t["chain"].mask(t.index == 4)), "'chain' has a missing value in row 5"),
        (lambda t: t.assign(name="x"), "'name' is not numeric"),
        (lambda t: t[["chain", "draw"]], "the parameters must be columns other than"),
    ],
)
def test_unusable_draws_are_refused(command, spoil, message):
    spoil(long_table()).to_csv("draws.csv", index=False)
    command("diagnose", "draws.csv").refused(message)


def test_the_default_study_finds_that_normal_proposals_miss_the_cauchys_tails(command):
    outcome = command("study", "--lengths", 200, "--replicates", 3, "--seed", 1, "--report", "study.html")
    assert outcome.code == 0
    assert "No scale that was tried is safe" in outcome.out
    assert "Proposal study" in Path("study.html").read_text(encoding="utf-8")


def test_a_study_gives_what_the_library_gives(command):
    words = ["--target", "normal(1, 2)", "--proposal", "t(5)", "--kind", "random-walk", "--burn-in", 20]
    sizes = ["--scales", "1,4", "--lengths", "100,200", "--replicates", 3, "--seed", 1, "--json"]
    settings = {"kind": "random_walk", "burn_in": 20, "replicates": 3, "seed": 1, "proposal": stats.t(5)}
    study = bel.proposal_study(stats.norm(1, 2), scales=[1, 4], lengths=[100, 200], **settings)
    assert command("study", *words, *sizes).record == study.record()
    command("study", "--lengths", "10,000").refused("without thousands separators")
    command("study", "--scales", "wide").refused("must be numbers")
