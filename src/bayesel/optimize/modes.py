"""A posterior's modes, each with its Laplace approximation."""

import math
from functools import partial

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode, conditional_widths
from bayesel.optimize.calibrated_modes import along_plateau
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.gauss_newton import descend
from bayesel.optimize.initialisation import Initialisation
from bayesel.optimize.laplace import local_maximum, with_axis_widths, with_local_shape
from bayesel.optimize.multistart import Multistart
from bayesel.posterior.calibrated_term import Stretch
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.joint import EllipticalJoint
from bayesel.posterior.moment_target import MomentTarget

MAX_MODES = 64
# A mode whose log mass is this far below the best one's is of no account.
_LOG_MASS_RANGE = 12.0
# Points this many standard deviations from a mode belong to it.
_SAME_MODE = 2.0
# A root of the moments is on a ridge if its log density is within this of the mode that it leads to.
_RIDGE_DEPTH = 6.0
# A root this far below the best mode, with a tenth as much again for each parameter, is not followed.
_HOPELESS_DEPTH = 100.0
_PLATEAU_SHARE = 1e-3
_NARROW_PRIOR, _NEARLY_NORMAL = 10.0, 100.0  # in standard errors, and degrees of freedom
# Standard deviations that a scan must reach, when a prior says how far to look and when none does.
_REACH_WITH_PRIOR, _REACH_WITHOUT_PRIOR = 10.0, 1e4


def find_modes(explorer: Explorer, initialisation: Initialisation) -> list[Mode]:
    """Return the modes that matter, heaviest first, with points along any ridge between them."""
    target, search = explorer.workers.target, _ModeSearch(explorer, initialisation)
    if target.stretch:
        search.visit_known_places(target.stretch)
    # A stretched likelihood has one mode, and so then does a posterior unless its prior is a function.
    is_plain = target.stretch and isinstance(target.prior.joint, EllipticalJoint | None)
    if not is_plain and not (isinstance(target, MomentTarget) and target.source.has_one_root):
        affordable = costs.SEARCH_WORK / (target.work + 0.1 * costs.PYTHON_CALL)
        budget = explorer.evaluations + np.clip(affordable, *costs.SEARCH_EVALUATIONS)

        def is_done() -> bool:
            is_spent = len(search.peaks) > 1 and explorer.evaluations > budget
            return is_spent or len(search.heavy_modes()) == MAX_MODES

        search.search(is_done)
    return search.heavy_modes()


class _ModeSearch(Multistart):
    def __init__(self, explorer: Explorer, initialisation: Initialisation) -> None:
        target, region = explorer.workers.target, (initialisation.centre, initialisation.spread)
        reach = _REACH_WITH_PRIOR if isinstance(target, MomentTarget) else _REACH_WITHOUT_PRIOR
        super().__init__([initialisation.mode], *region, explorer.rng, target.work, reach)
        self.explorer, self.is_smooth = explorer, initialisation.is_smooth
        self._light_modes: list[Mode] = []  # known, but no reason to search on
        self._seeks_roots = isinstance(target, MomentTarget) and not target.stretch

    def heavy_modes(self) -> list[Mode]:
        ordered = sorted(self.peaks, key=lambda mode: -mode.log_mass)
        return [mode for mode in ordered if mode.log_mass > ordered[0].log_mass - _LOG_MASS_RANGE][:MAX_MODES]

    def visit_known_places(self, stretch: Stretch) -> None:
        first = self.peaks[0]
        least = first.log_mass + math.log(_PLATEAU_SHARE)
        self.peaks += [place for place in along_plateau(self.explorer, stretch) if place.log_mass > least]
        # Student's tails let a prior that is at odds with the data keep a mode of its own.
        is_narrow = self.spread < _NARROW_PRIOR * np.linalg.norm(first.factor, axis=1)
        if is_narrow.any() and stretch.degrees.min() < _NEARLY_NORMAL:
            self.visit(np.where(is_narrow, self.centre, first.point))

    def is_known(self, point: Array) -> bool:
        return any(mode.distances(point) < _SAME_MODE for mode in (*self.peaks, *self._light_modes))

    def rough_values(self, points: Array) -> Array:
        return self.explorer.values(points, rough=True)

    def visit(self, start: Array) -> None:
        for mode in self.explorer.modes(partial(self._new_modes, start)):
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
        if self._seeks_roots and is_on_ridge:
            found.append(with_local_shape(evaluator, first, self.is_smooth))
        return [mode for mode in found if np.isfinite(mode.factor).all()]

    def _root(self, evaluator: Evaluator, start: Array) -> Mode | None:
        """Return the root of the moments that Gauss-Newton finds, unless it finds none or a known one."""
        steps = conditional_widths(self.peaks[0].factor)
        point, local, is_settled = descend(evaluator, start, self.spread, self.is_known, steps)
        if local is None or not is_settled or self.is_known(point):
            return None
        floor = max(mode.value for mode in self.peaks) - _HOPELESS_DEPTH * (1 + 0.1 * point.size)
        return Mode(point, evaluator.values(point[None], np.array([floor]))[0], local.factor(self.spread))
