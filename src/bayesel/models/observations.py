"""The options about rows that every model takes, checked and applied in their order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypedDict

import numpy as np

from bayesel.arguments import Array, finite_array, suggestion
from bayesel.functions.data import column_of, require_aligned
from bayesel.posterior.observations import Observations
from bayesel.posterior.rows import Integers, Rows, equal_rows, plan_rows

NumberColumn = Annotated[Any, "a number for each row, or a column's name"]
LabelColumn = Annotated[Any, "a label for each row, or a column's name"]


class RowKeywords(TypedDict, total=False):
    """The options about rows. One that is declared as a column reaches `arrange` with no more code."""

    counts: NumberColumn
    survey_weights: NumberColumn
    clusters: LabelColumn
    blocks: int | tuple[int, int] | None
    known_means: Mapping[Any, float] | None


class ModelKeywords(RowKeywords, total=False):
    """The options that every built-in model takes."""

    prior: Any
    likelihood: str
    calibrate: bool


NUMBER_OPTIONS = [name for name, kind in RowKeywords.__annotations__.items() if kind == NumberColumn]
LABEL_OPTIONS = [name for name, kind in RowKeywords.__annotations__.items() if kind == LabelColumn]


@dataclass(frozen=True)
class RowOptions:
    """The options that were given, with columns in place of their names."""

    columns: dict[str, Any] = field(default_factory=dict)  # by option
    column_names: dict[str, str] = field(default_factory=dict)  # by option, where a name was given
    blocks: Any = None
    known_means: tuple[tuple[Any, Any, float], ...] = ()  # each name, column and mean

    @staticmethod
    def of(keywords: Mapping[str, Any], data: Any) -> "RowOptions":
        """Check the keywords of a user's call, and look up the columns that they name in ``data``."""
        for name in keywords:
            if name not in (choices := ModelKeywords.__annotations__):
                raise TypeError(f"there is no option {name!r}. {suggestion(name, choices)}")
        if not isinstance(means := keywords.get("known_means"), Mapping | None):
            raise TypeError(f"known_means must be a dict from column to mean, not {means!r}")
        columns = {
            name: keywords[name] for name in NUMBER_OPTIONS + LABEL_OPTIONS if keywords.get(name) is not None
        }
        names = {option: value for option, value in columns.items() if isinstance(value, str)}
        for option, value in columns.items():
            require_aligned(option, value, data)
        columns |= {option: column_of(data, name, option) for option, name in names.items()}
        known = tuple((key, column_of(data, key, "known_means"), mean) for key, mean in (means or {}).items())
        return RowOptions(columns, names, keywords.get("blocks"), known)

    @staticmethod
    def resolve(column: Callable[[Any, str], Any], *values: Any) -> "RowOptions":
        """Take the options by position, for `from_delicatessen`."""
        given = dict(zip(("counts", "survey_weights", "clusters", "blocks"), values, strict=False))
        return RowOptions.of({k: column(v, k) if isinstance(v, str) else v for k, v in given.items()}, None)

    def map_columns(self, function: Callable[[str, Any], Any]) -> "RowOptions":
        """Return the options with ``function(name, column)`` in place of each column."""
        columns = {option: function(option, column) for option, column in self.columns.items()}
        known = [(key, function(f"column {key!r}", column), mean) for key, column, mean in self.known_means]
        return replace(self, columns=columns, known_means=tuple(known))


def arrange(count: int, options: RowOptions, columns: Sequence[Array] | None = None) -> Observations:
    """Apply the options to ``count`` rows. Given the ``columns`` that define them, equal rows may merge."""
    rows = plan_rows(count, blocks=options.blocks, **options.columns)
    used = rows.members if rows.members.size else slice(None)
    known = np.array([_known_moment(*entry, count, used) for entry in options.known_means])
    known = known.reshape(-1, count)
    text = (
        f"{rows.total_count:,.0f}"
        if rows.unit == "rows"
        else f"{rows.members.size:,}, in {rows.observations:,} {rows.unit}"
    )
    text += ", with survey weights" if "survey_weights" in options.columns else ""
    weights = [rows.weights] if rows.weights.size else []
    equal = equal_rows([*columns, *known, *weights]) if columns and not rows.starts.size else None
    if equal is None:
        return Observations(rows, known, text)
    kept, merged_into = equal
    counts = rows.counts if rows.counts.size else np.ones(count)
    merged = Rows(
        len(kept),
        weights=rows.weights[kept] if weights else rows.weights,
        counts=np.bincount(merged_into, counts).astype(float),
    )
    return Observations(merged, np.ascontiguousarray(known[:, kept]), text, kept, merged_into, counts)


def _known_moment(name: Any, column: Any, mean: Any, count: int, used: Integers | slice) -> Array:
    values, known = (
        finite_array(f"column {name!r} in known_means", column),
        finite_array(f"the known mean of {name!r}", mean),
    )
    if values.shape != (count,) or known.ndim:
        raise ValueError(
            f"known_means needs one number for {name!r}, and a value in each of the {count} rows"
        )
    least, most = values[used].min(), values[used].max()
    if not least < known < most:
        raise ValueError(
            f"the known mean of {name!r} is {known:g}, but no weights on its values, which run from "
            f"{least:g} to {most:g}, can give that. Check its units"
        )
    return values - known
