import re

import numpy as np
import pandas as pd
import pytest
from scipy import signal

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


LONG = PANEL.rename(columns={"firm": "year", "year": "firm"})


@pytest.mark.parametrize("table", [PANEL, LONG])
@pytest.mark.parametrize("period", ["year", "fiscalQuarter", "when"])
def test_periods_are_known_by_their_name_or_type_whichever_has_more_levels(table, period):
    table = table.assign(fiscalQuarter=table.year, when=pd.to_datetime(table.year, unit="D"))
    model = bel.glm(f"noise ~ lag(x) | firm + {period}", table, clusters="firm")
    by_hand = bel.glm("noise ~ x | firm + year", table.assign(x=table.groupby("firm").x.shift()))
    assert model.initial == pytest.approx(by_hand.initial)
    with pytest.raises(ValueError, match="may be periods"):
        bel.glm(f"noise ~ lag(x) | firm + {period}", table, clusters=period)


def test_otherwise_the_clusters_must_have_the_most_levels():
    table = PANEL.rename(columns={"year": "k"})
    assert bel.glm("y ~ lag(x) | firm + k", table, clusters="firm").initial == pytest.approx(1, abs=0.15)
    with pytest.raises(ValueError, match="a name such as 'year'"):
        bel.glm("y ~ lag(x) | firm + k", table, clusters="k")


def dynamic_panel(firms, years, slope=1.0):
    """The response follows its lag with a coefficient of 0.5."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, firms, years + 20))
    y = signal.lfilter([1], [1, -0.5], slope * x + noise + rng.normal(size=(firms, 1)))
    firm, year = np.divmod(np.arange(firms * years), years)
    table = pd.DataFrame({"y": y[:, 20:].ravel(), "x": x[:, 20:].ravel(), "firm": firm, "year": year})
    return table.assign(before=table.groupby("firm").y.shift(), events=rng.poisson(3, len(table)))


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda t: bel.glm("y ~ lag(y) + x | firm + year", t.sort_values("year"), clusters="firm"), "lag"),
        (lambda t: bel.glm("y ~ before + x | firm + year", t), "before"),
        (lambda t: bel.iv("y ~ lag(y) | firm", t, "lag(y, 2)", clusters="firm"), r"lag\(y, 2"),
        (lambda t: bel.glm("events ~ lag(log1p(events)) | firm", t, "poisson", clusters="firm"), "lag"),
    ],
)
@pytest.mark.parametrize(("years", "reason"), [(5, "rows on average"), (30, "standard errors")])
def test_a_lag_of_the_response_is_refused_where_the_effects_would_bias_it(build, name, years, reason):
    with pytest.raises(ValueError, match=f"'{name}.* is a lag of the response.*{reason}"):
        build(dynamic_panel(60, years))


def test_the_estimated_bias_is_nickells():
    """With no other predictor it is (1 + rho) / T, and the variance is (1 - rho ** 2) / (N T)."""
    with pytest.raises(ValueError, match="standard errors") as error:
        bel.glm("y ~ lag(y) | firm", dynamic_panel(400, 101, slope=0), clusters="firm")
    assert float(re.findall(r"about (\S+)", str(error.value))[0]) == pytest.approx(12**0.5, rel=0.1)


def test_it_is_fitted_where_they_would_not():
    long, short = dynamic_panel(4, 300), dynamic_panel(400, 5)
    for model in (
        bel.glm("y ~ lag(y) + x | firm", long, clusters="firm"),
        bel.iv("y ~ lag(y) + x | firm", short, "lag(x) + x", clusters="firm"),
    ):
        assert model.initial == pytest.approx([0.5, 1], abs=0.1)
    assert bel.glm("y ~ lag(y) | year", short, clusters="firm").names == ["lag(y)"]


def test_the_remedy_in_the_message_gives_the_truth():
    table = dynamic_panel(3000, 6)
    with pytest.raises(ValueError, match="Nickell") as error:
        bel.glm("y ~ lag(y) + x | firm", table, clusters="firm")
    formula, instruments, clusters = re.findall("'(.+?)'", str(error.value).partition("iv(")[2])
    result = bel.estimate(bel.iv(formula, table, instruments, clusters=clusters))
    assert result.test({"I(lag(y) - lag(y, 2))": 0.5}).p_value > 0.01
    assert result["I(lag(y) - lag(y, 2))"] == pytest.approx(0.5, abs=0.15)
