import numpy as np
import pytest
from arviz_stats.base import array_stats
from support import reference

import bayesel as bel


@pytest.fixture
def cars():
    """The design matrix and the response of the reference case ``cars_line``."""
    table = bel.datasets.load("cars")
    return np.c_[np.ones(len(table)), table["speed"]], table["dist"].to_numpy(float)


@pytest.fixture
def assert_reproduces():
    def check(name, draws):
        """Compare means and quantiles to four standard errors. Draws are (chain, draw, parameter)."""
        case, levels = reference("posteriors")["cases"][name], np.array(reference("posteriors")["levels"])
        for j, chains in enumerate(np.moveaxis(np.asarray(draws), -1, 0)):
            effective = min(
                array_stats.ess(chains), array_stats.ess(chains, method="tail", prob=(0.05, 0.95))
            )
            assert effective > 400
            assert abs(chains.mean() - case["mean"][j]) < 4 * case["sd"][j] / effective**0.5
            below = (chains.reshape(-1, 1) < case["quantiles"][j]).mean(axis=0)
            assert (np.abs(below - levels) < 4 * np.sqrt(levels * (1 - levels) / effective)).all()

    return check
