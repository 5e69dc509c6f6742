"""`from_delicatessen`: stacked estimating equations as a `Model`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesel.arguments import Array, real_array
from bayesel.models.derivatives import nearby
from bayesel.models.guard import call_at
from bayesel.models.model import Model, function_source
from bayesel.models.observations import RowOptions
from bayesel.models.target import checked_start, require_function


def from_delicatessen(
    psi: Callable[[Array], Any],
    initial: ArrayLike | dict[str, float],
    *,
    prior: Any,
    names: Sequence[str] | None = None,
    likelihood: str = "el",
    counts: ArrayLike | None = None,
    survey_weights: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    blocks: int | tuple[int, int] | None = None,
) -> Model:
    """Return the model whose moments are estimating equations written for delicatessen.

    Parameters
    ----------
    psi : function
        What ``MEstimator`` or ``GMMEstimator`` takes: ``psi(theta)`` returns (q, n), or (n,) when q is 1.
    initial, prior, names, likelihood, blocks
        As in `Model`.
    counts, survey_weights, clusters : array_like, optional
        As in `Model`, with one value for each observation.
    """
    require_function("psi", psi)
    start, labels = checked_start(initial, names)
    with np.errstate(all="ignore"):
        first = real_array("what psi returns", call_at(psi, start))
        if first.ndim not in (1, 2) or first.size == 0 or first.shape[0] > first.shape[-1]:
            raise ValueError(
                "psi must return a row for each equation and a column for each observation, "
                f"shaped (q, n), but returned shape {first.shape}"
            )
        # psi keeps its data to itself, so its values stand for the data in the model's fingerprint.
        # A start such as zero can hide a column, which a second point reveals.
        witnesses = first.T.copy(), np.array(call_at(psi, nearby(start)), dtype=float).T
    options = RowOptions.resolve(_no_column, counts, survey_weights, clusters, blocks, None)
    source, observations = function_source(
        _Transposed(psi), None, witnesses, start, False, options, ("psi, transposed,", "jacobian")
    )
    title = f"moments from the function {getattr(psi, '__name__', type(psi).__name__)}"
    return Model.from_source(title, source, observations, start, labels, prior, likelihood)


def _no_column(name: Any, option: str) -> Any:
    raise TypeError(f"{option} must be an array, not the name {name!r}, because psi has no table")


class _Transposed:
    def __init__(self, psi: Callable[[Array], Any]) -> None:
        self.psi = psi

    def __call__(self, theta: Array, data: Any) -> Any:
        return np.asarray(self.psi(theta)).T
