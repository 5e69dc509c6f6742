"""A polynomial may stand in for the likelihood only where that changes no answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesel as bel


def logistic_table(rows=8000, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.lognormal(0, 0.5, rows)})
    return table.assign(y=rng.random(rows) < special.expit(table.a - table.b), group=np.arange(rows) // 4)


def logistic(**options):
    return bel.glm("y ~ a + b", logistic_table(), "binomial", **options)


def by_hand(**options):
    table = logistic_table(3000)
    x, y = np.column_stack([np.ones(len(table)), table.a, table.b]), table.y.to_numpy()

    def moments(theta, _):
        return np.column_stack([x, x[:, 1] ** 2]) * (y - special.expit(x @ theta))[:, None]

    return bel.Model(moments, None, np.zeros(3), **{"prior": stats.norm(0, 10)} | options)


def instrumented(strength, build=bel.iv):
    z, w, u, e = np.random.default_rng(1).normal(size=(4, 4000))
    table = {"z": z, "w": w, "x": strength * z + u, "y": strength * z + 1.5 * u + w + e}
    return build("y ~ x + w", table, "z + w")


ACCEPTED = {
    "logistic": logistic,
    "tilted": lambda: logistic(likelihood="etel"),
    "clusters": lambda: logistic(clusters="group"),
    "an informative prior": lambda: logistic(prior={"a": stats.norm(0.9, 0.03)}),
    "spare moments by hand": by_hand,
    "a strong instrument": lambda: instrumented(0.5),
    "a weak instrument": lambda: instrumented(0.06),
}


def log_errors(fit, count=300):
    draws, sampled = fit.draws.reshape(-1, len(fit.names)), fit.statistics["log_density"].ravel()
    rows = np.random.default_rng(0).choice(len(draws), count)
    return sampled[rows] - [fit.model.log_posterior(theta) for theta in draws[rows]]


@pytest.mark.parametrize("name", ACCEPTED)
def test_an_accepted_polynomial_is_within_its_tolerance_at_the_draws(name):
    fit = bel.sample(ACCEPTED[name](), seed=1)
    assert "fresh points" in fit.description["Approximation"]
    assert "Approximation" in str(fit.summary())
    assert np.sqrt(np.square(log_errors(fit)).mean()) < 0.6 / np.sqrt(4000)


@pytest.mark.parametrize("name", ["logistic", "a weak instrument"])
def test_its_draws_match_a_long_exact_run(name):
    model = ACCEPTED[name]()
    fit, exact = (
        bel.sample(model, seed=1),
        bel.sample(model, sampler=bel.NUTS(), draws=1500, seed=1, diagnose=False),
    )
    assert "Approximation" not in exact.description
    for level in (0.025, 0.5, 0.975):
        ours, theirs = (
            (each.draws < np.quantile(exact.draws, level, axis=(0, 1))) * 1.0 for each in (fit, exact)
        )
        errors = np.hypot(bel.diagnostics.mcse(ours), bel.diagnostics.mcse(theirs))
        assert (np.abs(ours.mean(axis=(0, 1)) - level) < 4.5 * errors).all()


def rare_level():
    rng = np.random.default_rng(2)
    return bel.glm("y ~ rare", {"rare": np.arange(60_000) < 12, "y": rng.lognormal(size=60_000)})


def two_weak_instruments():
    z, v, u, w, e = np.random.default_rng(3).normal(size=(5, 4000))
    return bel.iv(
        "y ~ a + b", {"z": z, "v": v, "a": 0.08 * z + u, "b": 0.08 * v + w, "y": u + w + e}, "z + v"
    )


REJECTED = {
    "a level of 12 rows": rare_level,
    "heavy tails": lambda: bel.mean(stats.pareto(1.5).rvs(20_000, random_state=0)),
    "weak instruments": two_weak_instruments,
    "a prior far from the data": lambda: logistic(prior={"a": stats.norm(0, 0.01)}),
    "the textbook likelihood": lambda: logistic(calibrate=False),
}


@pytest.mark.parametrize("name", REJECTED)
@pytest.mark.filterwarnings("ignore::bayesel.FitWarning")
def test_a_large_sample_that_is_far_from_normal_is_sampled_exactly(name):
    fit = bel.sample(REJECTED[name](), seed=1, draws=50)
    assert "Approximation" not in fit.description
    assert np.abs(log_errors(fit, 20)).max() < 1e-3


@pytest.mark.filterwarnings("ignore::bayesel.FitWarning")
def test_the_tolerance_tightens_as_the_draws_grow_and_a_checkpoint_follows(tmp_path):
    model, path = bel.glm("y ~ a + b", logistic_table(1400), "binomial"), tmp_path / "run.bayesel"
    short = bel.sample(model, seed=1, checkpoint=path)
    assert "Approximation" in short.description
    longer = bel.sample(model, seed=1, checkpoint=path, draws=1100)
    assert np.array_equal(longer.draws[:, :1000], short.draws)
    resumed = bel.sample(model, seed=1, checkpoint=path, draws=25_000, diagnose=False)
    assert "Approximation" not in resumed.description
    assert np.array_equal(resumed.draws, bel.sample(model, seed=1, draws=25_000, diagnose=False).draws)


def test_a_saved_fit_knows_its_own_model_from_another(tmp_path):
    bel.sample(by_hand(), seed=1).save(path := tmp_path / "fit.bayesel")
    assert "Approximation" in bel.load(path, by_hand()).description
    table = logistic_table()
    bel.sample(logistic(), seed=1).save(path)
    with pytest.raises(ValueError, match="different model"):
        bel.load(path, bel.glm("y ~ a + b", table.assign(y=table.y ^ (table.index < 5)), "binomial"))


def test_draws_do_not_depend_on_the_cores():
    one, two = (bel.sample(by_hand(), seed=1, cores=cores).draws for cores in (1, 2))
    assert np.array_equal(one, two)


def test_the_evidence_agrees_with_importance_sampling_of_the_true_density():
    fit = bel.sample(logistic(), seed=1)
    draws = fit.draws.reshape(-1, 3)
    proposal = stats.multivariate_t(draws.mean(axis=0), np.cov(draws.T), 30, seed=0)
    points = proposal.rvs(2000)
    log_weights = [fit.model.log_posterior(theta) for theta in points] - proposal.logpdf(points)
    assert bel.evidence(fit).log_value == pytest.approx(
        special.logsumexp(log_weights) - np.log(2000), abs=0.025
    )


@pytest.mark.parametrize("name", ["spare moments by hand", "a weak instrument"])
def test_a_stand_in_has_the_gradient_of_its_values(name):
    from bayesel.calibration.approximation import candidates
    from bayesel.calibration.calibrate import calibrated

    model = calibrated(ACCEPTED[name]())
    point, steps = (
        model.stretch.typical + model.stretch.factor @ [1.1, -0.7, 0.4],
        1e-5 * model.stretch.factor.T,
    )
    for evaluator in (candidate.evaluator() for candidate in candidates(model)):
        changes = (evaluator.values(point + steps) - evaluator.values(point - steps)) / 2
        assert steps @ evaluator.value_and_gradient(point)[1] == pytest.approx(changes, rel=1e-4)
