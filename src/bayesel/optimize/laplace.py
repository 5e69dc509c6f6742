"""Laplace approximations: a local maximum of a log density, and the normal shape that fits it there."""

import math
from dataclasses import replace

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.ascent import (
    Differentiable,
    IsKnown,
    Mode,
    bfgs,
    curvature_at,
    difference_steps,
    nowhere,
)
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.widths import axis_widths, width_along

_CURVATURE_STEPS = (0.03, -0.03, 1e-3, -1e-3)  # in standard deviations
# One round may widen an axis a hundredfold, or narrow it a millionfold.
_CURVATURE_RANGE = (1e-4, 1e12)
# Curvature measured along axes that were wrong by more than this factor is measured again.
_SETTLED_RATIO = 5.0
_MOST_ROUNDS = 4
# Relative to a point's size, a narrower width is lost to rounding.
_LEAST_WIDTH, _MOST_CONDITION = 1e-13, 1e14


def local_maximum(evaluator: Evaluator, start: Mode, is_smooth: bool, is_known: IsKnown = nowhere) -> Mode:
    """Ascend from a point of the support, and measure the shape at the top unless it is a known place."""
    evaluator.difference_steps[:] = difference_steps(start.factor)
    top = bfgs(Differentiable(evaluator), start, is_known)[0] if is_smooth else start
    if is_known(top.point):
        return top
    # In a funnel's neck, BFGS's own shape collapses.
    return with_local_shape(evaluator, top if is_sound(top) else replace(top, factor=start.factor), is_smooth)


def is_sound(mode: Mode) -> bool:
    """Say whether a mode's shape is finite, and has not collapsed onto fewer dimensions."""
    sizes = np.abs(mode.factor).max(axis=1, keepdims=True)
    return bool(
        0 < sizes.min() <= sizes.max() < math.inf and np.linalg.cond(mode.factor / sizes) < _MOST_CONDITION
    )


def with_axis_widths(evaluator: Evaluator, point: Array, spread: Array) -> Mode:
    """Return a point with its value and, if that is finite, a shape taken from the axes alone."""
    value = evaluator.value(point)
    widths = axis_widths(evaluator.value, point, value) if value > -math.inf else spread
    return Mode(point, value, np.diag(np.where(np.isfinite(widths), widths, spread)))


def with_local_shape(evaluator: Evaluator, mode: Mode, is_smooth: bool) -> Mode:
    """Return the mode with the shape that the density has there. A flat direction gets an infinite width."""
    for _ in range(_MOST_ROUNDS):
        axes = mode.factor
        if is_smooth:
            evaluator.difference_steps[:] = difference_steps(mode.factor)
            axes = principal_axes(evaluator, mode)
        # The curvature misleads at a kink, a bound or a flat top, so each axis is measured as well.
        widths = np.array([width_along(evaluator.value, mode.point, mode.value, axis) for axis in axes.T])
        relative_lengths = np.abs(axes / (np.abs(mode.point)[:, None] + 1e-100)).max(axis=0)
        factor = np.where(axes == 0, 0, axes * np.maximum(widths, _LEAST_WIDTH / relative_lengths))
        if np.isfinite(factor).all() and not is_sound(replace(mode, factor=factor)):
            break
        ratios, mode = np.linalg.norm(mode.inverse @ factor, axis=0), replace(mode, factor=factor)
        if not (is_smooth and math.log(_SETTLED_RATIO) < np.abs(np.log(ratios)).max() < math.inf):
            break
    return mode


def principal_axes(evaluator: Evaluator, mode: Mode) -> Array:
    """Return the axes of the measured curvature, within the span of the mode's own."""
    values, vectors = np.linalg.eigh(curvature_at(Differentiable(evaluator), mode, _CURVATURE_STEPS))
    return mode.factor @ vectors / np.sqrt(np.clip(np.abs(values), *_CURVATURE_RANGE))
