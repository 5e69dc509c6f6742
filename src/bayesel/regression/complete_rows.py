"""One mask of complete rows for a formula's factors and for every option that has a value in each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesel.arguments import Array, real_array
from bayesel.functions.data import require_aligned
from bayesel.likelihood.matrix import checked_counts
from bayesel.models.observations import LABEL_OPTIONS, RowOptions, checked_subset
from bayesel.posterior.rows import Integers, Mask, checked_weights
from bayesel.regression.design import Gaps, States, Values, column_gaps, evaluate, without
from bayesel.regression.expressions import Expression
from bayesel.regression.table import Table, floats, present
from bayesel.regression.transforms import Sample
from bayesel.tables.columns import as_pandas, refuse_numbers_as_text


@dataclass(frozen=True)
class CompleteRows:
    positions: Integers
    sample: Sample
    values: Values
    states: States
    options: RowOptions  # on the complete rows
    notes: tuple[str, ...]
    units: dict[str, tuple[Integers, int]]  # which of the table's rows and clusters remain, and of how many


def by_row(name: str, values: Any, frame: pd.DataFrame) -> pd.Series:
    """Return an option's values as a series, having checked that they line up with the table."""
    if np.shape(values) != (len(frame),):
        raise ValueError(
            f"{name} must be a column's name, or have one entry for each of the {len(frame)} rows, "
            f"not shape {np.shape(values)}"
        )
    if not isinstance(values, pd.Series):
        return as_pandas({name: values})[name].rename(None)
    require_aligned(name, values, frame)
    return values


def numbers_by_row(name: str, values: Any, frame: pd.DataFrame) -> Array:
    column = by_row(name, values, frame)
    if column.dtype.kind in "biuf":
        return floats(column)
    if pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer"):
        refuse_numbers_as_text(column.name or name, column)
    return real_array(name, column.to_numpy(object, na_value=np.nan))


def complete_rows(
    expressions: Sequence[Expression],
    table: Table,
    options: RowOptions,
    given: Mapping[str, Array],
    left_out: Mask,
) -> CompleteRows:
    """Evaluate the expressions, and keep the rows in which they, the options and ``given`` are finite."""
    options = _as_columns(options, table.frame)
    counts, clusters = options.columns.get("counts"), options.columns.get("clusters")
    columns = [
        (f"the {name.replace('_', ' ')}", column) for name, column in {**options.columns, **given}.items()
    ]
    columns += [(str(name), column) for name, column, _ in options.known_means]
    gaps = [(name, ~present(column)) for name, column in columns]
    gaps += column_gaps(expressions, table)
    for expression in expressions:
        expression.refuse_doubtful_text(table)
        if clusters is not None:
            expression.refuse_crossing_clusters()
    occurs = _occurring(options, table.length)

    def sample() -> Sample:
        return Sample(_remaining(occurs & ~left_out, gaps), counts, clusters)

    states: States = {}
    values, made = evaluate(expressions, table, sample(), states)
    gaps += made
    if made and any(states.values()):
        states = {}
        values, made = evaluate(expressions, table, sample(), states)
        gaps += made
    used = sample()
    positions = np.flatnonzero(used.usable)
    notes = _notes(occurs, gaps, positions, options)
    units = {"rows": (positions, table.length)}
    if clusters is not None:
        codes, labels = pd.factorize(clusters)
        units["clusters"] = pd.unique(codes[positions]), len(labels)
    options = _on_rows(options.with_whole_survey(used.usable), positions)
    return CompleteRows(positions, used, values, states, options, notes, units)


def _occurring(options: RowOptions, length: int) -> Mask:
    """Return the rows that count. Any other must not add a level to a factor, or move a spline's knots."""
    occurs = options.columns.get("counts", np.ones(length)) != 0
    occurs &= options.columns.get("subset", 1.0) != 0
    # In a time series, a row of weight zero still keeps its neighbours apart.
    if "survey_weights" in options.columns and options.blocks is None:
        occurs &= options.columns["survey_weights"] != 0
    if not occurs.any():
        raise ValueError("every row has a count or a survey weight of zero, or is outside the subset")
    return occurs


def _as_columns(options: RowOptions, frame: pd.DataFrame) -> RowOptions:
    """Convert and check the options while their rows still have the table's numbers."""
    if np.ndim(fpc := options.columns.get("fpc", ())) == 0:
        options = replace(options, columns=options.columns | {"fpc": np.full(len(frame), fpc)})
    options = options.map_columns(
        lambda name, values: (by_row if name in LABEL_OPTIONS else numbers_by_row)(name, values, frame)
    )
    for name, check in (
        ("counts", checked_counts),
        ("survey_weights", checked_weights),
        ("subset", checked_subset),
    ):
        if (column := options.columns.get(name)) is not None:
            check(np.where(np.isfinite(column), column, 1.0), len(frame))
    return options


def _on_rows(options: RowOptions, rows: Integers) -> RowOptions:
    return options.map_columns(
        lambda name, column: pd.factorize(column.iloc[rows])[0] if name in LABEL_OPTIONS else column[rows]
    )


def _remaining(occurs: Mask, gaps: Gaps) -> Mask:
    rows = without(occurs, gaps)
    if not rows.any():
        raise ValueError(
            f"no row is complete: there are missing or infinite values in {_tally(occurs, gaps)}"
        )
    return rows


def _tally(occurs: Mask, gaps: Gaps) -> str:
    by_name: dict[str, Mask] = {}
    for name, missing in gaps:
        by_name[name] = by_name.get(name, False) | (missing & occurs)
    return ", ".join(f"{name} ({np.count_nonzero(rows):,})" for name, rows in by_name.items() if rows.any())


def _notes(occurs: Mask, gaps: Gaps, positions: Integers, options: RowOptions) -> tuple[str, ...]:
    total, notes = np.count_nonzero(occurs), []
    if dropped := total - np.count_nonzero(without(occurs, gaps)):
        notes.append(
            f"Dropped {dropped:,} of {total:,} rows for missing or infinite values in {_tally(occurs, gaps)}."
        )
    if options.blocks is not None and positions[-1] - positions[0] >= len(positions):
        notes.append("Blocks are formed from the remaining rows in order, across the gaps.")
    return (" ".join(notes),) if notes else ()
