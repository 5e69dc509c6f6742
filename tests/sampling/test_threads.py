"""Threads change neither a user's answer nor the process's settings."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from scipy import stats
from threadpoolctl import ThreadpoolController

import bayesel as bel
from bayesel.parallel import blas
from bayesel.parallel.workers import Workers

X = np.asfortranarray(np.random.default_rng(0).normal(size=(20_000, 2)))
SHORT = {"draws": 40, "seed": 1, "diagnose": False}
POINTS = np.random.default_rng(0).normal(0, 0.001, (4, 2))


class Scratch:
    array = np.empty_like(X)


@functools.cache
def scratch_like(shape):
    return np.empty(shape, order="F")


def on_a_class(theta, x):
    return np.tanh(np.subtract(x, theta, out=Scratch.array))


def behind_a_cache(theta, x):
    return np.subtract(x, theta, out=scratch_like(x.shape))


def jacobian_from_the_last_call(theta, x):
    return (np.tanh(Scratch.array) ** 2 - 1)[:, :, None] * np.eye(2)


def model_of(moments, x=X, **options):
    return bel.Model(moments, x, [0, 0], prior=stats.norm(), **options)


def threads_allowed(model):
    with Workers(model, 2) as workers:
        workers.try_threads(POINTS)
        return workers.threads


@pytest.mark.parametrize("moments", [on_a_class, behind_a_cache])
def test_draws_with_a_scratch_array_do_not_depend_on_cores(moments):
    assert threads_allowed(model_of(moments)) == 2
    one, two = (bel.sample(model_of(moments), cores=cores, **SHORT) for cores in (1, 2))
    np.testing.assert_array_equal(one.draws, two.draws)
    np.testing.assert_array_equal(one.statistics["log_density"], two.statistics["log_density"])


def test_a_function_that_another_call_disturbs_keeps_to_one_thread():
    # A result this large is read in place, after the function has returned.
    assert threads_allowed(model_of(behind_a_cache, np.tile(X, (14, 1)))) == 1
    assert threads_allowed(model_of(on_a_class, jacobian=jacobian_from_the_last_call)) == 1


def test_a_function_that_is_tied_to_its_thread_keeps_to_it():
    own = threading.local()
    own.shift = 0.001
    assert threads_allowed(model_of(lambda theta, x: x - theta - getattr(own, "shift", 0.0))) == 1
    assert threads_allowed(model_of(lambda theta, x: x - theta - own.shift)) == 1


def test_fits_on_a_back_end_of_threads_take_turns():
    recipes = [functools.partial(model_of, on_a_class, X + shift) for shift in (0, 1, 2)]
    serial = bel.sample_many(recipes, **SHORT)
    with joblib.parallel_config(backend="threading", n_jobs=2):
        threaded = bel.sample_many(recipes, **SHORT)
    for key in serial:
        np.testing.assert_array_equal(threaded[key].draws, serial[key].draws)


def test_a_fit_on_threads_may_be_built_from_other_fits():
    def from_pilots():
        pilots = bel.sample_many([model_of(lambda theta, x: x - theta, X[:50])] * 2, jobs=2, **SHORT)
        return bel.mean(pilots[0].draws[0])

    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert len(bel.sample_many([from_pilots] * 2, **SHORT)) == 2


def test_moments_may_evaluate_their_own_model():
    models, inner_values = [], []

    def moments(theta, x):
        values = x - theta
        if models and theta[0] != 0:
            inner_values.append(models[0].log_posterior([0, 0]))
        return values

    model = model_of(moments, X[:50]).textbook()
    outer, inner = model.log_posterior([0.1, 0.1]), model.log_posterior([0, 0])
    models.append(model)
    assert (model.log_posterior([0.1, 0.1]), inner_values) == (outer, [inner])


def test_moments_that_evaluate_their_own_model_without_end_raise():
    models = []
    models.append(model_of(lambda theta, x: x - theta + sum(m.log_posterior(theta) for m in models), X[:50]))
    with pytest.raises(RecursionError):
        models[0].log_posterior([0, 0])


def on_new_thread(job):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(job).result()


@pytest.fixture
def library():
    """One BLAS library, with two threads."""
    controller = ThreadpoolController().select(user_api="blas")
    if not controller.lib_controllers:
        pytest.skip("this BLAS cannot be controlled")
    limit = on_new_thread(lambda: controller.limit(limits=2))
    yield controller.lib_controllers[0]
    on_new_thread(limit.restore_original_limits)


def test_blas_has_its_threads_back_after_fits_on_threads(library):
    with joblib.parallel_config(backend="threading", n_jobs=2):
        bel.sample_many([bel.mean(X[:size]) for size in (50, 10_000, 50)], **SHORT)
    assert library.num_threads == 2


def test_blas_is_limited_until_the_last_of_overlapping_threads_leaves(library):
    first, second = blas.one_blas_thread(), blas.one_blas_thread()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert other.submit(lambda: library.num_threads).result() == 1
        other.submit(second.__exit__, None, None, None).result()
        assert library.num_threads == 2


class LimitOfEachThread(threading.local):
    """Acts as threadpoolctl does on MKL."""

    threads = 8

    def limit(self, limits):
        library, before, self.threads = self, self.threads, limits

        class Limit:
            def restore_original_limits(self, *exception):
                library.threads = before

            __enter__, __exit__ = lambda self: self, restore_original_limits

        return Limit()


def test_a_limit_that_belongs_to_a_thread_is_set_on_each(monkeypatch):
    library, seen = LimitOfEachThread(), {}

    def moments(theta, x):
        seen.setdefault(threading.current_thread(), set()).add(library.threads)
        return x - theta

    model = model_of(moments).textbook()
    seen.clear()
    monkeypatch.setattr(blas, "blas_libraries", lambda: library)
    bel.sample(model, cores=2, **SHORT)
    assert (len(seen) > 1, set().union(*seen.values()), library.threads) == (True, {1}, 8)
