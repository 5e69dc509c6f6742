"""How the rows were sampled or depend on each other, which decides the target of the calibration."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.rows import Integers, Rows, label_codes, plan_blocks, plan_rows

_FEWEST_TIMES = 8  # enough for three degrees of freedom and an autocorrelation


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
    # What absorbed effects leave of the variance of the units: those of each way, and then their cells.
    residual_shares: tuple[float, ...] = (1.0, 1.0, 1.0)

    @cached_property
    def cluster_count(self) -> float:
        """The number of clusters in the first way, which is infinite if there are none."""
        return int(self.clusters[0].max()) + 1 if self.clusters else math.inf

    @property
    def beyond_textbook(self) -> str | None:
        """What the textbook likelihood cannot allow for, if anything."""
        if self.strata:
            return "strata or fpc"
        if len(self.clusters) > 1:
            return "two-way clusters"
        return 'blocks="auto"' if self.least_block == 0 else None

    def identity(self) -> Iterator[Any]:
        yield from (self.least_block, *self.clusters, *(vars(self.strata).values() if self.strata else ()))


def plan_design(count: int, columns: dict[str, Any], blocks: Any) -> tuple[Rows, Design | None]:
    """Return the textbook likelihood's units and the design, given the checked columns of the row options."""
    counts, weights = columns.get("counts"), columns.get("survey_weights")
    rows = plan_rows(count, counts, weights)
    if isinstance(blocks, str) and blocks == "auto":
        if rows.observations < _FEWEST_TIMES:
            raise ValueError(
                f'blocks="auto" needs at least {_FEWEST_TIMES} rows, but there are {rows.observations}'
            )
        return rows, Design(rows, least_block=0)
    if blocks is not None:
        in_blocks = plan_blocks(count, rows.weights, blocks)
        return in_blocks, Design(rows, least_block=int(in_blocks.stops[0]))
    used = rows.members if rows.members.size else np.arange(count)
    names = [name for name in ("clusters", "second_clusters", "strata") if name in columns]
    codes = {name: label_codes(name, np.asarray(columns[name])[used], used.size) for name in names}
    strata = None
    if (of_rows := codes.pop("strata", None)) is not None:
        firsts = used[np.unique(of_rows, return_index=True)[1]]
        strata = Strata(of_rows, columns["sampled"][firsts], columns["fpc"][firsts])
    if not all(each.any() for each in codes.values()):
        raise ValueError(
            "all the rows are in one cluster, so the variation between clusters cannot be estimated"
        )
    design = Design(rows, tuple(codes.values()), strata) if names else None
    if len(codes) == 1:
        return plan_rows(count, counts, weights, label_codes("clusters", columns["clusters"], count)), design
    return rows, design
