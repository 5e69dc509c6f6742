"""A quick form of benchmarks/calibration.py, which the textbook likelihood must fail."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import bayesel as bel

REPLICATES = 100


def rare_level(rng, calibrate):
    table = {
        "x": 1.0 * (np.arange(60) < 3),
    }
    return bel.glm("y ~ x", table | {"y": table["x"] + rng.normal(size=60)}, calibrate=calibrate)


def few_clusters(rng, calibrate):
    group = np.arange(60) % 6
    x, noise = rng.normal(size=(2, 6))[:, group] + 0.5 * rng.normal(size=(2, 60))
    return bel.glm("y ~ x", {"x": x, "y": x + noise}, clusters=group, calibrate=calibrate)


def coverage(build, interval):
    ends = np.array([interval(build(np.random.default_rng(k)), k) for k in range(REPLICATES)])
    return int(((ends[:, 0] <= 1) & (ends[:, 1] >= 1)).sum())


def posterior_interval(model, seed):
    return np.quantile(bel.sample(model, chains=1, seed=seed, diagnose=False)["x"], [0.025, 0.975])


def profile_interval(model, seed):
    return bel.estimate(model).confint(names="x")[0]


@pytest.mark.filterwarnings("ignore::bayesel.FitWarning")
@pytest.mark.parametrize(
    ("design", "interval"),
    [(few_clusters, posterior_interval), (rare_level, profile_interval)],
)
def test_intervals_cover_only_when_calibrated(design, interval):
    least = stats.binom(REPLICATES, 0.95).ppf(0.001)
    assert coverage(partial(design, calibrate=True), interval) >= least
    assert coverage(partial(design, calibrate=False), interval) < least


def many_true_moments(rng, calibrate):
    data = rng.standard_t(5, size=(60, 20))
    model = bel.Model(lambda theta, x: x - theta, data, [0.0], prior=stats.norm(), calibrate=calibrate)
    return bel.estimate(model).overidentification


def joint_test(rng, calibrate):
    table = {name: rng.normal(size=30) for name in "yabcde"}
    model = bel.glm("y ~ a + b + c + d + e", table, calibrate=calibrate)
    return bel.estimate(model).test(dict.fromkeys("abcde", 0))


@pytest.mark.filterwarnings("ignore::bayesel.FitWarning")
@pytest.mark.parametrize("test", [many_true_moments, joint_test])
def test_true_hypotheses_are_seldom_rejected_only_when_calibrated(test):
    def rejections(calibrate):
        return sum(test(np.random.default_rng(k), calibrate).p_value < 0.05 for k in range(60))

    assert rejections(True) <= stats.binom(60, 0.05).isf(0.001) < rejections(False)


def test_a_test_and_an_interval_agree():
    result = bel.estimate(rare_level(np.random.default_rng(0), True))
    for level in (0.8, 0.99):
        for end in result.confint(level, "x")[0]:
            assert result.test({"x": end}).p_value == pytest.approx(1 - level, rel=1e-4)


def test_a_region_is_where_the_joint_test_accepts():
    result = bel.estimate(few_clusters(np.random.default_rng(0), True))
    for point in result.region("Intercept", "x").boundary[::12]:
        assert result.test(dict(zip(result.names, point, strict=True))).p_value == pytest.approx(
            0.05, rel=1e-3
        )
