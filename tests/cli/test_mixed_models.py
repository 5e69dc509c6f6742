import numpy as np
import pandas as pd
import pytest

import bayesel as bel

FORMULA = "y ~ 1 + (1 | area)"


@pytest.fixture
def areas(command):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.normal(0, 2, 20), "variance": rng.uniform(0.5, 2, 20), "area": range(20)})
    table.to_csv("areas.csv", index=False)
    return bel.read_table("areas.csv")


def test_a_random_term_asks_for_a_mixed_model(command, areas):
    errors = ("--standard-errors", "sqrt(variance)")
    words = ("fit", "areas.csv", FORMULA, *errors, "--seed", 1, "--group-effects")
    printed = command(*words, "--out", "a.bayesel", "--checkpoint", "run").out
    assert "sd(Intercept)" in printed
    assert "Intercept[19]" in printed
    assert command("resume", "run", *errors).out == printed
    assert "Intercept[19]" in str(command(*words, "--json").record["group_effects"])
    fit = bel.load("a.bayesel", bel.mixed(FORMULA, areas, "sqrt(variance)"))
    assert fit.predict(areas).shape == (4, 1000, 20)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([FORMULA, "--family", "poisson"], "--family and a random term"),
        (["y ~ 1", "--group-effects"], "needs a formula with a random term"),
        (["y ~ 1", "--standard-errors", "variance"], "has no random term"),
    ],
)
def test_options_that_do_not_suit_are_refused(command, areas, words, message):
    command("fit", "areas.csv", *words).refused(message)
