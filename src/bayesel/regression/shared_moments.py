"""Puts formula models on the same moments, without which their evidence cannot be compared."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.models.model import Model
from bayesel.models.observations import RowKeywords, arrange
from bayesel.posterior.observations import Observations
from bayesel.regression.design import require_room
from bayesel.regression.families import Family
from bayesel.regression.formula_model import FormulaModel
from bayesel.regression.index_source import IndexSource, aligned
from bayesel.regression.iv import InstrumentedModel
from bayesel.regression.span import Span, unmerged_shares


def on_shared_moments(models: Iterable[Model]) -> list[Model]:
    """Return the models, each rebuilt on the union of their moments.

    Each keeps its own coefficients and priors, so a coefficient that it omits is fixed at zero.
    """
    checked, sources = zip(*map(_with_unmerged_source, models), strict=True)
    traits = list(map(_traits, checked, sources))
    for model, own in zip(checked[1:], traits[1:], strict=True):
        if difference := _difference(traits[0], own):
            raise ValueError(
                f"the evidence of '{checked[0].title}' and '{model.title}' cannot be compared, "
                f"as they differ in {difference}"
            )
    union, names = _union(checked, sources)
    for model in checked:
        if isinstance(model, InstrumentedModel) and len(union) > len(model.moment_names):
            _require_same_instruments(model, checked)
    # Effects give each unit a count, which must be the same in every model.
    shared = checked[0].observations if checked[0].has_effects else None
    return [
        _rebuilt(model, source, union, names, shared) for model, source in zip(checked, sources, strict=True)
    ]


def _with_unmerged_source(model: Model) -> tuple[FormulaModel, IndexSource]:
    if not isinstance(model, FormulaModel) or not isinstance(model.source, IndexSource):
        raise TypeError(
            "only models from glm, iv or quantile_regression can be put on shared moments, "
            f"not a {type(model).__name__}"
        )
    if model.has_effects and not getattr(model, "family", Family()).is_linear:
        raise ValueError(
            f"the evidence of '{model.title}' cannot be compared, since its moments depend on its own fitted "
            "effects. With absorbed effects, only linear models can be compared"
        )
    return model, model.source.on_rows(model.observations.merged_into)


def _traits(model: FormulaModel, source: IndexSource) -> dict[str, Any]:
    options, family = model.row_options, getattr(model, "family", Family())
    known = sorted(options.known_means, key=lambda entry: str(entry[0]))
    return {
        "kind": type(model).__name__,
        "family": family.name,
        "link": family.link,
        "quantile": source.quantile,
        "likelihood": model.likelihood,
        "calibrate": model.calibrate,
        "absorbed effects": sorted(model.description.get("Absorbed effects", "").split(", ")),
        "rows": model.used_rows,
        "response": source.response,
        "offset": source.offset,
        **{
            option: options.columns.get(option)
            for option in (*RowKeywords.__annotations__, "second_clusters", "sampled")
        },
        "blocks": None if options.blocks is None else np.append(options.blocks, 1)[:2],
        "known_means": [column - mean for _, column, mean in known],
    }


def _difference(first: dict[str, Any], second: dict[str, Any]) -> str | None:
    for trait in first:
        expected, found = first[trait], second[trait]
        if np.array_equal(expected, found):
            continue
        if trait == "rows":
            advice = "Drop the rows that any model leaves out first"
            return f"rows (they use {len(expected):,} and {len(found):,}). {advice}"
        return f"{trait} ({expected} and {found})" if isinstance(expected, str | float) else trait
    return None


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
    shares = unmerged_shares(models[0].row_options, count)
    kept = Span(np.array(columns), shares).independent_columns()
    require_room(len(kept), count)
    return aligned(np.array([columns[j] for j in kept])), [names[j] for j in kept]


def _rebuilt(
    model: FormulaModel, source: IndexSource, union: Array, names: list[str], shared: Observations | None
) -> Model:
    has_one_root = source.has_one_root and len(union) == len(source.design)
    source = replace(source, instruments=union, has_one_root=has_one_root)
    columns = [source.response, *source.design, *union, *([source.offset] if source.offset.size else [])]
    observations = shared or arrange(source.rows, model.row_options, columns)
    source = source.on_rows(observations.kept)
    return model.replacing(source=source, observations=observations, moment_names=names)
