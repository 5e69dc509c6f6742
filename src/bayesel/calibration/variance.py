"""What the calibration asks of any design: a covariance, and degrees of freedom."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.jackknife import Uncertainty
from bayesel.posterior.rows import Mask

# An eigenvalue below this share of the largest is zero, but for the error of differences.
_ROUNDING = 1e-9
# Few units leave some directions with no estimated variance. Those get this share of what independent rows
# would give, which keeps the posterior proper and lengthens a typical interval by less than 5%.
_FILL = 0.1


class DesignVariance(ABC):
    """The estimate's uncertainty under a design, in coordinates where independent rows would give about 1.

    Attributes
    ----------
    scatter : ndarray
        The covariance before it is rescaled. It is singular if the units are few.
    rank : float
        The most dimensions that the design can show at once.
    unit : str
        What is few when degrees of freedom are.
    """

    scatter: Array
    rank: float
    unit: str
    title: str
    has_lone_cluster = False
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()

    @abstractmethod
    def _estimates(self, functions: Array) -> Iterable[tuple[float, float, float]]:
        """Yield each function's unbiased variance, and its degrees of freedom by leverage and by kurtosis."""

    def rest_on_one_group(self, functions: Array) -> Mask:
        """Say of each function whether one cluster alone determines a part of it."""
        return np.zeros(len(functions), bool)

    @cached_property
    def _fill(self) -> Array:
        values, vectors = np.linalg.eigh(self.scatter)
        if not values[-1] > _ROUNDING:
            raise ValueError(
                "the design leaves the estimate no sampling error, as when every stratum is a census, the "
                f"response is constant within strata, or all the {self.unit} agree exactly"
            )
        unseen = vectors[:, values < _ROUNDING * values[-1]]
        return _FILL * min(values.mean(), 1.0) * unseen @ unseen.T

    @property
    def covariance(self) -> Array:
        return self.scatter + self._fill

    def uncertainty(self, functions: Array) -> Uncertainty:
        variance, by_design, by_kurtosis = np.transpose(list(self._estimates(functions)))
        variance += (functions @ self._fill * functions).sum(axis=1)
        # The jackknife says nothing of a cluster's own coefficient, so its rows stand in.
        is_own = self.rest_on_one_group(functions)
        variance = np.maximum(variance, is_own * np.square(functions).sum(axis=1))
        by_design[is_own] = by_kurtosis[is_own] = self.rank
        by_design = np.clip(by_design, 1.0, self.rank)
        return Uncertainty(
            variance, by_design, np.clip(by_kurtosis, 1.0, by_design), np.zeros(len(functions))
        )
