"""Builds a fitted model's design on a new table."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesel.arguments import Array
from bayesel.posterior.rows import Integers, Mask
from bayesel.regression.design import DesignSpec, States, column_gaps, evaluate, numeric, without
from bayesel.regression.effect_levels import FittedEffects
from bayesel.regression.expressions import Expression
from bayesel.regression.row_independence import RowCheck
from bayesel.regression.span import Dependences
from bayesel.regression.table import Table, with_text_names
from bayesel.regression.transforms import Sample, parts_of


@dataclass(frozen=True)
class PredictionSpec:
    """What was learnt from the fitted table, and what that table could not determine."""

    spec: DesignSpec
    offset: Expression | None
    has_unnamed_offset: bool
    states: States
    row_checks: tuple[RowCheck, ...]
    lags_within_clusters: bool
    cluster_column: str | None
    left_out_levels: dict[Expression, list[Any]] = field(default_factory=dict)
    dependences: Dependences | None = None  # among the spec's columns, if some were left out
    effects: FittedEffects | None = None

    def blocks(self, frame: pd.DataFrame) -> Iterator[tuple[Integers, Array, Array]]:
        """Yield the rows that can be predicted, a few at a time, with their design and offset."""
        return (block[:3] for block in self.blocks_with_places(frame))

    def blocks_with_places(self, frame: pd.DataFrame) -> Iterator[tuple[Integers, Array, Array, Integers]]:
        """Yield the same, and the (term, row) places of any absorbed effects."""
        if self.has_unnamed_offset:
            raise ValueError(
                "the offset was given as values, so it is unknown for new rows. Give it as a column's name"
            )
        for row_check in self.row_checks:
            row_check.require_repeatable()
        table = Table(with_text_names(frame))
        factors = list(self.effects.levels.labels) if self.effects else []
        expressions = [*self.spec.expressions, *factors, *([self.offset] if self.offset else [])]
        usable = without(np.ones(len(frame), bool), column_gaps(expressions, table))
        # These go first, since a spline would refuse such rows where they lie beyond its range.
        values, usable = self._evaluated(list(self.left_out_levels), table, usable)
        for expression, value in values.items():
            usable = usable & ~pd.Series(parts_of(value)[0]).isin(self.left_out_levels[expression]).to_numpy()
        values, usable = self._evaluated(expressions, table, usable)
        if not usable.any():
            return
        offset = numeric("the offset", values[self.offset]) if self.offset else np.zeros(len(frame))
        places = np.zeros((len(self.effects.levels.terms) if self.effects else 0, len(frame)), np.int64)
        if self.effects is not None:
            places[:, usable] = self.effects.places(values, np.flatnonzero(usable))
        for rows, design, _ in self.spec.blocks(values, np.flatnonzero(usable)):
            if self.dependences is not None:
                # Any other row's mean would depend on a coefficient that was left out.
                held = self.dependences.hold_in(design)
                rows, design = rows[held], design[held][:, self.dependences.independent]
            if self.effects is None:
                yield rows, design, offset[rows], places[:, rows]
            else:
                held, design, effects = self.effects.applied(places[:, rows], design)
                yield rows[held], design[held], (offset[rows] + effects)[held], places[:, rows[held]]

    def _evaluated(
        self, expressions: Sequence[Expression], table: Table, usable: Mask
    ) -> tuple[dict[Expression, Any], Mask]:
        """Return the values, and the rows that are still usable."""
        if not usable.any():
            return {}, usable
        sample = Sample(usable, clusters=self._clusters(table.frame))
        values, gaps = evaluate(
            expressions, table, sample, {e: copy.deepcopy(self.states[e]) for e in expressions}
        )
        for row_check in row_checks_of(expressions, table, sample, self.states):
            row_check.require_repeatable()
        return values, without(usable, gaps)

    def _clusters(self, frame: pd.DataFrame) -> pd.Series | None:
        if not self.lags_within_clusters:
            return None
        if self.cluster_column is None:
            raise ValueError(
                "lag stays within a cluster, but the clusters were given as values, so they are unknown for "
                "new rows. Give them as a column's name"
            )
        if self.cluster_column not in frame.columns:
            raise ValueError(
                f"lag stays within a cluster, so the table needs the column {self.cluster_column!r}"
            )
        return frame[self.cluster_column]


def row_checks_of(
    expressions: Sequence[Expression], table: Table, sample: Sample, states: States
) -> tuple[RowCheck, ...]:
    return tuple(RowCheck.of(e, table, sample, states[e]) for e in expressions if not e.is_plain)
