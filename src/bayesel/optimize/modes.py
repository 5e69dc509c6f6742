"""Searches for more modes, from spread-out starts and along lines through the known ones."""

import math
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode, conditional_widths, reshaped
from bayesel.optimize.calibrated_modes import along_plateau
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.gauss_newton import descend
from bayesel.optimize.initialisation import Initialisation, as_arrays, local_maximum, with_axis_widths
from bayesel.posterior.calibrated_term import Stretch
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.joint import EllipticalJoint
from bayesel.posterior.moment_target import MomentTarget

MAX_MODES = 64
# A mode whose log mass is this far below the best one's is of no account.
_NEGLIGIBLE = 12.0
# Points this many standard deviations from a mode belong to it.
_SAME_MODE = 2.0
_FIRST_STARTS = 8
_PLATEAU_SHARE = 1e-3
_NARROW_PRIOR, _NEARLY_NORMAL = 10.0, 100.0  # in standard errors, and degrees of freedom
_MOST_AXES_SCANNED = 10


def find_modes(explorer: Explorer, initialisation: Initialisation) -> list[Mode]:
    """Return the modes that matter, heaviest first, with points along any ridge between them.

    The first pass is light. Only if it meets a surprise, such as a new mode or a start that leads
    nowhere, does the search go on, for as long as it keeps finding modes and its budget lasts.
    """
    target = explorer.workers.target
    search = _Search(explorer, initialisation)
    if target.stretch:
        search.visit_known_places(target.stretch)
    # A stretched likelihood has one mode, and so then does a posterior unless its prior is a function.
    is_plain = target.stretch and isinstance(target.prior.joint, EllipticalJoint | None)
    if is_plain or (isinstance(target, MomentTarget) and target.source.has_one_root):
        return search.heavy_modes()
    is_cheap = target.work < 500
    search.scan_axes(initialisation.mode, 600 if is_cheap else 40)
    for _ in range(_FIRST_STARTS if initialisation.centre.size <= 20 else _FIRST_STARTS // 2):
        search.visit(search.spread_start())
    if search.surprises or (is_cheap and not isinstance(target, MomentTarget)):
        search.persist(explorer.evaluations + int(min(max(3e7 / (target.work + 300), 1000), 60_000)))
    return search.heavy_modes()


class _Search:
    def __init__(self, explorer: Explorer, initialisation: Initialisation) -> None:
        self.explorer, self.initialisation = explorer, initialisation
        self.modes = [initialisation.mode]
        self.surprises = self.starts = 0
        self.budget = math.inf
        self._steps = conditional_widths(initialisation.mode.factor)

    def heavy_modes(self) -> list[Mode]:
        ordered = sorted(self.modes, key=lambda mode: -mode.log_mass)
        return [mode for mode in ordered if mode.log_mass > ordered[0].log_mass - _NEGLIGIBLE][:MAX_MODES]

    def visit_known_places(self, stretch: Stretch) -> None:
        initialisation = self.initialisation
        least = initialisation.mode.log_mass + math.log(_PLATEAU_SHARE)
        self.modes += [place for place in along_plateau(self.explorer, stretch) if place.log_mass > least]
        # Student's tails let a prior that is at odds with the data keep a mode of its own.
        is_narrow = initialisation.spread < _NARROW_PRIOR * np.linalg.norm(initialisation.mode.factor, axis=1)
        if is_narrow.any() and stretch.degrees.min() < _NEARLY_NORMAL:
            self.visit(np.where(is_narrow, initialisation.centre, initialisation.mode.point))

    def persist(self, budget: int) -> None:
        self.budget = budget
        scanned: set[int] = set()
        while self.explorer.evaluations < budget and len(heavy := self.heavy_modes()) < MAX_MODES:
            waiting = [mode for mode in heavy if id(mode) not in scanned]
            # Scans and starts take turns, so that neither uses up the budget.
            if waiting and len(scanned) <= self.starts // 8:
                scanned.add(id(waiting[0]))
                self.scan_all_round(waiting[0], min(1500, (budget - self.explorer.evaluations) // 8))
            elif waiting or self.starts < 20 + 10 * len(heavy):
                self.visit(self.spread_start())
            else:
                return

    def is_known(self, point: Array) -> bool:
        return any(
            np.square(mode.inverse @ (point - mode.point)).sum() < _SAME_MODE**2 for mode in self.modes
        )

    def spread_start(self) -> Array:
        """Return a draw from the prior's region or, in turn, a point at any distance from a known mode."""
        rng, initialisation = self.explorer.rng, self.initialisation
        self.starts += 1
        noise = rng.standard_normal(initialisation.centre.size)
        if self.starts % 2:
            return initialisation.centre + initialisation.spread * noise
        mode = self.modes[rng.integers(len(self.modes))]
        near = 3 * np.linalg.norm(mode.factor, axis=1)
        return mode.point + noise * near * (np.maximum(self._reach(mode) / 3, near) / near) ** rng.random()

    def _reach(self, mode: Mode, widths: float = 300) -> Array:
        """Return how far from a mode to look, along each axis. ``widths`` counts only without a prior."""
        reach = np.abs(mode.point - self.initialisation.centre) + 3 * self.initialisation.spread
        has_prior = isinstance(self.explorer.workers.target, MomentTarget)
        return np.maximum(reach, (10 if has_prior else widths) * np.linalg.norm(mode.factor, axis=1))

    def scan_axes(self, mode: Mode, count: int) -> None:
        if mode.point.size <= _MOST_AXES_SCANNED:
            self._scan(mode, np.eye(mode.point.size), count, self._reach(mode, 10_000))

    def scan_all_round(self, mode: Mode, count: int) -> None:
        """Scan the axes, the lines on which a shifted or mirrored copy of the mode would lie, and others."""
        if (dimension := mode.point.size) == 1:
            self.scan_axes(mode, count)
            return
        self.scan_axes(mode, count // 5)
        likely = np.array([np.ones(dimension), mode.point + 1e-100])
        self._scan(mode, likely, count // 10, self._reach(mode, 10_000))
        if dimension <= _MOST_AXES_SCANNED:
            count = count * 7 // 10
            noise = self.explorer.rng.standard_normal((max(count // 30, 1), dimension))
            self._scan(mode, noise * np.linalg.norm(mode.factor, axis=1), count, self._reach(mode))

    def _scan(self, mode: Mode, directions: Array, count: int, reach: Array) -> None:
        """Visit the peaks along some lines through a mode, among about ``count`` points in all."""
        each_side = max(count // (2 * len(directions)), 4)
        near = 2 / np.linalg.norm(directions @ mode.inverse.T, axis=1)
        far = 1 / (np.abs(directions) / reach).max(axis=1)
        shares = (np.arange(each_side)[:, None] + self.explorer.rng.random(len(directions))) / each_side
        outward = near * (far / near) ** shares
        offsets = np.concatenate([-outward[::-1], np.zeros((1, len(directions))), outward]).T
        lines = mode.point + offsets[:, :, None] * directions[:, None, :]
        values = self.explorer.values(lines.reshape(-1, mode.point.size), rough=True).reshape(offsets.shape)
        peaks = [(row[k], j, k) for j, row in enumerate(values) for k in clear_peaks(row) if k != each_side]
        for _, j, k in sorted(peaks, reverse=True)[:MAX_MODES]:
            if self.explorer.evaluations < self.budget and not self.is_known(lines[j, k]):
                self.visit(lines[j, k])

    def visit(self, start: Array) -> None:
        is_lost, *found = self.explorer.step(lambda evaluator: self._ascend(evaluator, start))
        self.surprises += bool(is_lost) + bool(found)
        for point, value, factor in zip(found[::3], found[1::3], found[2::3], strict=True):
            self.modes.append(Mode(point, float(value), factor))

    def _ascend(self, evaluator: Evaluator, start: Array) -> list[Any]:
        """Return whether the start led nowhere, and then the arrays of any new modes."""
        landing = self._land(evaluator, start)
        if landing is None or landing.value == -math.inf:
            return [landing is not None]
        smooth = self.initialisation.is_smooth
        top = local_maximum(evaluator, landing, smooth, self.is_known)
        found = [] if self.is_known(top.point) else [top]
        # The moments are met all along a ridge, and where they are met is worth keeping too.
        is_root = evaluator.has_moments and not self.explorer.workers.target.stretch
        if is_root and landing.value > top.value - 6 and landing.distances(top.point) > 2 * _SAME_MODE:
            found.append(reshaped(evaluator, landing, smooth))
        return [
            False,
            *(array for mode in found if np.isfinite(mode.factor).all() for array in as_arrays(mode)),
        ]

    def _land(self, evaluator: Evaluator, start: Array) -> Mode | None:
        """Return the place to climb from, or None if the start leads straight to a known mode."""
        spread = self.initialisation.spread
        if not evaluator.has_moments or self.explorer.workers.target.stretch:
            return with_axis_widths(evaluator, start, spread)
        point, local, settled = descend(evaluator, start, spread, self.is_known, self._steps)
        if self.is_known(point):
            return None
        if local is None or not settled:
            return Mode(point, -math.inf, np.diag(spread))
        # The prior alone can show that a root is of no account.
        floor = np.array([max(mode.value for mode in self.modes) - 100 - 10 * point.size])
        return Mode(point, evaluator.values(point[None], floor)[0], local.factor(spread))


def clear_peaks(values: Array) -> list[int]:
    """Return the local maxima that stand clear of the valley between them and any higher ground."""
    padded = np.concatenate([[-math.inf], values, [-math.inf]])
    peaks = []
    for k in np.flatnonzero((values > padded[:-2]) & (values >= padded[2:])):
        sides = values[k::-1], values[k:]
        valleys = [side[: np.argmax(side > values[k])].min() for side in sides if side.max() > values[k]]
        if max(valleys, default=-math.inf) < values[k] - 0.5:
            peaks.append(int(k))
    return peaks
