"""The compiled log posterior: a change of variables, a prior, and perhaps a likelihood."""

import math

from bayesel.compiled.algebra import clear, copy, row_of
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.routine import Routine, routine, run
from bayesel.compiled.struct import Indices, Matrix, Struct, Vector
from bayesel.likelihood.dual import BELOW_FLOOR, NOT_CONVERGED, OUTSIDE_HULL, SOLVED, UNDEFINED, Dual
from bayesel.posterior.callbacks import RAISED, Call
from bayesel.posterior.joint import JointTerm, add_joint
from bayesel.posterior.marginals import add_marginals
from bayesel.posterior.transform import constrain
from bayesel.samplers.base import LogDensity, Query, evaluate

OUTSIDE_PRIOR = 5
OUTCOMES = {
    SOLVED: "finite",
    OUTSIDE_HULL: "outside_hull",
    NOT_CONVERGED: "not_converged",
    UNDEFINED: "undefined",
    BELOW_FLOOR: "negligible",
    OUTSIDE_PRIOR: "outside_prior",
}


class Posterior(Struct):
    query: Query
    call: Call
    unconstrained: bool
    bounds: Matrix
    slopes: Matrix  # of the change of variables, and of its log Jacobian
    steps: Vector  # for differences, in the query's coordinates
    marginals: Matrix
    joint: JointTerm
    has_joint: bool
    likelihood: Routine
    dual: Dual
    outcome: int = 0
    outcome_counts: Indices
    undefined_points: Matrix  # the first few
    unsolved_points: Matrix


@routine
def log_posterior(posterior: Posterior) -> None:
    query, call = posterior.query, posterior.call
    clear(call.gradient)
    call.wants_gradient = query.wants_gradient
    value = _change_variables(posterior)
    if value > -math.inf:
        value += add_marginals(posterior.marginals, call.theta, call.gradient)
    if value > -math.inf and posterior.has_joint:
        value += add_joint(posterior.joint, call)
    # A prior that is NaN or plus infinity is undefined.
    outcome = OUTSIDE_PRIOR if value == -math.inf else SOLVED if value < math.inf else UNDEFINED
    if outcome == SOLVED and posterior.likelihood.code:
        call.floor = query.floor - value
        run(posterior.likelihood)
        outcome = posterior.dual.status
        value += posterior.dual.log_ratio
    query.failed = call.outcome[0] == RAISED
    query.value = value if outcome == SOLVED and not query.failed else -math.inf
    if query.wants_gradient:
        for j in range(call.theta.size):
            query.gradient[j] = call.gradient[j] * posterior.slopes[0, j] + posterior.slopes[1, j]
    if not query.failed:
        _count(posterior, outcome)


@kernel
def _change_variables(posterior: Posterior) -> float:
    """Fill in the parameters, and return the log Jacobian, or minus infinity if they are out of bounds."""
    call, log_jacobian = posterior.call, 0.0
    for j in range(call.theta.size):
        lower, upper = posterior.bounds[0, j], posterior.bounds[1, j]
        theta, slope, jacobian_slope = posterior.query.position[j], 1.0, 0.0
        if posterior.unconstrained:
            theta, slope, jacobian_slope = constrain(theta, lower, upper)
        if slope != 1.0:
            log_jacobian += math.log(slope)
        if not lower < theta < upper:
            return -math.inf
        call.theta[j], call.steps[j] = theta, posterior.steps[j] * slope
        posterior.slopes[0, j], posterior.slopes[1, j] = slope, jacobian_slope
    return log_jacobian


@kernel
def _count(posterior: Posterior, outcome: int) -> None:
    earlier = posterior.outcome_counts[outcome]
    if outcome in (UNDEFINED, NOT_CONVERGED) and earlier < len(posterior.undefined_points):
        points = posterior.undefined_points if outcome == UNDEFINED else posterior.unsolved_points
        copy(posterior.call.theta, row_of(points, earlier))
    posterior.outcome = outcome
    posterior.outcome_counts[outcome] += 1


@entry
def evaluate_rows(density: LogDensity, points: Matrix, floors: Vector, values: Vector) -> None:
    for i in range(len(points)):
        values[i] = evaluate(density, row_of(points, i), floors[i])
