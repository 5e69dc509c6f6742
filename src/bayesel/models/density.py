"""`Density`: any target that is not an empirical likelihood posterior."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesel.arguments import Array
from bayesel.functions.log_density import FunctionJoint
from bayesel.models.priors import build_prior, function_prior, multivariate_centre, with_jax_if_used
from bayesel.posterior.evaluator import Evaluator, prior_evaluator
from bayesel.posterior.marginals import is_univariate, marginals_of
from bayesel.posterior.prior import Prior
from bayesel.posterior.target import Target, checked_start, require_function
from bayesel.signals import relayed_signals


class Density(Target):
    """A log density to sample from.

    Parameters
    ----------
    log_density : function or frozen SciPy distribution
        A function takes a vector and returns the log density up to a constant, or minus infinity.
        One compiled by ``numba.njit`` runs without the GIL.
    initial : array_like or dict, optional
        Where to start. Without it, an `Independence` sampler starts at a draw from its proposal, and any
        other at the distribution's median. A function therefore needs it for any other sampler.
    gradient : function, optional
        The gradient of the function. It is checked against finite differences, which are used
        without it.
    names : sequence of str, optional
        The parameters' names.

    Attributes
    ----------
    distribution
        The distribution, if one was given.
    """

    distribution: Any
    has_initial: bool
    has_dimension: bool
    _arguments: tuple[Any, Any, Any]

    @relayed_signals()
    def __init__(
        self,
        log_density: Any,
        initial: ArrayLike | dict[str, float] | None = None,
        *,
        gradient: Callable[..., Any] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        is_distribution = hasattr(log_density, "logpdf") or hasattr(log_density, "logpmf")
        if is_distribution and gradient is not None:
            raise ValueError("gradient goes with a function; a distribution needs none")
        if not is_distribution and not callable(log_density):
            raise TypeError(
                f"log_density must be a function or a frozen scipy.stats distribution, not {log_density!r}"
            )
        require_function("gradient", gradient, optional=True)
        start = _median(log_density) if initial is None and is_distribution else initial
        has_start = start is not None
        if not has_start:
            start = np.zeros(1 if names is None or isinstance(names, str) else len(names))
        start, labels = checked_start(start, names)
        if is_distribution:
            prior = build_prior(log_density, labels, "log_density")
        else:
            prior = function_prior(FunctionJoint("log_density", log_density, gradient), start.size)
            prior = with_jax_if_used(prior, start) if has_start else prior
        self._set(
            names=labels,
            initial=start,
            prior=prior,
            distribution=log_density if is_distribution else None,
            has_initial=initial is not None,
            has_dimension=has_start,
            _arguments=(log_density, gradient, names),
        )
        if has_start:
            self.check(start)

    @classmethod
    def of_prior(cls, prior: Prior, initial: Array, names: Sequence[str]) -> "Density":
        """Return a prior alone."""
        density = cls.__new__(cls)
        start, labels = checked_start(initial, names)
        density._set(names=labels, initial=start, prior=prior, distribution=None)
        density._set(has_initial=True, has_dimension=True)
        return density

    def sized_by(self, point: ArrayLike) -> "Density":
        """Return the same density, with a point that gives its dimension but is not the user's start."""
        log_density, gradient, names = self._arguments
        density = Density(log_density, point, gradient=gradient, names=names)
        density._set(has_initial=False)
        return density

    @property
    def description(self) -> dict[str, str]:
        return {"Density": ", ".join(dict.fromkeys(self.prior.texts))}

    def log_density(self, theta: ArrayLike) -> float:
        """Return the log density."""
        return self.log_posterior(theta)

    def evaluator(self, unconstrained: bool = False) -> Evaluator:
        return prior_evaluator(self.prior, unconstrained)

    def for_run(self, evaluations: int, theta: Array) -> "Density":
        prior = self.prior.for_run(evaluations, theta)
        if prior is self.prior:
            return self
        density = copy.copy(self)
        density._set(prior=prior)
        return density

    def _identity(self) -> Iterable[Any]:
        return ()


def _median(distribution: Any) -> Any:
    if hasattr(distribution, "logpmf") and not hasattr(distribution, "logpdf"):
        raise TypeError("log_density must be continuous, but it is a discrete distribution")
    if is_univariate(distribution):
        return [marginal.quantiles[1] for marginal in marginals_of(distribution, "log_density")]
    return multivariate_centre(distribution)
