import math
import os
import re
import signal
import traceback

import numpy as np
import pytest
from cases import assert_matches, by_quadrature, case, centred, mean_variance, truth_of
from scipy import stats
from support import textbook

import bayesel as bel

SAMPLERS = [
    None,
    bel.NUTS(),
    bel.HMC(),
    bel.RandomWalk(),
    bel.AdaptiveMetropolis(),
    bel.RobustAdaptiveMetropolis(),
    bel.Independence(stats.t(3, 1, 0.05)),
]
X = np.random.default_rng(0).normal(1, 1, 40)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_seed_gives_the_same_draws_on_any_cores(sampler):
    model = bel.mean(np.random.default_rng(0).exponential(size=(3000, 2)))
    one, two = (
        bel.sample(model, sampler=sampler, draws=100, seed=5, cores=k, diagnose=False) for k in (1, 2)
    )
    np.testing.assert_array_equal(one.draws, two.draws)
    assert one.evaluations == two.evaluations
    assert len({chain.tobytes() for chain in one.draws}) == 4


@pytest.mark.parametrize("reuses_buffer", [False, True])
def test_a_large_python_function_gives_the_same_draws_on_threads(reuses_buffer):
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    scratch = np.empty_like(x)
    model = bel.Model(
        lambda theta, x: np.tanh(np.subtract(x, theta, out=scratch if reuses_buffer else None)),
        x,
        [0, 0],
        prior=stats.norm(),
    )
    one, two = (bel.sample(model, draws=50, seed=1, cores=cores, diagnose=False) for cores in (1, 2))
    np.testing.assert_array_equal(one.draws, two.draws)


def test_the_stored_seed_repeats_a_run():
    first = bel.sample(case("precip_mean")[0], draws=50, diagnose=False)
    again = bel.sample(case("precip_mean")[0], draws=50, diagnose=False, seed=first.seed)
    np.testing.assert_array_equal(first.draws, again.draws)


def test_evaluations_and_log_densities_are_as_the_function_saw_them():
    calls = []
    target = bel.Density(lambda x: calls.append(x) or -0.5 * x @ x, [1.0])
    fit = bel.sample(target, sampler=bel.RandomWalk(2), seed=1, diagnose=False)
    assert 8000 < fit.evaluations <= len(calls) < fit.evaluations + 30
    assert len({x[0] for x in calls}) > 8000
    bounded = bel.sample(bel.Density(stats.beta(2, 3)), seed=1)
    np.testing.assert_allclose(
        bounded.statistics["log_density"], stats.beta(2, 3).logpdf(bounded["theta"]), atol=1e-9
    )


@pytest.mark.parametrize("sampler", [None, bel.NUTS()])
@pytest.mark.parametrize(
    "prior", [stats.norm(0, 1000), stats.norm(0, 30), stats.expon(0, 1e3), stats.uniform(0, 1002)]
)
def test_the_support_is_found_from_a_poor_start(sampler, prior):
    model = textbook.Model(centred, [1000, 1001, 1003, 1007], 0, prior=prior)
    assert_matches(
        bel.sample(model, sampler=sampler, draws=1500, seed=1).draws,
        by_quadrature(model, (1000, 1007), size=7000),
    )


@pytest.mark.parametrize(("centre", "unit"), [(1e6, 1), (0, 1e-12), (0, 1e12), (1e9, 1e-2)])
def test_units_do_not_matter(centre, unit):
    x = centre + unit * X
    model = bel.Model(centred, x, 0, prior=stats.norm(centre, 100 * unit))
    assert_matches(bel.sample(model, seed=1).draws, by_quadrature(model, (x.min(), x.max()), size=5000))


@pytest.mark.parametrize(
    ("moments", "prior", "message"),
    [
        (lambda t, x: x**2 + t**2 + 1, stats.norm(), "outside the convex hull"),
        (centred, stats.uniform(50, 1), "The prior also rules out"),
        (lambda t, x: x * np.nan, stats.norm(), "moments function .* gave NaN"),
        (centred, lambda theta: -np.inf, "the prior is zero"),
    ],
)
def test_no_support_names_its_cause(moments, prior, message):
    with pytest.raises(bel.SupportError, match=message):
        bel.sample(bel.Model(moments, X, 0, prior=prior), seed=1)


@pytest.mark.parametrize(
    ("moments", "initial", "prior", "expected"),
    [
        (mean_variance, [0, 1], [stats.norm(0, 1e7), stats.halfnorm(0, 10)], [1e6 + X.mean(), X.var()]),
        (lambda t, x: 0.5 - (x < t), [0], stats.norm(0, 1e7), [1e6 + np.median(X)]),
    ],
)
def test_the_support_is_found_where_no_slope_leads_to_it(moments, initial, prior, expected):
    fit = bel.sample(bel.Model(moments, 1e6 + X[:, None], initial, prior=prior), seed=1)
    assert (np.abs(fit.draws.mean(axis=(0, 1)) - expected) < fit.draws.std(axis=(0, 1))).all()


def test_an_equation_without_data_is_refused():
    model = bel.Model(
        lambda t, x: np.column_stack([x - t[0], 0 * x + 2 * t[0] - t[1]]), X, [1, 2], prior=stats.norm()
    )
    with pytest.raises(bel.SupportError, match="moment 1 is the same for every row"):
        bel.sample(model, seed=1)


@pytest.mark.parametrize("result", [lambda x: x[0], lambda x: x])
def test_a_long_run_compiles_a_density_with_its_present_variables(result):
    target = bel.Density(lambda x: result(-0.5 * (x - centre) ** 2), [centre := 0.0])
    for centre in (1.0, 5.0):
        assert not target.for_run(10**6, target.initial).calls_python
        fit = bel.sample(target, sampler=bel.RandomWalk(2), draws=60_000, seed=1, diagnose=False)
        assert_matches(fit.draws, truth_of(stats.norm(centre)))


def test_a_compiled_density_raises_what_python_would():
    target = bel.Density(lambda x: math.log(x[0]) - x[0], [1.0]).for_run(10**6, np.ones(1))
    assert not target.calls_python
    with pytest.raises(ValueError, match=r"math domain error|expected a positive input"):
        target.evaluator().value(-np.ones(1))


def test_an_improper_density_is_refused():
    with pytest.raises(ValueError, match="along b, so it is improper"):
        bel.sample(bel.Density(lambda x: -(x[0] ** 2), [0, 0], names=["a", "b"]), seed=1)


def test_an_unused_parameter_follows_its_prior():
    prior = [stats.norm(0, 10), stats.gamma(3)]
    with pytest.warns(bel.FitWarning, match="never use spare"):
        fit = bel.sample(bel.Model(lambda t, x: x - t[0], X, {"mean": 0, "spare": 1}, prior=prior), seed=1)
    assert_matches(fit.draws[:, :, 1:], truth_of(prior[1]))


def test_nan_in_part_of_the_space_is_rejected_counted_and_shown():
    model = textbook.Model(lambda t, x: x - np.log(t), 3 * X[:12] - 3, [-1.0], prior=stats.norm(0, 3))
    with pytest.warns(bel.FitWarning, match=r"NaN or infinity at [\d,]+ points.*theta = \[-"):
        fit = bel.sample(model, seed=1)
    assert fit.rejections["undefined"] > 0
    assert_matches(fit.draws, by_quadrature(model, (0, 15), size=20_000))


def test_overflow_far_from_the_draws_is_no_problem():
    model = textbook.Model(lambda t, x: x - math.exp(t[0]), np.exp(X), [0.0], prior=stats.norm(0, 1000))
    assert "far from the draws" in " ".join(bel.sample(model, seed=1).notes)


def test_few_clusters_get_a_note():
    model = textbook.Model(centred, X, 1, prior=stats.norm(), clusters=np.arange(40) // 5)
    assert "only about 8 independent clusters" in " ".join(bel.sample(model, seed=1).notes)


def test_a_wide_prior_swamps_the_adjusted_likelihood():
    def fit(sd):
        return bel.sample(
            textbook.Model(centred, X[:20], 1, prior=stats.norm(1, sd), likelihood="adjusted"), seed=1
        )

    assert not fit(1).problems
    with pytest.warns(bel.FitWarning, match="floor of -7.1, so the prior swamps it"):
        fit(1000)


def failing_after(calls, fail):
    count = iter(range(10**9))

    def log_density(x):
        if next(count) == calls:
            fail()
        return -0.5 * x @ x

    return bel.Density(log_density, [1.0])


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("calls", [8, 3000])
def test_an_exception_reaches_the_user_with_its_theta(sampler, calls):
    with pytest.raises(ZeroDivisionError) as caught:
        bel.sample(failing_after(calls, lambda: 1 / 0), sampler=sampler, seed=1)
    assert "log_density" in [frame.name for frame in traceback.extract_tb(caught.tb)]
    assert caught.value.__notes__[0].startswith("Raised at theta = [")


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def raise_interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("interrupt", [press_ctrl_c, raise_interrupt])
def test_ctrl_c_gives_back_the_draws_so_far(interrupt):
    options = {"sampler": bel.RandomWalk(2), "seed": 1, "diagnose": False}
    with pytest.warns(bel.FitWarning, match="interrupted after"):
        fit = bel.sample(failing_after(30_000, interrupt), draws=10_000_000, **options)
    assert fit.interrupted
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    whole = bel.sample(failing_after(-1, None), draws=fit.draws.shape[1], **options)
    np.testing.assert_array_equal(fit.draws, whole.draws)


def test_ctrl_c_in_warmup_gives_an_empty_fit():
    with pytest.warns(bel.FitWarning, match="interrupted after 0 of"):
        fit = bel.sample(failing_after(20, press_ctrl_c), seed=1)
    assert fit.draws.shape == (4, 0, 1)
    assert "interrupted" in str(fit.summary())


def test_progress_goes_to_stderr_when_asked_for(capsys):
    bel.sample(case("precip_mean")[0], seed=1)
    assert "Sampling" not in capsys.readouterr().err
    bel.sample(case("precip_mean")[0], seed=1, progress=True)
    shown = capsys.readouterr()
    assert shown.out == ""
    assert re.search(r"Sampling .* ([\d,]+) of \1\b", shown.err)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": stats.norm()}, TypeError, r"wrap it as Density"),
        ({"target": bel.Density(lambda x: -x @ x)}, ValueError, "needs initial"),
        ({"sampler": bel.NUTS}, TypeError, r"write NUTS\(\)"),
        ({"draws": 0}, ValueError, "draws must be"),
        ({"draws": 10**12}, ValueError, r"would need 96.0 TB"),
        ({"warmup": -1}, ValueError, "warmup must be"),
        ({"chains": 2.5}, ValueError, "chains must be"),
        ({"cores": 0}, ValueError, "cores must be"),
        ({"seed": "one"}, TypeError, "seed must be"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        bel.sample(**{"target": bel.Density(stats.norm())} | options)


def test_a_start_that_had_to_be_moved_gets_a_note():
    def notes(initial):
        model = textbook.Model(centred, X, initial, prior=stats.norm(0, 100))
        return " ".join(bel.sample(model, sampler=bel.RandomWalk(), warmup=0, seed=1, diagnose=False).notes)

    assert "zero at initial, so the chains start from" in notes(50)
    assert "initial" not in notes(X.mean())
