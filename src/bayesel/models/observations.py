"""The options about rows that every model takes, checked and applied in their order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.arguments import Array, finite_array
from bayesel.functions.data import require_aligned
from bayesel.posterior.observations import Observations
from bayesel.posterior.rows import Integers, Rows, equal_rows, plan_rows


@dataclass(frozen=True)
class RowOptions:
    """The user's options, with columns in place of their names."""

    counts: Any = None
    survey_weights: Any = None
    clusters: Any = None
    blocks: Any = None
    known_means: tuple[tuple[Any, Any, float], ...] = ()  # each name, column and mean

    @staticmethod
    def resolve(
        column: Callable[[Any, str], Any],
        counts: Any,
        survey_weights: Any,
        clusters: Any,
        blocks: Any,
        known_means: Mapping[Any, float] | None,
    ) -> "RowOptions":
        """Look up names with ``column(name, option)``."""
        if not isinstance(known_means, Mapping | None):
            raise TypeError(f"known_means must be a dict from column to mean, not {known_means!r}")
        given = {"counts": counts, "survey_weights": survey_weights, "clusters": clusters}
        return RowOptions(
            **{
                name: column(value, name) if isinstance(value, str) else value
                for name, value in given.items()
            },
            blocks=blocks,
            known_means=tuple(
                (key, column(key, "known_means"), mean) for key, mean in (known_means or {}).items()
            ),
        )

    def aligned_with(self, data: Any) -> "RowOptions":
        """Return the options, having checked that no series among them has its rows in another order."""
        for name in ("counts", "survey_weights", "clusters"):
            require_aligned(name, getattr(self, name), data)
        return self


def arrange(count: int, options: RowOptions, columns: Sequence[Array] | None = None) -> Observations:
    """Apply the options to ``count`` rows. Given the ``columns`` that define them, equal rows may merge."""
    rows = plan_rows(count, options.counts, options.survey_weights, options.clusters, options.blocks)
    used = rows.members if rows.members.size else slice(None)
    known = np.array([_known_moment(*entry, count, used) for entry in options.known_means])
    known = known.reshape(-1, count)
    text = (
        f"{rows.total_count:,.0f}"
        if rows.unit == "rows"
        else f"{rows.members.size:,}, in {rows.observations:,} {rows.unit}"
    )
    text += ", with survey weights" if options.survey_weights is not None else ""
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
