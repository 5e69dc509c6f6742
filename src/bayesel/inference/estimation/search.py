"""Finds the highest maximum of the likelihood, and the others that a confidence set may reach."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.inference.climbing import Mode, conditional_widths
from bayesel.inference.estimation.ascent import ascend, nowhere
from bayesel.inference.estimation.profiler import Profiler
from bayesel.inference.estimation.sandwich import Sandwich, UnidentifiedError, has_jumps, sandwich
from bayesel.inference.estimation.smooth import SmoothProfiler
from bayesel.inference.estimation.stepped import SteppedProfiler
from bayesel.inference.estimation.surface import FAR, Surface
from bayesel.inference.explorer import Explorer
from bayesel.inference.modes import clear_peaks
from bayesel.inference.moment_descent import Linearisation, descend, is_smooth, linearise
from bayesel.inference.terrain import survey
from bayesel.inference.workers import Workers
from bayesel.models.model import Model

MAX_PEAKS = 32
# A maximum this far below the highest is outside any confidence set of interest.
_NEGLIGIBLE = 25.0
_MOST_AXES_SCANNED = 10


@dataclass(frozen=True)
class Landscape:
    """The local maxima of a model's likelihood, highest first, and the sandwich at the highest."""

    model: Model
    peaks: list[Mode]
    sandwich: Sandwich
    is_smooth: bool

    @property
    def top(self) -> Mode:
        return self.peaks[0]

    def profiler(self, bounds: Array | None = None) -> Profiler:
        """Return a fresh workspace, so that no result depends on what was asked before it."""
        surface = Surface(self.model, bounds, self.sandwich.rank)
        surface.set_anchor(self.top)
        kind = SmoothProfiler if self.is_smooth else SteppedProfiler
        return kind(surface, self.peaks, self.top.value if bounds is None else math.inf)


def find_landscape(model: Model, hints: tuple[Array, ...] = ()) -> Landscape:
    """Search from the model's start, from any ``hints``, and then from all around."""
    surface = Surface(model)
    smooth = _anchor(surface, hints)
    search = _Search((SmoothProfiler if smooth else SteppedProfiler)(surface))
    search.climb(surface.anchor)
    for hint in hints:
        search.climb(search.start_at(hint))
    if not (model.source.has_one_root and search.peaks[0].value > -1e-9):
        search.look_everywhere()
    top, *others = search.ranked()
    if surface.distance(top.point) > 0.1 * FAR and top.value < -1e-9:
        moves = np.abs(top.point - surface.anchor.point) / surface.errors
        names = ", ".join(repr(name) for name, move in zip(model.names, moves, strict=True) if move > 1e3)
        raise EstimationError(f"the likelihood has no maximum: it keeps rising as {names} goes to infinity")
    measured = _sandwich_at(surface, top.point, smooth)
    return Landscape(model, [replace(top, factor=measured.factor), *others], measured, smooth)


def _prior_region(model: Model) -> tuple[Array, Array]:
    """Return a centre and a spread for starts. This is all that the prior's density is used for."""
    wide = 100 * np.maximum(np.abs(model.initial), 1.0)
    if model.prior.quantiles is None:
        return model.initial.copy(), wide
    below, centre, above = model.prior.quantiles
    return centre, np.where(np.isfinite(above - below), 0.5 * (above - below), wide)


def _sandwich_at(surface: Surface, point: Array, smooth: bool) -> Sandwich:
    steps = conditional_widths(surface.anchor.factor)
    local = linearise(surface.evaluator, point, steps, FAR * steps)
    assert local is not None
    return sandwich(surface, point, local.steps, smooth)


def _anchor(surface: Surface, hints: tuple[Array, ...]) -> bool:
    """Anchor the surface at a point of the support that fits the moments well. Return whether they are smooth."""
    failures: list[tuple[float, UnidentifiedError]] = []
    for point, local in _landings(surface, hints):
        if (value := surface.value(point)) == -math.inf:
            continue
        smooth = surface.model.source.is_smooth
        if smooth is None:
            smooth = is_smooth(surface.evaluator, local) and not has_jumps(surface, point, local.steps)
        try:
            measured = sandwich(surface, point, local.steps, smooth)
        except UnidentifiedError as error:
            failures.append((value, error))
            continue
        surface.rank = measured.rank
        surface.set_anchor(Mode(point, value, measured.factor))
        return smooth
    if failures:
        raise EstimationError(str(max(failures, key=lambda failure: failure[0])[1]))
    raise EstimationError(
        "the likelihood is positive only where the moments all vanish, so there is no estimate. "
        "Check that the data vary, or give a better initial"
    )


def _landings(surface: Surface, hints: tuple[Array, ...]) -> Iterator[tuple[Array, Linearisation]]:
    """Yield where Gauss-Newton leads from ever more laborious starts, those that settle first."""
    model, unsettled = surface.model, []
    centre, spread = _prior_region(model)
    wide = FAR * np.maximum(spread, np.maximum(np.abs(model.initial), 1.0))

    def starts() -> Iterator[Array]:
        yield from (*hints, model.initial.copy(), centre)
        for size in (1e-3, 1e-2, 0.1, 1.0):
            yield model.initial + size * spread * surface.rng.standard_normal(centre.size)
        # The sampler's own search works in free coordinates, and says why if there is no support.
        with Workers(model) as workers:
            yield workers.evaluator.to_parameters(survey(Explorer(workers, surface.rng)).mode.point)

    for start in starts():
        for longest in (wide, spread):
            point, local, settled = descend(surface.evaluator, start, longest, nowhere)
            if local is not None and (local := linearise(surface.evaluator, point, local.steps, longest)):
                if settled:
                    yield point, local
                else:
                    unsettled.append((point, local))
    if local := linearise(surface.evaluator, start, 1e-2 * spread, wide):
        unsettled.append((start, local))
    yield from sorted(unsettled, key=lambda landing: -surface.value(landing[0]))


class _Search:
    def __init__(self, profiler: Profiler) -> None:
        self.profiler, self.surface = profiler, profiler.surface
        self.peaks: list[Mode] = []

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
        surface = self.surface
        if start.value == -math.inf or self.is_known(start.point):
            return
        if self.peaks and isinstance(self.profiler, SmoothProfiler):
            start = ascend(surface, start, is_known=self.is_known)
        if self.peaks and start.value < max(peak.value for peak in self.peaks) - _NEGLIGIBLE:
            return
        top = self.profiler.summit(start, self.is_known)
        if (distance := surface.distance(top.point)) > FAR:
            nearer = self.start_at(surface.anchor.point + (top.point - surface.anchor.point) * FAR / distance)
            top = nearer if nearer.value > top.value - 1e-3 else top
        if not self.is_known(top.point):
            self.peaks.append(top if surface.distance(top.point) < 1e3 else self._rescaled(top))

    def _rescaled(self, top: Mode) -> Mode:
        """Give a distant maximum axes that are no longer than its distance, however flat it is."""
        longest = self.surface.distance(top.point)
        is_flat = np.linalg.norm(self.surface.anchor.inverse @ top.factor, 2) > longest
        return replace(top, factor=self.start_at(top.point).factor) if is_flat else top

    def visit(self, point: Array) -> None:
        start = self.start_at(point)
        self.climb(self.profiler.landed(replace(start, factor=self.surface.anchor.factor), self.is_known))
        # Gauss-Newton sees only the nearest root, and not a maximum where the moments are merely noisy.
        if start.value > self.peaks[0].value - _NEGLIGIBLE:
            self.climb(start)

    def look_everywhere(self) -> None:
        """Scan lines through each maximum, and try spread-out starts for as long as they find new ones."""
        surface, scanned, starts = self.surface, 0, 0
        centre, spread = _prior_region(surface.model)
        while len(self.peaks) < MAX_PEAKS:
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
        """Visit the peaks of the quadratic approximation along each parameter, with the others following or not."""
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
