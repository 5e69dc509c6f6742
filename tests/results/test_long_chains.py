import tracemalloc

import numpy as np
import pytest
from scipy import signal

import bayesel as bel
from bayesel.results.diagnostics.long_chains import LongMixing
from bayesel.results.diagnostics.mixing import Mixing

SHAPES = {
    "normal": lambda x: x,
    "skewed": lambda x: np.exp(x / x.std()),
    "tied": lambda x: np.clip(np.round(x / x.std()), -1, 1),
    "tiny and far": lambda x: 1e-200 * (1e6 + x),
}


def autoregression(correlation, length):
    return signal.lfilter([1], [1, -correlation], np.random.default_rng(1).standard_normal((4, length)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("correlation", [-0.3, 0.9])
def test_pieces_give_the_figures_of_the_whole(correlation, shape):
    chains = SHAPES[shape](autoregression(correlation, 50_003))
    long, whole = LongMixing(chains, stride=5), Mixing(chains)
    probabilities = [0, 1e-5, 0.025, 0.5, 0.975, 1]
    np.testing.assert_allclose(long.quantiles(probabilities), whole.quantiles(probabilities), rtol=1e-12)
    np.testing.assert_allclose(long.sd, whole.sd, rtol=1e-9)
    # An ESS of 10,000 or more is itself known to about 3%.
    for figure in ("ess_bulk", "ess_mean", "ess_tail"):
        assert getattr(long, figure) == pytest.approx(getattr(whole, figure), rel=0.06)
    np.testing.assert_allclose(long.mcse(0.5), whole.mcse(0.5), rtol=0.1)
    assert long.r_hat == pytest.approx(whole.r_hat, abs=1e-3)


def test_chains_that_disagree_or_stick_are_still_seen():
    chains = autoregression(0.5, 20_000)
    chains[0] += 1
    assert LongMixing(chains, 5).r_hat > 1.05
    assert LongMixing(chains, 5).ess_bulk < 100
    chains[0] = 0
    assert LongMixing(chains, 5).ess_bulk == 1


def test_the_summary_of_a_long_run_needs_less_memory_than_its_draws():
    bel.Fit(draws=autoregression(0.5, 100)[:, :, None], names=["x"]).summary()
    fit = bel.Fit(draws=autoregression(0.5, 1_500_000)[:, :, None], names=["x"])
    tracemalloc.start()
    summary = fit.summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < fit.draws.nbytes
    assert summary.loc["x", "ess_bulk"] == pytest.approx(fit.draws.size / 3, rel=0.03)
