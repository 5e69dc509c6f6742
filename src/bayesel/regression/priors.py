"""Default priors, and their replacement by name."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.models.observations import ModelKeywords
from bayesel.posterior.marginals import Marginal
from bayesel.regression.span import Span

# An estimate lies within a tenth of a prior standard deviation of the prior's centre.
_WIDTH = 10.0
_LEVEL = re.compile(r"\[[^][]*\](?=:|$)")
_ROUNDING = 1e-9  # of a least-squares fit to a column of ones


def normal_priors(centres: Array, scales: Array) -> list[Marginal]:
    return list(map(Marginal.normal, (centres + 0.0).tolist(), (_WIDTH * scales).tolist()))


def coefficient_priors(span: Span, centre: Array, spread: float) -> list[Marginal]:
    """Scale each prior by how far its coefficient can move while the linear predictor moves by ``spread``."""
    if not spread > 0:
        raise ValueError("the offset fits the response exactly, so there is nothing to estimate")
    return normal_priors(centre, spread * np.linalg.norm(span.whitener, axis=0))


def unit_intercept(span: Span, names: Sequence[str]) -> Array:
    """Return coefficients that make the linear predictor 1 in every row, or zeros if there are none."""
    if "Intercept" in names and (span.matrix[names.index("Intercept")] == 1).all():
        return np.array([float(name == "Intercept") for name in names])
    theta = span.regress(np.ones(len(span.weights)))
    is_exact = span.size_of(theta @ span.matrix - 1) < _ROUNDING
    return np.where(np.abs(theta) * span.sizes > _ROUNDING, theta, 0.0) * is_exact


def with_default_priors(options: ModelKeywords, names: Sequence[str], defaults: Sequence[Marginal]) -> Any:
    """Return the options that `Model.from_source` takes."""
    settings = {name: value for name, value in options.items() if name in ("likelihood", "calibrate")}
    return settings | {"prior": chosen_prior(options.get("prior"), names, defaults)}


def chosen_prior(given: Any, names: Sequence[str], defaults: Sequence[Marginal]) -> Any:
    """Return the user's prior, with defaults where it is None or a dict leaves names out.

    A term's name, such as ``C(race)``, stands for those of its coefficients that are not named themselves.
    """
    if not isinstance(given, Mapping | None):
        return given
    given = dict(given or {})
    # A multinomial coefficient has a second bracket, for its category.
    terms = [_LEVEL.sub("", name) for name in names]
    terms = [term if term in given else _LEVEL.sub("", term) for term in terms]
    by_term = {
        name: given.get(term, default) for name, term, default in zip(names, terms, defaults, strict=True)
    }
    applied = {term for name, term in zip(names, terms, strict=True) if name not in given}
    return by_term | {key: prior for key, prior in given.items() if key not in applied}
