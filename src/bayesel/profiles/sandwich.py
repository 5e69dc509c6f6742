"""The sandwich covariance, measured along its own axes, and whether the moments are smooth."""

import math
from dataclasses import dataclass

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.posterior.differences import secant
from bayesel.profiles.objective import Objective

_SMOOTH_STEP = 1e-3  # in standard errors, where a central difference errs by about a millionth
# The misfit is the largest log by which an axis differs from one standard error. One more correction is
# exact for smooth moments. Secants of a step function are noisy, so they get more rounds, and in the last
# a factor of two will do.
_SMOOTH_ROUNDS, _SMOOTH_MISFIT = 10, 0.5
_STEPPED_ROUNDS, _STEPPED_MISFIT, _LAST_MISFIT = 25, 0.02, 0.7
# After these rounds only this share of a noisy correction is made, since whole ones would never settle.
_UNDAMPED_ROUNDS, _DAMPING = 3, 0.3
# A slope near 1 that changes this much with the step is rounding error, or the curvature of a flat ridge.
_UNSTABLE_SLOPE = 0.2
# After so many halvings, smooth moments have second differences far below this many standard errors.
_HALVINGS, _LEAST_JUMP = 20, 1e-4
# A parameter's standard error over its error with the others known, beyond which rounding decides.
_MOST_COLLINEAR = 1e11


@dataclass(frozen=True)
class Sandwich:
    """A root of the covariance. It is not ``is_measured`` when ties leave step functions no slope."""

    factor: Array
    rank: int
    is_measured: bool = True


class UnidentifiedError(EstimationError):
    """The moments do not change along some direction."""


def slope_step(units: float, is_smooth: bool) -> float:
    """Return the step, in standard errors, over which to measure the moments' slopes."""
    # For step functions this bandwidth shrinks as the cube root of n (Hall and Sheather 1988).
    return _SMOOTH_STEP if is_smooth else min(2 * units ** (1 / 6), 0.35 * math.sqrt(units))


def positive_triangle(matrix: Array) -> Array:
    """Return the R of a QR decomposition, with a positive diagonal so that it is unique."""
    triangle = np.asarray(np.linalg.qr(matrix, mode="r"))
    return triangle * np.sign(triangle.diagonal())[:, None]


def sandwich(objective: Objective, point: Array, steps: Array, is_smooth: bool) -> Sandwich:
    """Return the sandwich at a point, given for each parameter a step that is about its error alone.

    Each round differences the moments along the axes that the last round found, so that in the end
    no digits are lost to the parameters' units or correlations.
    """
    found = objective.evaluator.whitened_moments(point)
    assert found is not None
    totals, whitening = found
    rank, first = objective.evaluator.rank, np.diag(np.abs(steps))
    step = slope_step(objective.model.unit_count, is_smooth)

    def slopes_along(axes: Array, step: float) -> Array:
        function, bounds = objective.evaluator.moment_totals, objective.bounds
        changes = [secant(function, point, totals, step * axis, bounds) for axis in axes.T]
        return whitening @ np.transpose(changes) / step

    factor = first
    slopes = first_slopes = slopes_along(first, step)
    for attempt in range(_SMOOTH_ROUNDS if is_smooth else _STEPPED_ROUNDS):
        sizes = np.linalg.svd(slopes, compute_uv=False)
        if rank < point.size or not sizes[-1] > 1e-14 * sizes[0]:
            break
        misfit = np.abs(np.log(sizes)).max()
        correction = np.linalg.inv(positive_triangle(slopes))
        if is_smooth and misfit < _SMOOTH_MISFIT:
            if np.abs(slopes_along(factor, 0.3 * step) - slopes).max() > _UNSTABLE_SLOPE:
                break
            return Sandwich(factor @ correction, rank)
        if not is_smooth and misfit < (_LAST_MISFIT if attempt == _STEPPED_ROUNDS - 1 else _STEPPED_MISFIT):
            return Sandwich(factor @ correction, rank)
        if not is_smooth and attempt >= _UNDAMPED_ROUNDS:
            correction = _DAMPING * correction + (1 - _DAMPING) * np.eye(point.size)
        factor = factor @ correction
        if not (np.abs(factor).max(axis=1) < _MOST_COLLINEAR * np.abs(steps)).all():
            break
        slopes = slopes_along(factor, step)
    if not is_smooth and np.linalg.matrix_rank(first_slopes) == point.size <= rank:
        return Sandwich(
            np.linalg.inv(np.linalg.qr(first_slopes, mode="r")) * np.abs(steps)[:, None], rank, False
        )
    raise UnidentifiedError(_unidentified_message(objective, point, first_slopes, rank))


def _unidentified_message(objective: Objective, point: Array, slopes: Array, rank: int) -> str:
    names, lengths = np.array(objective.model.names), np.linalg.norm(slopes, axis=0)
    advice = "`sample` can fit such a model, since there the prior settles what the moments leave open"
    if not lengths.all():
        unused = ", ".join(map(repr, names[lengths == 0].tolist()))
        return f"the moments do not depend on {unused} near theta = {point.tolist()}. {advice}"
    _, sizes, directions = np.linalg.svd(slopes / lengths)
    strong = min(int((sizes > 1e-5).sum()), rank, point.size - 1)
    involved = ", ".join(map(repr, names[np.linalg.norm(directions[strong:], axis=0) > 1e-3].tolist()))
    cause = (
        f"there are {point.size} parameters, but the number of independent moments is {rank}"
        if rank < point.size
        else f"a change in them near theta = {point.tolist()} can leave the average moments as they are"
    )
    return f"the moments do not identify {involved}: {cause}. {advice}"


def has_jumps(objective: Objective, point: Array, steps: Array) -> bool:
    """Return whether the moments jump on a line through ``point``, by bisection on second differences."""
    found = objective.evaluator.whitened_moments(point)
    # Neither the line nor its two stretches is symmetric, so that no jump hides at a midpoint.
    line = steps * np.linspace(0.71, 1.37, steps.size)
    if found is None:
        return False

    def totals(place: float) -> Array:
        there = objective.evaluator.moment_totals(point + place * line)
        return np.full(found[0].size, math.nan) if there is None else found[1] @ (there - found[0])

    for low, high in ((-3.1, 0.4), (-0.3, 2.9)):
        values = [totals(place) for place in (low, 0.5 * (low + high), high)]
        for _ in range(_HALVINGS):
            left = [values[0], totals(0.75 * low + 0.25 * high), values[1]]
            right = [values[1], totals(0.25 * low + 0.75 * high), values[2]]
            is_left = _second_difference(left) > _second_difference(right)
            values, middle = left if is_left else right, 0.5 * (low + high)
            low, high = (low, middle) if is_left else (middle, high)
        if _second_difference(values) > _LEAST_JUMP:
            return True
    return False


def _second_difference(values: list[Array]) -> float:
    size = float(np.abs(values[0] - 2 * values[1] + values[2]).max())
    return 0.0 if math.isnan(size) else size
