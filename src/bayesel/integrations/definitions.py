"""Equations that hold no data, but define one parameter by others, as an effect is a difference of means.

Such an equation has mean zero only where it is exactly zero, so the posterior has no volume and no
chain could move in it. The parameters that these equations fix are therefore solved for, not sampled.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesel.arguments import Array, real_array
from bayesel.functions.derivatives import agree


class StackedEquations:
    """Stacked equations ``psi``, split into definitions and moments.

    Attributes
    ----------
    free, fixed : list of int
        The parameters that are sampled, and those that the definitions give.
    probes : list of ndarray
        The equations at a few points near the start.
    """

    def __init__(self, psi: Callable[[Array], Any], start: Array) -> None:
        self.psi, self.start = psi, start
        offsets = np.random.default_rng(0).uniform(0.01, 0.1, (3, start.size)) * (np.abs(start) + 0.1)
        points = start + offsets
        self.probes = [self.equations(point).copy() for point in points]
        self.is_definition = np.array(
            [_holds_no_data(np.array(rows)) for rows in zip(*self.probes, strict=True)]
        )
        self.fixed: list[int] = []
        self._linear: tuple[Array, Array] | None = None
        if self.is_definition.any():
            self._choose_fixed(points)
        self.free = [j for j in range(start.size) if j not in self.fixed]

    def equations(self, theta: Array) -> Array:
        return np.atleast_2d(real_array("what psi returns", self.psi(theta.copy())))

    def moments(self, free: Array, data: Any) -> Array:
        """Return the equations that hold data, shaped (n, q)."""
        if not self.fixed:
            return self.equations(free).T
        values = self.equations(self._placed(free))
        definitions = values[self.is_definition]
        if np.any((definitions.min(axis=1) < -1e-8) & (definitions.max(axis=1) > 1e-8)):
            raise ValueError(
                "an equation of psi is the same for every observation near initial, but not everywhere. "
                "Give an initial value nearer the estimate"
            )
        return values[~self.is_definition].T

    def completed(self, free: Array) -> Array:
        """Return all the parameters. Those that the definitions do not settle are NaN."""
        theta = self._placed(free)
        if self._linear is None:
            from scipy.optimize import root

            def residuals(fixed: Array) -> Array:
                theta[self.fixed] = fixed
                return self._definitions(theta)

            with np.errstate(all="ignore"):
                found = root(residuals, self.start[self.fixed], tol=1e-10)
            # The method reports a lack of progress when it starts at the root, or lands on it.
            is_solved = found.success or np.abs(found.fun).max() < 1e-12
            theta[self.fixed] = found.x if is_solved else np.nan
        return theta

    def _placed(self, free: Array) -> Array:
        """Return the parameters as far as the moments need them."""
        theta = self.start.copy()
        theta[self.free] = free
        if self._linear is not None:
            theta[self.fixed] = self._linear[0] + self._linear[1] @ free
        return theta

    def _definitions(self, theta: Array) -> Array:
        return self.equations(theta)[self.is_definition].mean(axis=1)

    def _choose_fixed(self, points: Array) -> None:
        origin, count = points[0], self.is_definition.sum()
        steps = 0.1 * (np.abs(origin) + 0.1)
        slopes, unused = np.empty((count, origin.size)), []
        for j, step in enumerate(np.diag(steps)):
            change = self.equations(origin + step) - self.probes[0]
            slopes[:, j] = change[self.is_definition].mean(axis=1) / steps[j]
            if not change[~self.is_definition].any():
                unused.append(j)
        intercepts = self._definitions(origin) - slopes @ origin
        is_linear = all(agree(intercepts + slopes @ point, self._definitions(point)) for point in points[1:])
        # A linear definition can fix any of its parameters. The last is chosen, since delicatessen
        # puts the effect of interest first, and only a free parameter has a profile.
        for j in reversed(range(origin.size)) if is_linear else unused:
            if np.linalg.matrix_rank(np.nan_to_num(slopes[:, [*self.fixed, j]]), rtol=1e-9) > len(self.fixed):
                self.fixed.append(j)
        if len(self.fixed) < count or count == len(self.is_definition):
            raise ValueError(
                f"equations {np.flatnonzero(self.is_definition).tolist()} of psi do not depend on the data. "
                "Each must be linear, or define a parameter that no equation with data uses. "
                "Substitute them into the other equations"
            )
        if is_linear:
            solution = -np.linalg.solve(
                slopes[:, self.fixed], np.c_[intercepts, np.delete(slopes, self.fixed, 1)]
            )
            self._linear = solution[:, 0], solution[:, 1:]


def _holds_no_data(rows: Array) -> bool:
    """Whether one equation, at several points, is a varying number times weights that stay the same.

    A number that does not vary is what a step function gives far from the data.
    """
    means = rows.mean(axis=1, keepdims=True)
    if not (np.isfinite(means).all() and means.all() and np.ptp(means) > 0):
        return False
    weights = rows / means
    return bool(weights.min() >= 0 and np.allclose(weights, weights[0], rtol=1e-12, atol=0))
