"""Chooses the variance that suits a design."""

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.clusters import OneWay, TwoWay, combined, sampling_units
from bayesel.calibration.influence import Influence
from bayesel.calibration.series import Cosines, Series
from bayesel.calibration.variance import DesignVariance
from bayesel.posterior.design import Design


def design_variance(design: Design, influence: Influence, factor: Array) -> DesignVariance:
    """Return the estimate's uncertainty, where the parameters are ``factor`` times the coordinates."""
    if design.least_block is not None:
        return Series(design, influence, factor)
    units = sampling_units(design)
    return TwoWay(units, influence) if len(units) > 1 else OneWay(units[0], influence)


def covariance_of_total(design: Design, values: Array) -> tuple[Array, float]:
    """Return the covariance of the sum of a column for each of the design's rows, and its degrees of freedom.

    The columns must sum to about zero, each counted as often as its row occurs.
    """
    if design.least_block is not None:
        cosines = Cosines(design, values)
        seen = np.sqrt([[cosines.share_seen(each)] for each in values])
        return cosines.covariance(values / seen), cosines.count
    units = sampling_units(design)
    return combined([each.covariance(values) for each in units]), min(each.rank for each in units)
