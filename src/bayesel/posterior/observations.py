"""The independent observations that a likelihood is given."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bayesel.arguments import Array
from bayesel.posterior.design import Design
from bayesel.posterior.rows import Integers, Rows


@dataclass(frozen=True)
class Observations:
    """How a source's rows become the likelihood's observations.

    Where equal rows were merged, the source holds only the rows ``kept``, and the original row i,
    which counted ``original_counts[i]`` times, is its row ``merged_into[i]``.
    """

    rows: Rows
    known: Array  # the moments for known means, one a row
    text: str
    kept: Integers | None = None
    merged_into: Integers | None = None
    original_counts: Array | None = None
    design: Design | None = None

    @property
    def has_order(self) -> bool:
        """Whether the observations were given one to a row, so that each has neighbours."""
        counts = self.rows.counts if self.original_counts is None else self.original_counts
        return self.rows.unit == "rows" and bool((counts == 1).all())

    def identity(self) -> Iterator[Any]:
        yield from vars(self.rows).values()
        yield self.known
        # Plain clusters and blocks are known by the rows alone, as in files that are already saved.
        if self.design and (self.design.strata or self.rows.unit == "rows"):
            yield from self.design.identity()
