"""How the rows were sampled, or how they depend on each other, where that decides the calibration's target."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bayesel.arguments import Array
from bayesel.posterior.rows import Integers, Rows


@dataclass(frozen=True)
class Strata:
    """A survey's strata. They count every unit that was sampled, even if none of its rows is used."""

    of_rows: Integers
    sampled: Array  # the units of each stratum
    fractions: Array  # of its population that those are


@dataclass(frozen=True)
class Design:
    """The likelihood takes its shape from ``rows``, and its spread from the rest.

    Each array of codes has an entry for each observation of ``rows``, and counts from 0 with no gaps.
    """

    rows: Rows
    clusters: tuple[Integers, ...] = ()  # in one or two ways
    strata: Strata | None = None
    least_block: int | None = None  # for a time series, and 0 if the data alone are to choose

    @property
    def beyond_textbook(self) -> str | None:
        """What the textbook likelihood cannot allow for, if anything."""
        if self.strata:
            return "strata or fpc"
        if len(self.clusters) > 1:
            return "two-way clusters"
        return 'blocks="auto"' if self.least_block == 0 else None

    def identity(self) -> Iterator[Any]:
        """Yield what the textbook's units do not already tell."""
        if self.beyond_textbook:
            yield from (self.beyond_textbook, *self.clusters, *(vars(self.strata).values() if self.strata else ()))
