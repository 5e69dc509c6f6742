"""Finds a target's support and its first mode, from any start."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import SupportError
from bayesel.optimize.ascent import Mode, climb, conditional_widths, difference_steps, reshaped
from bayesel.optimize.calibrated_modes import at_estimate
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.gauss_newton import descend, is_smooth, linearise, smoothed_factor
from bayesel.optimize.root_finding import bisected_root, newton_root
from bayesel.posterior.evaluator import Evaluator, Tally, Tuning, prior_evaluator
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.target import Target
from bayesel.posterior.widths import axis_widths

_SUPPORT_STARTS = 30


@dataclass(frozen=True)
class Initialisation:
    """What is known of a target once one mode is found. Points are in free coordinates."""

    start: Array  # the user's, if it is in the support
    mode: Mode
    centre: Array  # of the prior, or of the region to search if there is none
    spread: Array
    is_smooth: bool
    near_normal: bool
    tuning: Tuning

    def nearby_points(self) -> Array:
        """Return some fixed points around the mode, for checks that must not use up random numbers."""
        noise = np.random.default_rng(0).standard_normal((16, self.centre.size))
        return self.mode.point + noise @ self.mode.factor.T


def initialise(explorer: Explorer) -> Initialisation:
    """Find the support and a mode, and tune the evaluators for the region around it."""
    target = explorer.workers.target
    centre, spread = _prior_region(explorer, target)
    start, landing, smooth = _find_support(explorer, target, centre, spread)
    point, value, factor = explorer.step(
        lambda evaluator: as_arrays(local_maximum(evaluator, landing, smooth, _nowhere))
    )
    mode = Mode(point, float(value), factor)
    _require_proper(mode, target)
    if not smooth:
        (factor,) = explorer.step(lambda evaluator: [smoothed_factor(evaluator, point, factor, spread)])
        mode = replace(mode, factor=factor)
    near_normal = _is_near_normal(explorer, mode)
    if not near_normal and isinstance(target, MomentTarget) and not target.stretch:
        explorer.step(partial(_require_data_in_moments, mode))
    if not near_normal and landing.value > -math.inf:
        # A funnel's density is highest in its neck, where there is no mass.
        point, value, factor = explorer.step(lambda evaluator: as_arrays(reshaped(evaluator, landing, False)))
        if (
            np.isfinite(factor).all()
            and (other := Mode(point, float(value), factor)).log_mass > mode.log_mass + 3
        ):
            mode = other
    # A stretch brings its own.
    predictor = [] if target.stretch else explorer.step(partial(_multiplier_predictor, mode, spread))
    tuning = Tuning(difference_steps(mode.factor), predictor=tuple(predictor))
    explorer.workers.tune(tuning)
    return Initialisation(start, mode, centre, spread, smooth, near_normal, tuning)


def as_arrays(mode: Mode) -> tuple[Any, ...]:
    return mode.point, mode.value, mode.factor


def _nowhere(point: Array) -> bool:
    return False


def local_maximum(
    evaluator: Evaluator, landing: Mode, smooth: bool, is_known: Callable[[Array], bool]
) -> Mode:
    """Climb from a point of the support, and measure the shape at the top unless it is a known place."""
    top = climb(evaluator, landing, is_known) if smooth else landing
    return top if is_known(top.point) else reshaped(evaluator, top, smooth)


def with_axis_widths(evaluator: Evaluator, point: Array, spread: Array) -> Mode:
    """Return a point with its value and, if that is finite, a shape taken from the axes alone."""
    value = evaluator.value(point)
    widths = axis_widths(evaluator.value, point, value) if value > -math.inf else spread
    return Mode(point, value, np.diag(np.where(np.isfinite(widths), widths, spread)))


def _prior_region(explorer: Explorer, target: Target) -> tuple[Array, Array]:
    """Return the prior's centre and spread. For a function they are measured at the start, or guessed."""
    if target.prior.quantiles is not None:
        below, centre, above = explorer.workers.evaluator.to_free(target.prior.quantiles)
        spread = 0.5 * (above - below)
        return np.nan_to_num(centre, posinf=0, neginf=0), np.where(np.isfinite(spread), spread, 100.0)
    guess = 100 * np.maximum(np.abs(target.initial), 1.0)
    if not isinstance(target, MomentTarget):
        return target.initial.copy(), guess / 10

    def measure(_: Evaluator) -> list[Array]:
        prior = prior_evaluator(target.prior)
        return [np.diag(with_axis_widths(prior, target.initial, guess).factor)]

    return target.initial.copy(), explorer.step(measure)[0]


def _find_support(
    explorer: Explorer, target: Target, centre: Array, spread: Array
) -> tuple[Array, Mode, bool]:
    """Return a start in the support, a point to climb from, and whether the target is smooth."""
    initial = explorer.workers.evaluator.to_free(target.initial)
    initial = np.where(np.isfinite(initial), initial, centre)
    is_inside = explorer.values(initial[None])[0] > -math.inf
    if target.stretch and (landing := at_estimate(explorer, target.stretch)).value > -math.inf:
        return initial if is_inside else landing.point, landing, True
    for start in _starts(explorer, initial, centre, spread):
        point, value, factor, smooth = explorer.step(partial(_land, target, start, spread))
        landing = Mode(point, float(value), factor)
        if landing.value == -math.inf:
            landing = _look_around(explorer, landing, spread)
        if landing.value > -math.inf:
            return initial if is_inside else landing.point, landing, bool(smooth)
    raise SupportError(_no_support_message(target, explorer.workers.tally))


def _starts(explorer: Explorer, initial: Array, centre: Array, spread: Array) -> Iterator[Array]:
    yield initial
    yield centre
    if isinstance(explorer.workers.target, MomentTarget):
        for solve in (newton_root, bisected_root):
            yield explorer.step(partial(_blunt_root, solve, explorer.workers.target, initial, spread))[0]
    for attempt in range(_SUPPORT_STARTS):
        origin, size = (centre, 1.5) if attempt % 2 else (initial, 10 ** explorer.rng.uniform(-4, 2))
        yield origin + size * spread * explorer.rng.standard_normal(initial.size)


def _blunt_root(
    solve: Any, model: MomentTarget, start: Array, spread: Array, evaluator: Evaluator
) -> list[Array]:
    theta, moved = evaluator.to_parameters(np.array([start, start + np.minimum(spread, 1e6)]))
    root = evaluator.to_free(solve(model.evaluator(), theta, np.minimum(moved - theta, 1e3 * spread)))
    return [np.where(np.isfinite(root), root, start)]


def _land(target: Target, start: Array, spread: Array, evaluator: Evaluator) -> tuple[Any, ...]:
    if not isinstance(target, MomentTarget) or target.stretch:
        return *as_arrays(with_axis_widths(evaluator, start, spread)), True
    point, local, settled = descend(evaluator, start, spread, _nowhere)
    if local is None:
        return start, -math.inf, np.diag(spread), True
    landing = Mode(point, evaluator.value(point), local.factor(spread))
    smooth = is_smooth(evaluator, local) if target.source.is_smooth is None else target.source.is_smooth
    if not (settled and landing.value > -math.inf) and evaluator.value(start) > landing.value:
        landing = with_axis_widths(evaluator, start, spread)
    return *as_arrays(landing), smooth


def _look_around(explorer: Explorer, outside: Mode, spread: Array) -> Mode:
    """Try points at many distances from one that is outside the support."""
    count, rng = 200 if explorer.workers.target.work < 100_000 else 16, explorer.rng
    offsets = rng.standard_normal((count, spread.size)) * 10 ** rng.uniform(-4, 1.5, (count, 1))
    # Positive parameters are common, and in many dimensions no random point would have them all so.
    points = outside.point + np.where(
        np.arange(count)[:, None] % 4, offsets @ outside.factor.T, np.abs(offsets @ outside.factor.T)
    )
    values = explorer.values(points)
    if values.max() == -math.inf:
        return outside
    point, value, factor = explorer.step(
        lambda evaluator: as_arrays(with_axis_widths(evaluator, points[values.argmax()], spread))
    )
    return Mode(point, float(value), factor)


def _no_support_message(target: Target, tally: Tally) -> str:
    counts, opening = (
        tally.by_outcome(),
        f"No point of positive density was found in {tally.counts.sum():,} tries",
    )
    is_model = isinstance(target, MomentTarget)
    if counts["outside_hull"]:
        restricted = " The prior also rules out some values: check that it allows the ones that fit the data."
        return (
            f"{opening}: zero was outside the convex hull of the moments wherever the prior allows. "
            "The moments may contradict each other or the data, one may not depend on the data at all, "
            "or there may be too few rows for so many."
            + (restricted if counts["outside_prior"] or np.isfinite(target.prior.bounds).any() else "")
        )
    if counts["undefined"]:
        culprit = "the moments function (or a prior function)" if is_model else "the log_density function"
        return f"{opening}: {culprit} gave NaN or infinity, first at theta = {tally.undefined_points[0]}."
    if counts["not_converged"]:
        return f"{opening}: the solver did not converge. Rescale the data, or give a better initial."
    culprit = "prior" if is_model else "density"
    return f"{opening}: the {culprit} is zero at all of them. Give an initial inside its support."


def _require_proper(mode: Mode, target: Target) -> None:
    is_flat = ~(np.abs(mode.factor) < 1e90).all(axis=1) | ~(np.abs(mode.point) < 1e90)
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
    noise = explorer.rng.standard_normal((24, dimension))
    expected = mode.value - 0.5 * np.square(noise).sum(axis=1)
    errors = explorer.values(mode.point + noise @ mode.factor.T, expected - 30 - dimension) - expected
    return bool(np.isfinite(errors).all() and errors.std() < 0.3 * math.sqrt(dimension))


def _multiplier_predictor(mode: Mode, spread: Array, evaluator: Evaluator) -> list[Array]:
    if not evaluator.has_moments:
        return []
    evaluator.value(mode.point)
    multiplier = evaluator.multiplier
    local = linearise(evaluator, mode.point, 0.5 * conditional_widths(mode.factor), spread)
    if local is None:
        return []
    theta, moved = evaluator.to_parameters(np.array([mode.point, mode.point + local.steps]))
    slopes = local.whitening.T @ local.slopes * (local.steps / (moved - theta)) / evaluator.power
    return [theta, multiplier, np.nan_to_num(slopes, posinf=0, neginf=0)]
