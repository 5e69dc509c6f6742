"""Linear hypotheses, and the likelihood's maximum under one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import linalg

from bayesel.arguments import Array, finite_array
from bayesel.errors import EstimationError
from bayesel.optimize.ascent import Mode
from bayesel.posterior.evaluator import Evaluator
from bayesel.profiles.maxima import Maxima
from bayesel.profiles.objective import value_of
from bayesel.profiles.profiler import HigherPoint, Profiler
from bayesel.results.arithmetic import Arithmetic

_DEPENDENT = 1e-9  # what is left of a contrast of unit length, beyond the others
_RELUCTANCE = 1e-4  # A bounded parameter gives its place to a contrast only if no other well can.
_NEAR_BOUND = 0.01  # standard errors


@dataclass(frozen=True)
class Hypothesis:
    """That ``functions @ theta`` equals ``values``. A function of one parameter has the coefficient 1."""

    functions: Array
    values: Array

    @staticmethod
    def of(null: Any, maxima: Maxima) -> "Hypothesis":
        """Read a dict from names, or linear expressions in them, to values."""
        names, errors = maxima.model.names, maxima.errors
        if not isinstance(null, Mapping):
            raise TypeError(
                f"null must be a dict from names to values, such as {{{names[0]!r}: 0}}, not {null!r}"
            )
        if not null:
            raise ValueError("null must name at least one parameter")
        rows = [_row(text, value, names) for text, value in null.items()]
        functions, values = np.array([row[0] for row in rows]), np.array([row[1] for row in rows])
        if np.linalg.matrix_rank(_standardised(functions, errors), _DEPENDENT) < len(rows):
            raise ValueError(
                f"some of {list(null)} follow from the others, or contradict them. Leave those out"
            )
        return Hypothesis(functions, values)


def profile_value(maxima: Maxima, hypothesis: Hypothesis) -> float:
    """Return the highest log likelihood under a hypothesis.

    Each contrast takes the place of one parameter. An ascent can follow the bounds of the others but not
    those of that one, so if they stop it, the search is made again with another.
    """
    bounds, errors = maxima.model.prior.bounds, maxima.errors
    preferences, tried, best = np.where(np.isinf(bounds).all(axis=0), 1.0, _RELUCTANCE), [], -math.inf
    while (places := _places(hypothesis.functions, errors, preferences)) not in tried:
        tried.append(places)
        theta, value = _highest(maxima, hypothesis, places)
        best, gaps = max(best, value), np.abs(bounds - theta).min(axis=0) / errors
        is_stopped = np.isfinite(gaps) & ((gaps < _NEAR_BOUND) | (value == -math.inf))
        preferences[places] *= np.where(is_stopped[places], _RELUCTANCE, 1.0)
    return best


def _places(functions: Array, errors: Array, preferences: Array) -> list[int]:
    """Return, for each function, a parameter that it can stand in for."""
    places = own_parameters(functions)
    contrasts = [k for k, place in enumerate(places) if place is None]
    free = [j for j in range(len(errors)) if j not in places]
    sizes = (_standardised(functions, errors) * preferences)[contrasts][:, free]
    pivots = iter(linalg.qr(sizes, pivoting=True)[2] if contrasts else ())
    return [free[next(pivots)] if place is None else place for place in places]


def _highest(maxima: Maxima, hypothesis: Hypothesis, places: list[int]) -> tuple[Array, float]:
    values, bounds, is_allowed = hypothesis.values, maxima.model.prior.bounds.copy(), True
    # A value that is asked about is tested on its merits, even if the prior would rule it out.
    for j, value in zip(own_parameters(hypothesis.functions), values, strict=True):
        if j is not None:
            is_allowed &= bool(bounds[0, j] < value < bounds[1, j])
            bounds[:, j] = -math.inf, math.inf
    coordinates = _Coordinates(hypothesis.functions, places)
    profiler = coordinates.profiler(maxima, None if is_allowed else bounds)
    try:
        best = max((profiler.best(seed, places, values) for seed in profiler.peaks), key=value_of)
    except HigherPoint as higher:
        raise HigherPoint(coordinates.inverse @ higher.point) from None
    objective, theta = profiler.objective, coordinates.inverse @ best.point
    if objective.value(best.point) == -math.inf and objective.evaluator.outcome == "not_converged":
        raise EstimationError(f"the solver did not converge at theta = {theta.tolist()}")
    return theta, best.value


def own_parameters(functions: Array) -> list[int | None]:
    """Return the parameter that each function is, or None for a contrast of several."""
    return [int(np.flatnonzero(row)[0]) if np.count_nonzero(row) == 1 else None for row in functions]


def _row(text: Any, value: Any, names: Sequence[str]) -> tuple[Array, float]:
    if not isinstance(text, str):
        raise ValueError(f"{text!r} is not a parameter. Give a name, or a contrast such as 'a - b'")
    function, constant = Arithmetic(text, names).linear_form()
    if (number := finite_array(f"the null value of {text!r}", value)).ndim:
        raise ValueError(f"each null value must be one number, not {value!r} as for {text!r}")
    size = function.sum() if np.count_nonzero(function) == 1 else 1.0
    return function / size, (float(number) - constant) / size


def _standardised(functions: Array, errors: Array) -> Array:
    scaled = functions * errors
    return scaled / np.linalg.norm(scaled, axis=1, keepdims=True)


class _Coordinates:
    """The parameters, with some functions of them in the given places."""

    def __init__(self, functions: Array, places: list[int]) -> None:
        self.matrix = np.eye(functions.shape[1])
        self.matrix[places] = functions
        self.inverse: Array = np.asarray(np.linalg.inv(self.matrix), float)
        self._contrasts = [j for j, own in zip(places, own_parameters(functions), strict=True) if own is None]

    def profiler(self, maxima: Maxima, bounds: Array | None) -> Profiler:
        """Return a fresh workspace whose points are in these coordinates."""
        profiler = maxima.profiler(bounds)
        if not self._contrasts:
            return profiler
        objective = profiler.objective
        # The evaluator still knows the bounds of a parameter that has given up its place.
        objective.evaluator = cast(Evaluator, _Evaluator(objective.evaluator, self.inverse))
        objective.bounds = objective.bounds.copy()
        objective.bounds[:, self._contrasts] = [[-np.inf], [np.inf]]
        if objective.jumps:
            objective.jumps = replace(objective.jumps, normals=self.inverse.T @ objective.jumps.normals)
        profiler.peaks = [
            Mode(self.matrix @ peak.point, peak.value, self.matrix @ peak.factor) for peak in maxima.peaks
        ]
        objective.set_estimate(profiler.peaks[0])
        return profiler


class _Evaluator:
    """An evaluator at ``inverse @ point``, with as much of its interface as a profile uses."""

    def __init__(self, evaluator: Evaluator, inverse: Array) -> None:
        self._evaluator, self._inverse = evaluator, inverse
        self.keep_multiplier = evaluator.keep_multiplier

    rank = property(lambda self: self._evaluator.rank)
    moments = property(lambda self: self._evaluator.moments)
    outcome = property(lambda self: self._evaluator.outcome)

    def value(self, point: Array, floor: float = -math.inf) -> float:
        return self._evaluator.value(self._inverse @ point, floor)

    def values(self, points: Array, floors: Array | None = None) -> Array:
        return self._evaluator.values(points @ self._inverse.T, floors)

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        value, gradient = self._evaluator.value_and_gradient(self._inverse @ point)
        return value, gradient @ self._inverse

    def moment_totals(self, point: Array) -> Array | None:
        return self._evaluator.moment_totals(self._inverse @ point)

    def whitened_moments(self, point: Array) -> tuple[Array, Array] | None:
        return self._evaluator.whitened_moments(self._inverse @ point)
