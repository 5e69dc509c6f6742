"""Default priors, and their replacement by name."""

from collections.abc import Mapping, Sequence
from typing import Any

from bayesel.arguments import Array
from bayesel.models.marginals import Marginal

# An estimate lies within a tenth of a prior standard deviation of the prior's centre.
WIDTH = 10.0


def normal_priors(centres: Array, scales: Array) -> list[Marginal]:
    return [
        Marginal.normal(*pair)
        for pair in zip((centres + 0.0).tolist(), (WIDTH * scales).tolist(), strict=True)
    ]


def chosen_prior(given: Any, names: Sequence[str], defaults: Sequence[Marginal]) -> Any:
    """Return the user's prior, with defaults where it is None or a dict leaves names out."""
    if given is None or isinstance(given, Mapping):
        return dict(zip(names, defaults, strict=True)) | dict(given or {})
    return given
