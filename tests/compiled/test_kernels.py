import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesel.compiled import blocks, elementary
from bayesel.compiled.struct import Matrix, Struct, Vector, restore, snapshot


@numba.njit
def exponentials(x):
    return np.array([elementary.exp(value) for value in x])


@numba.njit
def block_products(matrix, start, weights, coefficients):
    count = len(matrix)
    gram, sums, combined = np.zeros((count, count)), np.zeros(count), np.zeros(weights.size)
    blocks.add_gram(matrix, start, weights, np.zeros((4, weights.size)), gram)
    blocks.add_row_products(matrix, start, weights, sums)
    blocks.combine_rows(coefficients, matrix, start, combined)
    return gram, sums, combined, elementary.sum_of_logs(weights)


def test_exp_is_right_to_two_units_in_the_last_place():
    x = np.concatenate([np.linspace(-708, 709, 100_001), np.linspace(-1, 1, 10_001)])
    assert (np.abs(exponentials(x) - np.exp(x)) <= 2 * np.spacing(np.exp(x))).all()


def test_exp_saturates_and_keeps_nan():
    edges = exponentials(np.array([-np.inf, -1e4, 0.0, 1e4, np.inf, np.nan]))
    np.testing.assert_array_equal(edges, [0, 0, 1, np.inf, np.inf, np.nan])


@given(st.integers(1, 14), st.integers(0, 20), st.integers(1, blocks.BLOCK))
def test_block_products_equal_numpy(count, start, size):
    rng = np.random.default_rng(size)
    matrix, coefficients = rng.normal(size=(count, start + size + 3)), rng.normal(size=count)
    weights, block = rng.lognormal(0, 2, size), matrix[:, start : start + size]
    gram, sums, combined, logs = block_products(matrix, start, weights, coefficients)
    np.testing.assert_allclose(np.tril(gram), np.tril(block * weights @ block.T), atol=1e-9)
    np.testing.assert_allclose(sums, block @ weights, atol=1e-9)
    np.testing.assert_allclose(combined, coefficients @ block, atol=1e-12)
    assert logs == pytest.approx(np.log(weights).sum(), abs=1e-11)


class Inner(Struct):
    total: float = 1.5
    values: Matrix


class Outer(Struct):
    calls: int = 0
    done: bool = False
    inner: Inner
    out: Vector


@numba.njit
def work(outer):
    outer.calls += 1
    outer.done = True
    outer.inner.total += outer.inner.values[1, 2]
    outer.out[0] = outer.inner.values.shape[1]


def new_outer():
    return Outer(inner=Inner(values=np.arange(6.0).reshape(2, 3)), out=np.zeros(1))


def test_python_and_compiled_code_share_a_struct():
    outer = new_outer()
    outer.calls = 4
    work(outer)
    assert (outer.calls, outer.done, outer.inner.total, outer.out[0]) == (5, True, 6.5, 3)


def test_a_snapshot_restores_every_field():
    worked, fresh = new_outer(), new_outer()
    work(worked)
    restore(fresh, snapshot(worked))
    assert (fresh.calls, fresh.done, fresh.inner.total, fresh.out[0]) == (1, True, 6.5, 3)


@pytest.mark.parametrize("values", [np.zeros(3), np.zeros((2, 2), np.float32), np.zeros((4, 4))[::2, ::2]])
def test_a_struct_refuses_an_array_that_compiled_code_would_misread(values):
    with pytest.raises(TypeError, match="values must be"):
        Inner(values=values)
