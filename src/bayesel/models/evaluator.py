"""A target's compiled workspace, as Python drives it."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array
from bayesel.compiled.routine import Routine
from bayesel.likelihood.dual import NOT_CONVERGED, SOLVED, TOTALS, UNDEFINED, VALUE, WHITENING
from bayesel.models.calibration import Calibration, calibrated_likelihood
from bayesel.models.guard import Call, Guard
from bayesel.models.likelihood_term import LikelihoodTerm, log_likelihood
from bayesel.models.posterior import OUTCOMES, Posterior, evaluate_rows, log_posterior
from bayesel.models.prior import Prior
from bayesel.models.transform import constrain_rows, unconstrain
from bayesel.samplers.base import LogDensity, Query

# The solver's last step leaves an error in the log likelihood far smaller than this.
SAMPLING_TOLERANCE = 1e-7
_POINTS_KEPT = 32


@dataclass
class Tally:
    """How evaluations ended, and the first few points at which the density was undefined or unsolved."""

    counts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(len(OUTCOMES), np.int64))
    undefined_points: list[list[float]] = field(default_factory=list)
    unsolved_points: list[list[float]] = field(default_factory=list)

    def add(self, other: "Tally") -> None:
        self.counts += other.counts
        self.undefined_points += other.undefined_points[: _POINTS_KEPT - len(self.undefined_points)]
        self.unsolved_points += other.unsolved_points[: _POINTS_KEPT - len(self.unsolved_points)]

    def by_outcome(self) -> dict[str, int]:
        return {name: int(self.counts[code]) for code, name in OUTCOMES.items()}


@dataclass(frozen=True)
class Tuning:
    """What makes evaluation fast once the posterior's place and size are known."""

    steps: Array  # for differences
    unconstrained: bool = True
    # The parameters at a mode, the multiplier there, and its derivative in them.
    predictor: tuple[Array, ...] = ()


def new_guard(dimension: int) -> Guard:
    theta, gradient, steps = np.zeros((3, dimension))
    return Guard(Call(theta=theta, gradient=gradient, steps=steps, outcome=np.zeros(1, np.int64)))


class Evaluator:
    """Evaluates one target, for one thread.

    Points are in free coordinates if ``unconstrained``, with the Jacobian included in the density.
    """

    def __init__(
        self,
        prior: Prior,
        guard: Guard,
        term: LikelihoodTerm | None,
        unconstrained: bool,
        calibration: Calibration | None = None,
    ) -> None:
        dimension, likelihood = guard.call.theta.size, Routine()
        if term:
            likelihood = calibrated_likelihood(term, calibration) if calibration else log_likelihood(term)
        self.dimension, self.guard, self.term = dimension, guard, term
        self.bounds = prior.bounds
        self.is_transformed = unconstrained and bool(np.isfinite(prior.bounds).any())
        self.query = Query(position=np.zeros(dimension), gradient=np.zeros(dimension))
        self.posterior = Posterior(
            query=self.query,
            call=guard.call,
            unconstrained=self.is_transformed,
            bounds=prior.bounds,
            slopes=np.zeros((2, dimension)),
            steps=np.full(dimension, 1e-6),
            marginals=prior.table,
            joint=prior.joint.bind(guard) if prior.joint else None,  # type: ignore[arg-type]
            has_joint=prior.joint is not None,
            likelihood=likelihood,
            dual=term.dual if term else None,  # type: ignore[arg-type]
            outcome_counts=np.zeros(len(OUTCOMES), np.int64),
            undefined_points=np.zeros((_POINTS_KEPT, dimension)),
            unsolved_points=np.zeros((_POINTS_KEPT, dimension)),
        )
        self.density = LogDensity(query=self.query, evaluate=log_posterior(self.posterior))
        if term:
            term.dual.tolerance = SAMPLING_TOLERANCE / max(term.power, 1.0)

    def tune(self, tuning: Tuning) -> None:
        self.is_transformed = self.posterior.unconstrained = tuning.unconstrained and bool(
            np.isfinite(self.bounds).any()
        )
        self.posterior.steps[:] = tuning.steps
        if self.term and tuning.predictor:
            self.term.anchor[:], self.term.anchor_multiplier[:], self.term.multiplier_slopes[:] = (
                tuning.predictor
            )

    def value(self, point: Array) -> float:
        return self._evaluate(point, False)

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        return self._evaluate(point, True), self.query.gradient.copy()

    def values(self, points: Array, floors: Array | None = None) -> Array:
        """Return the value at each row. One below its floor may come back as minus infinity."""
        values = np.empty(len(points))
        floors = np.full(len(points), -math.inf) if floors is None else floors
        evaluate_rows(self.density, np.ascontiguousarray(points), floors, values)
        self.raise_failure()
        return values

    def rough_values(self, points: Array) -> Array:
        """Like `values`, but with any likelihood's quadratic approximation, which knows no hull."""
        if self.term is None:
            return self.values(points)
        self.term.task = WHITENING
        try:
            return self.values(points)
        finally:
            self.term.task = VALUE

    @property
    def outcome(self) -> str:
        """Why the latest value was what it was."""
        return OUTCOMES[self.posterior.outcome]

    @property
    def is_out_of_range(self) -> bool:
        """Whether the moments themselves ruled out the latest point, whatever the data."""
        is_impossible = self.term is not None and self.term.port.is_impossible
        return self.outcome == "undefined" or (self.outcome == "outside_hull" and is_impossible)

    @property
    def is_in_use(self) -> bool:
        """Whether an evaluation is under way, as when moments call their own model, or was cut short."""
        return self.guard.is_busy or (self.term is not None and self.term.task != VALUE)

    def _evaluate(self, point: Array, wants_gradient: bool) -> float:
        query = self.query
        query.position[:] = point
        if query.wants_gradient != wants_gradient or query.floor > -math.inf:
            query.wants_gradient, query.floor = wants_gradient, -math.inf
        self.density.evaluate()
        self.raise_failure()
        return query.value

    def raise_failure(self) -> None:
        """Raise what the user's function raised, if it did."""
        if self.query.failed:
            self.query.failed = False
            self.guard.raise_error()

    def moment_totals(self, point: Array) -> Array | None:
        """Return the sum of the observations' moments, or None where the prior or the moments fail."""
        assert self.term is not None
        totals = self.term.dual.totals
        return totals.copy() if self.inspect(point, TOTALS) and math.isfinite(totals.sum()) else None

    def whitened_moments(self, point: Array) -> tuple[Array, Array] | None:
        """Return the totals, and a matrix that whitens them. It has a zero row for each dependent one."""
        assert self.term is not None
        if not self.inspect(point, WHITENING):
            return None
        return self.term.dual.totals.copy(), self.term.dual.basis * math.sqrt(self.term.power)

    def inspect(self, point: Array, task: int) -> bool:
        """Run one of the solver's tasks at a point, and say whether its results are in ``term.dual``."""
        assert self.term is not None
        self.term.task = task
        try:
            self._evaluate(point, False)
        finally:
            self.term.task = VALUE
        return self.posterior.outcome == SOLVED

    def take_tally(self) -> Tally:
        """Return the outcomes since the last call."""
        counts = self.posterior.outcome_counts
        tally = Tally(
            counts.copy(),
            self.posterior.undefined_points[: counts[UNDEFINED]].tolist(),
            self.posterior.unsolved_points[: counts[NOT_CONVERGED]].tolist(),
        )
        counts[:] = 0
        return tally

    def to_free(self, theta: Array) -> Array:
        return unconstrain(theta, self.bounds) if self.is_transformed else theta.copy()

    def to_parameters(self, points: Array) -> Array:
        theta = np.array(points, order="C")
        self.constrain_in_place(theta.reshape(-1, self.dimension))
        return theta

    def constrain_in_place(self, points: Array) -> Array | float:
        """Turn rows of free coordinates into parameters, and return their log Jacobians."""
        if not self.is_transformed:
            return 0.0
        log_jacobians = np.empty(len(points))
        constrain_rows(points, self.bounds, log_jacobians)
        return log_jacobians
