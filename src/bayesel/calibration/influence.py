"""Each row's influence on the estimate, and its leverage. A design's variance is computed from these alone.

The coordinates are those of the jackknife. Row i has a hat matrix, its share of the equations' slope.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.jackknife import Jackknife
from bayesel.calibration.unit_moments import UnitMatrix, Units
from bayesel.posterior.moment_target import MomentTarget


@dataclass(frozen=True)
class Influence:
    """Column i of ``by_slopes @ slopes(direction)`` is row i's hat matrix times ``direction``."""

    values: Array  # with a column for one copy of each row
    counts: Array
    slopes: Callable[[Array], UnitMatrix]
    by_slopes: Array
    working_covariance: Array
    jackknife: Jackknife | None = None  # that leaves out single rows with these hat matrices

    @staticmethod
    def of(jackknife: Jackknife) -> "Influence":
        units, by_moments = jackknife.units, jackknife.by_moments

        def slopes(direction: Array) -> UnitMatrix:
            found = units.slopes(direction)
            return replace(found, factors=found.factors * units.weights)

        by_slopes = np.linalg.solve(by_moments @ jackknife.jacobian, by_moments)
        return Influence(
            jackknife.influences(), units.counts, slopes, by_slopes, jackknife.working_covariance(), jackknife
        )

    @staticmethod
    def without_slopes(model: MomentTarget, units: Units, by_moments: Array, values: Array) -> "Influence":
        """Use the leverages of least squares on the instruments, or else on the influences themselves.

        That suits step functions, whose rows have no slope, and weak instruments, whose slopes are noise.
        """
        regressors, rows = values, model.observations.rows
        if (instruments := model.source.instruments) is not None:
            regressors = by_moments[:, : len(instruments)] @ instruments
            regressors *= np.sqrt(rows.weights) if rows.weights.size else 1.0
            regressors = regressors[:, rows.members] if rows.members.size else regressors
        covariance = units.cross_products(lambda chunk: regressors[:, chunk])

        def slopes(direction: Array) -> UnitMatrix:
            return UnitMatrix(regressors, np.linalg.solve(covariance, direction) @ regressors)

        return Influence(values, units.counts, slopes, np.eye(len(values)), covariance)
