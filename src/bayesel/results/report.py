"""Self-contained HTML reports, and a fit's display in a notebook."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd

from bayesel.results.archive import FilePath, atomic_file
from bayesel.results.checks import convergence_problems
from bayesel.results.interval_rows import interval_rows
from bayesel.results.prior_sensitivity import SENSITIVE, can_measure, sensitivities
from bayesel.results.quantities import QUANTITIES
from bayesel.results.record import FitRecord
from bayesel.results.summary import Summary, run_facts, summarise
from bayesel.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DOTS_PER_INCH = 130
_MOST_PLOTTED = 12


@dataclass(frozen=True, kw_only=True)
class Report:
    """A page that needs no script, network or other file. All text is shown as text."""

    title: str
    subtitle: str = ""
    verdict: str  # in red above any problems, and otherwise in green, or in amber unless ``passed``
    passed: bool = True
    problems: Sequence[str]
    tables: Mapping[str, pd.DataFrame]  # by heading, as are the figures and the lists of facts
    notes: Sequence[str]
    figures: Mapping[str, "Figure"] = field(default_factory=dict)
    facts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def write(self, path: FilePath, template: str = "report.html", **content: Any) -> Path:
        """Replace the file at ``path`` atomically, and return that path. A template may add ``content``."""
        with atomic_file(path) as file:
            page = _template(template).render(vars(self), png=_png, **content)
            file.write(page.encode("utf-8", errors="replace"))
        return Path(path).expanduser()


@cache
def _template(name: str) -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("bayesel.results"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    ).get_template(name)


def _png(figure: "Figure") -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    return base64.b64encode(image.getvalue()).decode("ascii")


def write_fit_report(fit: FitRecord, path: FilePath, level: float = 0.95, exponentiate: bool = False) -> Path:
    """Write the model, its data, what needs attention, the estimates, and then the diagnostics."""
    summary, data = summarise(fit, level, exponentiate), dict(fit.description)
    shown = summary.formatted()
    report = replace(
        _brief_report(fit, summary),
        title=data.pop("Model", "Posterior report"),
        subtitle="",
        notes=[f"Note: {note}" for note in summary.notes],
        tables={**_priors(fit), "Diagnostics": shown.drop(columns=["lower", "median", "upper"])},
        figures=_figures(fit, summary),
        facts={"Run": _run(fit), "Versions": fit.versions},
    )
    return report.write(
        path,
        "fit.html",
        data={name: data[name] for name in sorted(data, key=lambda name: name not in (QUANTITIES, "Rows"))},
        intervals=interval_rows(summary),
        level=f"{100 * level:.10g}%",
        holds_ratios=summary.holds_ratios,
    )


def _priors(fit: FitRecord) -> dict[str, pd.DataFrame]:
    """Return each parameter's prior and its sensitivity to it, by heading, as far as they are known."""
    table = pd.DataFrame(index=fit.names)
    if fit.priors:
        table["prior"] = [fit.priors.get(name, "") for name in fit.names]
    if can_measure(fit):
        values = sensitivities(fit.draws, fit.statistics["log_prior"])
        table[f"sensitivity (high from {SENSITIVE})"] = [f"{value:.3f}" for value in values]
    return {} if table.empty else {"Priors": table}


def fit_html(fit: FitRecord) -> str:
    """Return a fit's verdict and summary as an HTML fragment for a notebook."""
    return _template("notebook.html").render(vars(_brief_report(fit, summarise(fit))))


def _brief_report(fit: FitRecord, summary: Summary) -> Report:
    # A fit made with diagnose=False has no problems only because nobody looked.
    # A derived quantity may rightly be constant, as an event that every draw meets is.
    checked = (
        (fit.draws != fit.draws[:1, :1]).any(axis=(0, 1)) if QUANTITIES in fit.description else slice(None)
    )
    names = np.array(fit.names, object)[checked].tolist()
    problems = fit.problems or convergence_problems(fit.draws[..., checked], names, fit.statistics)
    if problems:
        verdict = f"{counted(len(problems), 'problem')} found. Do not rely on these results yet."
    else:
        verdict = "No problems were found."
    if fit.interrupted:
        verdict += " The run was interrupted before its end."
    return Report(
        title="Posterior report",
        subtitle=" · ".join(filter(None, [run_facts(fit)["Draws"], fit.method])),
        verdict=verdict,
        passed=not fit.interrupted,
        problems=problems,
        tables={"Summary": summary.formatted()},
        notes=summary.notes,
    )


def _run(fit: FitRecord) -> dict[str, str]:
    facts = {
        **run_facts(fit),
        "Density evaluations": f"{fit.evaluations:,}" if fit.evaluations else "",
        "Divergences": f"{fit.divergences:,}" if "diverged" in fit.statistics else "",
        **{f"Rejected: {cause.replace('_', ' ')}": f"{n:,}" for cause, n in fit.rejections.items() if n},
    }
    return {name: text for name, text in facts.items() if text}


def _figures(fit: FitRecord, summary: Summary) -> dict[str, "Figure"]:
    from bayesel.results import plots

    if not fit.draws.size or not np.isfinite(fit.draws).all():
        return {}

    positions = sorted(np.argsort(summary["ess_bulk"].to_numpy(), kind="stable")[:_MOST_PLOTTED].tolist())
    ending = f": the {_MOST_PLOTTED} parameters with the least ESS" * (len(positions) < len(fit.names))
    figures = {}
    with plots.style.detached():
        if (known := plots.known_distribution(fit)) is not None:
            figures["Draws against the true density"] = plots.density(fit, known)
            figures["Draws against the true quantiles"] = plots.qq(fit, known)
        figures[f"Densities and traces{ending}"] = plots.overview(fit, parameters=positions)
        if len(fit.names) > 1:
            figures["Pairs"] = plots.pairs(fit)
        figures[f"Ranks{ending}"] = plots.ranks(fit, parameters=positions)
        figures[f"Autocorrelation{ending}"] = plots.autocorrelation(fit, parameters=positions)
        if "acceptance" in fit.statistics:
            figures["Acceptance"] = plots.acceptance(fit)
    return figures
