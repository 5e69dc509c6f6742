import pytest

import bayesel as bel


@pytest.mark.parametrize(
    ("response", "words", "build"),
    [
        ("events", ["--family", "poisson"], lambda *given, **more: bel.glm(*given, "poisson", **more)),
        ("y", ["--instruments", "z"], lambda *given, **more: bel.iv(*given, "z", **more)),
    ],
)
def test_the_command_absorbs_effects(command, table, response, words, build):
    formula = f"{response} ~ x | site + group"
    outcome = command(
        "fit", "data.csv", formula, *words, "--clusters", "site", "--seed", 1, "--out", "a.bayesel"
    )
    assert "Absorbed effects: site (" in outcome.out
    fit = bel.load("a.bayesel", build(formula, table, clusters="site"))
    assert fit.predict(table).shape == (4, 1000, len(table))
