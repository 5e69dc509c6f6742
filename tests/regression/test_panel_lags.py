import numpy as np
import pandas as pd
import pytest

import bayesel as bel

PANEL = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["x", "noise"])
PANEL["firm"], PANEL["year"] = np.divmod(np.arange(600), 12)
PANEL["y"] = PANEL.groupby("firm").x.shift() + PANEL.noise


@pytest.mark.parametrize("formula", ["y ~ lag(x) | firm + year", "y ~ lag(x)"])
def test_a_lag_within_periods_is_refused(formula):
    assert bel.estimate(bel.glm(formula, PANEL, clusters=["firm", "year"]))["lag(x)"] == pytest.approx(
        1, abs=0.15
    )
    with pytest.raises(ValueError, match="may be periods"):
        bel.glm(formula, PANEL, clusters=["year", "firm"])


def test_so_is_one_within_clusters_that_an_effect_outnumbers():
    with pytest.raises(ValueError, match="may be periods"):
        bel.glm("y ~ lag(x) | firm + year", PANEL, clusters="year")
