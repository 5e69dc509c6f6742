"""Finds the root of moments that are the score of a concave objective."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from bayesel.arguments import Array
from bayesel.posterior.evaluator import new_callbacks
from bayesel.posterior.source import MomentBuffers, Source
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.span import quoted_names

_MOST_STEPS, _MOST_HALVINGS = 60, 30
# In whitened coordinates. Convergence is quadratic, so the last step leaves about its square.
_TOLERANCE = 1e-6
# A direction with this share of the greatest curvature so far has none but for rounding.
_FLAT = 1e-11
_LEADING = 0.2  # the share of the largest part of a direction from which a parameter is named


class NoRoot(ValueError):
    """The objective is flat along these parameters, from the start or else only towards infinity."""

    def __init__(self, names: str, is_flat_at_start: bool) -> None:
        super().__init__(f"no finite values of {names} solve the equations")
        self.names, self.is_flat_at_start = names, is_flat_at_start


class _Score:
    """The weighted total of a source's moments, and its slope."""

    def __init__(self, source: Source, shares: Array) -> None:
        callbacks = new_callbacks(source.moments)
        self.buffers = MomentBuffers(
            call=callbacks.call,
            values=np.empty((source.moments, source.rows)),
            factors=np.zeros(0),
            by_observation=np.array([shares]),
            by_moment=np.empty((1, source.moments)),
            terms=1,
        )
        callbacks.call.wants_gradient = True
        self._fill, self._pull_back = source.bind(self.buffers, callbacks)

    def at(self, theta: Array) -> Array:
        """Return the total, which is NaN where the moments are undefined."""
        buffers = self.buffers
        buffers.call.theta[:], buffers.is_impossible = theta, False
        self._fill()
        return np.where(buffers.is_impossible, np.nan, buffers.values @ buffers.by_observation[0])

    def slope(self, combination: Array) -> Array:
        """Return the gradient of a combination of the total, at the last point."""
        self.buffers.by_moment[0], self.buffers.call.gradient[:] = combination, 0.0
        self._pull_back()
        return self.buffers.call.gradient.copy()


def moments_at(source: Source, theta: Array) -> Array:
    """Return the (moment, row) matrix, before any weights."""
    score = _Score(source, np.zeros(source.rows))
    score.at(theta)
    return score.buffers.values


@np.errstate(all="ignore")
def score_root(source: Source, shares: Array, start: Array, axes: Array, names: Sequence[str]) -> Array:
    """Return the root by Newton's method. Each row of ``axes`` moves the linear predictors by about 1."""
    score, theta, steepest = _Score(source, shares), start, 0.0
    total = score.at(theta)
    step = np.ones(len(axes))
    for iteration in range(_MOST_STEPS):
        curvature = -np.array([score.slope(axis) for axis in axes]) @ axes.T
        if not np.isfinite(curvature).all():
            break
        sizes, directions = linalg.eigh((curvature + curvature.T) / 2)
        steepest = max(steepest, sizes[-1], shares.min())
        if not (is_curved := sizes > _FLAT * steepest).all():
            if iteration == 0:
                raise NoRoot(_leading(directions.T[~is_curved], axes, names), is_flat_at_start=True)
            break
        step = directions @ (axes @ total @ directions / sizes)
        move = step @ axes
        if np.abs(step).max() <= _TOLERANCE:
            return theta + move
        # The objective is never needed: a step is too long when its slope has turned well downhill.
        least = -0.5 * (move @ total)
        for halvings in range(_MOST_HALVINGS):
            if move @ (total := score.at(theta + move / 2**halvings)) > least:
                break
        else:
            break
        theta = theta + move / 2**halvings
    # By now only the parameters that run away still move.
    raise NoRoot(_leading(step[None], axes, names), is_flat_at_start=False)


def _leading(directions: Array, axes: Array, names: Sequence[str]) -> str:
    parts = np.linalg.norm(directions @ axes, axis=0) / np.linalg.norm(axes, axis=0)
    return quoted_names(names, np.flatnonzero(parts >= _LEADING * parts.max()))


def require_intercept(data: RegressionData, stand_in: str) -> None:
    """Refuse a formula without an intercept, whose factors would be coded with a level too many."""
    if data.frame.names[0] != "Intercept" or data.frame.columns[0].factors:
        raise ValueError(
            f"the intercept's place is taken by {stand_in}, so it cannot be removed. Leave the 0 or - 1 "
            "out of the formula"
        )
