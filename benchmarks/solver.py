"""One solve against the baseline's, and the sweep against this processor's limits. Run it through run.py."""

import warnings

import baseline
import jax
import numpy as np
from interfaces import builder, vectorised
from scipy.linalg import blas
from timing import header, in_units, row, typical_seconds
from workloads import SIZES, logistic_data

import bayesel as bel


def posterior_point(x, y):
    """Return a point about as far from the estimate as a posterior draw is."""
    estimate = bel.estimate(builder("glm", x, y)())
    return np.random.default_rng(0).multivariate_normal(estimate.theta, estimate.covariance)


def solves():
    header(
        "One cold solve", "n, q", "Baseline", "`empirical_likelihood`", "Ratio", "ETEL / EL", "With gradient"
    )
    theirs = jax.jit(baseline.multiplier)
    for n, d in SIZES:
        x, y = logistic_data(n, d)
        theta = posterior_point(x, y)
        g = vectorised(theta, (x, y))
        by_moment = jax.numpy.array(g.T.copy())
        slow = typical_seconds(lambda: theirs(by_moment).block_until_ready())
        fast, tilted = (typical_seconds(lambda: bel.empirical_likelihood(g, kind=k)) for k in ("el", "etel"))
        models = [builder("glm", x, y, likelihood=kind)() for kind in ("el", "etel")]
        plain, other = (typical_seconds(lambda: model.gradient(theta)) for model in models)
        ratios = f"{slow / fast:.1f}x", f"{tilted / fast:.2f}", f"{other / plain:.2f}"
        row(f"{n:,}, {d}", in_units(slow), in_units(fast), *ratios)
    tiny = np.array([[-1.0], [1.0]])
    print(
        f"\nCall overhead, on two rows: {in_units(typical_seconds(lambda: bel.empirical_likelihood(tiny)))}"
    )


def sweeps():
    """Set the sweep beside BLAS: a large matrix product for arithmetic, and a dot product for memory."""
    square = np.asfortranarray(np.ones((1500, 1500)))
    peak = 1500**3 / typical_seconds(lambda: blas.dgemm(1.0, square, square))
    title = f"The sweep. Matrix products peak at {peak / 1e9:.0f} billion multiply-adds a second"
    header(title, "n, q", "With curvature", "Of peak arithmetic", "Without", "Of the speed of reading")
    for n, q in [(1000, 5), (10_000, 10), (100_000, 20), (2000, 50), (10_000, 200), (3_000_000, 10)]:
        evaluator = builder("glm", *logistic_data(n, q))().evaluator()
        evaluator.value(np.zeros(q))
        dual, sweep = evaluator.term.dual, evaluator.term.sweep
        times = []
        for dual.wants_curvature in (True, False):
            times.append(typical_seconds(sweep))
        first, second = np.ones((2, n * (q + 1) // 2))
        reading = typical_seconds(lambda: blas.ddot(first, second))
        share = n * (q * (q + 1) / 2 + 3 * q) / times[0] / peak
        row(
            f"{n:,}, {q}", in_units(times[0]), f"{share:.0%}", in_units(times[1]), f"{reading / times[1]:.0%}"
        )


def elhmc_example():
    points, count = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]), 0

    def run(n_samples):
        nonlocal count
        count = bel.elhmc(
            [0.96, 0.97],
            points,
            fun=lambda params, x: x - params,
            dfun=lambda params, x: -np.eye(2),
            prior=lambda x: -0.5 * np.sum(x**2),
            dprior=lambda x: -x,
            n_samples=n_samples,
            print_interval=0,
            seed=1,
        ).fit.evaluations

    print()
    for n_samples in (50, 2000):
        seconds = typical_seconds(lambda: run(n_samples), 1.0)
        print(f"elhmc, the manual's example, {n_samples:,} samples: {in_units(seconds / count)} a gradient")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bel.FitWarning)
    solves()
    sweeps()
    elhmc_example()
