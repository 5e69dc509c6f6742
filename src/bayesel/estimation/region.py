"""The confidence region of two parameters, traced by the ends of its sections."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.estimation.correction import Correction
from bayesel.estimation.sets import Piece, merged, pieces_of
from bayesel.profiles.profiler import Profiler

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SECTIONS = 48  # enough for a smooth plot
# An outline that falls this share short of a parameter's own interval has missed a fold.
_MOST_MISSED = 0.05
# An unbounded region is traced to this many standard errors beyond its last finite end.
_WINDOW = 20.0


@dataclass(frozen=True, eq=False)
class Region:
    """A confidence region for two parameters, with the others profiled out.

    Attributes
    ----------
    names : tuple of str
    level : float
    estimate : ndarray
        The two parameters at the maximum.
    outlines : list of ndarray
        A closed curve, shaped (m, 2), for each piece of the region.
    limits : ndarray
        The least and greatest value of each parameter in the region, shaped (2, 2).
    """

    names: tuple[str, str]
    level: float
    estimate: Array
    outlines: list[Array]
    limits: Array

    @property
    def is_bounded(self) -> bool:
        """Whether ``limits`` are finite. If not, the outlines are cut off far from the estimate."""
        return bool(np.isfinite(self.limits).all())

    @property
    def boundary(self) -> Array:
        """The points of all the outlines, shaped (m, 2), with a row of NaN between one and the next."""
        gap = np.full((1, 2), math.nan)
        return np.vstack([part for outline in self.outlines for part in (gap, outline)][1:])

    def plot(self) -> "Figure":
        """Return a Matplotlib figure of the region and the estimate."""
        from bayesel.results.plots.region import confidence_region

        return confidence_region(self.outlines, self.estimate, self.names, self.level, self.is_bounded)

    def __repr__(self) -> str:
        spans = (
            f"{name} from {low:.6g} to {high:.6g}"
            for name, (low, high) in zip(self.names, self.limits, strict=True)
        )
        pieces = f", in {len(self.outlines)} pieces" if len(self.outlines) > 1 else ""
        return f"{100 * self.level:.10g}% confidence region{pieces}: {', '.join(spans)}"


def trace_region(profiler: Profiler, pair: tuple[int, int], level: float, correction: Correction) -> Region:
    """Cut the region across one parameter, or across the other if that misses a part of it."""
    objective = profiler.objective
    floor = objective.estimate.value - correction.critical_drop(level)
    pieces = [pieces_of(profiler, index, floor) for index in pair]
    limits = np.array([(merged(own).min(), merged(own).max()) for own in pieces])
    windows = np.array([_window(profiler, index, own) for index, own in zip(pair, pieces, strict=True)])
    names = (objective.model.names[pair[0]], objective.model.names[pair[1]])
    for across, along in ((0, 1), (1, 0)):
        outlines = _outlines(
            profiler, pieces[across], (pair[across], pair[along]), floor, windows[[across, along]]
        )
        traced = np.vstack(outlines)[:, 1]
        missed = np.abs(np.array([traced.min(), traced.max()]) - limits[along])
        if not np.isfinite(limits).all() or missed.max() < _MOST_MISSED * np.ptp(limits[along]):
            outlines = [outline[:, [across, along]] for outline in outlines]
            if correction.shrinkage is not None:
                bounds = objective.bounds[:, list(pair)]
                outlines = [
                    np.clip(correction.shrunk(outline, is_reversed=True), *bounds) for outline in outlines
                ]
                limits = np.quantile(np.vstack(outlines), [0, 1], axis=0).T
            return Region(names, level, objective.estimate.point[list(pair)], outlines, limits)
    raise EstimationError(
        f"the region for {names[0]!r} and {names[1]!r} folds back on itself, so its boundary could not be "
        "verified. `test` still tells whether any one point is inside"
    )


def _window(profiler: Profiler, index: int, pieces: list[Piece]) -> tuple[float, float]:
    ends = [*filter(math.isfinite, merged(pieces).flat), profiler.objective.estimate.point[index]]
    margin = _WINDOW * profiler.objective.errors[index]
    return min(ends) - margin, max(ends) + margin


def _outlines(
    profiler: Profiler, pieces: list[Piece], pair: tuple[int, int], floor: float, windows: Array
) -> list[Array]:
    """Return a curve around each mode that an earlier curve does not already take in."""
    (across, along), outlines = pair, list[Array]()
    # Sections crowd towards the tips, where the boundary turns fastest.
    shares = np.clip(0.5 - 0.5 * np.cos(np.linspace(0, math.pi, _SECTIONS)), 1e-6, 1 - 1e-6)
    for piece in pieces:
        # Other modes have outlines of their own, and must not be used as starts for this one.
        profiler.peaks = [piece.seed]
        ends = np.clip(
            np.clip([piece.lower, piece.upper], *windows[0]), *profiler.objective.inner_bounds[:, across]
        )
        places = ends[0] + (ends[1] - ends[0]) * shares
        probe = profiler.best(
            piece.seed, [across], np.clip(piece.seed.point[[across]], places[1], places[-2])
        )
        if any(_encloses(outline, np.clip(probe.point[list(pair)], *windows.T)) for outline in outlines):
            continue
        ridge = [profiler.best(piece.seed, [across], np.array([place])) for place in places]
        below, above = (
            [
                (mode.point[across], np.clip(profiler.end(mode, along, sign, floor)[0], *windows[1]))
                for mode in ridge
                if mode.value > floor
            ]
            for sign in (-1, 1)
        )
        outlines += [np.array([*below, *above[::-1], below[0]])] if below else []
    return outlines


def _encloses(outline: Array, point: Array) -> bool:
    half = len(outline) // 2
    below, above = outline[:half], outline[half:-1][::-1]
    is_between = np.interp(point[0], *below.T) <= point[1] <= np.interp(point[0], *above.T)
    return bool(below[0, 0] <= point[0] <= below[-1, 0] and is_between)
