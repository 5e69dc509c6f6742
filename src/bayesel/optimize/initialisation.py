"""Finds a target's first mode from any start, and tunes its evaluators for the region around it."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import SupportError
from bayesel.optimize import prior_shape
from bayesel.optimize.ascent import Mode, conditional_widths, difference_steps
from bayesel.optimize.calibrated_modes import at_estimate
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.gauss_newton import linearise, smoothed_factor
from bayesel.optimize.laplace import local_maximum, with_local_shape
from bayesel.optimize.starts import extent, prior_region
from bayesel.optimize.support import feasible_point
from bayesel.posterior.evaluator import Evaluator, Tuning, prior_evaluator
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.target import Target

# A mode this far out, or this wide, is where an ascent gave up on a density that never falls.
_BOUNDLESS = 1e90
# At so many normal draws, a near-normal log density scatters by less than this times the root of d.
_NORMAL_DRAWS, _NORMAL_SCATTER = 24, 0.3
# A feasible point whose Laplace approximation has this much more log mass replaces the mode.
_CLEARLY_HEAVIER = 3.0


@dataclass(frozen=True)
class Initialisation:
    """What is known of a target once one mode is found. Points are in free coordinates."""

    start: Array  # the user's, if it is in the support
    feasible: Array  # the point from which the mode was reached
    mode: Mode
    centre: Array  # of the prior, or of the region to search if there is none
    spread: Array
    is_smooth: bool
    near_normal: bool
    prior_adds_modes: bool  # or may do so
    tuning: Tuning

    def nearby_points(self) -> Array:
        """Return some fixed points around the mode, for checks that must not use up random numbers."""
        noise = np.random.default_rng(0).standard_normal((16, self.centre.size))
        return self.mode.point + noise @ self.mode.factor.T


def initialise(explorer: Explorer) -> Initialisation:
    """Find the support and a mode, and tune the evaluators for the region around it."""
    target = explorer.workers.target
    centre, spread = _search_region(explorer, target)
    start, feasible, smooth = _find_support(explorer, target, centre, spread)
    # The calibration has already found the place and the shape, unless the prior changes them.
    is_known = target.stretch and not target.stretch.weak and prior_shape.is_mild(target)
    mode = feasible if is_known else explorer.mode(lambda at: local_maximum(at, feasible, smooth))
    _require_proper(mode, target)
    if not smooth:
        (factor,) = explorer.step(
            lambda evaluator: [smoothed_factor(evaluator, mode.point, mode.factor, spread)]
        )
        mode = replace(mode, factor=factor)
    near_normal = _is_near_normal(explorer, mode)
    if not near_normal and isinstance(target, MomentTarget) and not target.stretch:
        explorer.step(partial(_require_data_in_moments, mode))
    if not near_normal and not is_known:
        # A funnel's density is highest in its neck, where there is no mass.
        other = explorer.mode(lambda evaluator: with_local_shape(evaluator, feasible, False))
        if np.isfinite(other.factor).all() and other.log_mass > mode.log_mass + _CLEARLY_HEAVIER:
            mode = other
    # A stretch brings its own.
    predictor = [] if target.stretch else explorer.step(partial(_multiplier_predictor, mode, spread))
    tuning = Tuning(difference_steps(mode.factor), predictor=tuple(predictor))
    if isinstance(target, MomentTarget) and not target.stand_in:
        (root,) = explorer.step(lambda evaluator: [evaluator.curvature_root(mode.point)])
        tuning = replace(tuning, curvature_root=root)
    explorer.workers.tune(tuning)
    errors = np.linalg.norm(mode.factor, axis=1)
    adds_modes = not is_known and prior_shape.can_add_modes(
        target, centre, spread, errors, unconstrained=True
    )
    return Initialisation(
        start, feasible.point, mode, centre, spread, smooth, near_normal, adds_modes, tuning
    )


def _search_region(explorer: Explorer, target: Target) -> tuple[Array, Array]:
    """Return the prior's centre and spread. For a function they are measured at the start, or guessed."""
    centre, spread = prior_region(target, explorer.workers.evaluator)
    if target.prior.quantiles is not None:
        return centre, spread
    if not isinstance(target, MomentTarget):
        return centre, spread / 10
    return centre, explorer.step(lambda _: [extent(prior_evaluator(target.prior), centre, spread)])[0]


def _find_support(
    explorer: Explorer, target: Target, centre: Array, spread: Array
) -> tuple[Array, Mode, bool]:
    """Return a start in the support, a point to ascend from, and whether the target is smooth."""
    initial = explorer.workers.evaluator.to_free(target.initial)
    initial = np.where(np.isfinite(initial), initial, centre)
    is_inside, rng = explorer.values(initial[None])[0] > -math.inf, explorer.rng.spawn(1)[0]
    if target.stretch and (found := at_estimate(explorer, target.stretch)).value > -math.inf:
        return initial if is_inside else found.point, found, True

    def search(evaluator: Evaluator) -> list[Any]:
        found, smooth = feasible_point(target, evaluator, initial, centre, spread, rng)
        return [found.point, found.value, found.factor, smooth]

    point, value, factor, smooth = explorer.step(search)
    return initial if is_inside else point, Mode(point, float(value), factor), bool(smooth)


def _require_proper(mode: Mode, target: Target) -> None:
    is_flat = ~(np.abs(mode.factor) < _BOUNDLESS).all(axis=1) | ~(np.abs(mode.point) < _BOUNDLESS)
    if is_flat.any():
        names = ", ".join(name for name, flat in zip(target.names, is_flat, strict=True) if flat)
        raise ValueError(
            f"the density does not fall away along {names}, so it is improper. Give a proper prior"
        )


def _require_data_in_moments(mode: Mode, evaluator: Evaluator) -> list[Array]:
    """Refuse an equation among the parameters alone. No chain can follow the surface where it holds."""
    moved = mode.point + 1e-7 * (np.abs(mode.point) + 1e-7) * np.linspace(0.5, 1, mode.point.size)
    if evaluator.value(moved) == -math.inf and evaluator.outcome == "outside_hull":
        values, factors = evaluator.moments
        is_constant = (np.ptp(values, axis=1) == 0) & (values[:, 0] != 0)
        # A step function is constant just past its last jump too, but not at the mode.
        evaluator.value(mode.point)
        is_constant &= np.ptp(evaluator.moments[0], axis=1) == 0
        if is_constant.any() and not factors.size:
            raise SupportError(
                f"moment {is_constant.argmax()} is the same for every row, so the likelihood is zero unless "
                "it is exactly zero. If it defines one parameter from the others, "
                "compute that from the draws"
            )
    return []


def _is_near_normal(explorer: Explorer, mode: Mode) -> bool:
    dimension = mode.point.size
    noise = explorer.rng.standard_normal((_NORMAL_DRAWS, dimension))
    expected = mode.value - 0.5 * np.square(noise).sum(axis=1)
    errors = explorer.values(mode.point + noise @ mode.factor.T, expected - 30 - dimension) - expected
    return bool(np.isfinite(errors).all() and errors.std() < _NORMAL_SCATTER * math.sqrt(dimension))


def _multiplier_predictor(mode: Mode, spread: Array, evaluator: Evaluator) -> list[Array]:
    if not evaluator.has_moments:
        return []
    evaluator.value(mode.point)
    multiplier = evaluator.multiplier
    local = linearise(evaluator, mode.point, 0.5 * conditional_widths(mode.factor), spread)
    if local is None:
        return []
    theta, moved = evaluator.to_parameters(np.array([mode.point, mode.point + local.steps]))
    slopes = (
        local.whitening.T @ local.slopes * (local.steps / (moved - theta)) / evaluator.inverse_temperature
    )
    return [theta, multiplier, np.nan_to_num(slopes, posinf=0, neginf=0)]
