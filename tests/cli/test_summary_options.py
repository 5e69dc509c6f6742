from pathlib import Path

import numpy as np
import pytest

OPTIONS = ("--exponentiate", "--prob-positive", "--json")


def test_each_command_that_summarises_gives_ratios(command, table):
    fit = ("fit", "data.csv", "events ~ x", "--family", "poisson", "--seed", 1)
    record = command(*fit, "--out", "fit", "--checkpoint", "run", *OPTIONS).record
    ratios, logs = record["parameters"], command("summary", "fit", "--json").record["parameters"]
    assert record["exponentiated"]
    assert ratios["x"]["upper"] == pytest.approx(np.exp(logs["x"]["upper"]))
    assert ratios["Intercept"]["prob_positive"] == 1
    assert command("summary", "fit", *OPTIONS).record["parameters"] == ratios
    assert command("resume", "run", "--json").record["parameters"] == ratios
    assert "is exponentiated" in command("summary", "fit", "--exponentiate").out
    command("report", "fit", "--exponentiate")
    assert "Estimates, exponentiated" in Path("fit.html").read_text(encoding="utf-8")
