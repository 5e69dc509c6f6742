"""Finds the highest maximum of the likelihood, and the others that a confidence set may reach."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.inference.estimation.anchor import find_anchor, prior_region, sandwich_at
from bayesel.inference.estimation.ascent import ascend
from bayesel.inference.estimation.jumps import Jumps, find_jumps
from bayesel.inference.estimation.profiler import Profiler
from bayesel.inference.estimation.sandwich import Sandwich
from bayesel.inference.estimation.smooth import SmoothProfiler
from bayesel.inference.estimation.stepped import SteppedProfiler
from bayesel.inference.estimation.surface import FAR, Surface, hold
from bayesel.inference.exploration.climbing import Mode, conditional_widths
from bayesel.inference.exploration.modes import clear_peaks
from bayesel.models.model import Model

MAX_PEAKS = 32
# A maximum this far below the highest is outside any confidence set of interest.
_NEGLIGIBLE = 25.0
_MOST_AXES_SCANNED = 10
# A climb that ends this many standard errors away, with no fall beyond it, has no end.
_DISTANT, _SAME_LIMIT = 300.0, 1e-3


@dataclass(frozen=True)
class Landscape:
    """The local maxima of a model's likelihood, highest first, and the sandwich at the highest."""

    model: Model
    peaks: list[Mode]
    sandwich: Sandwich
    is_smooth: bool
    jumps: Jumps | None

    @property
    def top(self) -> Mode:
        return self.peaks[0]

    def profiler(self, bounds: Array | None = None) -> Profiler:
        """Return a fresh workspace, so that no result depends on what was asked before it."""
        surface = Surface(self.model, bounds, self.sandwich.rank)
        surface.set_anchor(self.top)
        surface.jumps = self.jumps
        kind = SmoothProfiler if self.is_smooth else SteppedProfiler
        return kind(surface, self.peaks, self.top.value if bounds is None else math.inf)


def find_landscape(model: Model, hints: tuple[Array, ...] = ()) -> Landscape:
    """Search from the model's start, from any ``hints``, and then from all around."""
    model = model.for_run(300 * len(model.names), model.initial)
    surface = Surface(model)
    smooth = find_anchor(surface, hints)
    surface.jumps = None if smooth else find_jumps(model, surface.anchor)
    search = Search((SmoothProfiler if smooth else SteppedProfiler)(surface))
    search.climb(surface.anchor)
    for hint in hints:
        search.climb(search.start_at(hint))
    if not (model.source.has_one_root and search.peaks[0].value > -1e-9):
        search.look_everywhere()
    top, *others = search.ranked()
    if search.is_at_infinity(top):
        moves = np.abs(top.point - surface.anchor.point) / surface.errors
        names = ", ".join(
            repr(name) for name, move in zip(model.names, moves, strict=True) if move > 0.01 * moves.max()
        )
        raise EstimationError(f"the likelihood has no maximum: it keeps rising as {names} goes to infinity")
    measured = sandwich_at(surface, top.point, smooth)
    return Landscape(model, [replace(top, factor=measured.factor), *others], measured, smooth, surface.jumps)


class Search:
    """Collects the maxima of a likelihood in ``peaks``."""

    def __init__(self, profiler: Profiler, peaks: Sequence[Mode] = ()) -> None:
        self.profiler, self.surface, self.peaks = profiler, profiler.surface, list(peaks)

    def ranked(self) -> list[Mode]:
        """Return the maxima that matter. Of several equally high, the first found leads."""
        best = max(peak.value for peak in self.peaks)
        kept = [peak for peak in self.peaks if peak.value > best - _NEGLIGIBLE]
        return sorted(kept, key=lambda peak: -min(peak.value, best - self.profiler.resolution))[:MAX_PEAKS]

    def is_known(self, point: Array) -> bool:
        return any(peak.distances(point) < self.profiler.same_place for peak in self.peaks)

    def start_at(self, point: Array) -> Mode:
        """Far from the data, the moments change in proportion to the distance, and so must the axes."""
        stretch = max(1.0, self.surface.distance(point) / 30)
        return self.surface.best_of([point], stretch * self.surface.anchor.factor)

    def climb(self, start: Mode) -> None:
        """Record the maximum that ``start`` leads to, if it is new and not negligible."""
        if start.value == -math.inf or self.is_known(start.point):
            return
        top, resolution = self.profiler.climbed(start, self.is_known), self.profiler.resolution
        best = max((peak.value for peak in self.peaks), default=-math.inf)
        if top.value < best - _NEGLIGIBLE or (top.value < best + resolution and self.is_known(top.point)):
            return
        # A lesser maximum is only a start for profiles, which verify their own results.
        is_lesser = top.value < best - resolution
        if not is_lesser and not self.is_at_infinity(top):
            top = self.profiler.summit(top)
        if self.is_at_infinity(top, 5.0 if is_lesser else _DISTANT):
            self._add_limit(top)
        elif top.value > best + resolution or not self.is_known(top.point):
            self.peaks.append(top)

    def is_at_infinity(self, top: Mode, nearest: float = _DISTANT) -> bool:
        """Return whether a climb has run off along a ray, on which the likelihood tends to a limit."""
        surface, ray = self.surface, top.point - self.surface.anchor.point
        return surface.distance(top.point) > nearest and all(
            surface.value(top.point + share * ray) > top.value - _SAME_LIMIT for share in (0.37, 6.1)
        )

    def _add_limit(self, top: Mode) -> None:
        """Record a distant point on the best ray near ``top``, unless that limit is known."""
        surface, origin = self.surface, self.surface.anchor.point
        limit = self.start_at(origin + (top.point - origin) * FAR / surface.distance(top.point))
        if limit.value < top.value - _SAME_LIMIT:
            limit = self.start_at(top.point)
        lead = int(np.abs((limit.point - origin) / surface.errors).argmax())
        if isinstance(self.profiler, SmoothProfiler):
            turned = ascend(surface, replace(limit, factor=hold(limit.factor, [lead])[1]))
            limit = replace(turned, factor=limit.factor)
        for peak in filter(self.is_at_infinity, self.peaks):
            is_same_side = (peak.point - origin)[lead] * (limit.point - origin)[lead] > 0
            if is_same_side and abs(peak.value - limit.value) < 10 * _SAME_LIMIT:
                return
        self.peaks.append(limit)

    def visit(self, point: Array) -> None:
        start = self.start_at(point)
        landed = self.profiler.landed(replace(start, factor=self.surface.anchor.factor), self.is_known)
        # Where the moments are fitted this badly, Gauss-Newton has lost its way, and solves are slow.
        if landed.value > 4 * self.peaks[0].value - 10 * _NEGLIGIBLE:
            self.climb(landed)
        # Gauss-Newton sees only the nearest root, and not a maximum where the moments are merely noisy.
        if start.value > self.peaks[0].value - _NEGLIGIBLE:
            self.climb(start)

    def look_everywhere(self, until: Callable[[list[Mode]], bool] = lambda peaks: False) -> None:
        """Scan lines through each maximum, and try spread-out starts for as long as they find new ones."""
        surface, scanned, starts = self.surface, 0, 0
        centre, spread = prior_region(surface.model)
        while len(self.peaks) < MAX_PEAKS and not until(self.peaks):
            if scanned < min(len(self.peaks), 6):
                self._scan(self.peaks[scanned])
                scanned += 1
            elif starts < min(8 * len(self.peaks), 64):
                noise, starts = surface.rng.standard_normal(centre.size), starts + 1
                around = (
                    surface.anchor.point + 10 ** surface.rng.uniform(0.5, 2) * surface.anchor.factor @ noise
                )
                self.visit(around if starts % 2 else centre + spread * noise)
            else:
                return

    def _scan(self, peak: Mode) -> None:
        """Visit the quadratic approximation's peaks along each parameter, with the rest following or not."""
        surface, dimension = self.surface, peak.point.size
        if surface.distance(peak.point) > 0.1 * FAR:
            return
        covariance = peak.factor @ peak.factor.T
        following = covariance / np.sqrt(np.diag(covariance))[:, None]
        lines = [*following, *np.diag(conditional_widths(peak.factor))] if dimension > 1 else following
        count = int(np.clip(3e6 / (len(lines) * (surface.model.work + 3000)) / dimension, 10, 300))
        outward = np.geomspace(1, 1e4, count)
        offsets, found = np.concatenate([-outward[::-1], [0], outward]), []
        for line in lines[: 2 * _MOST_AXES_SCANNED]:
            points = peak.point + offsets[:, None] * line
            values = surface.evaluator.rough_values(points)
            found += [(values[k], points[k]) for k in clear_peaks(values) if k != count]
        for _, point in sorted(found, key=lambda entry: -entry[0])[: MAX_PEAKS if dimension == 1 else 8]:
            if len(self.peaks) < MAX_PEAKS:
                self.visit(point)
