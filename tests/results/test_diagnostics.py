import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from synthetic_chains import autoregressive, holding, with_margin

import bayesel as bel
from bayesel import diagnostics
from bayesel.results.diagnostics.variances import effective_size

MEASURES = [
    diagnostics.ess,
    diagnostics.autocorrelation_time,
    diagnostics.r_hat,
    diagnostics.mcse,
    diagnostics.burn_in,
    diagnostics.tail_index,
]


@pytest.fixture
def generator():
    return np.random.default_rng(1)


@pytest.mark.parametrize("shape", [(4, 1000), (3, 501), (2, 60)])
@pytest.mark.parametrize(("correlation", "stay"), [(0.7, 0), (-0.4, 0), (0.3, 0.5)])
def test_figures_equal_those_of_arviz(generator, shape, correlation, stay):
    draws = np.exp(holding(generator, autoregressive(generator, correlation, *shape), stay))
    pairs = [
        (diagnostics.ess(draws), array_stats.ess(draws, method="bulk")),
        (diagnostics.ess(draws, "tail"), array_stats.ess(draws, method="tail", prob=0.05)),
        (diagnostics.ess(draws, "mean"), array_stats.ess(draws, method="mean")),
        (diagnostics.r_hat(draws), array_stats.rhat(draws, method="rank")),
        (diagnostics.mcse(draws), array_stats.mcse(draws)),
        (diagnostics.mcse(draws, 0.9), array_stats.mcse(draws, method="quantile", prob=0.9)),
    ]
    np.testing.assert_allclose(*zip(*pairs, strict=True), rtol=1e-9)


@pytest.mark.parametrize("length", [4, 5, 6, 7, 24, 25, 26, 27, 300])
@pytest.mark.parametrize("correlation", [-0.95, 0.0, 0.99])
def test_the_sum_of_autocorrelations_ends_where_that_of_arviz_does(generator, length, correlation):
    for _ in range(20):
        series = autoregressive(generator, correlation, 2, length)
        assert effective_size(series) == pytest.approx(array_stats.ess(series, method="identity"), rel=1e-9)


def test_autoregressive_chain_has_its_known_answers(generator):
    draws = autoregressive(generator, 0.8, draws=50_000)
    # Standard errors are at most 0.004 for a correlation and 3% for the time.
    np.testing.assert_allclose(diagnostics.autocorrelation(draws, 5), 0.8 ** np.arange(6), atol=0.015)
    assert diagnostics.autocorrelation_time(draws) == pytest.approx(9, rel=0.1)
    assert diagnostics.mcse(draws) == pytest.approx(np.sqrt(9 / draws.size), rel=0.05)


@pytest.mark.parametrize("measure", MEASURES)
def test_every_shape_of_input_agrees(generator, measure):
    cube = generator.normal(size=(2, 200, 3))
    by_parameter = measure(cube)
    assert by_parameter.shape == (3,)
    assert measure(cube[:, :, 1]) == by_parameter[1]
    assert measure(list(cube[0, :, 1])) == measure(cube[:1, :, 1])
    np.testing.assert_array_equal(measure(bel.Fit(draws=cube, names=list("abc"))), by_parameter)


def test_autocorrelation_has_lags_first(generator):
    assert diagnostics.autocorrelation(generator.normal(size=(2, 50, 3)), 7).shape == (8, 3)
    assert diagnostics.autocorrelation(generator.normal(size=50)).shape == (50,)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-20), (0, 1e-200), (0, 1e200), (1e9, 1e-3)])
def test_units_do_not_matter(generator, shift, scale):
    draws = autoregressive(generator, 0.8)
    moved = shift + scale * draws
    for kind in ("bulk", "tail", "mean"):
        assert diagnostics.ess(moved, kind) == pytest.approx(diagnostics.ess(draws, kind), rel=0.01)
    assert diagnostics.mcse(moved) / scale == pytest.approx(diagnostics.mcse(draws), rel=0.01)


@pytest.mark.parametrize("kind", ["bulk", "tail", "mean"])
def test_chain_that_hardly_moves_never_has_a_large_ess(generator, kind):
    one_stuck = generator.normal(size=(4, 1000))
    one_stuck[2] = 0
    for draws in (np.ones((4, 1000)), one_stuck, np.r_[5.0, np.zeros(999)], np.r_[np.zeros(999), 5.0]):
        assert diagnostics.ess(draws, kind) < 10


def test_constant_chains():
    assert np.isnan(diagnostics.mcse(np.ones(100)))
    assert diagnostics.r_hat(np.repeat([[0.1], [0.7]], 100, axis=1)) == np.inf
    assert diagnostics.burn_in(np.ones(100)) == 100
    np.testing.assert_array_equal(diagnostics.autocorrelation(np.full(100, 0.1), 2), 1)


def test_long_stay_at_the_largest_value_lowers_the_tail_ess(generator):
    draws = generator.normal(size=(4, 1000))
    draws[0, 300:600] = 9
    assert diagnostics.ess(draws, "tail") < 50


def test_one_chain_is_compared_with_itself(generator):
    assert diagnostics.r_hat(generator.normal(size=2000)) < 1.01
    assert diagnostics.r_hat(generator.normal(size=2000) + np.linspace(0, 3, 2000)) > 1.1


@pytest.mark.parametrize("margin", [stats.norm(), stats.cauchy()])
@pytest.mark.parametrize("transient", [0, 200, 1500])
def test_burn_in_finds_the_transient(generator, margin, transient):
    chains = with_margin(autoregressive(generator, 0.5, 20, 5000), margin)
    chains[:, :transient] += np.linspace(1000, 100, transient)
    excess = np.array([diagnostics.burn_in(chain) for chain in chains]) - transient
    assert excess.min() >= 0
    assert np.median(excess) < 20
    assert diagnostics.burn_in(chains) == transient + excess.max()


@pytest.mark.parametrize("index", [1, 2])
def test_tail_index_of_student_t(generator, index):
    # 400 draws are in the tail, so the standard error is 5%.
    assert diagnostics.tail_index(generator.standard_t(index, 40_000)) == pytest.approx(index, rel=0.2)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    arrays(
        float,
        st.tuples(st.integers(1, 3), st.sampled_from([1, 3, 7, 8, 9, 25, 120]), st.just(1)),
        elements=st.floats(-1e100, 1e100),
    )
)
def test_degenerate_draws_give_no_error_or_warning(draws):
    for measure in MEASURES:
        assert not measure(draws)[0] < 0
    assert diagnostics.autocorrelation(draws)[0] == pytest.approx(1)
    assert "theta[0]" in str(diagnostics.diagnose(draws).summary())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: diagnostics.ess([[0, 1, np.nan, 2]]), "draw 2 of chain 0 is nan"),
        (lambda: diagnostics.ess([]), "no draws"),
        (lambda: diagnostics.ess(np.ones((1000, 5))), "1000 chains of 5 draws"),
        (lambda: diagnostics.ess(np.ones((2, 2, 2, 2))), "must have shape"),
        (lambda: diagnostics.ess(np.arange(9), "tails"), "Did you mean 'tail'"),
        (lambda: diagnostics.mcse(np.arange(9), 50), "quantile must be between 0 and 1"),
        (lambda: diagnostics.autocorrelation(np.arange(9), -1), "max_lag must be"),
        (lambda: diagnostics.diagnose(np.arange(9), ["a", "b"]), "2 names for 1 parameters"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
