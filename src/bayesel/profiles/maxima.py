"""Finds the highest maximum of the likelihood, and the others that a confidence set may reach."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.optimize.ascent import Mode, conditional_widths
from bayesel.optimize.multistart import Multistart
from bayesel.optimize.starts import prior_region
from bayesel.posterior.moment_target import MomentTarget
from bayesel.profiles.feasible_point import find_feasible_point, sandwich_at
from bayesel.profiles.jumps import Jumps, find_jumps
from bayesel.profiles.objective import FAR, FAR_FROM_DATA, LEVEL, SAME_LIMIT, Objective, hold
from bayesel.profiles.profiler import Profiler
from bayesel.profiles.sandwich import Sandwich
from bayesel.profiles.smooth import SmoothProfiler
from bayesel.profiles.stepped import SteppedProfiler
from bayesel.profiles.verified_ascent import ascend

MAX_PEAKS = 32  # A periodic likelihood has no last one.
_MOST_ENDS = 2 * MAX_PEAKS  # of ascents at new places, of which a plateau or a ridge has no last one either
# A maximum this far below the highest is outside any confidence set of interest.
_DEPTH_OF_INTEREST = 25.0
_DEPTH_OF_A_CONTENDER = 7.6  # One this far below is at the end of a 99.99% interval.
_FIRST_PEAKS = 4  # These count however low they are, since they show that the likelihood is rough.
_LEAST_REACH = 1e4  # of a scan, in standard errors
# An ascent that ends this many standard errors away, with no fall beyond it, has no end. A lesser maximum
# only starts profiles, so a wrong guess about one costs little.
_DISTANT, _DISTANT_IF_LESSER = 300.0, 5.0
# How much further along a ray to look for a fall. Round numbers could match a period of the moments.
_PROBES_ON_A_RAY = 0.37, 6.1
# A log ratio this near zero is at a root, and nothing is higher.
_AT_ROOT = -1e-9
_GAIN_AFTER_A_STALL = 0.1  # Less is gained by creeping along a plateau.
# Where to look for a valley, as shares of the way from a maximum to a higher one.
_PROBES_FOR_A_VALLEY = 0.37, 0.11, 0.71, 0.023, 0.93
# The most by which the lengths of a maximum's axes may differ, in the estimate's standard errors.
_MOST_ELONGATED = 1e6
# Moves that only rounding error can feel: this share of a parameter, and at most this much of its error.
_LAST_DIGITS, _IMPERCEPTIBLE = 1e-8, 1e-6


@dataclass(frozen=True)
class Maxima:
    """The local maxima of a model's likelihood, highest first, and the sandwich at the highest."""

    model: MomentTarget
    peaks: list[Mode]
    sandwich: Sandwich
    is_smooth: bool
    jumps: Jumps | None
    is_cut_short: bool = False  # whether the search ended while it was still finding new places

    @property
    def top(self) -> Mode:
        return self.peaks[0]

    @property
    def errors(self) -> Array:
        """The parameters' units, which are known even where standard errors are not."""
        return np.linalg.norm(self.top.factor, axis=1)

    def profiler(self, bounds: Array | None = None) -> Profiler:
        """Return a fresh workspace, so that no result depends on what was asked before it."""
        objective = Objective(self.model, bounds, self.sandwich.rank)
        objective.set_estimate(self.top)
        objective.jumps = self.jumps
        kind = SmoothProfiler if self.is_smooth else SteppedProfiler
        return kind(objective, self.peaks, self.top.value if bounds is None else math.inf)


def find_maxima(model: MomentTarget, hints: tuple[Array, ...] = ()) -> Maxima:
    """Search from the model's start, from any ``hints``, and then from all around."""
    model = model.for_run(costs.PROFILE_EVALUATIONS_FOR_A_PARAMETER * len(model.names), model.initial)
    objective = Objective(model)
    smooth = find_feasible_point(objective, hints)
    objective.jumps = None if smooth else find_jumps(model, objective.estimate)
    search = Search((SmoothProfiler if smooth else SteppedProfiler)(objective))
    search.ascend_from(objective.estimate)
    for hint in hints:
        search.ascend_from(search.start_at(hint))
    if not (model.source.has_one_root and search.peaks[0].value > _AT_ROOT):
        search.look_everywhere()
    top, *others = search.ranked()
    if search.is_at_infinity(top):
        moves = np.abs(top.point - objective.estimate.point) / objective.errors
        names = ", ".join(
            repr(name) for name, move in zip(model.names, moves, strict=True) if move > 0.01 * moves.max()
        )
        raise EstimationError(f"the likelihood has no maximum: it keeps rising as {names} goes to infinity")
    measured = sandwich_at(objective, top.point, smooth)
    peaks = [replace(top, factor=measured.factor), *others]
    return Maxima(model, peaks, measured, smooth, objective.jumps, search.is_spent())


class Search(Multistart):
    """Collects the maxima of a likelihood, and its limits at infinity."""

    def __init__(self, profiler: Profiler, peaks: Sequence[Mode] = ()) -> None:
        self.profiler, self.objective, model = profiler, profiler.objective, profiler.objective.model
        super().__init__(list(peaks), *prior_region(model), self.objective.rng, model.work, _LEAST_REACH)
        self._ends = 0

    def contenders(self) -> list[Mode]:
        # The worse the best one fits, the more room there is above it, and the more the others count.
        floor = 2 * min(max(peak.value for peak in self.peaks), 0.0) - _DEPTH_OF_A_CONTENDER
        return [peak for k, peak in enumerate(self.peaks) if k < _FIRST_PEAKS or peak.value > floor]

    def is_spent(self) -> bool:
        return len(self.contenders()) >= MAX_PEAKS or self._ends >= _MOST_ENDS

    def ranked(self) -> list[Mode]:
        """Return the maxima that matter. Of several equally high, the first found leads."""
        best = max(peak.value for peak in self.peaks)
        kept = [peak for peak in self.peaks if peak.value > best - _DEPTH_OF_INTEREST]
        distinct: list[Mode] = []
        for peak in sorted(kept, key=lambda peak: -min(peak.value, best - self.profiler.resolution)):
            if not self._is_joined(peak, distinct):
                distinct.append(peak)
        return distinct[:MAX_PEAKS]

    def _is_joined(self, top: Mode, peaks: list[Mode]) -> bool:
        """Return whether no valley parts ``top`` from a peak as high, as on a plateau or after a stall."""
        floor = top.value - SAME_LIMIT
        return isinstance(self.profiler, SmoothProfiler) and any(
            all(
                self.objective.value(top.point + share * (peak.point - top.point), floor) > floor
                for share in _PROBES_FOR_A_VALLEY
            )
            for peak in peaks
            if peak.value > floor
        )

    def _is_rounding_error(self, top: Mode) -> bool:
        """Return whether the height depends on the parameters' last digits, as where large terms cancel."""
        widths = conditional_widths(self.objective.estimate.factor)
        move = np.minimum(_LAST_DIGITS * np.abs(top.point), _IMPERCEPTIBLE * widths)
        return isinstance(self.profiler, SmoothProfiler) and any(
            10 * SAME_LIMIT < abs(self.objective.value(top.point + share * move) - top.value) < math.inf
            for share in _PROBES_FOR_A_VALLEY
        )

    def _with_sound_axes(self, top: Mode) -> Mode:
        """Limit the axes, which BFGS stretches without end on a plateau and shrinks to nothing at an edge."""
        estimate, longest = self.objective.estimate, max(self.objective.distance(top.point), FAR_FROM_DATA)
        if not np.isfinite(relative := estimate.inverse @ top.factor).all():
            return self.start_at(top.point)
        directions, lengths, _ = np.linalg.svd(relative)
        sound = np.clip(lengths, min(lengths[0], longest) / _MOST_ELONGATED, longest)
        return top if (sound == lengths).all() else replace(top, factor=estimate.factor @ directions * sound)

    def is_known(self, point: Array) -> bool:
        return any(peak.distances(point) < self.profiler.same_maximum for peak in self.peaks)

    def start_at(self, point: Array, floor: float = -math.inf) -> Mode:
        """Far from the data, the moments change in proportion to the distance, and so must the axes."""
        stretch = max(1.0, self.objective.distance(point) / FAR_FROM_DATA)
        return self.objective.best_of([point], stretch * self.objective.estimate.factor, floor)

    def ascend_from(self, start: Mode) -> None:
        """Record the maximum that ``start`` leads to, if it is new and not negligible."""
        if start.value == -math.inf or self.is_known(start.point):
            return
        top, resolution = self.profiler.local_maximum(start, self.is_known), self.profiler.resolution
        if self.peaks and isinstance(self.profiler, SmoothProfiler) and not self.is_known(top.point):
            # Axes from a place where the moments were nearly dependent can lack a direction, and stall it.
            again = self.profiler.local_maximum(self.start_at(top.point), self.is_known)
            top = again if again.value > top.value + _GAIN_AFTER_A_STALL else top
        best = max((peak.value for peak in self.peaks), default=-math.inf)
        if top.value < best - _DEPTH_OF_INTEREST or (
            top.value < best + resolution and self.is_known(top.point)
        ):
            return
        self._ends += 1
        if self.peaks and self._is_rounding_error(top):
            return
        # A lesser maximum is only a start for profiles, which verify their own results.
        is_lesser = top.value < best - resolution
        if not is_lesser and not self.is_at_infinity(top):
            top = self.profiler.verified_maximum(top)
        if self.is_at_infinity(top, _DISTANT_IF_LESSER if is_lesser else _DISTANT):
            self._add_limit(top)
        elif top.value > best + resolution or not (
            self.is_known(top.point) or self._is_joined(top, self.peaks)
        ):
            self.peaks.append(self._with_sound_axes(top))

    def is_at_infinity(self, top: Mode, nearest: float = _DISTANT) -> bool:
        """Return whether an ascent has run off along a ray, on which the likelihood tends to a limit."""
        objective, ray = self.objective, top.point - self.objective.estimate.point
        return objective.distance(top.point) > nearest and all(
            objective.value(top.point + share * ray) > top.value - SAME_LIMIT for share in _PROBES_ON_A_RAY
        )

    def _add_limit(self, top: Mode) -> None:
        """Record a distant point on the best ray near ``top``, unless that limit is known."""
        objective, origin = self.objective, self.objective.estimate.point
        limit = self.start_at(origin + (top.point - origin) * FAR / objective.distance(top.point))
        if limit.value < top.value - SAME_LIMIT:
            limit = self.start_at(top.point)
        lead = int(np.abs((limit.point - origin) / objective.errors).argmax())
        if isinstance(self.profiler, SmoothProfiler):
            turned = ascend(objective, replace(limit, factor=hold(limit.factor, [lead])[1]))
            limit = replace(turned, factor=limit.factor)
        for peak in filter(self.is_at_infinity, self.peaks):
            is_same_side = (peak.point - origin)[lead] * (limit.point - origin)[lead] > 0
            if is_same_side and abs(peak.value - limit.value) < 10 * SAME_LIMIT:
                return
        if not self._is_joined(limit, self.peaks):
            self.peaks.append(limit)

    def visit(self, start: Array) -> None:
        floor, axes = self.peaks[0].value - _DEPTH_OF_INTEREST, self.objective.estimate.factor
        # Where the moments are fitted this badly, Gauss-Newton has lost its way, and solves are slow.
        first, lost = self.start_at(start, floor), 4 * self.peaks[0].value - 10 * _DEPTH_OF_INTEREST
        root = self.profiler.towards_root(replace(first, factor=axes), self.is_known, lost)
        if root.value > lost:
            self.ascend_from(root)
        # Gauss-Newton sees only the nearest root, and not a maximum where the moments are merely noisy.
        if first.value > floor:
            self.ascend_from(first)

    def look_everywhere(self, until: Callable[[list[Mode]], bool] = lambda peaks: False) -> None:
        self.search(lambda: self.is_spent() or until(self.peaks))

    def rough_values(self, points: Array) -> Array:
        return self.objective.evaluator.rough_values(points)

    def scanned(self, maximum: Mode) -> list[Array]:
        is_a_limit = self.objective.distance(maximum.point) > LEVEL
        return [] if is_a_limit else super().scanned(maximum)
