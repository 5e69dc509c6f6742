"""Decides whether models from functions share their moments, which their evidence needs."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.comparison.doubtful_moments import FreedModel, typical_parameters
from bayesel.functions.derivatives import if_defined
from bayesel.models.model import Model
from bayesel.posterior.target import digest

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
    columns = {id(model): _columns(model) for model in [*linked, *waiting.values()]}

    def share_data(one: Model, other: Model) -> bool:
        return columns[id(one)] <= columns[id(other)] or columns[id(other)] <= columns[id(one)]

    for known in linked:
        for name, model in list(waiting.items()):
            if share_data(known, model) and _meet(known, model):
                linked.append(waiting.pop(name))
    for name, model in waiting.items():
        if not any(share_data(known, model) for known in linked):
            raise ValueError(
                f"{first_name!r} and {name!r} have different data: each has a column that the other lacks. "
                "Evidence can be compared only with the same moments on the same rows, so give every "
                "model the same table"
            )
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
    yield "calibrate", model.calibrate
    yield "number of moments", model.moment_count
    yield "rows", model.source.rows
    yield "counts, weights, clusters, blocks or known means", digest(model.observations.identity())


def _columns(model: Model) -> set[str]:
    """Return a digest of each column of the data that varies, however the columns are packed."""
    rows, found = model.source.rows, set()
    for part in model.source.identity():
        if isinstance(part, np.ndarray) and rows in part.shape:
            for column in np.moveaxis(part, part.shape.index(rows), -1).reshape(-1, rows):
                if (column != column[0]).any():
                    found.add(digest([column + 0.0 if column.dtype.kind in "biuf" else column.tolist()]))
    return found


@np.errstate(all="ignore")
def _meet(first: Model, second: Model) -> bool:
    """Return whether some parameters give both models the same moments, as when one nests the other.

    A constant may be added to each moment, since that only changes what its mean is claimed to be.
    A place where a moment stops depending on the data does not count, as unrelated models meet there.
    """
    from scipy.optimize import least_squares

    split, stride = len(first.names), max(1, first.observations.rows.observations // _ROWS_MATCHED)

    def centred(model: Model, theta: Array, stride: int) -> Array:
        matrix = np.broadcast_to(if_defined(model.moment_matrix, theta), shape)[::stride]
        return np.nan_to_num(matrix - matrix.mean(axis=0), nan=1e50, posinf=1e50, neginf=-1e50)

    def agree(both: Array) -> bool:
        one, other = centred(first, both[:split], 1), centred(second, both[split:], 1)
        spread, is_defined = one.std(axis=0), np.abs(one).max() < 1e50
        is_telling = is_defined and (spread >= 1e-6 * sizes).all()
        return bool(is_telling and (np.abs(one - other).max(axis=0) <= 1e-5 * spread).all())

    def gaps(both: Array) -> Array:
        gap = centred(first, both[:split], stride) - centred(second, both[split:], stride)
        return (gap / np.where(sizes > 0, sizes, 1.0)).ravel()

    shape = first.observations.rows.observations, first.moment_count
    modes = [typical_parameters(first), typical_parameters(second)]
    sizes, by_name = centred(first, modes[0], 1).std(axis=0), dict(zip(first.names, modes[0], strict=True))
    # Moments that are step functions give an optimiser no slope, so the likely meeting places come first.
    shared = [by_name[name] if name in second.names else 0.0 for name in first.names]
    shared += [by_name.get(name, 0.0) for name in second.names]
    starts = [np.array(shared), np.zeros(len(shared)), np.concatenate(modes)]
    return any(map(agree, starts)) or any(
        agree(least_squares(gaps, start, x_scale="jac", xtol=1e-14, ftol=1e-14, gtol=1e-14, max_nfev=100).x)
        for start in starts[::-1]
    )
