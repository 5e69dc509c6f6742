"""Checks of the model against the data, and of the prior against the likelihood."""

import numpy as np
from scipy import special

from bayesel.inference.calibration.calibrate import textbook_summit
from bayesel.inference.checking.findings import Findings, spaced
from bayesel.models.calibration import Summit
from bayesel.models.density import Density
from bayesel.models.model import Model
from bayesel.results.fit import Fit

# Each check alarms this often on a sound model.
_LEVEL = 0.001
_DRAWS_EXAMINED = 200


def report_misfit(findings: Findings, model: Model, fit: Fit) -> None:
    """Report moments that no parameters meet, or else draws that lie far from those that do."""
    summit = model.calibration.summit if model.calibration else textbook_summit(model)
    draws, log_densities = (
        spaced(values, _DRAWS_EXAMINED) for values in (fit.draws, fit.statistics["log_density"][..., None])
    )
    prior = Density.of_prior(model.prior, model.initial, model.names).evaluator()
    log_likelihoods = log_densities[:, 0] - prior.values(draws)
    # The draws may have found a higher hill than the climb did.
    height, misfit = max(summit.height, log_likelihoods.max()), min(summit.misfit, -2 * log_likelihoods.max())
    if (p_value := special.chdtrc(summit.spare_moments or summit.moments, max(misfit, 0.0))) < _LEVEL:
        findings.problems.append(_contradiction(summit, misfit, p_value))
    fall = height - float(np.median(log_likelihoods))
    # A Student t falls further than a normal does, by about one over its degrees of freedom.
    usual = float((1 / model.stretch.degrees).sum()) if model.stretch else 0.0
    if 2 * (fall - usual) > special.chdtri(summit.parameters, _LEVEL):
        findings.problems.append(
            f"The draws lie where the log likelihood is about {fall:.1f} below its maximum, so they do not "
            "describe the data. Most often the prior contradicts the data: check its centre, scale and bounds."
            + ("" if model.calibrate else " With instruments, the cause is calibrate=False.")
        )


def _contradiction(summit: Summit, misfit: float, p_value: float) -> str:
    if not summit.spare_moments:
        return (
            f"No parameters that the prior allows solve the equations (statistic {misfit:.1f}), so the draws are "
            "only the closest fit. Check the moments and the prior's bounds. For a quantile of tied values, "
            "use quantile_regression."
        )
    return (
        f"The data contradict the moments: the test of over-identification gives {misfit:.1f} on "
        f"{summit.spare_moments} df (p = {p_value:.1g}). Check any known means for slips, and whether each "
        "instrument or moment is valid; free_moments can test one."
    )
