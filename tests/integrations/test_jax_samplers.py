import numpy as np
import pytest

import bayesel as bel

jax = pytest.importorskip("jax")
jnp = jax.numpy
log_ratio = pytest.importorskip("bayesel.integrations.jax").log_ratio

G = np.random.default_rng(0).normal(size=(30, 2))


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize("kind", ["el", "etel", "adjusted"])
@pytest.mark.parametrize("counts", [None, np.arange(30) % 3])
@pytest.mark.parametrize("g", [G, G[:, 0]])
def test_value_and_derivative(g, kind, counts):
    def expected(shift):
        return bel.empirical_likelihood(g + shift * g**2, kind=kind, counts=counts).log_ratio

    def found(shift):
        return log_ratio(g + shift * g**2, kind=kind, counts=counts)

    shifts = np.array([0.0, 0.1])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(found)))(shifts)
    np.testing.assert_allclose(values, [expected(shift) for shift in shifts], rtol=1e-12)
    differences = [(expected(shift + 1e-6) - expected(shift - 1e-6)) / 2e-6 for shift in shifts]
    np.testing.assert_allclose(slopes, differences, rtol=1e-6)
    assert float(jax.jacfwd(found)(0.1)) == pytest.approx(differences[1], rel=1e-6)


@pytest.mark.parametrize("shift", [100.0, np.nan, np.inf])
def test_an_impossible_point_is_rejected(shift):
    value, derivative = jax.jit(jax.value_and_grad(log_ratio))(G + shift)
    assert value == -np.inf
    assert not np.any(derivative)


def test_refusals():
    with jax.enable_x64(False), pytest.raises(ValueError, match="jax_enable_x64"):
        log_ratio(G)
    with pytest.raises(ValueError, match="kind cannot be 'tilted'"):
        log_ratio(G, kind="tilted")
    with pytest.raises(ValueError, match="each of the 30 rows"):
        log_ratio(G, counts=[1, 2])
    with pytest.raises(ValueError, match=r"shaped \(n, q\)"):
        log_ratio(G[None])
    with pytest.raises(ValueError, match="transpose"):
        log_ratio(G.T)
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        jax.hessian(log_ratio)(G)


def test_numpyro(cars, assert_reproduces):
    numpyro = pytest.importorskip("numpyro")
    x, y = cars

    def model():
        theta = numpyro.sample("theta", numpyro.distributions.Normal(jnp.zeros(2), 100))
        numpyro.factor("likelihood", log_ratio(x * (y - x @ theta)[:, None]))

    start = numpyro.infer.init_to_value(values={"theta": jnp.array([-17.0, 4.0])})
    kernel = numpyro.infer.NUTS(model, init_strategy=start, dense_mass=True)
    run = numpyro.infer.MCMC(kernel, num_warmup=300, num_samples=2000, progress_bar=False)
    run.run(jax.random.key(0))
    assert_reproduces("cars_line", run.get_samples(group_by_chain=True)["theta"])


def test_blackjax(cars, assert_reproduces):
    blackjax = pytest.importorskip("blackjax")
    x, y = cars

    def log_posterior(theta):
        return log_ratio(x * (y - x @ theta)[:, None], kind="etel") - 0.5 * jnp.sum((theta / 100) ** 2)

    warmup = blackjax.window_adaptation(blackjax.nuts, log_posterior, is_mass_matrix_diagonal=False)
    (state, tuned), _ = warmup.run(jax.random.key(0), jnp.array([-17.0, 4.0]), num_steps=300)
    kernel = blackjax.nuts(log_posterior, **tuned)

    def step(state, key):
        state, _ = kernel.step(key, state)
        return state, state.position

    _, draws = jax.lax.scan(step, state, jax.random.split(jax.random.key(1), 2000))
    assert_reproduces("cars_line_etel", draws[None])
