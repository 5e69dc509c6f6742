"""The numbers and sentences of a summary, without pandas."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesel.arguments import probability
from bayesel.results.diagnostics.long_chains import mixing_of
from bayesel.results.diagnostics.mixing import Mixing
from bayesel.results.diagnostics.tails import finite_moments
from bayesel.results.record import FitRecord
from bayesel.wording import listed

DIAGNOSTICS = ("ess_bulk", "ess_tail", "r_hat")
COLUMNS = ("mean", "sd", "lower", "median", "upper", "mcse_mean", *DIAGNOSTICS)
HEAVY_TAIL_COLUMNS = ("median", "lower", "upper", "mcse_median", "mean", "sd", "mcse_mean", *DIAGNOSTICS)


class Estimates(NamedTuple):
    """A row of figures by parameter name, their order, and the fit's notes with those on heavy tails."""

    rows: dict[str, dict[str, float]]
    columns: tuple[str, ...]
    notes: list[str]


def estimates(
    fit: FitRecord, level: float, exponentiate: bool = False, prob_positive: bool = False
) -> Estimates:
    """Summarise each parameter. Quantiles come first if any parameter lacks a mean or a variance."""
    level = probability("level", level)
    rows, columns, notes = _of_ratios(fit, level) if exponentiate else _of_draws(fit, level)
    if not prob_positive:
        return Estimates(rows, columns, notes)
    place = columns.index("upper") + 1
    columns = (*columns[:place], "prob_positive", *columns[place:])
    for name, row in rows.items():
        row["prob_positive"] = np.nan if np.isnan(row["median"]) else float((fit[name] > 0).mean())
    return Estimates({name: {key: row[key] for key in columns} for name, row in rows.items()}, columns, notes)


@np.errstate(over="ignore", under="ignore")
def _of_ratios(fit: FitRecord, level: float) -> Estimates:
    """Summarise the exponentials. Ranks carry over, so only the moments need the new draws."""
    logs = _of_draws(fit, level)
    ratios = _of_draws(replace(fit, draws=np.exp(fit.draws), tail_indices=None), level)
    for name, row in ratios.rows.items():
        row |= {key: float(np.exp(logs.rows[name][key])) for key in ("lower", "median", "upper")}
        row |= {key: logs.rows[name][key] for key in DIAGNOSTICS}
    return ratios


def _of_draws(fit: FitRecord, level: float) -> Estimates:
    rows, moments = {}, {}
    for j, name in enumerate(fit.names):
        if fit.draws.size and np.isfinite(fit.draws[:, :, j]).all():
            mixing = mixing_of(fit.draws[:, :, j])
            known_index = np.nan if fit.tail_indices is None else fit.tail_indices[j]
            moments[name] = (
                finite_moments(mixing.thinned) if np.isnan(known_index) else _moments_below(known_index)
            )
            rows[name] = _row(mixing, level, has_variance=moments[name] == 2)
    tail_notes = _tail_notes(moments)
    if tail_notes:
        for name, row in rows.items():
            row["mcse_median"] = mixing_of(fit[name]).mcse(0.5)
    columns = HEAVY_TAIL_COLUMNS if tail_notes else COLUMNS
    table = {name: {key: rows.get(name, {}).get(key, np.nan) for key in columns} for name in fit.names}
    return Estimates(table, columns, [*tail_notes, *fit.notes])


def _moments_below(tail_index: float) -> int:
    # An index found by probing a Cauchy is 1 only up to rounding.
    return sum(bool(tail_index > order + 1e-3) for order in (1, 2))


def _row(mixing: Mixing, level: float, has_variance: bool) -> dict[str, float]:
    lower, median, upper = mixing.quantiles([(1 - level) / 2, 0.5, (1 + level) / 2])
    return {
        "mean": float(mixing.chains.mean()),
        "sd": mixing.sd,
        "lower": lower,
        "median": median,
        "upper": upper,
        "mcse_mean": mixing.mcse() if has_variance else np.nan,
        **{name: getattr(mixing, name) for name in DIAGNOSTICS},
    }


def _tail_notes(moments: dict[str, int]) -> list[str]:
    notes = []
    for count, missing, unstable in ((0, "mean or variance", "mean and sd"), (1, "variance", "sd")):
        if names := [name for name in moments if moments[name] == count]:
            notes.append(
                f"Heavy tails: there appears to be no finite {missing} for {listed(names, most=20)}. "
                f"The {unstable} of the draws will not settle as the run grows; use the median and interval."
            )
    return notes


def summary_record(
    fit: FitRecord, level: float = 0.95, exponentiate: bool = False, prob_positive: bool = False
) -> dict[str, Any]:
    """Return the summary and the facts of the run as JSON values, with None for NaN and infinity."""
    rows, _, notes = estimates(fit, level, exponentiate, prob_positive)
    return {
        "parameters": {name: {key: _finite(row[key]) for key in row} for name, row in rows.items()},
        "problems": list(fit.problems),
        "notes": notes,
        "level": float(level),
        **({"exponentiated": True} if exponentiate else {}),
        "model": dict(fit.description),
        "priors": dict(fit.priors),
        "method": fit.method,
        "reason": fit.reason,
        "chains": fit.draws.shape[0],
        "draws": fit.draws.shape[1],
        "warmup": int(fit.warmup),
        "seed": None if fit.seed is None else int(fit.seed),
        "interrupted": bool(fit.interrupted),
        "evaluations": int(fit.evaluations),
        "acceptance_rate": _finite(fit.acceptance_rate),
        "divergences": fit.divergences,
        "hull_exits": fit.hull_exits,
        "rejections": {cause: int(count) for cause, count in fit.rejections.items()},
        "versions": dict(fit.versions),
    }


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
