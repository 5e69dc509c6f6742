"""Gauss-Newton on the moments, which works outside the hull and needs no smoothness."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.ascent import IsKnown, backtrack, nowhere
from bayesel.posterior.differences import secant
from bayesel.posterior.evaluator import Evaluator

# Steps from a start that must succeed, and from one of the many that a search tries.
_MOST_STEPS, SEARCH_STEPS = 40, 20
# Gains in the squared whitened totals: not worth another step, and small enough to count as a root.
_NEGLIGIBLE_GAIN, _SETTLED_GAIN = 0.1, 1.0
# Armijo's constant is strict, since far from the data the whitening itself is wrong.
_SUFFICIENT_GAIN = 0.15
_SHORTEST_STEP = 1e-5  # as a share of the whole one
# A step cut to less than this share, with this much still to gain, is damped instead.
_SHORT_STEP, _FAR_GAIN = 0.25, 30.0
_DAMPINGS = np.geomspace(1e-7, 1e1, 6)
# A secant aims to move the whitened totals this far, and may miss by this factor.
_SECANT_CHANGE, _SECANT_SLACK = 0.6, 4.5
_NO_CHANGE = 1e-6  # in the whitened totals, over the secants


@dataclass(frozen=True)
class Linearisation:
    """The moments' totals near a point. ``whitening`` gives them unit covariance."""

    point: Array
    totals: Array
    whitening: Array
    slopes: Array  # of the whitened totals, (q, d)
    steps: Array  # over which each slope was measured

    @property
    def identifies(self) -> bool:
        """Whether the moments change in every direction."""
        return bool(np.linalg.matrix_rank(self.slopes * self.steps, _NO_CHANGE) == self.point.size)

    def factor(self, spread: Array) -> Array:
        """Return a root of the sandwich covariance, under a normal prior with these sds."""
        stacked = np.vstack([self.slopes, np.diag(1 / spread)])
        sizes = np.linalg.norm(stacked, axis=0)
        triangle = np.asarray(np.linalg.qr(stacked / sizes, mode="r"))
        # Far from the data, slopes can be so steep and so alike that the prior is lost in their rounding.
        np.fill_diagonal(
            triangle, np.where(triangle.diagonal() == 0, np.finfo(float).eps, triangle.diagonal())
        )
        return np.linalg.inv(triangle) / sizes[:, None]


def linearise(evaluator: Evaluator, point: Array, steps: Array, spread: Array) -> Linearisation | None:
    """Take secants about one standard error long, starting from ``steps`` and never beyond ``spread``."""
    found = evaluator.whitened_moments(point)
    if found is None:
        return None
    totals, whitening = found
    secants = [
        _secant(evaluator, point, totals, whitening, j, steps[j], spread[j]) for j in range(point.size)
    ]
    slopes, steps = map(np.array, zip(*secants, strict=True))
    return Linearisation(point, totals, whitening, slopes.T, steps)


def _secant(
    evaluator: Evaluator, point: Array, totals: Array, whitening: Array, j: int, step: float, longest: float
) -> tuple[Array, float]:
    best, best_misfit = (np.zeros(totals.size), step), math.inf
    moved = point.copy()
    for _ in range(10):
        moved[j] = point[j] + step
        after = evaluator.moment_totals(moved)
        if after is None:
            step *= -1.0 if step > 0 else -0.1
            continue
        change = whitening @ (after - totals)
        size = math.sqrt(change @ change) + 1e-300
        if (misfit := abs(math.log(size / _SECANT_CHANGE))) <= best_misfit:
            best, best_misfit = (change / step, step), misfit
        if misfit < math.log(_SECANT_SLACK) or (size < 1 and abs(step) >= longest):
            break
        step = math.copysign(min(abs(step) * min(max(_SECANT_CHANGE / size, 1e-3), 1e3), longest), step)
    return best


def smoothed_factor(evaluator: Evaluator, point: Array, factor: Array, spread: Array) -> Array:
    """Return a root of the sandwich covariance, with slopes from a regression over the posterior's extent.

    A secant of a step function crosses few steps, and inverting many such secants magnifies their noise.
    """
    if (found := evaluator.whitened_moments(point)) is None:
        return factor
    rng = np.random.default_rng(0)
    for pairs in np.array([2, 2, 4, 8]) * (point.size + 4):
        noise = 1.5 * rng.standard_normal((pairs, point.size))
        changes = np.array(
            [secant(evaluator.moment_totals, point, found[0], move) for move in noise @ factor.T]
        )
        slopes = found[1] @ np.linalg.lstsq(noise, changes, rcond=None)[0].T
        # The last rows keep one round from widening any direction more than fourfold.
        stacked = np.vstack([slopes, factor / spread[:, None], 0.25 * np.eye(point.size)])
        factor = factor @ np.linalg.inv(np.linalg.qr(stacked, mode="r"))
    return factor


def descend(
    evaluator: Evaluator,
    point: Array,
    spread: Array,
    is_known: IsKnown = nowhere,
    steps: Array | None = None,
    most_steps: int = _MOST_STEPS,
) -> tuple[Array, Linearisation | None, bool]:
    """Shrink the whitened totals from ``point``, ignoring the prior except for its support and scale.

    Return the last point, the last linearisation, and whether it settled or reached a known place.
    """
    steps = np.minimum(1e-2 * np.where(point == 0, 1.0, np.abs(point)), spread) if steps is None else steps
    local = None
    for _ in range(most_steps):
        if is_known(point):
            return point, local, True
        if (latest := linearise(evaluator, point, steps, spread)) is None:
            break
        local, steps = latest, latest.steps
        residual = local.whitening @ local.totals
        move = np.linalg.lstsq(local.slopes * np.abs(steps), -residual, rcond=1e-12)[0] * np.abs(steps)
        promised = np.square(local.slopes @ move).sum()
        fit, value = partial(_fit, evaluator, local.whitening), -0.5 * float(residual @ residual)
        length, _ = backtrack(
            fit, point, value, move, promised, _SHORTEST_STEP * promised, 1, _SUFFICIENT_GAIN
        )
        if (
            length < _SHORT_STEP
            and promised > _FAR_GAIN
            and (damped := _damped(evaluator, local)) is not None
        ):
            point = damped
            continue
        point = point + length * move
        if length == 0 or promised < _NEGLIGIBLE_GAIN:
            return point, local, promised < _SETTLED_GAIN
    return point, local, False


def _damped(evaluator: Evaluator, local: Linearisation) -> Array | None:
    """Take a Levenberg-Marquardt step, which gets past a singular Jacobian.

    Far from a root the moments' correlations come from their misfit, so only their variances weight them.
    """
    colouring = np.linalg.pinv(local.whitening)
    weighting = np.diag(1 / (np.linalg.norm(colouring, axis=1) + 1e-150))
    slopes, residual = weighting @ colouring @ local.slopes * np.abs(local.steps), weighting @ local.totals
    if not np.isfinite(slopes).all():
        return None
    left, sizes, right = np.linalg.svd(slopes, full_matrices=False)
    for damping in _DAMPINGS * sizes[0] ** 2:
        move = -right.T @ (sizes / (sizes**2 + damping) * (residual @ left))
        point, predicted = local.point + move * np.abs(local.steps), np.square(residual + slopes @ move).sum()
        # The step must deliver about a third of the gain that it predicts.
        if -2 * _fit(evaluator, weighting, point) < 0.7 * (residual @ residual) + 0.3 * predicted:
            return point
    return None


def _fit(evaluator: Evaluator, whitening: Array, point: Array) -> float:
    totals = evaluator.moment_totals(point)
    return -math.inf if totals is None else -0.5 * np.square(whitening @ totals).sum()


def is_smooth(evaluator: Evaluator, local: Linearisation) -> bool:
    """Return False if a moment that changes over a standard error is constant over a tiny step."""
    steps = local.steps * np.linspace(0.37, 0.73, local.steps.size)
    here, near, far = (evaluator.moment_totals(local.point + share * steps) for share in (1, 1 + 1e-6, -3))
    return here is None or near is None or far is None or not ((here == near) & (here != far)).any()
