"""Leaves out groups of the likelihood's units: clusters, a survey's sampling units, or stretches of time."""

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.influence import Influence
from bayesel.calibration.jackknife import Jackknife
from bayesel.calibration.unit_moments import UnitMatrix, Units
from bayesel.posterior.rows import Integers, Mask

# A leverage this close to 1 is 1: the group alone determines something.
_WHOLE_LEVERAGE = 1e-6
# A function that has this share of its length along such a direction cannot be estimated without the group.
_DEPENDS = 1e-2
# Hat matrices are kept if they take no more room than the rows' influences, or than this.
_ENTRIES_KEPT = 2**22


def totals_by_group(values: Array, factors: Array, codes: Integers, count: int = 0) -> Array:
    """Return the sums of the columns of ``values * factors`` that have each code."""
    return np.array([np.bincount(codes, row * factors, count) for row in values])


class Groups(Units):
    """The groups' total influences, as the moments of equations whose slope is the identity.

    Without ``codes``, each copy of each row is a group.
    """

    def __init__(self, influence: Influence, codes: Integers | None) -> None:
        self._influence, self._codes, axes = influence, codes, np.eye(len(influence.values))
        totals = (
            influence.values if codes is None else totals_by_group(influence.values, influence.counts, codes)
        )
        self.counts = influence.counts if codes is None else np.ones(totals.shape[1])
        self.whitening, self.weights = axes, np.ones(self.counts.size)
        self.moments = UnitMatrix(totals, self.weights)
        is_small = totals.size * len(axes) <= max(influence.values.size, _ENTRIES_KEPT)
        self._hats = np.array([self._hats_times(axis) for axis in axes]) if is_small else None

    def _hats_times(self, direction: Array) -> Array:
        influence, slopes = self._influence, self._influence.slopes(direction)
        if self._codes is None:
            return influence.by_slopes @ slopes.columns(slice(None))
        factors = slopes.factors * influence.counts
        return influence.by_slopes @ totals_by_group(slopes.values, factors, self._codes)

    def slopes(self, direction: Array) -> UnitMatrix:
        kept = self._hats
        values = self._hats_times(direction) if kept is None else np.tensordot(direction, kept, 1)
        return UnitMatrix(values, self.weights)


class GroupJackknife(Jackknife):
    """A group may have a coefficient of its own, as a year may, so the inverses are generalised.

    It ``has_lone_group`` if some groups have such coefficients, but not all, as fixed effects would.
    """

    def __init__(self, influence: Influence, codes: Integers | None) -> None:
        self._influence = influence
        super().__init__(Groups(influence, codes), np.eye(len(influence.values)))

    def working_covariance(self) -> Array:
        return self._influence.working_covariance

    def _leave_out_exactly(self, slopes: Array) -> tuple[Array, Array]:
        left, sizes, right = np.linalg.svd(self._axes - slopes)
        is_lost = sizes < _WHOLE_LEVERAGE
        inverses = right.mT / np.where(is_lost, np.inf, sizes)[:, None, :] @ left.mT
        self._lost_directions = right[is_lost]
        self.has_lone_group = bool(is_lost.any() and not is_lost.any(axis=1).all())
        totals = self.units.moments.columns(self._solved)
        return np.einsum("gab,bg->ag", inverses, totals), inverses @ slopes

    def rest_on_one_group(self, functions: Array) -> Mask:
        """Say of each function whether some group alone determines a part of it."""
        lengths = np.linalg.norm(functions, axis=1, keepdims=True)
        return np.asarray((np.abs(functions @ self._lost_directions.T) > _DEPENDS * lengths).any(axis=1))
