import gc
import tracemalloc

import numpy as np
import pytest
from scipy import stats
from support import textbook
from threadpoolctl import ThreadpoolController

import bayesel as bel
from bayesel.parallel.blas import one_blas_thread

PRIOR = stats.norm(0, 10)


def deviations(theta, data):
    return data - theta


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape)


@pytest.mark.parametrize("layout", [np.asfortranarray, np.ascontiguousarray])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_large_result_is_read_in_either_layout(layout, weighted):
    data, theta = noise(1_000_000, 2), np.array([0.002, -0.001])
    weights = np.linspace(1, 2, len(data)) if weighted else np.ones(len(data))
    model = bel.Model(
        lambda theta, data: layout(data - theta),
        data,
        [0, 0],
        prior=lambda theta: 0.0,
        survey_weights=weights if weighted else None,
    )
    moments = (data - theta) * weights[:, None]
    solution = bel.empirical_likelihood(moments)
    assert model.log_likelihood(theta) == pytest.approx(solution.log_ratio, rel=1e-8)
    gradient = len(data) * (solution.weights @ weights) * solution.multiplier
    np.testing.assert_allclose(model.gradient(theta), gradient, rtol=1e-5)
    np.testing.assert_allclose(model.moment_matrix(theta), moments)


def test_a_large_model_holds_one_matrix_of_moments_and_frees_it():
    data = noise(120_000, 10)
    model = textbook.Model(deviations, data, [0], prior=PRIOR)
    textbook.Model(deviations, data[:100], [0], prior=PRIOR).gradient([0])
    gc.disable()
    tracemalloc.start()
    try:
        for evaluate in (model.log_likelihood, model.log_posterior, model.gradient):
            evaluate([0])
        peak = tracemalloc.get_traced_memory()[1]
        del model, evaluate
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert peak < 1.5 * data.nbytes
    assert left < 0.1 * data.nbytes


@pytest.mark.parametrize(("length", "step"), [(7, 1), (50, 1), (50, 7), (13, 3)])
def test_overlapping_blocks_are_the_sums_of_their_rows(length, step):
    data = noise(503, 2)
    model = bel.Model(deviations, data, [0, 0], prior=PRIOR, blocks=(length, step))
    theta, nudges = np.array([0.02, -0.03]), 1e-6 * np.eye(2)
    slopes = [(model.log_posterior(theta + h) - model.log_posterior(theta - h)) / 2e-6 for h in nudges]
    np.testing.assert_allclose(model.gradient(theta), slopes, rtol=1e-5)
    data[100] = 1e17  # It must leave no rounding error in the blocks that lack it.
    sums = [data[start : start + length].sum(axis=0) for start in range(0, len(data) - length + 1, step)]
    model = bel.Model(deviations, data, [0, 0], prior=PRIOR, blocks=(length, step))
    np.testing.assert_allclose(model.moment_matrix([0, 0]), sums, atol=1e-12)


@pytest.mark.parametrize(("rows", "expected"), [(100, 2), (10_000, 1)])
def test_blas_has_one_thread_only_while_a_large_function_is_sampled(rows, expected):
    blas, seen = ThreadpoolController().select(user_api="blas"), set()
    if not blas.lib_controllers:
        pytest.skip("this BLAS cannot be controlled")
    library = blas.lib_controllers[0]

    def moments(theta, data):
        seen.add(library.num_threads)
        return data - theta

    with blas.limit(limits=2):
        model = bel.Model(moments, noise(rows), [0], prior=PRIOR)
        seen.clear()
        bel.sample(model, draws=10, seed=1, diagnose=False)
        assert (seen, library.num_threads) == ({expected}, 2)

        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert library.num_threads == 1
        second.__exit__(None, None, None)
        assert library.num_threads == 2


def test_an_endless_warm_up_is_refused():
    target = bel.Density(stats.norm())
    with pytest.raises(ValueError, match=r"1,000,000,000,000 of warm-up would need 64\.0 TB"):
        bel.sample(target, warmup=10**12)
    with pytest.raises(ValueError, match="warmup is 1,000,000,000,000, and the limit is"):
        bel.sample(target, sampler=bel.RandomWalk(), warmup=10**12)


@pytest.mark.parametrize("term", ["bs(x, df=100000)", "poly(x, 100000)"])
def test_a_huge_basis_is_refused_before_it_is_built(term):
    with pytest.raises(ValueError, match="100,000 columns would take 800 MB"):
        bel.glm(f"y ~ {term}", {"x": noise(1000), "y": noise(1000)})
