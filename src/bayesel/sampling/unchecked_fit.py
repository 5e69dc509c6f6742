"""The fit that a run has made so far, with only the problems that cost nothing to find."""

from typing import Any

import numpy as np

from bayesel.posterior.evaluator import Tally
from bayesel.posterior.target import Target
from bayesel.results.fit import Fit
from bayesel.sampling.checks.findings import Findings, report_rejections
from bayesel.sampling.run import Run


def unchecked_fit(
    target: Target, run: Run | None, wanted: tuple[int, int], earlier_evaluations: int = 0, **fields: Any
) -> Fit:
    """Return a fit of the draws so far, given the chains and draws that were ``wanted``."""
    draws, statistics = run.results() if run else (np.empty((wanted[0], 0, len(target.names))), {})
    tally = run.workers.tally if run else Tally()
    findings = Findings(list(target.problems), list(target.notes))
    if target.calibration:
        findings.problems += target.calibration.problems
        findings.notes += target.calibration.notes
    if is_short := draws.shape[1] < wanted[1]:
        findings.problems.append(
            f"The run was interrupted after {draws.shape[1]:,} of {wanted[1]:,} draws a chain. "
            "Make the same call again; with a checkpoint, it resumes."
        )
    report_rejections(findings, tally, draws)
    counts = tally.by_outcome()
    return Fit(
        draws=draws,
        names=target.names,
        statistics=statistics,
        evaluations=earlier_evaluations + int(tally.counts.sum()),
        warmup=run.warmup if run else 0,
        description=target.description,
        priors=target.priors,
        notes=findings.notes,
        problems=findings.problems,
        rejections={cause: counts[cause] for cause in ("outside_hull", "undefined", "not_converged")},
        interrupted=is_short,
        model=target,
        fingerprint=target.fingerprint,
        **fields,
    )
