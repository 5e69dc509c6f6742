"""Replaces a calibrated model's likelihood by a polynomial, if that passes a check against the likelihood."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesel import costs
from bayesel.arguments import Array
from bayesel.calibration.expansion import stand_ins
from bayesel.posterior.evaluator import Evaluator, Tuning
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.prior import flat_prior
from bayesel.posterior.target import Target

# To first order, the error's root mean square bounds the bias of any mean, in standard deviations.
# It may be this share of the Monte Carlo error of so many independent draws, counted as at least the default.
_SHARE_OF_ERROR, _FEWEST_DRAWS = 0.4, 4000
_SOLVER_ERROR = 2e-4  # bounds that of the true likelihood, which is in fact far smaller
_BULK_POINTS, _FIRST_POINTS = 32, 6
# Each parameter is tried at this quantile on each side. It has so little mass that a larger error will do.
_TAIL, _TAIL_ALLOWANCE = 1e-4, 15.0
# Along a likelihood that levels off, the tails are also tried this many standard errors out.
_PLATEAU = (8.0, 40.0, 700.0)
# There is no mass where the log likelihood is this far below its bulk.
_DEPTH = 30.0


@dataclass(frozen=True)
class Approximation:
    """A model with a stand-in for its likelihood, and that one's errors in the log."""

    model: MomentTarget
    bulk_error: float  # a root mean square
    tail_error: float  # the largest
    points: int
    draws: int  # for which it was chosen

    def is_enough_for(self, draws: int) -> bool:
        return max(self.bulk_error, self.tail_error / _TAIL_ALLOWANCE) < _tolerance_for(draws)

    @property
    def text(self) -> str:
        assert self.model.stand_in
        return (
            f"{self.model.stand_in.text} for the log likelihood. At {self.points} fresh points its error was "
            f"{self.bulk_error:.1g} in the bulk, and at most {self.tail_error:.1g} in the tails"
        )


def _tolerance_for(draws: int) -> float:
    return _SHARE_OF_ERROR / math.sqrt(max(draws, _FEWEST_DRAWS))


def may_approximate(target: Target) -> bool:
    """Say whether the likelihood is smooth, has one mode and no limits to test, and is dear enough."""
    if not isinstance(target, MomentTarget) or not target.stretch or target.stretch.checks_range:
        return False
    is_dear = target.work >= costs.APPROXIMATED_WORK or target.source.calls_python
    is_smooth = target.stretch.weak or np.isfinite(target.stretch.degrees).all()
    return bool(is_dear and is_smooth) and len(target.names) <= costs.MOST_APPROXIMATED_PARAMETERS


def candidates(model: MomentTarget) -> Iterator[MomentTarget]:
    """Yield the model with each stand-in, none of which has been checked."""
    assert model.calibration
    for stand_in in stand_ins(model):
        yield model.replacing(calibration=replace(model.calibration, stand_in=stand_in))


class Check:
    """Compares stand-ins with a model's own likelihood, at points that had no part in fitting them."""

    def __init__(self, model: MomentTarget, draws: int) -> None:
        assert model.stretch and model.calibration
        self.model, self.stretch, self.draws = model, model.stretch, draws
        self.tolerance = _tolerance_for(draws)
        self._floor = model.calibration.optimum.height - _DEPTH - 2 * len(model.names)
        self._rng, self._known = np.random.default_rng(0), dict[bytes, Array]()

    def first_to_pass(self) -> Approximation | None:
        bulk, tails = self._around(self.stretch.typical), self._tails()
        for candidate in candidates(self.model):
            evaluator = _likelihood_alone(candidate)
            # Most failures show in the first few points.
            if not (first := self._errors(evaluator, bulk[:_FIRST_POINTS])).std() < 2 * self.tolerance:
                continue
            errors = np.append(first, self._errors(evaluator, bulk[_FIRST_POINTS:]))
            if not (bulk_error := math.sqrt(np.square(errors).mean())) < self.tolerance:
                continue
            if (
                tail_error := np.abs(self._errors(evaluator, tails, self._floor)).max()
            ) < _TAIL_ALLOWANCE * self.tolerance:
                return Approximation(candidate, bulk_error, tail_error, len(bulk) + len(tails), self.draws)
        return None

    def holds_at(self, approximation: Approximation, modes: Sequence[Array]) -> bool:
        """Say whether it is as good around other places, to which the prior has moved the mass."""
        evaluator = _likelihood_alone(approximation.model)
        errors = [self._errors(evaluator, self._around(mode)) for mode in modes]
        return not errors or bool(np.sqrt(np.square(errors).mean(axis=1)).max() < self.tolerance)

    @cached_property
    def _exact(self) -> Evaluator:
        evaluator = _likelihood_alone(self.model)
        root = evaluator.curvature_root(self.stretch.typical)
        evaluator.tune(Tuning(evaluator.difference_steps, curvature_root=root))
        evaluator.set_tolerance(_SOLVER_ERROR / evaluator.inverse_temperature)
        return evaluator

    def _errors(self, evaluator: Evaluator, points: Array, floor: float = -math.inf) -> Array:
        if (key := points.tobytes()) not in self._known:
            self._known[key] = self._exact.tolerant_values(points)
        values, exact = evaluator.values(points), self._known[key]
        # An error is of no account where both agree that there is no mass.
        return np.where(np.maximum(values, exact) < floor, 0.0, values - exact)

    def _around(self, centre: Array) -> Array:
        degrees = np.minimum(self.stretch.degrees, 1e6)
        offsets = self._rng.standard_t(degrees, (_BULK_POINTS, centre.size)) @ self.stretch.factor.T
        return self._parameters(centre, offsets)

    def _tails(self) -> Array:
        """Go out along each parameter with the others following, as far as its Student tail would."""
        factor, degrees = self.stretch.factor, np.minimum(self.stretch.degrees, 1e6)
        directions = factor / np.linalg.norm(factor, axis=1, keepdims=True)
        coordinates = directions * special.stdtrit(1 / (directions**4 / degrees).sum(axis=1), _TAIL)[:, None]
        if weak := self.stretch.weak:
            axes = np.eye(len(weak.parameters), len(factor))
            coordinates = np.vstack([coordinates, *(distance * axes for distance in _PLATEAU)])
        return self._parameters(self.stretch.typical, np.vstack([coordinates, -coordinates]) @ factor.T)

    def _parameters(self, centre: Array, offsets: Array) -> Array:
        scales = self.stretch.scales
        if (scales.powers == 1).all():
            return centre + offsets
        points = scales.parameters(scales.offsets(centre) + offsets)
        return points[np.isfinite(points).all(axis=1)]


def _likelihood_alone(model: MomentTarget) -> Evaluator:
    return model.evaluator(prior=flat_prior(len(model.names)))
