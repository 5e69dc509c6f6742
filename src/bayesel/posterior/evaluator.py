"""A target's compiled workspace, as Python drives it."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bayesel import costs
from bayesel.arguments import Array
from bayesel.compiled.routine import Routine
from bayesel.likelihood.dual import (
    CURVATURE,
    NOT_CONVERGED,
    RELAXED,
    SOLVED,
    TOTALS,
    UNDEFINED,
    VALUE,
    WEIGHTS,
    WHITENING,
)
from bayesel.posterior.calibrated_term import Calibration, calibrated_likelihood
from bayesel.posterior.callbacks import Call, Callbacks
from bayesel.posterior.likelihood_term import LikelihoodTerm, log_likelihood
from bayesel.posterior.log_posterior import OUTCOMES, Posterior, evaluate_rows, log_posterior
from bayesel.posterior.prior import Prior
from bayesel.posterior.transform import constrain_rows, unconstrain
from bayesel.posterior.volume_factor import multiplied
from bayesel.samplers.base import LogDensity, Query

# The solver's last step leaves an error in the log likelihood far smaller than this.
SAMPLING_TOLERANCE = 1e-7
# Enough failed points to tell whether they lie near the draws.
_POINTS_KEPT = 32
# The step for differences until `tune` knows the posterior's scale.
_FIRST_STEP = 1e-6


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
    curvature_root: Array | None = None  # of the dual problem there, for the chord method


def new_callbacks(dimension: int) -> Callbacks:
    theta, gradient, steps = np.zeros((3, dimension))
    return Callbacks(Call(theta=theta, gradient=gradient, steps=steps, outcome=np.zeros(1, np.int64)))


class Evaluator:
    """Evaluates one target, for one thread.

    Points are in free coordinates if ``unconstrained``, with the Jacobian included in the density.
    """

    def __init__(
        self,
        prior: Prior,
        callbacks: Callbacks,
        term: LikelihoodTerm | None,
        unconstrained: bool,
        calibration: Calibration | None = None,
        log_factor: Callable[[Array], float] | None = None,
    ) -> None:
        dimension, likelihood = callbacks.call.theta.size, Routine()
        if term:
            likelihood = calibrated_likelihood(term, calibration) if calibration else log_likelihood(term)
            likelihood = multiplied(likelihood, term, log_factor, callbacks) if log_factor else likelihood
        self.dimension, self.callbacks, self._term = dimension, callbacks, term
        self.bounds = prior.bounds
        self.is_transformed = unconstrained and bool(np.isfinite(prior.bounds).any())
        self.query = Query(position=np.zeros(dimension), gradient=np.zeros(dimension))
        self._posterior = Posterior(
            query=self.query,
            call=callbacks.call,
            unconstrained=self.is_transformed,
            bounds=prior.bounds,
            slopes=np.zeros((2, dimension)),
            steps=np.full(dimension, _FIRST_STEP),
            marginals=prior.table,
            joint=prior.joint.bind(callbacks) if prior.joint else None,  # type: ignore[arg-type]
            has_joint=prior.joint is not None,
            likelihood=likelihood,
            dual=term.dual if term else None,  # type: ignore[arg-type]
            outcome_counts=np.zeros(len(OUTCOMES), np.int64),
            undefined_points=np.zeros((_POINTS_KEPT, dimension)),
            unsolved_points=np.zeros((_POINTS_KEPT, dimension)),
        )
        self.density = LogDensity(query=self.query, evaluate=log_posterior(self._posterior))
        if term:
            term.dual.tolerance = SAMPLING_TOLERANCE / max(term.inverse_temperature, 1.0)

    def tune(self, tuning: Tuning) -> None:
        self.is_transformed = self._posterior.unconstrained = tuning.unconstrained and bool(
            np.isfinite(self.bounds).any()
        )
        self._posterior.steps[:] = tuning.steps
        if self._term and tuning.curvature_root is not None:
            self._term.dual.typical_lower = tuning.curvature_root
        if self._term and tuning.predictor:
            self._term.anchor[:], self._term.anchor_multiplier[:], self._term.multiplier_slopes[:] = (
                tuning.predictor
            )

    @property
    def difference_steps(self) -> Array:
        """The steps for a term with no gradient of its own. They may be changed in place."""
        return self._posterior.steps

    @property
    def has_moments(self) -> bool:
        return self._term is not None

    @property
    def _likelihood(self) -> LikelihoodTerm:
        assert self._term is not None
        return self._term

    @property
    def inverse_temperature(self) -> float:
        """What multiplies the log likelihood, for the overlap of blocks and for calibration."""
        return self._likelihood.inverse_temperature

    def set_tolerance(self, tolerance: float) -> None:
        """Set the solver's limit on its squared Newton decrement."""
        if self._term:
            self._term.dual.tolerance = tolerance

    def value(self, point: Array, floor: float = -math.inf) -> float:
        """Return the log density. One below ``floor`` may come back as minus infinity."""
        return self._evaluate(point, False, floor)

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        return self._evaluate(point, True), self.query.gradient.copy()

    def values(self, points: Array, floors: Array | None = None) -> Array:
        """Return the `value` at each row."""
        values = np.empty(len(points))
        floors = np.full(len(points), -math.inf) if floors is None else floors
        evaluate_rows(self.density, np.ascontiguousarray(points), floors, values)
        self.raise_failure()
        return values

    def tolerant_values(self, points: Array, floors: Array | None = None) -> Array:
        """Like `values`, with minus infinity where a user's function raises, as it may far from the mass."""
        try:
            return self.values(points, floors)
        except Exception:
            if len(points) == 1:
                return np.array([-math.inf])
            return np.concatenate([self.tolerant_values(point[None]) for point in points])

    def rough_values(self, points: Array) -> Array:
        """Like `values`, but with any likelihood's quadratic approximation, which knows no hull."""
        with self._doing(WHITENING):
            return self.values(points)

    def relaxed(self) -> AbstractContextManager[None]:
        """Replace any likelihood, for a while, by Hotelling's, which knows no hull and has no gradient."""
        return self._doing(RELAXED)

    @contextmanager
    def _doing(self, task: int) -> Iterator[None]:
        if self._term:
            self._term.task = task
        try:
            yield
        finally:
            if self._term:
                self._term.task = VALUE

    @property
    def outcome(self) -> str:
        """Why the latest value was what it was."""
        return OUTCOMES[self._posterior.outcome]

    @property
    def multiplier(self) -> Array:
        """The latest solution of the dual problem."""
        return self._likelihood.dual.multiplier.copy()

    def curvature_root(self, point: Array) -> Array:
        """Return the root of the dual's curvature at a point, or an empty one if it is of no use."""
        dual = self._likelihood.dual
        is_plain = self.value(point) > -math.inf and not dual.rebased and not dual.objective.review.code
        is_dear = dual.multiplier.size >= costs.CHORD_MOMENTS and dual.values.size >= costs.CHORD_WORK
        return (
            dual.lower.copy()
            if is_plain and is_dear and dual.objective.is_self_concordant
            else np.zeros((0, 0))
        )

    @property
    def rank(self) -> int:
        """The number of independent moments at the latest point."""
        dual = self._likelihood.dual
        return dual.rank if dual.rebased else dual.multiplier.size

    @property
    def moments(self) -> tuple[Array, Array]:
        """The observations' moments, as `Dual` holds them, until the next evaluation."""
        return self._likelihood.dual.values, self._likelihood.dual.factors

    @property
    def multiplied_moments(self) -> Array:
        """The `moments` as one matrix, which the next evaluation may overwrite."""
        values, factors = self.moments
        return values * factors if factors.size else values

    @property
    def row_moments(self) -> tuple[Array, Array]:
        """The same for the source's rows, before weights, clusters and blocks."""
        return self._likelihood.buffers.values, self._likelihood.buffers.factors

    def keep_multiplier(self) -> None:
        """Start later solves from the latest solution. Their last digits then depend on this point."""
        self._likelihood.anchor_multiplier[:] = self._likelihood.dual.multiplier

    def weights(self, point: Array) -> tuple[Array, float]:
        """Return n * w for one copy of each observation, and the adjusted likelihood's added part of that."""
        dual = self._likelihood.dual
        self._inspect(point, WEIGHTS)
        return dual.by_observation[0].copy(), dual.adjustment * dual.added_ratio

    @property
    def is_in_use(self) -> bool:
        """Whether an evaluation is under way, as when moments call their own model, or was cut short."""
        return self.callbacks.is_busy or (self._term is not None and self._term.task != VALUE)

    def _evaluate(self, point: Array, wants_gradient: bool, floor: float = -math.inf) -> float:
        query = self.query
        query.position[:] = point
        if query.wants_gradient != wants_gradient or query.floor != floor:
            query.wants_gradient, query.floor = wants_gradient, floor
        self.density.evaluate()
        self.raise_failure()
        return query.value

    def raise_failure(self) -> None:
        """Raise what the user's function raised, if it did."""
        if self.query.failed:
            self.query.failed = False
            self.callbacks.raise_error()

    def moment_totals(self, point: Array) -> Array | None:
        """Return the sum of the observations' moments, or None where the prior or the moments fail."""
        totals = self._likelihood.dual.totals
        return totals.copy() if self._inspect(point, TOTALS) and math.isfinite(totals.sum()) else None

    def whitened_moments(self, point: Array) -> tuple[Array, Array] | None:
        """Return the totals, and a matrix that whitens them. It has a zero row for each dependent one."""
        if not self._inspect(point, WHITENING):
            return None
        dual = self._likelihood.dual
        return dual.totals.copy(), dual.basis * math.sqrt(self.inverse_temperature)

    def independent_moments(self, point: Array) -> tuple[Array, Array]:
        """Return `whitened_moments` without the zero rows, at a point where they are known to be defined."""
        found = self.whitened_moments(point)
        assert found is not None
        return found[0], found[1][found[1].any(axis=1)]

    def dual_curvature(self, point: Array, multiplier: Array) -> Array:
        """Return the sum of the outer products of g / (1 + multiplier @ g), which is NaN if there is none."""
        term = self._likelihood
        kept, term.anchor_multiplier[:] = term.anchor_multiplier.copy(), multiplier
        is_defined = self._inspect(point, CURVATURE)
        term.anchor_multiplier[:], lower = kept, np.tril(term.dual.curvature)
        return lower + np.tril(lower, -1).T if is_defined else np.full(lower.shape, math.nan)

    def _inspect(self, point: Array, task: int) -> bool:
        with self._doing(task):
            self._evaluate(point, False)
        return self._posterior.outcome == SOLVED

    def take_tally(self) -> Tally:
        """Return the outcomes since the last call."""
        counts = self._posterior.outcome_counts
        tally = Tally(
            counts.copy(),
            self._posterior.undefined_points[: counts[UNDEFINED]].tolist(),
            self._posterior.unsolved_points[: counts[NOT_CONVERGED]].tolist(),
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


def prior_evaluator(prior: Prior, unconstrained: bool = False) -> Evaluator:
    """Return a workspace for a prior alone."""
    return Evaluator(prior, new_callbacks(prior.bounds.shape[1]), None, unconstrained)
