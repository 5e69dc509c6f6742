"""Puts formula models on the same moments, without which their evidence cannot be compared."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.models.model import Model
from bayesel.models.observations import arrange
from bayesel.regression.design import require_room
from bayesel.regression.formula_model import FormulaModel, merged, on_rows
from bayesel.regression.index_source import IndexSource, aligned
from bayesel.regression.span import Span, row_shares


def on_shared_moments(models: Iterable[Model]) -> list[Model]:
    """Return the models, each rebuilt on the union of their moments.

    Each keeps its own coefficients and priors, so a coefficient that it omits is fixed at zero.

    Parameters
    ----------
    models : iterable of Model
        From formulas, and alike in kind, rows, response, family, link, offset, quantile, likelihood
        and row options.

    Returns
    -------
    list of Model
    """
    checked = [_formula_model(model) for model in models]
    if not checked:
        return []
    sources = [on_rows(model.source, model.observations.merged_into) for model in checked]
    for model, source in zip(checked[1:], sources[1:], strict=True):
        _require_alike(checked[0], sources[0], model, source)
    union, names = _union(checked, sources)
    for model in checked:
        if model.kind == "iv" and len(union) > len(model.moment_names):
            _require_same_instruments(model, checked)
    return [_rebuilt(model, source, union, names) for model, source in zip(checked, sources, strict=True)]


def _formula_model(model: Any) -> FormulaModel:
    if not isinstance(model, FormulaModel):
        raise TypeError(
            "only models from glm, iv or quantile_regression can be put on shared moments, "
            f"not a {type(model).__name__}"
        )
    return model


def _traits(model: FormulaModel, source: IndexSource) -> Iterator[tuple[str, Any]]:
    options = model.row_options
    yield from {
        "kind": model.kind,
        "family": model.family.name,
        "link": model.family.link,
        "quantile": source.quantile,
        "likelihood": model.likelihood,
        "calibrate": model.calibrate,
        "rows": model.used_rows,
        "response": source.response,
        "offset": source.offset,
        "counts": options.counts,
        "survey_weights": options.survey_weights,
        "clusters": options.clusters,
        "blocks": None if options.blocks is None else np.append(options.blocks, 1)[:2],
        "known_means": [
            column - mean for _, column, mean in sorted(options.known_means, key=lambda k: str(k[0]))
        ],
    }.items()


def _require_alike(
    first: FormulaModel, first_source: IndexSource, other: FormulaModel, source: IndexSource
) -> None:
    for (trait, expected), (_, found) in zip(
        _traits(first, first_source), _traits(other, source), strict=True
    ):
        if np.array_equal(expected, found):
            continue
        detail = f" ({expected} and {found})" if isinstance(expected, str | float) else ""
        if trait == "rows":
            detail = f" (they use {len(expected):,} and {len(found):,}). "
            detail += "Drop the rows that any model leaves out first"
        raise ValueError(
            f"the evidence of '{first.title}' and '{other.title}' cannot be compared, "
            f"as they differ in {trait}{detail}"
        )


def _require_same_instruments(model: FormulaModel, models: Sequence[FormulaModel]) -> None:
    """A model that omits a predictor claims its moment. One that omits an instrument does not."""
    for other in models:
        for name in other.moment_names:
            if name not in model.moment_names and (name in model.names or name not in other.names):
                raise ValueError(
                    f"{name!r} is an instrument in '{other.title}' but not in '{model.title}', and "
                    "evidence needs the same moments. To test an instrument, build one model with all of "
                    f"them, and compare it with free_moments(model, {name!r})"
                )


def _union(models: Sequence[FormulaModel], sources: Sequence[IndexSource]) -> tuple[Array, list[str]]:
    columns: list[Array] = []
    names: list[str] = []
    by_name: dict[str, Array] = {}
    for model, source in zip(models, sources, strict=True):
        for name, column in zip(model.moment_names, source.instruments, strict=True):
            if name not in by_name or not np.array_equal(by_name[name], column):
                by_name[name] = column
                columns.append(column)
                names.append(name)
    count = sources[0].rows
    shares = row_shares(arrange(count, models[0].row_options).rows, count)
    kept = Span(np.array(columns), shares).independent_columns()
    require_room(len(kept), count)
    return aligned(np.array([columns[j] for j in kept])), [names[j] for j in kept]


def _rebuilt(model: FormulaModel, source: IndexSource, union: Array, names: list[str]) -> Model:
    has_one_root = source.has_one_root and len(union) == len(source.design)
    source, observations = merged(
        replace(source, instruments=union, has_one_root=has_one_root), model.row_options
    )
    return model.replacing(source=source, observations=observations, moment_names=names)
