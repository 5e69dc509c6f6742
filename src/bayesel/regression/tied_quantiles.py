"""Quantiles of a response with ties, such as ratings and counts.

A quantile q needs only ``P(y < q) <= quantile <= P(y <= q)``, and with ties no value makes either an
equality. So each value stands for a cell around it, within which its rows count as below the quantile
in whatever share meets the equation best.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.blocks import combine_rows
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.posterior.callbacks import Callbacks
from bayesel.posterior.rows import Integers, Rows, row_keys
from bayesel.posterior.source import MomentBuffers
from bayesel.regression.classical import smoothed_quantile_fits
from bayesel.regression.index_source import IndexSource
from bayesel.regression.span import Span, row_shares

# Shares of a group's rows, in standard errors of the share that lies below its quantile.
_PLAUSIBLE = 3.0  # A value this near to the quantile could be it.
_NOTICEABLE = 0.5  # A lighter tie hardly moves an interval.
_HEAVY = 2.0  # A heavier tie can hold a whole interval.
_FEWEST_TIED = 3  # Pairs occur by chance in rounded data.
# A flat prior gives a heavy value too little mass when its cell is a smaller part than this of the range.
_NARROWEST_CELL = 0.04
_STRAY_SHARE = 0.05  # Rarer values among common ones are taken for imputations or slips.
_ROUNDING = 1e-12
# Rows lie on a fit if within this part of a typical residual, which so many smoothed fits can show.
_ON_FIT, _SMOOTHED_FITS = 0.02, 5


class _Cells(Struct):
    buffers: MomentBuffers
    design: Matrix
    response: Vector
    half_widths: Vector
    tied_residuals: Vector
    quantile: float


@routine
def _fill(cells: _Cells) -> None:
    residuals = cells.buffers.factors
    combine_rows(cells.buffers.call.theta, cells.design, 0, residuals)
    for i in range(residuals.size):
        gap = residuals[i] - cells.response[i]
        is_tied = -cells.half_widths[i] < gap <= cells.half_widths[i]
        residuals[i] = cells.tied_residuals[i] if is_tied else cells.quantile - (1.0 if gap > 0.0 else 0.0)


@dataclass(eq=False, repr=False, kw_only=True)
class TiedQuantileSource(IndexSource):
    """A quantile regression in which a row's residual is ``tied_residuals`` while the fit is in its cell."""

    half_widths: Array
    tied_residuals: Array

    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        arrays = {
            name: getattr(self, name) for name in ("design", "response", "half_widths", "tied_residuals")
        }
        return _fill(_Cells(buffers=buffers, quantile=self.quantile or 0.5, **arrays)), Routine()

    def jumps(self) -> tuple[Array, Array]:
        levels = np.concatenate([self.response - self.half_widths, self.response + self.half_widths])
        planes = np.unique(np.vstack([np.tile(self.design, 2), levels]), axis=1)
        return planes[:-1], planes[-1]


@dataclass(frozen=True)
class _Group:
    """The rows with the same predictors. Each is at ``places`` among the group's distinct ``values``."""

    members: Integers
    values: Array
    places: Integers
    shares: Array  # of each value
    size: float  # the effective number of rows

    @property
    def shares_below(self) -> Array:
        return np.cumsum(self.shares) - self.shares

    def plausible_values(self, quantile: float) -> tuple[Array, Array]:
        """Return the values that could be the quantile, and the share of each in standard errors if tied."""
        error, below = math.sqrt(quantile * (1 - quantile) / self.size), self.shares_below
        is_near = np.maximum(below - quantile, quantile - below - self.shares) < _PLAUSIBLE * error
        is_tied = self.shares * self.size > _FEWEST_TIED - 0.5
        return self.values[is_near], (self.shares * is_tied)[is_near] / error


def allowing_for_ties(source: IndexSource, rows: Rows, estimate: Array) -> tuple[IndexSource, Array]:
    """Return the source and a start for it, which are as given unless ties matter."""
    quantile, y = source.quantile, source.response
    assert quantile is not None
    shares = row_shares(rows, source.rows)
    count = rows.total_count if rows.unit == "rows" else source.rows
    y = _without_strays(y, shares, count)
    distinct, labels = np.unique(y, return_inverse=True)
    if count < len(distinct) + _FEWEST_TIED - 1 or len(distinct) == 1:
        return source, estimate
    patterns, codes = np.unique(row_keys(list(source.instruments[:, shares > 0])), return_inverse=True)
    if len(patterns) > source.moments:
        _refuse_ties_on_fit(source, shares, count)
        return source, estimate
    groups = list(_groups(y, np.flatnonzero(shares > 0), codes, shares, count))
    gaps = np.diff(distinct, prepend=-math.inf, append=math.inf)
    widths = np.minimum(gaps[:-1], gaps[1:])
    if max(_heaviest_tie(group, quantile, distinct, widths) for group in groups) < _NOTICEABLE:
        return source, estimate
    tied_residuals, fitted = np.zeros(source.rows), []
    for group in groups:
        share_counted = np.clip((quantile - group.shares_below) / group.shares, 0.0, 1.0)
        tied_residuals[group.members] = quantile - share_counted[group.places]
        fitted.append(group.values[np.flatnonzero(share_counted)[-1]])
    tied = TiedQuantileSource(
        *(source.residual, source.design, source.instruments, y, source.offset, quantile),
        half_widths=0.5 * widths[labels],
        tied_residuals=tied_residuals,
    )
    return tied, np.linalg.lstsq(source.design.T[[group.members[0] for group in groups]], fitted)[0]


def _without_strays(y: Array, shares: Array, count: float) -> Array:
    """Move rounding errors and a few odd values onto the common value whose cell they would cut."""
    order = np.argsort(y)
    starts = np.flatnonzero(np.diff(y[order], prepend=-math.inf) > _ROUNDING * np.abs(y).max())
    values, masses = y[order[starts]], np.add.reduceat(shares[order], starts)
    y = values[np.searchsorted(values, y, side="right") - 1]
    common = values[(masses > _STRAY_SHARE * masses.max()) & (masses * count > _FEWEST_TIED - 0.5)]
    if len(common) < 2:
        return y
    nearest = common[np.searchsorted(0.5 * (common[1:] + common[:-1]), y)]
    is_stray = (y != nearest) & (np.abs(y - nearest) < 0.5 * np.diff(common).min())
    return np.where(is_stray, nearest, y) if shares[is_stray].sum() < _STRAY_SHARE else y


def _groups(y: Array, used: Integers, codes: Integers, shares: Array, count: float) -> Iterator[_Group]:
    for members in np.split(used[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1]):
        values, places = np.unique(y[members], return_inverse=True)
        total = shares[members].sum()
        yield _Group(members, values, places, np.bincount(places, shares[members]) / total, count * total)


def _heaviest_tie(group: _Group, quantile: float, distinct: Array, widths: Array) -> float:
    values, sizes = group.plausible_values(quantile)
    heaviest = values[sizes.argmax()]
    if sizes.max() > _HEAVY and widths[np.searchsorted(distinct, heaviest)] < _NARROWEST_CELL * np.ptp(
        values
    ):
        raise ValueError(
            f"many rows are tied at {heaviest:g} among values that are otherwise spread out, and the "
            f"quantile {quantile:g} may or may not be that value, so no interval can be trusted. Choose a "
            f"quantile further from the tie, or model the share at {heaviest:g} with a binomial glm"
        )
    return float(sizes.max())


def _refuse_ties_on_fit(source: IndexSource, shares: Array, count: float) -> None:
    """Raise if more rows lie on the fitted plane than a smooth density of residuals puts there."""
    y, quantile = source.response, source.quantile or 0.5
    fits = list(islice(smoothed_quantile_fits(Span(source.design, shares), y, quantile), _SMOOTHED_FITS))
    if not fits:
        return
    distances = np.abs(y - fits[-1] @ source.design)
    from_middle = np.abs(y - np.quantile(y, quantile, method="nearest"))
    reach = _ON_FIT * min(shares @ distances, np.median(from_middle[from_middle > 0]))
    is_on_fit = distances <= reach
    tied = count * (2 * shares[is_on_fit].sum() - shares[distances <= 2 * reach].sum())
    # Any fit passes through a row for each coefficient, and rows with different responses are not tied.
    tied -= max(len(source.design), np.unique(y[is_on_fit]).size)
    if tied > max(_HEAVY * math.sqrt(count * quantile * (1 - quantile)), _FEWEST_TIED):
        raise ValueError(
            f"about {tied / count:.0%} of the rows are tied on the fitted quantile, so its equations have no "
            "solution and intervals would miss. Tied responses can be fitted in one sample or by groups, "
            "with a coefficient for each, as in 'y ~ a * b'. Otherwise model the mean with glm or, for "
            "whole numbers, add uniform noise from -0.5 to 0.5 to the response"
        )
