import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesel as bel
from bayesel import costs
from bayesel.posterior import shards

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"x": RNG.normal(size=45_001), "y": RNG.poisson(2, 45_001), "n": RNG.integers(1, 3, 45_001)}
)
THETA = [0.69, 0.004]


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(costs, "ENTRIES_IN_A_SHARD", 20_000)
    assert len(shards.shard_ranges(2, len(TABLE))) == 4


@pytest.mark.parametrize("likelihood", ["el", "etel", "adjusted"])
def test_shards_give_the_value_and_gradient_of_the_whole(likelihood, request):
    def evaluated():
        built_in = bel.glm("y ~ x", TABLE, family="poisson", counts="n", likelihood=likelihood)
        dependent = bel.Model(
            lambda t, y: np.column_stack([y - t, 3 * y - 3 * t]),
            TABLE.y.to_numpy(),
            2,
            prior=stats.norm(),
            likelihood=likelihood,
        )
        return [built_in.log_posterior(THETA), *built_in.gradient(THETA), dependent.log_posterior(2.01)]

    whole = evaluated()
    request.getfixturevalue("small_shards")
    np.testing.assert_allclose(evaluated(), whole, rtol=1e-9)


def test_one_chain_gives_the_same_draws_on_any_threads(small_shards):
    model = bel.glm("y ~ x", TABLE, family="poisson")
    one, three = (bel.sample(model, chains=1, draws=50, seed=1, cores=k, diagnose=False) for k in (1, 3))
    np.testing.assert_array_equal(one.draws, three.draws)
