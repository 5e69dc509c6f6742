"""The statistic for over-identifying restrictions."""

import numpy as np
from scipy import special

from bayesel.calibration.designs import covariance_of_total
from bayesel.calibration.maximum import Maximum
from bayesel.calibration.unit_moments import UnitMoments
from bayesel.posterior.calibrated_term import Optimum
from bayesel.posterior.design import Design

# Each check of a model against its data alarms this often on a sound model.
ALARM_LEVEL = 0.001
# In standard errors. Differences are long, so that they serve step functions too.
_DIFFERENCE_STEP, _STEP_LENGTHS = 0.5, np.array([0.1, 0.3, 1.0, 3.0])
# J is near its least already, and a gain below this changes no p-value.
_MOST_STEPS, _GAIN_THAT_MATTERS = 5, 0.01
# Skewed moments raise J's mean in proportion to their number over the units'. This is twice the factor
# that Arellano and Bond's moments show.
_SKEWNESS_ALLOWANCE = 1 / 3


def optimum_of(maximum: Maximum) -> Optimum:
    return Optimum(maximum.mode.value, _statistic(maximum), maximum.objective.rank, maximum.mode.point.size)


def contradiction(misfit: float, spare_moments: int, p_value: float) -> str:
    return (
        f"The data contradict the moments: the test of over-identification gives {misfit:.1f} on "
        f"{spare_moments} df (p = {p_value:.1g}). Check any known means for slips, and whether each "
        "instrument or moment is valid; free_moments can test one."
    )


def _statistic(maximum: Maximum) -> float:
    """Return a statistic that is chi-square when the moments hold, on the number beyond the parameters.

    The likelihood ratio is far too large when the moments are many, and Hansen's J when they are skewed, so
    this is the smaller. J is uncentred, and so its share of the units has a beta distribution.
    """
    objective, mode = maximum.objective, maximum.mode
    ratio, spare, units = 0.0 - 2 * mode.value, objective.rank - mode.point.size, maximum.model.unit_count
    if not 0 < spare < units:
        return ratio
    share = _hansen_statistic(maximum) / (units + _SKEWNESS_ALLOWANCE * objective.rank)
    p_value = special.betaincc(spare / 2, (units - spare) / 2, share)
    statistic = min(ratio, float(special.chdtri(spare, p_value)))
    return _for_design(statistic, maximum, design) if (design := maximum.model.design) else statistic


def _for_design(statistic: float, maximum: Maximum, design: Design) -> float:
    """Correct a statistic of independent rows by the spare moments' design effects, as Rao and Scott do.

    With known means it is never raised: a design can fix one exactly, and would reject its rounding.
    """
    units, slopes = UnitMoments(maximum.objective, maximum.mode), maximum.whitened_slopes
    spare = np.linalg.qr(slopes, mode="complete")[0][:, slopes.shape[1] :].T @ units.whitening
    effects, degrees = covariance_of_total(design, spare @ units.moments.columns(slice(None)) * units.weights)
    total = max(effects.trace(), len(spare) if len(maximum.model.observations.known) else 1e-300)
    # Each eigenvalue's own noise adds to their spread, and that part is taken out.
    spread = np.square(effects).sum() - effects.trace() ** 2 / degrees
    count = total**2 / max(spread, total**2 / len(spare))
    p_value = special.fdtrc(count, count * degrees, max(statistic, 0.0) / total)
    return min(statistic * len(spare) / total, float(special.chdtri(len(spare), p_value)))


def _hansen_statistic(maximum: Maximum) -> float:
    """Return J for continuously updated GMM, after a few steps from the likelihood's own maximum."""
    point, axes, values = maximum.mode.point, maximum.mode.factor.T, maximum.objective.evaluator.rough_values
    best = values(point[None])[0]
    for _ in range(_MOST_STEPS):
        rises = values(point + _DIFFERENCE_STEP * axes) - values(point - _DIFFERENCE_STEP * axes)
        slopes = np.nan_to_num(rises, posinf=0, neginf=0) / (2 * _DIFFERENCE_STEP)
        trials = point + np.outer(_STEP_LENGTHS, slopes @ axes)
        if not (found := values(trials)).max() > best + _GAIN_THAT_MATTERS:
            break
        point, best = trials[found.argmax()], found.max()
    return -2 * float(best)
