"""The summary table, and how it prints."""

import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesel.results.estimates import estimates
from bayesel.results.record import FitRecord
from bayesel.signals import relayed_signals
from bayesel.wording import counted, listed

WIDTH = 100
EXPONENTIATED = "Each parameter is exponentiated, which makes a log odds, rate or hazard ratio a ratio."


class Summary(pd.DataFrame):
    """A data frame that prints in full, with the facts of the run above it and the findings below.

    Anything derived from it, such as a selection of rows, is a plain data frame.
    """

    _metadata: ClassVar[list[str]] = ["heading", "findings", "notes", "holds_ratios"]
    heading: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    holds_ratios: bool = False

    def formatted(self) -> pd.DataFrame:
        """Return the table as text, each row to the digits that its spread warrants."""
        rows = [_format_row(row, self.holds_ratios) for row in self.to_dict("records")]
        return pd.DataFrame(rows, index=self.index, columns=self.columns).rename_axis(None)

    def __repr__(self) -> str:
        parts = (_wrapped(self.heading), self.formatted().to_string(), _wrapped(self.findings))
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        above, below = ("<br>".join(map(html.escape, lines)) for lines in (self.heading, self.findings))
        # The classes stop a notebook from reading dollar signs in names as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p>{above}</p>{self.formatted().to_html()}<p>{below}</p></div>"
        )


@relayed_signals()
def summarise(
    fit: FitRecord, level: float = 0.95, exponentiate: bool = False, prob_positive: bool = False
) -> Summary:
    """Return the summary of ``fit``, with equal-tailed intervals of probability ``level``."""
    rows, columns, notes = estimates(fit, level, exponentiate, prob_positive)
    summary = Summary(list(rows.values()), index=pd.Index(fit.names, name="parameter"), columns=list(columns))
    summary.notes, summary.holds_ratios = tuple(notes), bool(exponentiate)
    facts = [*fit.description.items(), ("Priors", _priors(fit.priors)), *run_facts(fit).items()]
    summary.heading = tuple(f"{label}: {text}" for label, text in facts if text)
    remarks = [f"lower and upper bound the central {100 * level:.10g}% interval."]
    if exponentiate:
        remarks.append(EXPONENTIATED)
    if prob_positive:
        remarks.append(f"prob_positive is the probability of a value above {1 if exponentiate else 0}.")
    summary.findings = (*remarks, *findings(notes, fit.problems))
    return summary


@np.errstate(over="ignore")
def exponentiated(summary: Summary) -> Summary:
    """Turn an estimate's summary into that of ratios, in place. Errors follow by the delta method."""
    for column in ("estimate", "lower", "upper"):
        summary[column] = np.exp(summary[column])
    summary["standard_error"] *= summary["estimate"]
    summary.holds_ratios, summary.findings = True, (EXPONENTIATED, *summary.findings)
    return summary


def findings(notes: Sequence[str], problems: Sequence[str]) -> list[str]:
    """Return the lines that end a summary."""
    return [
        *(f"Note: {note}" for note in notes),
        *([f"Problem: {problem}" for problem in problems] or ["No problems were reported."]),
    ]


def run_facts(fit: FitRecord) -> dict[str, str]:
    """Return how the draws were made, by label."""
    chains, draws, _ = fit.draws.shape
    run = [f"{counted(chains, 'chain')} of {counted(draws, 'draw')}"]
    if fit.warmup:
        run[0] += f" after {fit.warmup:,} of warm-up"
    if fit.interrupted:
        run.append("interrupted")
    if math.isfinite(fit.acceptance_rate):
        run.append(f"acceptance {fit.acceptance_rate:.2f}")
    if fit.seed is not None:
        run.append(f"seed {fit.seed}")
    method = f"{fit.method} ({fit.reason.rstrip('.')})" if fit.reason else fit.method
    return {"Method": method, "Draws": ", ".join(run)}


def _priors(priors: Mapping[str, str]) -> str:
    sharing: dict[str, list[str]] = {}
    for name, prior in priors.items():
        sharing.setdefault(prior, []).append(name)
    return "; ".join(f"{listed(names)} ~ {prior}" for prior, names in sharing.items())


def _wrapped(lines: tuple[str, ...]) -> str:
    return "\n".join(
        textwrap.fill(line, WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
        for line in lines
    )


def _format_row(row: Mapping[Any, Any], is_ratio: bool) -> list[str]:
    try:
        lower, upper = (math.log(row[end]) if is_ratio else row[end] for end in ("lower", "upper"))
        spread = float(upper - lower) / 4
    except (KeyError, TypeError, ValueError):  # The user has changed the columns, or a ratio is zero.
        spread = math.nan
    return [_format_cell(str(column), value, spread, is_ratio) for column, value in row.items()]


def _format_cell(column: str, value: Any, spread: float, is_ratio: bool) -> str:
    if not isinstance(value, float):
        return str(value)
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value)
    if column.startswith("ess_"):
        return str(int(value))
    if column in ("r_hat", "prob_positive"):
        return f"{value:.3f}" if value < 1000 else f"{value:.3g}"
    if column.startswith("mcse_"):
        return to_precision(value, value, digits=2)
    if column in ("estimate", "mean", "lower", "median", "upper"):
        # The ends of a ratio's interval can differ by powers of ten.
        return to_precision(value, value * min(spread, 1.0) if is_ratio else spread, digits=3)
    return to_precision(value, value, digits=3)


def to_precision(value: float, scale: float, digits: int) -> str:
    """Write ``value`` down to the decimal place of the last of ``digits`` significant digits of ``scale``."""
    if not 0 < scale < math.inf:
        return f"{value:.6g}"
    place = math.floor(math.log10(scale)) - digits + 1
    if -7 <= place <= 5:
        return f"{value:z.{max(-place, 0)}f}"
    leading = math.floor(math.log10(abs(value) or scale))
    return f"{value:.{min(max(leading - place, 0), 16)}e}"
