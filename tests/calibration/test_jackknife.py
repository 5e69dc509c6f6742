"""The jackknife against refitting, and against Satterthwaite's formula with its whole matrix."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesel as bel
from bayesel.calibration.assessment import Assessment
from bayesel.calibration.maximum import find_maximum


def regression(seed, n=60, groups=None):
    rng = np.random.default_rng(seed)
    x = np.c_[np.ones(n), rng.lognormal(size=n), rng.normal(size=n)]
    y = x.sum(axis=1) + x[:, 1] * rng.normal(size=n)
    return x, y, np.arange(n) if groups is None else rng.integers(groups, size=n)


def built_in(x, y, **options):
    return bel.glm("y ~ a + b", {"y": y, "a": x[:, 1], "b": x[:, 2]}, **options)


def marginal(model):
    return Assessment(find_maximum(model)).marginal


def by_refitting(x, y, units, column):
    """Each deviation is linear in y, and the rows of `maps` say how."""
    whole, maps = np.linalg.pinv(x)[column], []
    for unit in np.unique(units):
        without = np.zeros(len(y))
        without[units != unit] = np.linalg.pinv(x[units != unit])[column]
        maps.append(without - whole)
    working = np.array(maps) @ np.transpose(maps)
    variance = np.square(maps @ y).sum() * (whole @ whole) / working.trace()
    return variance, working.trace() ** 2 / np.square(working).sum()


@pytest.mark.parametrize(("n", "groups", "tolerance"), [(60, None, 1e-3), (90, 12, 1e-3), (700, None, 0.02)])
def test_least_squares_agrees_with_refitting(n, groups, tolerance):
    x, y, units = regression(1, n, groups)
    found = marginal(built_in(x, y, clusters=units if groups else None))
    variances, degrees = np.transpose([by_refitting(x, y, units, j) for j in range(3)])
    np.testing.assert_allclose(found.variance, variances, rtol=1e-3)
    np.testing.assert_allclose(found.design_degrees, degrees, rtol=tolerance)


def test_a_mean_gets_students_interval():
    x = np.array([1.0, 2, 3, 4, 5, 6, 7, 8])
    found = marginal(bel.mean(x))
    assert (found.variance[0], found.degrees[0]) == pytest.approx((x.var(ddof=1) / 8, 7), rel=1e-4)


def test_spare_moments_are_left_out_with_their_multiplier():
    rng = np.random.default_rng(2)
    data = rng.normal(size=(150, 1)) + rng.normal(size=(150, 6))

    def model(rows):
        return bel.Model(lambda theta, x: x - theta, rows, [0.0], prior=stats.norm(), calibrate=False)

    whole = find_maximum(model(data))
    refitted = [find_maximum(model(np.delete(data, i, axis=0))).mode.point[0] for i in range(len(data))]
    one_step = -whole.mode.factor[0, 0] * Assessment(whole).jackknife.deviations[0]
    errors = np.minimum(*(np.abs(refitted - whole.mode.point[0] + s * one_step) for s in (1, -1)))
    assert np.linalg.norm(errors) < 0.05 * np.linalg.norm(one_step)
    assert abs(np.corrcoef(refitted, one_step)[0, 1]) > 0.998


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), shift=st.floats(-1e3, 1e3), log_unit=st.floats(-6, 6))
def test_a_slope_has_the_same_uncertainty_by_hand_and_in_any_units(seed, shift, log_unit):
    x, y, _ = regression(seed)
    moved = np.c_[x[:, 0], (x[:, 1] + shift) * 10**log_unit, x[:, 2]]
    prior = stats.norm(0, 1e8)
    by_hand = bel.Model(lambda b, d: d[0] * (d[1] - d[0] @ b)[:, None], (moved, y), np.zeros(3), prior=prior)
    expected, found = marginal(built_in(x, y)), marginal(by_hand)
    assert found.variance[1] * 100**log_unit == pytest.approx(expected.variance[1], rel=1e-3)
    assert found.degrees[1] == pytest.approx(expected.degrees[1], rel=1e-3)


@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_counts_give_the_posterior_of_the_repeated_rows(seed):
    x, y, _ = regression(seed, 30)
    counts = np.random.default_rng(seed).integers(1, 4, len(y))
    counted, repeated = built_in(x, y, counts=counts), built_in(x.repeat(counts, 0), y.repeat(counts))
    theta = counted.initial + 0.2
    assert counted.log_posterior(theta) == pytest.approx(repeated.log_posterior(theta), abs=1e-3)
