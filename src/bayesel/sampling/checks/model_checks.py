"""Checks of the model against the data, and of the prior against the likelihood."""

import numpy as np
from scipy import special

from bayesel.arguments import Array
from bayesel.calibration.calibrate import textbook_optimum
from bayesel.calibration.overidentification import ALARM_LEVEL, contradiction
from bayesel.models.model import Model
from bayesel.posterior.calibrated_term import Optimum
from bayesel.posterior.evaluator import prior_evaluator
from bayesel.results.fit import Fit
from bayesel.sampling.checks.findings import Findings, spaced

_DRAWS_EXAMINED = 500


def report_misfit(findings: Findings, model: Model, fit: Fit) -> None:
    """Report moments that no parameters meet, or else draws that lie far from those that do."""
    optimum = model.calibration.optimum if model.calibration else textbook_optimum(model)
    draws, log_densities = (
        spaced(values, _DRAWS_EXAMINED) for values in (fit.draws, fit.statistics["log_density"][..., None])
    )
    prior = prior_evaluator(model.prior)
    log_likelihoods = log_densities[:, 0] - prior.values(draws)
    # The draws may have found a higher maximum than the optimiser did.
    height, misfit = (
        max(optimum.height, log_likelihoods.max()),
        min(optimum.misfit, -2 * log_likelihoods.max()),
    )
    if (p_value := special.chdtrc(optimum.spare_moments or optimum.moments, max(misfit, 0.0))) < ALARM_LEVEL:
        findings.problems.append(_contradiction(optimum, misfit, p_value))
    if _are_too_far(falls := height - log_likelihoods, optimum, model) and (
        optimum.spare_moments or p_value >= ALARM_LEVEL
    ):
        findings.problems.append(
            f"The draws lie where the log likelihood is about {np.median(falls):.1f} below its maximum, "
            "so they do not describe the data. Most often the prior is at odds with them: check its centre "
            "and bounds." + ("" if model.calibrate else " With instruments, the cause is calibrate=False.")
        )


def _are_too_far(falls: Array, optimum: Optimum, model: Model) -> bool:
    """Test the draws' falls from the maximum, as a whole and without their own scatter.

    Each direction that the data decide adds a half to the mean and to the variance of the fall. What is left
    of the mean comes from the other directions, and among many parameters only this second test can see it.
    """
    # A Student t falls further than a normal does, by about one over its degrees of freedom.
    usual = float((1 / model.stretch.degrees).sum()) if model.stretch else 0.0
    statistics = 2 * np.array([np.median(falls), falls.mean() - falls.var()]) - 2 * usual
    directions = [optimum.parameters, max(optimum.parameters - 2 * falls.var(), 1.0)]
    return bool((special.chdtrc(directions, np.maximum(statistics, 0.0)) < ALARM_LEVEL).any())


def _contradiction(optimum: Optimum, misfit: float, p_value: float) -> str:
    if optimum.spare_moments:
        return contradiction(misfit, optimum.spare_moments, p_value)
    return (
        f"No parameters that the prior allows solve the equations (statistic {misfit:.1f}), so the "
        "draws are only the closest fit. Check the moments and the prior's bounds. For a quantile of "
        "tied values, use quantile_regression."
    )
