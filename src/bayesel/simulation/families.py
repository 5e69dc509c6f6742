"""A proposal at any scale."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.models.priors import multivariate_centre
from bayesel.posterior.marginals import is_univariate, marginals_of
from bayesel.samplers.distribution import Proposal


class ScaledProposal(Proposal):
    """A distribution stretched by ``scale`` about its point ``pivot``, which is then moved to ``centre``."""

    def __init__(self, distribution: Any, pivot: Array, centre: Array, scale: float) -> None:
        super().__init__(distribution, pivot.size)
        self.pivot, self.centre, self.scale = pivot, centre, scale

    def draw(self, count: int, rng: Generator) -> Array:
        return self.centre + self.scale * (super().draw(count, rng) - self.pivot)

    def log_density(self, points: Array) -> Array:
        original = self.pivot + (points - self.centre) / self.scale
        return super().log_density(original) - self.dimension * math.log(self.scale)


@dataclass(frozen=True)
class ProposalFamily:
    """The proposals of one study, which differ only in scale."""

    distribution: Any
    pivot: Array
    centre: Array

    @property
    def name(self) -> str:
        if hasattr(self.distribution, "dist"):
            return ", ".join(marginal.text for marginal in marginals_of(self.distribution, "proposal"))
        return type(self.distribution).__name__.removesuffix("_frozen")

    def at(self, scale: float) -> ScaledProposal:
        return ScaledProposal(self.distribution, self.pivot, self.centre, scale)


def _frozen(distribution: Any) -> Any:
    return distribution.freeze() if hasattr(distribution, "freeze") else distribution


def family_of(distribution: Any, kind: str, target_centre: Array) -> ProposalFamily:
    """Centre steps on zero, a frozen proposal where it is, and one such as ``stats.norm`` on the target."""
    frozen = _frozen(distribution)
    median = np.broadcast_to(median_of(frozen, target_centre.size), target_centre.shape)
    if kind == "random_walk":
        return ProposalFamily(frozen, median, np.zeros(median.size))
    # Stretching a distribution on a half-line about its median would move its support.
    lower, upper = frozen.support() if is_univariate(frozen) else (-math.inf, math.inf)
    is_one_sided = np.isfinite(lower) != np.isfinite(upper)
    pivot = np.where(is_one_sided, np.where(np.isfinite(lower), lower, upper), median)
    return ProposalFamily(
        frozen, pivot, pivot if frozen is distribution or is_one_sided.any() else target_centre
    )


def median_of(distribution: Any, dimension: int | None) -> Array:
    """Return a distribution's median in each coordinate: exactly for SciPy's, or else from draws."""
    distribution = _frozen(distribution)
    proposal = Proposal(distribution, dimension)
    is_scipy = type(distribution).__module__.startswith("scipy.")
    if is_scipy and is_univariate(distribution):
        return np.array([marginal.quantiles[1] for marginal in marginals_of(distribution, "proposal")])
    if is_scipy and (centre := multivariate_centre(distribution)) is not None:
        return centre
    return np.median(proposal.draw(10_001, np.random.default_rng(0)), axis=0)
