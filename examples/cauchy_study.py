"""Sample Cauchy(0, 1) by independence Metropolis-Hastings, and see what the proposal does to the chain.

Usage: python examples/cauchy_study.py [FOLDER]

Prints the tables, and saves the figures in FOLDER, which is cauchy_study by default.
"""

import sys
import warnings
from pathlib import Path

from matplotlib import pyplot
from scipy import stats

import bayesel as bel

TARGET = stats.cauchy()


def save(figure, path):
    figure.savefig(path.with_name(f"{path.name}.png"), dpi=90)
    pyplot.close(figure)


def run_study(title, path, **options):
    study = bel.proposal_study(TARGET, seed=1, **options)
    print(f"\n{title}\n{study}")
    save(study.plot(), path)
    return study


def one_chain(proposal, draws):
    sampler = bel.Independence(proposal)
    return bel.sample(bel.Density(TARGET), sampler=sampler, draws=draws, warmup=0, chains=1, seed=0)


def show_traces(scales, draws, path):
    chains = [one_chain(stats.norm(0, scale), draws).draws[0, :, 0] for scale in scales]
    save(bel.plots.trace([list(zip(*chains, strict=True))], names=[f"sd {scale}" for scale in scales]), path)


def in_detail(title, proposal, path, burn_in=100):
    fit = one_chain(proposal, 10_000)
    kept = fit.draws[:, burn_in:]
    test = bel.diagnostics.ks_test(kept, TARGET.cdf)
    print(f"\n{title}\n{fit.summary()}")
    print(
        f"Rejection rate {1 - fit.acceptance_rate:.3f}. Share beyond 10: {(abs(kept) > 10).mean():.3f}, ",
        end="",
    )
    print(f"for a true {2 * TARGET.sf(10):.3f}. KS distance {test.statistic:.3f}, p = {test.p_value:.3f}.")
    save(fit.plot("trace"), path.with_name(f"{path.name}_trace"))
    for kind in ("histogram", "density", "autocorrelation", "qq"):
        save(fit.plot(kind, burn_in=burn_in), path.with_name(f"{path.name}_{kind}"))


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", bel.FitWarning)  # the problems are printed with the results

    run_study("1. The proposal's scale", folder / "scales", scales=[2, 4, 6, 8], burn_in=1000)
    show_traces([2, 4, 6, 8], 10_000, folder / "scales_traces")

    for percent in (1, 10):
        run_study(
            f"2. Short runs, with a burn-in of {percent}%",
            folder / f"lengths_burn_in_{percent}",
            scales=[0.5, 10],
            lengths=[200, 400, 600, 800],
            burn_in=percent / 100,
        )
    show_traces([0.5, 10], 800, folder / "lengths_traces")

    in_detail("3. A normal proposal with sd 2", stats.norm(0, 2), folder / "normal")
    in_detail("4. A t(20) proposal", stats.t(20), folder / "t20")

    study = run_study("5. The best normal proposal", folder / "best_normal", scales=[0.5, 2, 4, 10, 25, 60])
    print(f"Best scale: {study.best_scale:.3g}")
    in_detail("6. What to use instead: a Cauchy(0, 2) proposal", stats.cauchy(0, 2), folder / "cauchy")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "cauchy_study"))
