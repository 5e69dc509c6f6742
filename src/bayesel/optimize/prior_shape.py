"""What a prior can do to a likelihood that has one mode."""

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.evaluator import Evaluator, prior_evaluator
from bayesel.posterior.joint import EllipticalJoint
from bayesel.posterior.target import Target

NARROW = 10.0  # a prior's spread, in standard errors
# Between these distances, in spreads, a log-concave density falls at least a hundred times as far.
_NEAR, _FAR, _LEAST_RATIO = 3.0, 300.0, 50.0
# A prior whose log varies by this much over the likelihood moves the mean by about as many standard errors.
_MILD_VARIATION, _PRIOR_POINTS = 0.3, 64


def is_function(target: Target) -> bool:
    return not isinstance(target.prior.joint, EllipticalJoint | None)


def can_add_modes(target: Target, centre: Array, spread: Array, errors: Array, unconstrained: bool) -> bool:
    """Say whether the prior is a function, or is narrow with heavy tails, like a spike and a slab."""
    if is_function(target):
        return True
    axes = np.diag(spread)[spread < NARROW * errors]
    return bool(len(axes)) and _has_heavy_tail(prior_evaluator(target.prior, unconstrained), centre, axes)


def _has_heavy_tail(prior: Evaluator, centre: Array, axes: Array) -> bool:
    both_ways = np.vstack([axes, -axes])
    near, far = (prior.value(centre) - prior.values(centre + size * both_ways) for size in (_NEAR, _FAR))
    return bool((far < _LEAST_RATIO * near).any())


def is_mild(target: Target) -> bool:
    """Say whether the prior varies so little over a stretched likelihood that it moves no mass."""
    if not (stretch := target.stretch) or (quantiles := target.prior.quantiles) is None:
        return False
    spread, errors = 0.5 * (quantiles[2] - quantiles[0]), np.linalg.norm(stretch.factor, axis=1)
    if can_add_modes(target, quantiles[1], spread, errors, unconstrained=False):
        return False
    noise = np.random.default_rng(0).standard_normal((_PRIOR_POINTS, len(target.names)))
    values = prior_evaluator(target.prior).values(stretch.typical + noise @ stretch.factor.T)
    return bool(np.isfinite(values).all() and values.std() < _MILD_VARIATION)
