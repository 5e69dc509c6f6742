"""A prior as the compiled posterior takes it. `models.priors` builds one from what the user gives."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.joint import Joint


@dataclass(frozen=True)
class Prior:
    """Compiled marginals, times a joint density. Either may be absent."""

    texts: tuple[str, ...]
    bounds: Array  # (2, d)
    quantiles: Array | None  # (3, d), as in Marginal; unknown for a function
    table: Array  # a row for each compiled marginal, as `add_marginals` reads it
    joint: Joint | None
    is_normalised: bool

    def for_run(self, evaluations: int, theta: Array) -> "Prior":
        joint = self.joint and self.joint.for_run(evaluations, theta)
        return self if joint is self.joint else replace(self, joint=joint)


def no_bounds(dimension: int) -> Array:
    return np.repeat([[-math.inf], [math.inf]], dimension, axis=1)


def flat_prior(dimension: int) -> Prior:
    return joint_prior("flat", None, None, dimension, is_normalised=False)


def joint_prior(
    text: str, joint: Joint | None, quantiles: Array | None, dimension: int, is_normalised: bool
) -> Prior:
    return Prior((text,) * dimension, no_bounds(dimension), quantiles, np.zeros((0, 7)), joint, is_normalised)
