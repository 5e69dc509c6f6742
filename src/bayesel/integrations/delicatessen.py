"""`from_delicatessen`: stacked estimating equations as a `Model`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from bayesel.arguments import Array, real_array
from bayesel.functions.with_jax.detection import uses_jax
from bayesel.integrations.definitions import StackedEquations
from bayesel.models.density import Density
from bayesel.models.model import Model, function_source
from bayesel.models.observations import RowKeywords, RowOptions
from bayesel.models.priors import build_prior, with_jax_if_used
from bayesel.posterior.callbacks import call_at
from bayesel.posterior.marginals import is_univariate, marginals_of
from bayesel.posterior.prior import Prior
from bayesel.posterior.target import checked_start, require_function


def from_delicatessen(
    psi: Callable[[Array], Any],
    initial: ArrayLike | dict[str, float],
    *,
    prior: Any,
    names: Sequence[str] | None = None,
    likelihood: str = "el",
    calibrate: bool = True,
    **row_options: Unpack[RowKeywords],
) -> Model:
    """Return the model whose moments are estimating equations written for delicatessen.

    Parameters
    ----------
    psi : function
        What ``MEstimator`` or ``GMMEstimator`` takes: ``psi(theta)`` returns (q, n), or (n,) when q is 1.
    initial, prior, names, likelihood, calibrate
        These are as in `Model`.
    **row_options
        These are as in `Model`, except ``known_means``. There is no table, so give values and not names.

    Notes
    -----
    An equation that holds no data, such as ``theta[1] - theta[2] - theta[0]``, defines one parameter
    by others. That parameter is left out of the model, and is computed for each draw of a fit.
    """
    require_function("psi", psi)
    start, labels = checked_start(initial, names)
    title = f"moments from the function {getattr(psi, '__name__', type(psi).__name__)}"
    stack = _checked_stack(psi, start)
    if row_options.get("known_means"):
        raise TypeError("known_means needs a table. Add each as an equation of psi: the column less its mean")
    for option, value in row_options.items():
        if isinstance(value, str) and option != "blocks":
            raise TypeError(f"{option} must be an array, not the name {value!r}, because psi has no table")
    options = RowOptions.of(row_options, None)
    free_start = start[stack.free]
    source, observations = function_source(
        stack.moments, None, None, free_start, False, options, ("psi, transposed,", "jacobian")
    )
    if not stack.fixed:
        return Model.from_source(title, source, observations, start, labels, prior, likelihood, calibrate)
    fixed = ", ".join(labels[j] for j in sorted(stack.fixed))
    return _ModelWithDefinitions.from_source(
        title,
        source,
        observations,
        free_start,
        [labels[j] for j in stack.free],
        _prior_of_free(prior, stack, labels),
        likelihood,
        calibrate,
        stack=stack,
        all_names=labels,
        notes=(f"Equations of psi that hold no data give {fixed} from the other parameters.",),
    )


def _checked_stack(psi: Callable[[Array], Any], start: Array) -> StackedEquations:
    if uses_jax(psi, start):
        from bayesel.functions.with_jax.function import InFloat64

        psi = InFloat64(psi)
    with np.errstate(all="ignore"):
        first = real_array("what psi returns", call_at(psi, start))
        if first.ndim not in (1, 2) or first.size == 0 or first.shape[0] > first.shape[-1]:
            raise ValueError(
                "psi must return a row for each equation and a column for each observation, "
                f"shaped (q, n), but returned shape {first.shape}"
            )
        return StackedEquations(psi, start)


class _ModelWithDefinitions(Model):
    """A model of the free parameters, whose fits hold the defined ones too."""

    stack: StackedEquations
    all_names: list[str]

    def reported(self, draws: Array) -> tuple[list[str], Array]:
        distinct, positions = np.unique(draws.reshape(-1, draws.shape[-1]), axis=0, return_inverse=True)
        completed = np.array([self.stack.completed(free) for free in distinct])
        return self.all_names, completed[positions].reshape(*draws.shape[:-1], len(self.all_names))


def _prior_of_free(prior: Any, stack: StackedEquations, names: list[str]) -> Any:
    is_one_for_each = is_univariate(prior) and len(marginals_of(prior, "prior")) == 1
    if is_one_for_each or (isinstance(prior, Mapping) and set(prior) == {names[j] for j in stack.free}):
        return prior
    return _RestrictedPrior(with_jax_if_used(build_prior(prior, names), stack.start), stack, names)


class _RestrictedPrior:
    """A prior on all the parameters, taken where the definitions hold."""

    def __init__(self, prior: Prior, stack: StackedEquations, names: list[str]) -> None:
        self.whole, self.stack = Density.of_prior(prior, stack.start, names), stack
        self.__name__ = f"that restricts {', '.join(dict.fromkeys(prior.texts))}"

    def __call__(self, free: Array) -> float:
        theta = self.stack.completed(free)
        # A definition with no solution gives NaN, which lies outside every prior.
        return self.whole.log_density(theta) if np.isfinite(theta).all() else -np.inf
