import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesel as bel

QUICK = {"replicates": 12, "draws": 50, "diagnose": False, "seed": 1}


def line(rng):
    x, noise = rng.standard_normal((2, 40))
    return {"x": x, "y": 1 + 2 * x + noise}


def regression(table):
    return bel.glm("y ~ x", table)


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_known_coverage_and_width_are_found(scale):
    """An observation is N(0, 1), and the interval is that of a normal of this scale around it."""
    result = bel.coverage(
        lambda rng: rng.standard_normal(),
        lambda x: bel.Density(stats.norm(x, scale)),
        0,
        **QUICK | {"replicates": 200, "draws": 250, "level": 0.8},
    )
    half = scale * stats.norm.ppf(0.9)
    exact = 2 * stats.norm.cdf(half) - 1
    row = result.table.iloc[0]
    assert row.coverage == pytest.approx(exact, abs=3.5 * row.coverage_se)
    assert row.coverage_se == pytest.approx(np.sqrt(exact * (1 - exact) / 200), rel=0.2)
    assert row.width == pytest.approx(2 * half, abs=3.5 * row.width_se)
    assert row.coverage + row.too_low + row.too_high == pytest.approx(1)


def test_a_replicate_is_repeated_by_its_seed():
    result = bel.coverage(line, regression, {"x": 2}, **QUICK)
    seed = result.seeds[7]
    fit = bel.sample(regression(line(np.random.default_rng(seed))), seed=seed, draws=50, diagnose=False)
    np.testing.assert_allclose(result.intervals[7], fit.summary().loc[["x"], ["lower", "upper"]])
    assert "central 95% intervals, seed 1" in repr(result)


def test_truth_goes_by_name_or_by_order():
    by_order = bel.coverage(line, regression, [1, 2], **QUICK).table
    for truth in ({"x": 2, "Intercept": 1}, pd.Series({"x": 2, "Intercept": 1})):
        pd.testing.assert_frame_equal(bel.coverage(line, regression, truth, **QUICK).table, by_order[::-1])


def test_results_do_not_depend_on_workers():
    tables = [
        bel.coverage(lambda rng: rng.exponential(size=30), bel.mean, 1, jobs=jobs, **QUICK).table
        for jobs in (1, 2)
    ]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_failed_replicates_count_as_misses():
    def build(table):
        return regression(table) if table["x"][0] > 0 else 1 / 0

    with pytest.warns(bel.FitWarning, match="of 12 replicates failed.*ZeroDivisionError"):
        result = bel.coverage(line, build, [1, 2], **QUICK)
    lower, upper = np.delete(result.intervals[:, 1], list(result.failures), axis=0).T
    assert np.isnan(result.intervals[list(result.failures)]).all()
    assert 0 < result["failed"]["x"] == 12 - lower.size
    assert result["coverage"]["x"] == np.sum((lower < 2) & (upper > 2)) / 12
    assert result["width"]["x"] == pytest.approx(np.mean(upper - lower))


def test_parameters_that_change_are_not_compared_by_order():
    formulas = iter(["y ~ x", "x ~ y"])
    with pytest.warns(bel.FitWarning, match="1 of 2 replicates failed.*Give truth as a dict"):
        bel.coverage(line, lambda table: bel.glm(next(formulas), table), [1, 2], **QUICK | {"replicates": 2})


def test_flagged_replicates_are_counted():
    with pytest.warns(bel.FitWarning, match="12 of 12 replicates reported problems"):
        result = bel.coverage(line, regression, [1, 2], **QUICK | {"diagnose": True})
    assert result["flagged"].tolist() == [12, 12]


def test_ctrl_c_counts_only_what_is_done():
    tables = []

    def build(table):
        tables.append(table)
        if len(tables) == 5:
            raise KeyboardInterrupt
        return regression(table)

    with pytest.warns(bel.FitWarning, match="interrupted after 4 of 12 replicates"):
        result = bel.coverage(line, build, [1, 2], **QUICK)
    assert result.interrupted
    shorter = bel.coverage(line, regression, [1, 2], **QUICK | {"replicates": 4})
    pd.testing.assert_frame_equal(result.table, shorter.table)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"truth": [1]}, ValueError, "truth has 1 value, but the parameters are"),
        ({"truth": {"X": 1}}, ValueError, "no parameter. Did you mean 'x'"),
        ({"truth": [1, np.nan]}, ValueError, "truth must be finite"),
        ({"truth": {}}, ValueError, "one number for each parameter"),
        ({"level": 95}, ValueError, "level must be between 0 and 1"),
        ({"replicates": 10**12}, ValueError, "memory"),
        ({"simulate": 3}, TypeError, "simulate must be a function"),
        ({"simulate": lambda: 3}, TypeError, "takes 0 positional arguments"),
    ],
)
def test_bad_arguments_raise(arguments, kind, message):
    with pytest.raises(kind, match=message):
        bel.coverage(**{"simulate": line, "build_model": regression, "truth": [1, 2]} | QUICK | arguments)
