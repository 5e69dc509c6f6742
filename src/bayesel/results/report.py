"""Self-contained HTML reports, and a fit's display in a notebook."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd

from bayesel.results.archive import FilePath, atomic_file
from bayesel.results.checks import convergence_problems
from bayesel.results.record import FitRecord
from bayesel.results.summary import Summary, summarise
from bayesel.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DOTS_PER_INCH = 130
_SCREEN_PIXELS_PER_INCH = 100


def write_report(
    path: FilePath,
    *,
    title: str,
    verdict: str,
    subtitle: str = "",
    passed: bool = True,
    problems: Sequence[str] = (),
    tables: Mapping[str, pd.DataFrame] | None = None,
    notes: Sequence[str] = (),
    figures: Mapping[str, "Figure"] | None = None,
    facts: Mapping[str, Mapping[str, Any]] | None = None,
) -> Path:
    """Write one HTML file that needs no script, network or other file. All text is shown as text.

    Parameters
    ----------
    path : str or path-like
        Replaced atomically.
    title, subtitle : str
        The page's heading, and a line under it.
    verdict : str
        The conclusion, which comes first: in red above any ``problems``, and otherwise in green, or in
        amber unless ``passed``.
    tables : dict of str to DataFrame, optional
        By heading. Floats get four significant digits; format a column as text to choose otherwise.
    notes : sequence of str
        Shown under the tables.
    figures : dict of str to Figure, optional
        By heading. Make them under ``plots.style.detached()`` to keep them out of pyplot.
    facts : dict of str to dict, optional
        Lists of names and values, by heading. Empty ones are left out.

    Returns
    -------
    pathlib.Path
        The file written.
    """
    with atomic_file(path) as file:
        page = _template("report.html").render(
            title=title,
            subtitle=subtitle,
            verdict=verdict,
            passed=passed,
            problems=problems,
            tables={heading: _table(frame) for heading, frame in (tables or {}).items()},
            notes=notes,
            images={heading: _image(figure) for heading, figure in (figures or {}).items()},
            facts=facts or {},
        )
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


def _table(frame: pd.DataFrame) -> dict[str, Any]:
    """Return a data frame's cells as text. An index that only numbers the rows is left out."""
    return {
        "labelled": not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None,
        "corner": ", ".join(str(name) for name in frame.index.names if name is not None),
        "columns": list(frame.columns),
        "rows": [(_cell(label), list(map(_cell, row))) for label, *row in frame.itertuples(name=None)],
    }


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_cell, value))
    if not isinstance(value, float | np.floating):
        return str(value)
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 1000 <= abs(float(value)) < 1e9 else f"{value:.4g}"


def _image(figure: "Figure") -> dict[str, Any]:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    width = round(figure.get_figwidth() * _SCREEN_PIXELS_PER_INCH)
    return {"png": base64.b64encode(png.getvalue()).decode("ascii"), "width": width}


def write_fit_report(fit: FitRecord, path: FilePath, level: float = 0.95) -> Path:
    """Write a fit's verdict, summary, plots, model, priors, seed and versions. This is `Fit.report`."""
    summary = summarise(fit, level)
    return write_report(
        path,
        title="Posterior report",
        subtitle=_run_in_brief(fit),
        **_verdict(fit),
        tables={"Summary": summary.formatted().rename_axis("parameter")},
        notes=[f"Lower and upper bound the central {100 * level:.10g}% interval.", *summary.notes],
        figures=_figures(fit, summary),
        facts={"Model": fit.description, "Priors": fit.priors, "Run": _run(fit), "Versions": fit.versions},
    )


def fit_html(fit: FitRecord) -> str:
    """Return a fit's verdict and summary as an HTML fragment for a notebook."""
    summary = summarise(fit)
    return _template("notebook.html").render(
        subtitle=_run_in_brief(fit), **_verdict(fit), summary=_table(summary.formatted()), notes=summary.notes
    )


def _verdict(fit: FitRecord) -> dict[str, Any]:
    # A fit made with diagnose=False has no problems only because nobody looked.
    problems = fit.problems or convergence_problems(fit.draws, fit.names, fit.statistics)
    if problems:
        verdict = f"{counted(len(problems), 'problem')} found. Do not rely on these results yet."
    else:
        verdict = "No problems were found."
    if fit.interrupted:
        verdict += " The run was interrupted before its end."
    return {"verdict": verdict, "problems": problems, "passed": not fit.interrupted}


def _run_in_brief(fit: FitRecord) -> str:
    chains, draws, parameters = fit.draws.shape
    size = f"{counted(chains, 'chain')} of {counted(draws, 'draw')}"
    return " · ".join(filter(None, [counted(parameters, "parameter"), size, fit.method]))


def _run(fit: FitRecord) -> dict[str, str]:
    facts = {
        "Sampler": fit.method,
        "Why this sampler": fit.reason,
        "Seed": "not recorded" if fit.seed is None else str(fit.seed),
        "Chains": f"{fit.draws.shape[0]:,}",
        "Draws in each chain": f"{fit.draws.shape[1]:,}",
        "Warm-up in each chain": f"{fit.warmup:,}",
        "Acceptance rate": "" if math.isnan(fit.acceptance_rate) else f"{fit.acceptance_rate:.1%}",
        "Density evaluations": f"{fit.evaluations:,}" if fit.evaluations else "",
        "Divergences": f"{fit.divergences:,}" if "diverged" in fit.statistics else "",
        **{f"Rejected: {cause.replace('_', ' ')}": f"{n:,}" for cause, n in fit.rejections.items() if n},
    }
    return {name: text for name, text in facts.items() if text}


def _figures(fit: FitRecord, summary: Summary) -> dict[str, "Figure"]:
    from bayesel.results import plots
    from bayesel.results.plots.selection import SHOWN_BY_DEFAULT

    if not fit.draws.size or not np.isfinite(fit.draws).all():
        return {}

    def worst(count: int) -> tuple[str, list[int]]:
        """Return the end of a heading, and the parameters that mix worst."""
        positions = sorted(np.argsort(summary["ess_bulk"].to_numpy(), kind="stable")[:count].tolist())
        return f": the {count} parameters with the least ESS" * (count < len(fit.names)), positions

    figures = {}
    with plots.style.detached():
        if (known := plots.known_distribution(fit)) is not None:
            figures["Draws against the true density"] = plots.density(fit, known)
            figures["Draws against the true quantiles"] = plots.qq(fit, known)
        ending, positions = worst(SHOWN_BY_DEFAULT)
        figures[f"Densities and traces{ending}"] = plots.overview(fit, parameters=positions)
        if len(fit.names) > 1:
            figures["Pairs"] = plots.pairs(fit)
        ending, positions = worst(12)
        figures[f"Ranks{ending}"] = plots.ranks(fit, parameters=positions)
        figures[f"Autocorrelation{ending}"] = plots.autocorrelation(fit, parameters=positions)
        if "acceptance" in fit.statistics:
            figures["Acceptance"] = plots.acceptance(fit)
    return figures
