"""Default priors, and their replacement by name."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from bayesel.arguments import Array
from bayesel.posterior.marginals import Marginal

# An estimate lies within a tenth of a prior standard deviation of the prior's centre.
WIDTH = 10.0


def normal_priors(centres: Array, scales: Array) -> list[Marginal]:
    return [
        Marginal.normal(*pair)
        for pair in zip((centres + 0.0).tolist(), (WIDTH * scales).tolist(), strict=True)
    ]


def chosen_prior(given: Any, names: Sequence[str], defaults: Sequence[Marginal]) -> Any:
    """Return the user's prior, with defaults where it is None or a dict leaves names out.

    A term's name, such as ``C(race)``, stands for those of its coefficients that are not named themselves.
    """
    if not isinstance(given, Mapping | None):
        return given
    given = dict(given or {})
    terms = [re.sub(r"\[[^][]*\](?=:|$)", "", name) for name in names]
    by_term = {
        name: given.get(term, default) for name, term, default in zip(names, terms, defaults, strict=True)
    }
    applied = {term for name, term in zip(names, terms, strict=True) if name not in given}
    return by_term | {key: prior for key, prior in given.items() if key not in applied}
