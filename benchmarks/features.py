"""Times every feature through every interface, on data drawn afresh. Run it through run.py.

Each time stands beside the work that it requires: the same arithmetic or output, done directly
with the libraries underneath, or by a peer.
"""

import io
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from interfaces import builder, formula_and_table, vectorised, with_jax
from scipy import special
from timing import elapsed, header, in_units, row, typical_seconds
from workloads import PRIOR_SD, effective_draws, logistic_data

import bayesel as bel

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else int(np.random.default_rng().integers(10**6))
DATA = [logistic_data(n, d, SEED) for n, d in [(300, 3), (20_000, 8)]]
LIKELIHOODS = ("el", "etel", "adjusted")


def cell(ours, required):
    return f"{in_units(ours)} ({ours / required:.1f})"


def solve_seconds(x, y, likelihood):
    """Return the cost of one solve as a sampler meets it, from a long run of the compiled model."""
    model, draws = builder("glm", x, y, likelihood=likelihood, calibrate=False)(), 3_000_000 // x.size + 200
    bel.sample(model, draws=10, diagnose=False)
    seconds, fit = elapsed(lambda: bel.sample(model, draws=draws, seed=1, cores=1, diagnose=False))
    return seconds / fit.evaluations, fit.draws[0, -1]


def sampling(interface, likelihood, x, y):
    """An exact chain requires, for each evaluation, a solve and any call of the vectorised function."""
    solve, theta = solve_seconds(x, y, likelihood)
    columns = np.asfortranarray(x), y
    call = 0.0 if interface == "glm" else typical_seconds(lambda: vectorised(theta, columns), 0.05)
    if interface == "JAX":
        with jax.enable_x64(True):
            jitted, on_device = jax.jit(with_jax), jax.device_put(columns)
            call = typical_seconds(lambda: np.asarray(jitted(theta, on_device)), 0.05)
    model = builder(interface, x, y, likelihood=likelihood)()
    fit = bel.sample(model, seed=1, cores=1)
    checks = typical_seconds(lambda: effective_draws(fit.draws), 0.05)
    ours = typical_seconds(lambda: bel.sample(model, seed=1, cores=1))
    return cell(ours, fit.evaluations * (solve + call) + checks)


def elhmc(x, y):
    def moments(theta, rows):
        return vectorised(theta, (rows[:, 1:], rows[:, 0]))

    estimate, rows = bel.estimate(builder("glm", x, y)()), np.asfortranarray(np.column_stack([y, x]))
    settings = {"p_variance": np.linalg.inv(estimate.covariance), "epsilon": 0.2, "print_interval": 0}
    priors = {"prior": lambda t: -0.5 * (t @ t) / PRIOR_SD**2, "dprior": lambda t: -t / PRIOR_SD**2}
    ours = typical_seconds(lambda: bel.elhmc(estimate.theta, rows, FUN=moments, **priors, **settings, seed=1))
    call = typical_seconds(lambda: moments(estimate.theta, rows), 0.05)
    return cell(ours, 990 * (solve_seconds(x, y, "el")[0] + (1 + x.shape[1]) * call))


def command_line(x, y, folder):
    """The work required is the imports, and the same fit from Python."""
    formula, table = formula_and_table(x, y)
    table.to_csv(folder / "data.csv", index=False)
    fit = ["-m", "bayesel", "fit", folder / "data.csv", formula, "--family", "binomial", "--seed", "1"]
    imports = ["-c", "import numba, pandas, formulaic, arviz_stats.base"]
    ours, bare = (
        typical_seconds(lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True))
        for arguments in (fit, imports)
    )
    return cell(ours, bare + typical_seconds(lambda: bel.sample(builder("glm", x, y)(), seed=1)))


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def bare_overview(draws):
    figure, axes = plt.subplots(draws.shape[2], 2, layout="constrained")
    for (left, right), values in zip(axes, draws.T, strict=True):
        left.plot(values)
        right.hist(values.ravel(), 40)
    rendered(figure)


def bare_save(fit, path):
    with path.open("wb") as file:
        np.savez(file, draws=fit.draws, **fit.statistics)
        os.fsync(file.fileno())


def other_features(x, y, folder):
    """Yield each feature's name, what it is set beside, and the two calls."""
    formula, table = formula_and_table(x, y)
    build, new = builder("glm", x, y), table[:1000]
    fit, peer = bel.sample(build(), seed=1), lambda: smf.glm(formula, table, family=sm.families.Binomial())
    solve = solve_seconds(x, y, "el")[0]
    yield "Building `glm`", "statsmodels' `glm`", build, peer
    for interface in ("glm", "NumPy", "per row", "JAX"):
        model = builder(interface, x, y)()
        yield (
            f"`estimate`, {interface}",
            "statsmodels' robust fit",
            lambda m=model: bel.estimate(m),
            lambda: peer().fit(cov_type="HC0"),
        )
    yield "`evidence`", "12,000 solves", lambda: bel.evidence(fit, cores=1), 12_000 * solve
    yield (
        "`predict`, up to 1,000 rows",
        "NumPy",
        lambda: fit.predict(new),
        lambda: special.expit(fit.draws @ x[:1000].T),
    )
    yield "`summary`", "arviz-stats' two ESS", lambda: str(fit.summary()), lambda: effective_draws(fit.draws)
    yield "`plot`", "bare Matplotlib", lambda: rendered(fit.plot()), lambda: bare_overview(fit.draws)
    yield (
        "`report`",
        "four such figures",
        lambda: fit.report(folder / "fit.html"),
        4 * typical_seconds(lambda: bare_overview(fit.draws)),
    )
    yield (
        "`save`",
        "`savez` and `fsync`",
        lambda: fit.save(folder / "fit"),
        lambda: bare_save(fit, folder / "bare"),
    )
    yield "`load`", "NumPy's `load`", lambda: bel.load(folder / "fit"), lambda: dict(np.load(folder / "bare"))
    table.to_csv(folder / "data.csv", index=False)
    yield (
        "`read_table`",
        "`read_csv`",
        lambda: bel.read_table(folder / "data.csv"),
        lambda: pd.read_csv(folder / "data.csv"),
    )


def main(folder):
    sizes = [f"n = {len(y):,}, d = {x.shape[1]}" for x, y in DATA]
    title = f"Time, and in brackets its ratio to the work required (seed {SEED})"
    header(title, "`sample` on", *(f"{kind}, {size}" for size in sizes for kind in LIKELIHOODS))
    for interface in ("glm", "NumPy", "per row", "JAX"):
        row(interface, *(sampling(interface, kind, x, y) for x, y in DATA for kind in LIKELIHOODS))
    header("Other features", "Feature", "Set beside", *sizes)
    row("`elhmc`, 100 samples", "its solves and calls", *(elhmc(x, y) for x, y in DATA))
    row("`bayesel fit`", "its imports and fit", *(command_line(x, y, folder) for x, y in DATA))
    columns = [
        [
            (name, beside, cell(typical_seconds(ours), typical_seconds(bare) if callable(bare) else bare))
            for name, beside, ours, bare in other_features(x, y, folder)
        ]
        for x, y in DATA
    ]
    for small, large in zip(*columns, strict=True):
        row(*small, large[-1])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plt.switch_backend("Agg")
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
