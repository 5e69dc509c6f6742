"""Checks that the chains of a run converged. Each finding says what is wrong and what to do."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.results.diagnostics.mixing import Mixing
from bayesel.wording import counted, listed

FEWEST_DRAWS = 20  # in a chain; the halves of a shorter one are too noisy to compare
LEAST_ESS, R_HAT_LIMIT = 400, 1.01  # as Vehtari et al. (2021) advise
FALSE_ALARM_RATE = 0.001


def convergence_problems(draws: Array, names: Sequence[str], statistics: Mapping[str, Any]) -> list[str]:
    """Return what is wrong with draws shaped (chain, draw, parameter): nothing, if they can be trusted."""
    return _mixing_problems(draws, names) + _divergence_problems(statistics)


def r_hat_limit(chains: int, length: int, parameters: int) -> float:
    """Return the R-hat that a sound run exceeds for some parameter about once in a thousand runs.

    A fixed 1.01 is passed by chance by about 1% of parameters with an ESS of 1,000. The variance between
    half chains is nearly chi-squared, and there are two R-hats, of location and spread, per parameter.
    """
    from scipy.special import chdtri

    halves = 2 * chains
    sound_ess = max(1000, chains * length / 4)
    between = chdtri(halves - 1, FALSE_ALARM_RATE / (2 * parameters)) / (halves - 1)
    return max(R_HAT_LIMIT, float(np.sqrt(1 + between * halves / sound_ess)))


def _mixing_problems(draws: Array, names: Sequence[str]) -> list[str]:
    chains, length, parameters = draws.shape
    if length < FEWEST_DRAWS or not chains:
        return [
            f"Too few draws to check or to trust: {counted(chains, 'chain')} of {counted(length, 'draw')}. "
            "Run again with 1000 draws or more."
        ]
    undefined, stuck, r_hats, sizes = [], {}, {}, {}
    stride = max(1, length // costs.AMPLE_CHAIN_LENGTH)
    for j, name in enumerate(names):
        values = np.ascontiguousarray(draws[:, :, j])
        still = (values == values[:, :1]).all(axis=1)
        if not np.isfinite(values).all():
            undefined.append(name)
        elif still.any():
            stuck[name] = np.flatnonzero(still)
        else:
            mixing = Mixing(values[:, ::stride])
            r_hats[name] = mixing.r_hat
            sizes[name] = (mixing.ess_bulk, mixing.ess_tail)
    findings = (
        _undefined(undefined),
        _stuck(stuck, chains),
        _disagreement(r_hats, r_hat_limit(chains, length, max(parameters, 1)), chains),
        _low_ess(sizes, length),
    )
    return [finding for finding in findings if finding]


def _undefined(names: list[str]) -> str:
    if not names:
        return ""
    return (
        f"Some draws of {listed(names)} are infinite or NaN. "
        "The posterior may be improper: use a proper prior, or check the density."
    )


def _stuck(stuck: dict[str, Any], chains: int) -> str:
    if not stuck:
        return ""
    which = [str(chain) for chain in np.unique(np.concatenate(list(stuck.values())))]
    subject = f"Chain{'s' * (len(which) > 1)} {listed(which)} (of {chains}, counting from 0)"
    return (
        f"{subject if chains > 1 else 'The chain'} never moved in {listed(list(stuck))}, so the draws do not "
        "describe the target. Use a smaller step or a proposal closer to the target, start elsewhere, "
        "or leave the sampler to be chosen and tuned."
    )


def _disagreement(r_hats: dict[str, float], limit: float, chains: int) -> str:
    high = sorted((name for name in r_hats if r_hats[name] > limit), key=lambda name: -r_hats[name])
    if not high:
        return ""
    return (
        f"{'The chains' if chains > 1 else 'The two halves of the chain'} disagree: R-hat is above "
        f"{limit:.3f} for {listed([f'{name} ({r_hats[name]:.3f})' for name in high])}. Do not rely on the "
        "estimates. Run with more warm-up and draws, and look in the trace plot for drift or separate modes."
    )


def _low_ess(sizes: dict[str, tuple[float, float]], length: int) -> str:
    low = sorted((name for name in sizes if min(sizes[name]) < LEAST_ESS), key=lambda name: min(sizes[name]))
    if not low:
        return ""
    shown = [f"{name} (bulk {int(sizes[name][0]):,}, tail {int(sizes[name][1]):,})" for name in low]
    # Aim well above the limit, since a small ESS is itself poorly estimated. A tiny one predicts nothing.
    least = min(sizes[low[0]])
    enough = int(float(f"{2 * length * LEAST_ESS / least:.2g}"))
    longer = f"about {enough} draws a chain" if least >= LEAST_ESS / 10 else "many more draws"
    return (
        f"The effective sample size (ESS) is below {LEAST_ESS} for {listed(shown)}, so estimates and "
        f"intervals are imprecise. Run with {longer}, or use a sampler that mixes better."
    )


def _divergence_problems(statistics: Mapping[str, Any]) -> list[str]:
    diverged = np.asarray(statistics.get("diverged", ()))
    if not diverged.any():
        return []
    return [
        f"{np.count_nonzero(diverged):,} of {diverged.size:,} trajectories diverged, so part of the "
        "posterior may have been missed. Use a smaller step size, or reparameterise the model so that its "
        "scale varies less from place to place."
    ]
