"""Decides whether models from functions share their moments, which their evidence needs."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.inference.weighing.doubtful_moments import FreedModel
from bayesel.models.model import Model
from bayesel.models.target import digest

_ROWS_MATCHED = 500


def require_comparable(models: Mapping[Any, Model]) -> None:
    """Raise unless each model is linked to the first by a chain of models that meet."""
    waiting = {name: _unfreed(model) for name, model in models.items()}
    first_name = next(iter(waiting))
    linked = [waiting.pop(first_name)]
    for name, model in waiting.items():
        for (trait, first), (_, other) in zip(_traits(linked[0]), _traits(model), strict=True):
            if first != other:
                raise ValueError(
                    f"{first_name!r} and {name!r} differ in their {trait}. Evidence can be compared only "
                    "with the same moments, rows, weights, clusters and likelihood"
                )
    for known in linked:
        linked += [waiting.pop(name) for name, model in list(waiting.items()) if _meet(known, model)]
    if waiting:
        raise ValueError(
            f"{next(iter(waiting))!r} does not have the same moments as {first_name!r}: no values of their "
            "parameters make the two agree. Give each the moments of all, with any omitted coefficient "
            "fixed, and include the model that nests the others"
        )


def _unfreed(model: Model) -> Model:
    return _unfreed(model.original) if isinstance(model, FreedModel) else model


def _traits(model: Model) -> Iterator[tuple[str, Any]]:
    yield "likelihood", model.likelihood
    yield "number of moments", model.moment_count
    yield "rows", model.source.rows
    yield "counts, weights, clusters, blocks or known means", digest(model.observations.identity())


def _meet(first: Model, second: Model) -> bool:
    """Return whether some parameters give both models the same moments, as when one nests the other.

    A constant may be added to each moment, since that only changes what its mean is claimed to be.
    """
    from scipy.optimize import least_squares

    split, stride = len(first.names), max(1, first.observations.rows.observations // _ROWS_MATCHED)

    def centred(model: Model, theta: Array, stride: int) -> Array:
        matrix = model.moment_matrix(theta)[::stride]
        return np.nan_to_num(matrix - matrix.mean(axis=0), nan=1e50, posinf=1e50, neginf=-1e50)

    def agree(both: Array) -> bool:
        one, other = centred(first, both[:split], 1), centred(second, both[split:], 1)
        return bool((np.abs(one - other).max(axis=0) <= 1e-5 * one.std(axis=0)).all())

    def gaps(both: Array) -> Array:
        return (
            (centred(first, both[:split], stride) - centred(second, both[split:], stride)) / sizes
        ).ravel()

    sizes = centred(first, first.initial, stride).std(axis=0) + 1e-300
    by_name = [dict(zip(model.names, model.initial, strict=True)) for model in (first, second)]
    # Moments that are step functions give an optimiser no slope, so the likely meeting places come first.
    shared = [by_name[0][name] if name in by_name[1] else 0.0 for name in first.names]
    shared += [by_name[0].get(name, 0.0) for name in second.names]
    starts = [np.array(shared), np.zeros(len(shared)), np.append(first.initial, second.initial)]
    return any(map(agree, starts)) or any(
        agree(least_squares(gaps, start, x_scale="jac", xtol=1e-14, ftol=1e-14, gtol=1e-14, max_nfev=100).x)
        for start in starts[::-1]
    )
