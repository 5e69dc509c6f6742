"""The options about rows that every model takes, checked and applied in their order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Literal, TypedDict

import numpy as np

from bayesel.arguments import Array, finite_array, suggestion
from bayesel.functions.data import column_of, require_aligned
from bayesel.likelihood.matrix import checked_counts
from bayesel.models.known_means import indicators, known_moment
from bayesel.posterior.design import Design, plan_design
from bayesel.posterior.observations import Observations
from bayesel.posterior.rows import Mask, Rows, checked_weights, equal_rows, label_codes

Column = Annotated[Any, "a value for each row, or a column's name"]


class RowKeywords(TypedDict, total=False):
    """The options about rows."""

    counts: Column
    survey_weights: Column
    clusters: Column
    strata: Column
    fpc: Column
    subset: Column
    blocks: int | tuple[int, int] | Literal["auto"] | None
    known_means: Mapping[Any, float | Mapping[Any, float]] | None


class ModelKeywords(RowKeywords, total=False):
    """The options that every built-in model takes."""

    prior: Any
    likelihood: str
    calibrate: bool


_COLUMN_OPTIONS = [name for name, kind in RowKeywords.__annotations__.items() if kind == Column]
LABEL_OPTIONS = ("clusters", "second_clusters", "strata")
_MOST_NAMES = 3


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
        columns = {name: keywords[name] for name in _COLUMN_OPTIONS if keywords.get(name) is not None}
        columns |= _ways(columns.pop("clusters")) if "clusters" in columns else {}
        names = {option: value for option, value in columns.items() if isinstance(value, str)}
        for option, value in columns.items():
            require_aligned(option, value, data)
        columns |= {option: _column(data, name, option) for option, name in names.items()}
        known: list[tuple[Any, Any, float]] = []
        for key, mean in (means or {}).items():
            column = column_of(data, key, "known_means")
            known += indicators(key, column, mean) if isinstance(mean, Mapping) else [(key, column, mean)]
        options = RowOptions(columns, names, keywords.get("blocks"), tuple(known))
        options._refuse_conflicts()
        return options

    def _refuse_conflicts(self) -> None:
        is_survey = not self.columns.keys().isdisjoint(["strata", "fpc"])
        if self.blocks is not None and (
            is_survey or not self.columns.keys().isdisjoint(["clusters", "counts"])
        ):
            raise ValueError(
                "blocks need one row for each time, in order, so they cannot go with clusters, counts, "
                "strata or fpc"
            )
        if is_survey and "second_clusters" in self.columns:
            raise ValueError(
                "two-way clusters cannot go with strata or fpc. For a survey in several stages, give the "
                "first stage's units alone as clusters"
            )
        if self.known_means and "subset" in self.columns:
            raise ValueError(
                "known_means cannot go with subset, since they describe the whole population. Fit all the "
                "rows, with coefficients for each domain, as in 'y ~ 0 + C(domain)'"
            )

    def with_whole_survey(self, is_used: Mask) -> "RowOptions":
        """Return options from which rows can be left out, and yet count in a survey's design."""
        if "sampled" in self.columns or self.columns.keys().isdisjoint(["strata", "fpc"]):
            return self
        from bayesel.models.survey import survey_columns

        return replace(self, columns=survey_columns(self.columns, is_used))

    def map_columns(self, function: Callable[[str, Any], Any]) -> "RowOptions":
        """Return the options with ``function(name, column)`` in place of each column."""
        columns = {option: function(option, column) for option, column in self.columns.items()}
        known = [(key, function(f"column {key!r}", column), mean) for key, column, mean in self.known_means]
        return replace(self, columns=columns, known_means=tuple(known))


def _ways(clusters: Any) -> dict[str, Any]:
    """Return the clusters by option. Two ways come as a list of names or of columns, or as two columns."""
    ways = [clusters]
    if isinstance(clusters, list | tuple):
        # Labels for so few rows could give no posterior, so short lists of text are names.
        are_names = len(clusters) <= _MOST_NAMES and all(isinstance(each, str) for each in clusters)
        ways = list(clusters) if are_names or np.ndim(clusters[0]) == 1 else ways
    elif np.ndim(clusters) == 2:
        ways = (
            [clusters[name] for name in clusters.columns]
            if hasattr(clusters, "columns")
            else list(clusters.T)
        )
    if not 0 < len(ways) <= 2:
        raise ValueError(
            f"clusters must be one column, or a list of two for two-way clusters, not {len(ways):,}"
        )
    return dict(zip(("clusters", "second_clusters"), ways, strict=False))


def _column(data: Any, name: str, option: str) -> Any:
    """Return a named column. A subset may also be a condition on the columns of a data frame."""
    if option != "subset" or not hasattr(data, "eval") or name in data or name.isidentifier():
        return column_of(data, name, option.removeprefix("second_"))
    try:
        return data.eval(name, engine="python", local_dict={}, global_dict={})
    except Exception as error:
        raise ValueError(
            f"subset {name!r} is neither a column nor a condition such as 'age >= 18': {error}"
        ) from None


def checked_subset(subset: Any, count: int) -> Array:
    values = finite_array("subset", subset)
    if values.shape != (count,) or not np.isin(values, (0, 1)).all():
        raise ValueError(f"subset must be true or false in each of the {count} rows")
    if not values.any():
        raise ValueError("subset is false in every row")
    return values


def _checked_columns(count: int, options: RowOptions) -> dict[str, Any]:
    """Return the options' columns with labels as codes, and with the rows outside a subset left out."""
    checks: dict[str, Callable[[Any, int], Any]] = {
        "counts": checked_counts,
        "survey_weights": checked_weights,
        "subset": checked_subset,
    }
    checks |= {name: partial(label_codes, name) for name in LABEL_OPTIONS} | {"fpc": _checked_fpc}
    columns = {
        name: checks.get(name, lambda v, _: v)(values, count) for name, values in options.columns.items()
    }
    # The strata keep their labels for the errors that name one.
    labelled = {"strata": options.columns["strata"]} if "strata" in columns else {}
    subset = columns.pop("subset", np.ones(count))
    is_used = subset * columns.get("counts", 1.0) * columns.get("survey_weights", 1.0) > 0
    columns = replace(options, columns=columns | labelled).with_whole_survey(is_used).columns
    if not subset.all():
        # In a time series, a row of weight zero keeps its place.
        name = "counts" if options.blocks is None else "survey_weights"
        columns[name] = subset * columns.get(name, 1.0)
    return columns


def _checked_fpc(fpc: Any, count: int) -> Array:
    values = finite_array("fpc", fpc)
    if values.shape not in ((), (count,)):
        raise ValueError(
            f"fpc must be one number, or one for each of the {count} rows, not shape {values.shape}"
        )
    return np.broadcast_to(values, count)


def _description(rows: Rows, design: Design | None, columns: dict[str, Any]) -> str:
    text = f"{rows.total_count:,.0f}" if rows.unit == "rows" else f"{rows.members.size:,}"
    text += "" if rows.unit == "rows" else f", in {rows.observations:,} {rows.unit}"
    if design and len(design.clusters) > 1:
        text += f", in {' by '.join(f'{codes.max() + 1:,}' for codes in design.clusters)} clusters"
    strata, additions = design and design.strata, ["survey weights"] if "survey_weights" in columns else []
    if strata and strata.sampled.size > 1:
        text += f", in {strata.sampled.size:,} strata"
    additions += ["a finite population"] if strata and strata.fractions.any() else []
    return text + (f", with {' and '.join(additions)}" if additions else "")


def arrange(count: int, options: RowOptions, columns: Sequence[Array] | None = None) -> Observations:
    """Apply the options to ``count`` rows. Given the ``columns`` that define them, equal rows may merge."""
    by_row = _checked_columns(count, options)
    rows, design = plan_design(count, by_row, options.blocks)
    used = rows.members if rows.members.size else slice(None)
    known = np.array([known_moment(*entry, count, used) for entry in options.known_means])
    known, text = known.reshape(-1, count), _description(rows, design, by_row)
    weights = [rows.weights] if rows.weights.size else []
    equal = equal_rows([*columns, *known, *weights]) if columns and not (design or rows.starts.size) else None
    if equal is None:
        return Observations(rows, known, text, design=design)
    kept, merged_into = equal
    counts = rows.counts if rows.counts.size else np.ones(count)
    merged = Rows(
        len(kept),
        weights=rows.weights[kept] if weights else rows.weights,
        counts=np.bincount(merged_into, counts).astype(float),
    )
    return Observations(merged, np.ascontiguousarray(known[:, kept]), text, kept, merged_into, counts)
