import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table(shared_table):
    return shared_table.copy()


@pytest.fixture(scope="session")
def shared_table():
    """Return rows, more than one compiled block of them, with a response for every family."""
    rng, n = np.random.default_rng(1), 600
    x, z, noise = rng.uniform(-1, 1, (3, n))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "w": x + z + rng.normal(0, 0.5, n),
            "g": rng.choice(["a", "b", "c"], n),
            "gaussian": 3 + x + noise,
            "binomial": (rng.random(n) < 0.45 + 0.2 * x).astype(int),
            "poisson": rng.poisson(3 + x),
            "gamma": rng.gamma(4, (3 + x) / 4),
            "count": rng.integers(0, 4, n),
            "weight": rng.uniform(0.5, 2, n),
            "cluster": rng.integers(0, 80, n),
            "shift": rng.uniform(0, 0.02, n),
        }
    )
