"""A posterior's modes, each with its Laplace approximation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.optimize.ascent import IsKnown, Mode, conditional_widths
from bayesel.optimize.calibrated_modes import along_plateau
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.funnels import Funnel
from bayesel.optimize.gauss_newton import SEARCH_STEPS, descend
from bayesel.optimize.initialisation import Initialisation
from bayesel.optimize.laplace import is_sound, local_maximum, with_axis_widths, with_local_shape
from bayesel.optimize.multistart import Multistart
from bayesel.optimize.prior_shape import NARROW
from bayesel.optimize.spikes import Spike, find_spikes
from bayesel.posterior.calibrated_term import Stretch
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.target import Target

MAX_MODES = 64
# The budget never stops a search that has found fewer modes than this.
_FEWEST_AT_CAP = 12
_ALIKE = 5.0  # a ratio of widths
# A mode whose log mass is this far below the best one's is of no account.
_LOG_MASS_RANGE = 12.0
# One within this range is worth a chain, or a check, of its own.
_LEADING_RANGE = 4.0
# Points this many standard deviations from a mode belong to it.
_SAME_MODE = 2.0
# A root of the moments is on a ridge if its log density is within this of the mode that it leads to.
_RIDGE_DEPTH = 6.0
# A root this far below the best mode, with a tenth as much again for each parameter, is not followed.
_HOPELESS_DEPTH = 100.0
_PLATEAU_SHARE = 1e-3
_NEARLY_NORMAL = 100.0  # degrees of freedom
# Standard deviations that a scan must reach, when a prior says how far to look and when none does.
_REACH_WITH_PRIOR, _REACH_WITHOUT_PRIOR = 10.0, 1e4


@dataclass(frozen=True)
class Modes:
    """The modes that matter, with points along any ridge between them, in the order of their finding."""

    found: list[Mode]
    is_complete: bool  # the search ran out of places to look, before it reached a cap
    spikes: list[Spike]

    @property
    def by_mass(self) -> list[Mode]:
        return sorted(self.found, key=lambda mode: -mode.log_mass)


def leading(by_mass: list[Mode]) -> list[Mode]:
    """Return the modes, given heaviest first, that each hold a fair part of the mass."""
    return [mode for mode in by_mass if mode.log_mass > by_mass[0].log_mass - _LEADING_RANGE]


def has_one_mode(target: Target, initialisation: Initialisation) -> bool:
    """Say whether the likelihood has one mode, by theorem or by its stretch, and the prior adds none."""
    is_simple = isinstance(target, MomentTarget) and (target.stretch or target.source.has_one_root)
    return bool(is_simple) and not initialisation.prior_adds_modes


def find_modes(explorer: Explorer, initialisation: Initialisation) -> list[Mode]:
    """Return the modes that matter, heaviest first."""
    return search_for_modes(explorer, initialisation).by_mass


def search_for_modes(
    explorer: Explorer, initialisation: Initialisation, funnel: Funnel | None = None
) -> Modes:
    """Search from the first mode, or from the heaviest place of a funnel, whose own ridge is known."""
    first = max(funnel.places, key=lambda place: place.log_mass) if funnel else initialisation.mode
    target, search = explorer.workers.target, _ModeSearch(explorer, initialisation, first, funnel)
    if target.stretch:
        search.visit_known_places(target.stretch, initialisation)
    if has_one_mode(target, initialisation):
        return Modes(search.heavy_modes(), True, [])
    if initialisation.prior_adds_modes:
        (spikes,) = explorer.step(
            lambda _: [find_spikes(target, first, initialisation.centre, initialisation.spread)]
        )
        search.spikes = [Spike(int(axis), place, width) for axis, place, width in spikes]
    affordable = costs.SEARCH_WORK / (target.work + 0.1 * costs.PYTHON_CALL)
    budget = explorer.evaluations + np.clip(affordable, *costs.SEARCH_EVALUATIONS)

    def is_done() -> bool:
        count = len(search.heavy_modes())
        return count >= MAX_MODES or (count >= _FEWEST_AT_CAP and explorer.evaluations > budget)

    is_complete = search.search(is_done)
    return Modes(search.heavy_modes(), is_complete, search.spikes)


class _ModeSearch(Multistart):
    def __init__(
        self, explorer: Explorer, initialisation: Initialisation, first: Mode, funnel: Funnel | None
    ) -> None:
        target, region = explorer.workers.target, (initialisation.centre, initialisation.spread)
        if target.stretch:  # Only the prior can add modes, and they matter only where the likelihood is.
            errors = np.linalg.norm(target.stretch.factor, axis=1)
            region = region if explorer.workers.evaluator.is_transformed else (first.point, 3 * errors)
        reach = _REACH_WITH_PRIOR if isinstance(target, MomentTarget) else _REACH_WITHOUT_PRIOR
        super().__init__([first], *region, explorer.rng, target.work, reach)
        self.explorer, self.is_smooth = explorer, initialisation.is_smooth
        self.spikes: list[Spike] = []
        self._funnel = funnel
        self._light_modes: list[Mode] = []  # known, but no reason to search on
        self._seeks_roots = isinstance(target, MomentTarget) and not target.stretch

    def heavy_modes(self) -> list[Mode]:
        least = max(mode.log_mass for mode in self.peaks) - _LOG_MASS_RANGE
        return [mode for mode in self.peaks if mode.log_mass > least]

    def visit_known_places(self, stretch: Stretch, initialisation: Initialisation) -> None:
        first = self.peaks[0]
        least = first.log_mass + math.log(_PLATEAU_SHARE)
        self.peaks += [place for place in along_plateau(self.explorer, stretch) if place.log_mass > least]
        # Student's tails let a prior that is at odds with the data keep a mode of its own.
        is_narrow = initialisation.spread < NARROW * np.linalg.norm(first.factor, axis=1)
        if is_narrow.any() and (stretch.degrees.min() < _NEARLY_NORMAL or initialisation.prior_adds_modes):
            self.visit(np.where(is_narrow, initialisation.centre, first.point))

    def scanned(self, maximum: Mode) -> list[Array]:
        for spike in self.spikes:
            self._record(partial(self._on_spike, maximum, spike))
        return super().scanned(maximum)

    def _on_spike(self, maximum: Mode, spike: Spike, evaluator: Evaluator) -> list[Mode]:
        """A spike can lie inside a wider mode, so only modes that are as narrow count as known."""
        point, widths = maximum.point.copy(), conditional_widths(maximum.factor)
        point[spike.axis], widths[spike.axis] = spike.place, spike.width
        start = Mode(point, evaluator.value(point), np.diag(widths))
        if start.value == -math.inf or self._as_narrow_as(start)(point):
            return []
        top = local_maximum(evaluator, start, self.is_smooth, self._as_narrow_as(start))
        return [top] if is_sound(top) and not self._as_narrow_as(top)(top.point) else []

    def _as_narrow_as(self, other: Mode) -> IsKnown:
        widest, known = _ALIKE * conditional_widths(other.factor), (*self.peaks, *self._light_modes)
        return partial(_is_near, [mode for mode in known if (conditional_widths(mode.factor) < widest).all()])

    def is_known(self, point: Array) -> bool:
        if self._funnel and self._funnel.accounts_for(point):
            return True
        return _is_near([*self.peaks, *self._light_modes], point)

    def rough_values(self, points: Array) -> Array:
        return self.explorer.values(points, rough=True)

    def visit(self, start: Array) -> None:
        self._record(partial(self._new_modes, start))

    def _record(self, job: Callable[[Evaluator], list[Mode]]) -> None:
        for mode in filter(is_sound, self.explorer.modes(job)):
            is_heavy = mode.log_mass > max(peak.log_mass for peak in self.peaks) - _LOG_MASS_RANGE
            (self.peaks if is_heavy else self._light_modes).append(mode)

    def _new_modes(self, start: Array, evaluator: Evaluator) -> list[Mode]:
        if self.is_known(start):
            return []
        first = (
            self._root(evaluator, start)
            if self._seeks_roots
            else with_axis_widths(evaluator, start, self.spread)
        )
        if first is None or first.value == -math.inf:
            return []
        top = local_maximum(evaluator, first, self.is_smooth, self.is_known)
        found = [] if self.is_known(top.point) else [top]
        is_on_ridge = first.value > top.value - _RIDGE_DEPTH and first.distances(top.point) > 2 * _SAME_MODE
        if self._seeks_roots and not self._funnel and is_on_ridge:
            found.append(with_local_shape(evaluator, first, self.is_smooth))
        return found

    def _root(self, evaluator: Evaluator, start: Array) -> Mode | None:
        """Return the root of the moments that Gauss-Newton finds, unless it finds none or a known one."""
        steps = conditional_widths(self.peaks[0].factor)
        point, local, is_settled = descend(evaluator, start, self.spread, self.is_known, steps, SEARCH_STEPS)
        if local is None or not is_settled or self.is_known(point):
            return None
        floor = max(mode.value for mode in self.peaks) - _HOPELESS_DEPTH * (1 + 0.1 * point.size)
        return Mode(point, evaluator.values(point[None], np.array([floor]))[0], local.factor(self.spread))


def _is_near(modes: list[Mode], point: Array) -> bool:
    return any(mode.distances(point) < _SAME_MODE for mode in modes)
