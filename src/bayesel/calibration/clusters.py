"""The variance for clusters in one or two ways, and for units sampled within strata."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.groups import GroupJackknife, totals_by_group
from bayesel.calibration.influence import Influence
from bayesel.calibration.jackknife import Deviations
from bayesel.calibration.variance import DesignVariance
from bayesel.posterior.design import Design
from bayesel.posterior.rows import Integers, Mask


class SamplingUnits:
    """Independent units, which are compared within their strata.

    A unit is the rows with one code, or without codes one copy of a row. Without strata all units are in one.
    A unit that was sampled but has no rows, as outside a domain, counts with a total of zero.
    """

    def __init__(self, codes: Integers | None, design: Design, residual_share: float) -> None:
        row_counts, strata, self._residual_share = design.rows.copies, design.strata, residual_share
        self.codes, self._row_counts, self.is_survey = codes, row_counts, strata is not None
        self.counts = row_counts if codes is None else np.ones(codes.max() + 1)
        self._strata = np.zeros(self.counts.size, np.int64)
        self._sampled, self._unsampled_shares = np.array([self.counts.sum()]), np.ones(1)
        if strata:
            self._strata[slice(None) if codes is None else codes] = strata.of_rows
            self._sampled, self._unsampled_shares = strata.sampled, 1 - strata.fractions
        # A stratum of one unit is a census, which adds nothing.
        self._corrections = self._sampled / np.maximum(self._sampled - 1, 1)
        self._scales = self._unsampled_shares * self._corrections

    @property
    def rank(self) -> float:
        """The most dimensions that the units can span."""
        present = self._by_stratum(np.ones(self.counts.size))
        return float(np.minimum(present, self._sampled - 1)[self._scales > 0].sum())

    def _by_stratum(self, values: Array) -> Array:
        return np.bincount(self._strata, self.counts * values, self._sampled.size).astype(float)

    def covariance(self, values: Array) -> Array:
        """Return the covariance of the sum of the rows' values, with no allowance for leverage."""
        return self.scatter(
            values if self.codes is None else totals_by_group(values, self._row_counts, self.codes)
        )

    def scatter(self, totals: Array) -> Array:
        """Return the same from a column for each unit."""
        means = totals_by_group(totals, self.counts, self._strata, self._sampled.size) / self._sampled
        present = (totals - means[:, self._strata]) * np.sqrt(self.counts * self._scales[self._strata])
        absent = means * np.sqrt(self._scales * (self._sampled - self._by_stratum(np.ones(self.counts.size))))
        return (present @ present.T + absent @ absent.T) / self._residual_share

    def uncertainty(self, deviations: Deviations) -> tuple[float, float, float]:
        """Return a function's unbiased variance, its degrees of freedom, and those from kurtosis alone."""
        values, strata, counts = deviations.values, self._strata, self.counts
        centred = values - (self._by_stratum(values) / self._sampled)[strata]
        # Centring leaves a stratum one square fewer than it has units: with two, both are the same.
        squares = self._scales[strata] * np.sqrt(self._corrections[strata]) * centred**2
        scatter, (expected, noise) = self.scatter(values[None]).item(), self._working_moments(deviations)
        excess = counts @ squares**2 - (counts @ squares) ** 2 / counts.sum()
        target = self._unsampled_shares @ self._by_stratum(np.abs(deviations.shares))
        if not min(expected, noise, scatter) > 0:
            return 0.0, self.rank, self.rank
        squared = (scatter * self._residual_share) ** 2
        return scatter * float(target) / expected, expected**2 / noise, 2 * squared / max(excess, 1e-300)

    def _working_moments(self, deviations: Deviations) -> tuple[float, float]:
        """Return the traces of QC and of its square, for Satterthwaite's rule, without forming either.

        Q centres and scales within strata. C is the deviations' covariance under the working model, which
        is a diagonal less ``left @ right.T``. Those two are zero but for the few units that were solved.
        """
        solved, sampled, scales = deviations.solved, self._sampled, self._scales
        strata, counts, sides = self._strata[solved], self.counts[solved], (deviations.left, deviations.right)
        diagonal = np.abs(deviations.expected_squares)
        diagonal[solved] += np.einsum("ga,ga->g", *sides)
        sums, squares = self._by_stratum(diagonal), self._by_stratum(diagonal**2)
        left_means, right_means = (
            (totals_by_group(side.T, counts, strata, sampled.size) / sampled).T for side in sides
        )
        left, right = sides[0] - left_means[strata], sides[1] - right_means[strata]
        overlap = (left.T * counts * scales[strata]) @ sides[1]
        unsolved = sums - np.bincount(strata, counts * diagonal[solved], sampled.size)
        crossed = (counts * diagonal[solved] * scales[strata] ** 2) @ np.einsum("ga,ga->g", left, right)
        crossed += (unsolved * scales**2) @ np.einsum("ha,ha->h", left_means, right_means)
        own = scales**2 @ ((1 - 2 / sampled) * squares + (sums / sampled) ** 2)
        return (scales * (1 - 1 / sampled)) @ sums - overlap.trace(), own - 2 * crossed + (
            overlap * overlap.T
        ).sum()


def sampling_units(design: Design) -> list[SamplingUnits]:
    """Return the one set of units or, for two-way clusters, those of each way and then their cells."""
    ways: list[Integers | None] = list(design.clusters) or [None]
    if len(design.clusters) > 1:
        first, second = design.clusters
        cells = np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
        ways.append(None if cells.max() + 1 == design.rows.total_count else cells)
    return [
        SamplingUnits(codes, design, share)
        for codes, share in zip(ways, design.residual_shares, strict=False)
    ]


def combined(covariances: Sequence[Array]) -> Array:
    """Return the one covariance, or that of the cells plus the positive part of what each way adds."""
    *ways, total = covariances
    for way in ways:
        values, vectors = np.linalg.eigh(way - covariances[-1])
        total = total + (vectors * np.maximum(values, 0.0)) @ vectors.T
    return total


class OneWay(DesignVariance):
    """The jackknife that leaves out each sampling unit."""

    def __init__(self, units: SamplingUnits, influence: Influence) -> None:
        of_rows = influence.jackknife if units.codes is None else None
        self._units, self._jackknife = units, of_rows or GroupJackknife(influence, units.codes)
        self.scatter, self.rank = units.scatter(self._jackknife.deviations), units.rank
        self.has_lone_cluster = isinstance(self._jackknife, GroupJackknife) and self._jackknife.has_lone_group
        self.unit = "rows" if units.codes is None else "clusters"
        self.title = (
            "survey jackknife" if units.is_survey else "jackknife of clusters, on a likelihood of rows"
        )

    def _estimates(self, functions: Array) -> Iterator[tuple[float, float, float]]:
        return map(self._units.uncertainty, self._jackknife.deviations_of(functions))

    def rest_on_one_group(self, functions: Array) -> Mask:
        if isinstance(self._jackknife, GroupJackknife):
            return self._jackknife.rest_on_one_group(functions)
        return super().rest_on_one_group(functions)


class TwoWay(DesignVariance):
    """The sum of the two ways' variances less that of their cells, but never less than either way's."""

    unit, title = "clusters", "two-way jackknife"

    def __init__(self, units: Sequence[SamplingUnits], influence: Influence) -> None:
        self._parts = [OneWay(each, influence) for each in units]
        self.scatter = combined([part.scatter for part in self._parts])
        self.rank = self._parts[0].rank + self._parts[1].rank
        self.has_lone_cluster = self._parts[0].has_lone_cluster or self._parts[1].has_lone_cluster

    def _estimates(self, functions: Array) -> Iterator[tuple[float, float, float]]:
        for first, second, cells in zip(*(part._estimates(functions) for part in self._parts), strict=True):
            variance = max(first[0] + second[0] - cells[0], first[0], second[0])
            # Satterthwaite's rule for a sum. Neither way's true variance is below that of the cells.
            ways = np.array([first, second])
            sizes = np.maximum(ways[:, 0], cells[0])
            degrees = np.array([ways[:, 1], ways[:, 1:].min(axis=1)]).clip(1.0)
            by_design, by_kurtosis = (sizes.sum() - cells[0]) ** 2 / (sizes**2 / degrees).sum(axis=1)
            yield variance, max(by_design, degrees[0].min()), max(by_kurtosis, degrees[1].min())

    def rest_on_one_group(self, functions: Array) -> Mask:
        return self._parts[0].rest_on_one_group(functions) | self._parts[1].rest_on_one_group(functions)
