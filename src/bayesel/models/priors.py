"""Every form of ``prior=``, brought to one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesel.arguments import Array, suggestion
from bayesel.functions.log_density import FunctionJoint
from bayesel.functions.with_jax.detection import uses_jax
from bayesel.posterior.joint import EllipticalJoint
from bayesel.posterior.marginals import Marginal, is_univariate, marginals_of
from bayesel.posterior.prior import Prior, joint_prior

_FORMS = "a frozen scipy.stats distribution, a list or dict of them, or a function giving the log density"


def build_prior(prior: Any, names: Sequence[str], what: str = "prior") -> Prior:
    """Interpret ``prior`` for parameters with these names."""
    if isinstance(prior, Prior):
        return prior
    if isinstance(prior, Mapping | list | tuple | np.ndarray) or is_univariate(prior):
        return _independent(marginals_by_parameter(prior, names, what))
    if hasattr(prior, "logpmf"):
        raise TypeError(f"{what} must be continuous, but it is a discrete distribution")
    if hasattr(prior, "logpdf"):
        return _multivariate(prior, len(names), what)
    if callable(prior):
        return function_prior(FunctionJoint(what, prior), len(names))
    raise TypeError(f"{what} must be {_FORMS}, not {prior!r}")


def function_prior(joint: FunctionJoint, dimension: int) -> Prior:
    name = getattr(joint.function, "__name__", type(joint.function).__name__)
    if name == "pdf" and hasattr(getattr(joint.function, "__self__", None), "logpdf"):
        raise TypeError(f"{joint.name} must give the log of a density: pass the distribution, not its pdf")
    return joint_prior(f"the function {name}", joint, None, dimension, is_normalised=False)


def with_jax_if_used(prior: Prior, theta: Array) -> Prior:
    """Return the prior, compiled and differentiated by JAX if it is a function that uses JAX."""
    joint = prior.joint
    if type(joint) is not FunctionJoint or prior.is_normalised:
        return prior
    if not any(function and uses_jax(function, theta) for function in (joint.function, joint.given_gradient)):
        return prior
    from bayesel.functions.with_jax.terms import JaxJoint

    return replace(prior, joint=JaxJoint(joint, theta))


def marginals_by_parameter(prior: Any, names: Sequence[str], what: str = "prior") -> list[Marginal]:
    """Return one marginal for each name, from a distribution, a list of them or a dict."""
    if isinstance(prior, Mapping):
        for name in prior:
            if name not in names:
                raise ValueError(
                    f"{what} names {name!r}, which is not a parameter. {suggestion(name, names)}"
                )
        if missing := [name for name in names if name not in prior]:
            raise ValueError(f"{what} has no entry for {', '.join(map(repr, missing))}")
        prior = [prior[name] for name in names]
    if isinstance(prior, list | tuple | np.ndarray):
        # A long list usually repeats a few objects, and SciPy is slow to query.
        distinct = {
            id(entry): _checked_marginals(entry, what) for entry in {id(e): e for e in prior}.values()
        }
        marginals = [marginal for entry in prior for marginal in distinct[id(entry)]]
    else:
        marginals = _checked_marginals(prior, what)
        marginals *= len(names) if len(marginals) == 1 else 1
    if len(marginals) != len(names):
        raise ValueError(f"{what} has {len(marginals)} distributions, but there are {len(names)} parameters")
    return marginals


def _checked_marginals(entry: Any, what: str) -> list[Marginal]:
    if not is_univariate(entry) or (hasattr(entry, "logpmf") and hasattr(entry, "dist")):
        raise TypeError(
            f"each entry of {what} must be a frozen continuous distribution on numbers, "
            f"such as stats.norm(0, 10), not {entry!r}"
        )
    return marginals_of(entry, what)


def _independent(marginals: list[Marginal]) -> Prior:
    rows = [(*marginal.row, j) for j, marginal in enumerate(marginals) if marginal.row]
    others = [(j, marginal.log_density) for j, marginal in enumerate(marginals) if marginal.log_density]
    return Prior(
        texts=tuple(marginal.text for marginal in marginals),
        bounds=np.array([marginal.bounds for marginal in marginals]).T.copy(),
        quantiles=np.array([marginal.quantiles for marginal in marginals]).T,
        table=np.array(rows, dtype=float).reshape(-1, 7),
        joint=FunctionJoint("prior", _SumOfMarginals(others)) if others else None,
        is_normalised=True,
    )


class _SumOfMarginals:
    """SciPy's own densities, with one call for all the parameters that share a distribution."""

    def __init__(self, terms: list[tuple[int, Callable[..., Any]]]) -> None:
        indices: dict[Callable[..., Any], list[int]] = {}
        for j, log_density in terms:
            indices.setdefault(log_density, []).append(j)
        self._groups = list(indices.items())

    def __call__(self, theta: Array) -> float:
        total = sum(log_density(theta[indices]).sum() for log_density, indices in self._groups)
        # The parameters of these distributions are valid, so NaN can only be an underflow at a far point.
        return -math.inf if math.isnan(total) else total


def multivariate_centre(distribution: Any) -> Array | None:
    centre = getattr(distribution, "loc", getattr(distribution, "mean", None))
    return None if centre is None or callable(centre) else np.array(centre, dtype=float, ndmin=1)


def _multivariate(distribution: Any, dimension: int, what: str) -> Prior:
    family = type(distribution).__name__.removesuffix("_frozen")
    if family.endswith("_gen"):
        raise TypeError(
            f"{what} must be frozen: write stats.{family.removesuffix('_gen')}(...) with its parameters"
        )
    if family in ("dirichlet", "wishart", "invwishart", "vonmises_fisher"):
        raise ValueError(f"{what} cannot be a {family}, which has no density on a free vector of parameters")
    if getattr(distribution, "dim", dimension) != dimension:
        raise ValueError(f"{what} has {distribution.dim} dimensions, but there are {dimension} parameters")
    if family not in ("multivariate_normal", "multivariate_t"):
        return joint_prior(
            family, FunctionJoint(what, distribution.logpdf), None, dimension, is_normalised=False
        )
    centre = multivariate_centre(distribution)
    assert centre is not None
    try:
        factor = np.linalg.cholesky(distribution.shape if family == "multivariate_t" else distribution.cov)
    except np.linalg.LinAlgError:
        raise ValueError(f"{what} has a singular covariance, and so no density") from None
    joint = EllipticalJoint(
        centre, factor, getattr(distribution, "df", math.inf), distribution.logpdf(centre)
    )
    quantiles = centre + np.outer([-1, 0, 1], np.linalg.norm(factor, axis=1))
    return joint_prior(family.replace("_", " "), joint, quantiles, dimension, is_normalised=True)
