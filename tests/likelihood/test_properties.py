import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from bayesel import empirical_likelihood
from bayesel.likelihood.matrix import log_ratio_and_derivative

seeds = st.integers(0, 2**32)
every_kind = pytest.mark.parametrize("kind", ["el", "etel", "adjusted"])


def inside(seed, concentration=1.0):
    """Return heavy-tailed rows, centred at a random point of their hull."""
    rng = np.random.default_rng(seed)
    moments = rng.integers(1, 10)
    x = rng.standard_t(3, (moments + 1 + int(10 ** rng.uniform(0, 3.2)), moments))
    weights = rng.dirichlet(np.full(len(x), concentration)) + 1e-7
    return rng, x - weights @ x / weights.sum()


@every_kind
@given(seeds, st.sampled_from([1.0, 0.1, 0.01]))
def test_weights_sum_to_one_and_meet_the_moments(kind, seed, concentration):
    g = inside(seed, concentration)[1]
    solution = empirical_likelihood(g, kind=kind)
    assert solution.status == "solved"
    if kind == "adjusted":
        g = np.vstack([g, -max(1, np.log(len(g)) / 2) * g.mean(axis=0)])
    assert solution.weights.sum() == pytest.approx(1, abs=1e-9)
    np.testing.assert_allclose(solution.weights @ g, 0, atol=1e-9)
    if solution.weights.min() > 1e-300:
        assert solution.log_ratio == pytest.approx(
            np.log(len(g) * solution.weights).sum(), rel=1e-7, abs=1e-8
        )


@given(seeds)
def test_weights_follow_from_the_multiplier(seed):
    g = inside(seed)[1]
    plain, tilted = empirical_likelihood(g), empirical_likelihood(g, kind="etel")
    np.testing.assert_allclose(plain.weights, 1 / (len(g) * (1 + g @ plain.multiplier)), rtol=1e-8)
    masses = np.exp(g @ tilted.multiplier)
    np.testing.assert_allclose(tilted.weights, masses / masses.sum(), rtol=1e-8)


@every_kind
@given(seeds, st.sampled_from([0, 3, 6]))
def test_row_order_and_column_mixing_change_nothing(kind, seed, log_condition):
    rng, g = inside(seed)
    size = g.shape[1]
    left, right = np.linalg.qr(rng.normal(size=(2, size, size)))[0]
    mixing = left * np.logspace(0, log_condition, size) @ right * 10.0 ** rng.integers(-150, 150, size)
    changed = empirical_likelihood(rng.permutation(g) @ mixing, kind=kind)
    expected = empirical_likelihood(g, kind=kind).log_ratio
    assert changed.log_ratio == pytest.approx(expected, rel=1e-6, abs=1e-7)


@every_kind
@given(seeds)
def test_counts_equal_repeated_rows(kind, seed):
    rng, g = inside(seed)
    counts = rng.integers(0, 4, len(g)) + (np.arange(len(g)) <= g.shape[1])
    counted = empirical_likelihood(g, kind=kind, counts=counts)
    repeated = empirical_likelihood(np.repeat(g, counts, axis=0), kind=kind)
    assert counted.status == repeated.status
    assert counted.log_ratio == pytest.approx(repeated.log_ratio, rel=1e-7, abs=1e-9)
    if counted.status == "solved":
        owners = np.repeat(np.arange(len(g)), counts)
        summed = np.bincount(owners, repeated.weights[: owners.size], len(g))
        np.testing.assert_allclose(counted.weights[: len(g)], summed, atol=1e-9)


@every_kind
@given(seeds)
def test_dependent_columns_are_ignored(kind, seed):
    rng, g = inside(seed)
    extra = [g[:, :1], g[:, :1] + g[:, -1:], 0 * g[:, :1], g @ rng.normal(size=(g.shape[1], 2)) * 1e6]
    padded = rng.permutation(np.hstack([g, *extra]), axis=1)
    expected = empirical_likelihood(g, kind=kind).log_ratio
    assert empirical_likelihood(padded, kind=kind).log_ratio == pytest.approx(expected, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("kind", ["el", "etel"])
@given(seeds)
def test_the_hull_agrees_with_a_linear_program(kind, seed):
    """Small integers put zero exactly on faces, edges and vertices."""
    rng = np.random.default_rng(seed)
    for _ in range(5):
        moments = rng.integers(1, 5)
        g = rng.integers(-1, 3, (moments + rng.integers(1, 12), moments)) @ rng.integers(
            -2, 3, (moments, moments)
        )
        is_inside = linprog(np.zeros(len(g)), A_eq=g.T, b_eq=np.zeros(moments), bounds=(1, None)).success
        assert empirical_likelihood(g, kind=kind).status == ("solved" if is_inside else "outside_hull")


@every_kind
@given(seeds, st.booleans())
def test_the_derivative_agrees_with_differences(kind, seed, has_counts):
    rng, g = inside(seed, concentration=5.0)
    options = {"kind": kind, "counts": rng.integers(1, 4, len(g)) if has_counts else None}
    direction = 1e-7 * rng.normal(size=g.shape)
    above, below = (empirical_likelihood(g + sign * direction, **options).log_ratio for sign in (1, -1))
    derivative = log_ratio_and_derivative(g, **options)[1]
    assert (derivative * direction).sum() == pytest.approx((above - below) / 2, rel=1e-3, abs=1e-10)
