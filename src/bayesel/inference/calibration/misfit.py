"""How far the data are from meeting all the moments."""

import numpy as np
from scipy import special

from bayesel.inference.calibration.maximum import Maximum
from bayesel.inference.estimation.surface import FAR
from bayesel.inference.exploration.climbing import conditional_widths
from bayesel.inference.exploration.moment_descent import linearise
from bayesel.models.calibration import Summit


def summit_of(maximum: Maximum) -> Summit:
    return Summit(maximum.top.value, misfit(maximum), maximum.surface.rank, maximum.top.point.size)


def misfit(maximum: Maximum) -> float:
    """Return a statistic that is chi-square when the moments hold, on the number beyond the parameters.

    The likelihood ratio is far too large when the moments are many, and Hansen's J when they are skewed, so
    this is the smaller. J is uncentred, and so its share of the units has a beta distribution.
    """
    surface, top = maximum.surface, maximum.top
    ratio, spare, units = 0.0 - 2 * top.value, surface.rank - top.point.size, surface.model.unit_count
    steps = conditional_widths(top.factor)
    local = linearise(surface.evaluator, top.point, steps, FAR * steps) if 0 < spare < units else None
    if local is None:
        return ratio
    totals, slopes = local.whitening @ local.totals, local.slopes * steps * ~maximum.on_bounds
    share = np.square(totals - slopes @ np.linalg.lstsq(slopes, totals)[0]).sum() / units
    p_value = special.betaincc(spare / 2, (units - spare) / 2, min(share, 1.0))
    return min(ratio, float(special.chdtri(spare, p_value)))
