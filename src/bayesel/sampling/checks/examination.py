"""Runs every check on a finished run."""

from dataclasses import replace

import numpy as np

from bayesel.calibration.autocorrelation import autocorrelation_notes
from bayesel.models.model import Model
from bayesel.optimize.ascent import Mode
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import Initialisation
from bayesel.optimize.modes import find_modes
from bayesel.parallel.workers import Workers
from bayesel.posterior.evaluator import Tally, prior_evaluator
from bayesel.results.checks import convergence_problems
from bayesel.results.fit import Fit
from bayesel.results.prior_sensitivity import with_log_prior
from bayesel.samplers.distribution import Proposal
from bayesel.samplers.independence import Independence
from bayesel.sampling.checks.findings import (
    Findings,
    note_few_observations,
    report_missed_modes,
    report_swamping,
    report_unused_parameters,
)
from bayesel.sampling.checks.model_checks import report_misfit
from bayesel.sampling.checks.proposal_tails import TailProbe
from bayesel.sampling.checks.propriety import impropriety
from bayesel.sampling.checks.tail_indices import tail_indices
from bayesel.sampling.planning import Plan
from bayesel.sampling.run import Run
from bayesel.sampling.seeds import stream


def examined(
    fit: Fit,
    run: Run | None,
    plan: Plan | None,
    initialisation: Initialisation | None,
    diagnose: bool,
    workers: Workers,
) -> Fit:
    """Return the fit with what the checks find. An interrupted one gets only the quick checks."""
    target, findings = workers.target, Findings(list(fit.problems), list(fit.notes))
    if not diagnose:
        findings.notes.append("The draws were not checked, since diagnose was False.")
    elif fit.draws.size:
        findings.problems += convergence_problems(fit.draws, fit.names, fit.statistics)
    if diagnose and run and plan and initialisation and not fit.interrupted:
        findings.problems += plan.sampler.problems(run.chains, fit.statistics)
        with np.errstate(all="ignore"):
            _examine_target(findings, fit, plan, initialisation, workers)
    # The evaluations of a check are not counted, so without checks a user's function is left alone.
    may_probe = not fit.interrupted and (diagnose or target.prior.is_normalised)
    tails = tail_indices(target, initialisation.mode) if initialisation and may_probe else None
    fit = replace(fit, problems=findings.problems, notes=findings.notes, tail_indices=tails)
    if diagnose and isinstance(target, Model) and fit.draws.size and not fit.interrupted:
        with np.errstate(all="ignore"):
            draws = fit.draws.reshape(-1, len(fit.names))
            fit = with_log_prior(fit, prior_evaluator(target.prior).values(draws))
    return fit


def _examine_target(
    findings: Findings, fit: Fit, plan: Plan, initialisation: Initialisation, workers: Workers
) -> None:
    target, evaluator = workers.target, workers.evaluator
    workers.tally = Tally()
    workers.tune(initialisation.tuning)
    if isinstance(target, Model):
        if predictor := initialisation.tuning.predictor:
            report_unused_parameters(findings, target, evaluator, fit.draws, predictor[2])
        note_few_observations(findings, target)
        if not target.calibrate:  # The calibration has its own look.
            findings.notes += autocorrelation_notes(
                target, evaluator.to_parameters(initialisation.mode.point)
            )
        has_floor = target.likelihood_floor > -np.inf and not target.stretch
        if not (has_floor and report_swamping(findings, target, fit.draws, initialisation.mode)):
            report_misfit(findings, target, fit)
    if problem := impropriety(target, initialisation.mode):
        findings.problems.insert(0, problem)
    modes = plan.choice.modes or _modes_after_run(
        findings, Explorer(workers, stream(fit.seed or 0, 0)), initialisation
    )
    # A fitted sampler reaches every known mode, and weighs it better than Laplace's method can.
    if plan.choice.starts is None:
        report_missed_modes(findings, modes, evaluator, fit.draws, was_named=not plan.choice.modes)
    if isinstance(plan.sampler, Independence) and not plan.choice.modes:
        probe = TailProbe(evaluator, modes[0], target.names)
        if shortfall := probe.shortfall(Proposal(plan.sampler.proposal, len(target.names))):
            findings.problems.append(str(shortfall))


def _modes_after_run(findings: Findings, explorer: Explorer, initialisation: Initialisation) -> list[Mode]:
    """Search for modes. That goes where no chain went, so an exception there must not cost the draws."""
    try:
        return find_modes(explorer, initialisation)
    except Exception as error:
        cause = " ".join([f"{error!r}.", *getattr(error, "__notes__", ())])
        findings.notes.append(f"The search for other modes was cut short by {cause}")
        return [initialisation.mode]
