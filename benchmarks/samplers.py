"""Effective draws a second against baseline.py, on one core. Run it through run.py.

Our time includes building the model, warm-up and the checks. Compilation is left out on both sides.
Each figure is the median over the seeds, which give both sides the same data.
"""

import warnings

import baseline
import numpy as np
from interfaces import builder
from timing import elapsed, header, row
from workloads import CHAINS, SIZES, effective_draws, logistic_data

import bayesel as bel

SEEDS = {100: 5, 1000: 5, 2000: 1, 10_000: 1, 100_000: 1}
# The baseline's longest run is one chain, scaled to four, and credited with this many effective draws.
GENEROUS_ESS = 4000


def baseline_rate(n, d):
    if n < 100_000:
        return np.median([baseline.run(n, d, seed)["ess_per_second"] for seed in range(SEEDS[n])])
    baseline.CHAINS = 1
    seconds = CHAINS * baseline.run(n, d)["seconds"]
    baseline.CHAINS = CHAINS
    return GENEROUS_ESS / seconds


def our_rate(interface, sampler, n, d):
    for size in ((100, 2), (1000, 5)):  # Both the exact chain and the polynomial are loaded first.
        bel.sample(builder(interface, *logistic_data(*size))(), sampler=sampler, seed=0)
    rates = []
    for seed in range(SEEDS[n]):
        build = builder(interface, *logistic_data(n, d, seed))
        if interface == "JAX":
            # JAX compiles as the model is built.
            build = lambda model=build(): model
        seconds, fit = elapsed(lambda: bel.sample(build(), sampler=sampler, seed=seed, cores=1))
        rates.append(effective_draws(fit.draws) / seconds)
    return np.median(rates)


def compared(rate, reference):
    return f"{rate:,.0f} (**{rate / reference:.{0 if rate > 10 * reference else 1}f}x**)"


if __name__ == "__main__":
    warnings.simplefilter("ignore", bel.FitWarning)
    header("Effective draws a second", "n, d", "Baseline", "`glm`", "NumPy", "`glm`, NUTS", "NumPy, NUTS")
    for n, d in SIZES:
        reference = baseline_rate(n, d)
        samplers = [None, bel.NUTS()] if n < 100_000 else [None]
        rates = [our_rate(interface, sampler, n, d) for sampler in samplers for interface in ("glm", "NumPy")]
        cells = [compared(rate, reference) for rate in rates]
        row(f"{n:,}, {d}", f"{reference:,.{0 if reference > 50 else 1}f}", *[*cells, "", ""][:4])
    reference = baseline_rate(2000, 50)
    rate = our_rate("JAX", bel.NUTS(), 2000, 50)
    print(
        f"\nJAX moments with NUTS at n = 2,000, d = 50: {compared(rate, reference)}; baseline {reference:.1f}"
    )
