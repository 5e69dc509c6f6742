import pytest

import bayesel as bel
from bayesel.cli.fitting import Job

COX = ["--event", "events > 1", "--ties", "breslow", "--baseline-strata", "group"]


@pytest.mark.parametrize(
    ("formula", "words", "build"),
    [
        ("t ~ x", COX, lambda *given: bel.cox(*given, "events > 1", "breslow", "group")),
        ("group ~ x", ["--family", "ordinal"], lambda *given: bel.glm(*given, "ordinal")),
        ("group ~ x", ["--family", "multinomial"], lambda *given: bel.glm(*given, "multinomial")),
        (
            "events ~ z",
            ["--treatment", "t > 1.5", "--family", "poisson"],
            lambda *given: bel.treatment_effect(*given, "t > 1.5", "poisson"),
        ),
    ],
)
def test_the_command_fits_and_resumes_each_model(command, table, formula, words, build):
    assert command("fit", "data.csv", formula, *words, "--seed", 1, "--checkpoint", "run").code == 0
    assert command("resume", "run", "--draws", 1200, "--out", "a.bayesel").code == 0
    assert bel.load("a.bayesel", build(formula, bel.read_table("data.csv"))).draws.shape[1] == 1200


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--ties", "efron"], "needs --event"),
        (["--event", "events > 1", "--family", "poisson"], "cannot be combined"),
        (["--treatment", "z > 0", "--link", "log"], "cannot be combined"),
        (["--event", "events > 1", "--strata", "group"], "--baseline-strata"),
        (["--family", "negbin"], "already allows for overdispersion"),
    ],
)
def test_options_that_do_not_go_together_are_refused(command, table, words, message):
    command("fit", "data.csv", "t ~ x", *words).refused(message)


@pytest.mark.parametrize("name", ["event", "treatment", "baseline_strata"])
def test_a_checkpoint_does_not_vouch_for_code_in_a_condition(name):
    for text in ("x.round() > 0", "x.values > 0", "a,x.round()"):
        assert Job.from_options({name: text}).code() == {name: text}
    assert not Job.from_options({name: "status == 'dead'"}).code()
