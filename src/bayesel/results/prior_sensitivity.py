"""How much the prior matters, by power-scaling (Kallioinen et al. 2024), as arviz-stats measures it."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from bayesel.arguments import Array
from bayesel.results.diagnostics.mixing import FEWEST_DRAWS
from bayesel.results.record import FitRecord
from bayesel.wording import listed

if TYPE_CHECKING:
    import pandas as pd

AnyFit = TypeVar("AnyFit", bound=FitRecord)
SENSITIVE = 0.05  # the threshold of Kallioinen et al.
_POWERS = 0.99, 1.01
_CENTRAL = 0.025, 0.975
# The sensitivity of a roughly symmetric posterior is at most 0.3 times the log prior's standard deviation.
_LEAST_SPREAD = 0.1
_MOST_DRAWS = 20_000  # More would add nothing to two decimal places.


def with_log_prior(fit: AnyFit, log_prior: Array) -> AnyFit:
    """Return the fit with each draw's log prior among its statistics, and a note if that decides much."""
    fit = replace(fit, statistics=fit.statistics | {"log_prior": log_prior.reshape(fit.draws.shape[:2])})
    if not can_measure(fit) or log_prior.std() < _LEAST_SPREAD:
        return fit
    return replace(fit, notes=[*fit.notes, *_notes(fit)])


def _notes(fit: FitRecord) -> list[str]:
    prior, likelihood = _log_factors(fit).values()
    values = sensitivities(fit.draws, prior)
    order = np.argsort(-values)[: np.count_nonzero(values >= SENSITIVE)]
    if not order.size:
        return []
    # Any prior decides the far end of a heavy tail, which is no part of the answer.
    central = np.clip(draws := fit.draws[..., order], *np.quantile(draws, _CENTRAL, axis=(0, 1)))
    is_swayed = sensitivities(central, prior) >= SENSITIVE
    data_matter = sensitivities(draws, likelihood) >= SENSITIVE
    return [
        f"{opening} {listed([f'{fit.names[j]} (sensitivity {values[j]:.2f})' for j in order[chosen]])}. "
        "Report the prior, and see what another gives."
        for opening, chosen in (
            ("The prior decides the answer, more than the data do, for", is_swayed & ~data_matter),
            (
                "The prior decides part of the answer, and may be at odds with the data, for",
                is_swayed & data_matter,
            ),
        )
        if chosen.any()
    ]


def _log_factors(fit: FitRecord) -> dict[str, Array]:
    prior = fit.statistics["log_prior"]
    return {"prior": prior, "likelihood": fit.statistics["log_density"] - prior}


def can_measure(fit: FitRecord) -> bool:
    return (
        "log_prior" in fit.statistics
        and fit.draws.shape[1] >= FEWEST_DRAWS
        and bool(np.isfinite(fit.draws).all() and np.isfinite(fit.statistics["log_prior"]).all())
    )


def sensitivities(draws: Array, log_factor: Array) -> Array:
    """Return how fast each parameter's distribution moves as this factor of the posterior gains power."""
    from arviz_stats.base import array_stats  # It takes a second, which a plain fit must not pay.

    stride = -(-log_factor.size // _MOST_DRAWS)
    columns, logs = draws.reshape(log_factor.size, -1)[::stride].T, log_factor.ravel()[::stride]
    # So near a power of 1 the weights are all but equal, and need no smoothing.
    weaker, stronger = [np.exp((power - 1) * (logs - np.median(logs)))[None] for power in _POWERS]
    return np.array(
        [
            float(array_stats.power_scale_sense(column[None], weaker, stronger, *_POWERS))
            if np.ptp(column) and np.ptp(logs)
            else 0.0
            for column in columns
        ]
    )


def sensitivity_table(fit: FitRecord) -> "pd.DataFrame":
    """Return each parameter's sensitivity to the prior and to the likelihood."""
    import pandas as pd

    if "log_prior" not in fit.statistics:
        raise ValueError(
            "this fit does not hold the prior's density at its draws. That takes a model with a prior, "
            "sampled to the end with diagnose=True; a checkpoint, or a fit saved by 0.1.0, must be run again"
        )
    if not can_measure(fit):
        raise ValueError(f"a sensitivity needs at least {FEWEST_DRAWS} draws a chain, all of them finite")
    columns = {name: sensitivities(fit.draws, values) for name, values in _log_factors(fit).items()}
    return pd.DataFrame(columns, index=pd.Index(fit.names, name="parameter"))
