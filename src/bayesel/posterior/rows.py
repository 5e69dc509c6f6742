"""How rows of data become independent observations: counts, survey weights, clusters and blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array, finite_array, whole_number

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


def _no_floats() -> Array:
    return np.zeros(0)


def _no_integers() -> Integers:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Rows:
    """Observation k is the sum of the rows ``members[starts[k]:stops[k]]``, each times its weight.

    It occurs ``counts[k]`` times. Without groups an observation is a row; empty weights or counts are ones.
    """

    observations: int
    unit: str = "rows"
    weights: Array = field(default_factory=_no_floats)
    counts: Array = field(default_factory=_no_floats)
    members: Integers = field(default_factory=_no_integers)
    starts: Integers = field(default_factory=_no_integers)
    stops: Integers = field(default_factory=_no_integers)
    block_scale: float = 1.0  # multiplies the log likelihood, to allow for the overlap of blocks
    cluster_sizes: Integers = field(default_factory=_no_integers)  # one whose counts are all zero is empty

    @property
    def total_count(self) -> float:
        return float(self.counts.sum()) if self.counts.size else float(self.observations)

    @property
    def copies(self) -> Array:
        return self.counts if self.counts.size else np.ones(self.observations)

    @property
    def changes_moments(self) -> bool:
        return bool(self.weights.size or self.starts.size)


def plan_rows(rows: int, counts: Any = None, survey_weights: Any = None, clusters: Any = None) -> Rows:
    """Say how to apply checked counts and survey weights, and the codes of clusters."""
    frequencies = _no_floats() if counts is None else counts
    weights = _no_floats() if survey_weights is None else survey_weights
    if not weights.all():
        # A row of weight zero is no observation, any more than one that occurs no times.
        frequencies = np.where(weights > 0, frequencies if frequencies.size else 1.0, 0.0)
        if not frequencies.any():
            raise ValueError("every row has a count or a survey weight of zero")
    if clusters is not None:
        return _in_clusters(weights, frequencies, clusters)
    if not frequencies.all():
        present = np.flatnonzero(frequencies)
        starts = np.arange(len(present))
        return Rows(len(present), "rows", weights, frequencies[present], present, starts, starts + 1)
    return Rows(rows, "rows", weights, _no_floats() if (frequencies == 1).all() else frequencies)


def checked_weights(survey_weights: Any, rows: int) -> Array:
    weights = finite_array("survey_weights", survey_weights)
    if weights.shape != (rows,):
        raise ValueError(
            f"survey_weights must have one entry for each of the {rows} rows, not shape {weights.shape}"
        )
    if (weights < 0).any():
        raise ValueError(
            f"survey_weights must not be negative, but is {weights.min()} at row {weights.argmin()}"
        )
    if not weights.any():
        raise ValueError("survey_weights are all zero")
    return weights.copy()


def label_codes(name: str, labels: Any, rows: int) -> Integers:
    """Return a code for each label, counting from 0 in order of appearance."""
    import pandas as pd

    name = name.removeprefix("second_")
    if np.shape(labels) != (rows,):
        raise ValueError(
            f"{name} must have one label for each of the {rows} rows, not shape {np.shape(labels)}"
        )
    codes = pd.factorize(pd.Series(labels))[0]
    if (codes < 0).any():
        raise ValueError(f"{name} has a missing label at row {codes.argmin()}")
    return codes


def _in_clusters(weights: Array, frequencies: Array, codes: Integers) -> Rows:
    members = np.argsort(codes, kind="stable")
    if frequencies.size:
        # The copies of a row all fall in its cluster.
        weights = frequencies * weights if weights.size else frequencies
        members = members[frequencies[members] > 0]
    starts = np.flatnonzero(np.diff(codes[members], prepend=-1))
    stops = np.append(starts[1:], len(members))
    sizes = np.bincount(codes[members], minlength=codes.max() + 1)
    return Rows(
        len(starts), "clusters", weights, members=members, starts=starts, stops=stops, cluster_sizes=sizes
    )


def plan_blocks(rows: int, weights: Array, blocks: Any) -> Rows:
    """Follow Kitamura (1997), whose statistic is scaled by the rows over the blocks' total length."""
    given = tuple(blocks) if isinstance(blocks, list | tuple) else (blocks, 1)
    if len(given) != 2 or isinstance(blocks, str):
        raise ValueError(
            f'blocks must be "auto", a length, or a length and the step between blocks, not {blocks!r}'
        )
    length, step = (
        whole_number("the length of blocks", given[0]),
        whole_number("the step of blocks", given[1]),
    )
    if step > length:
        raise ValueError(f"blocks of length {length} that start {step} rows apart would leave rows out")
    if 2 * length > rows:
        raise ValueError(f"blocks of length {length} need at least {2 * length} rows, but there are {rows}")
    starts = np.arange(0, rows - length + 1, step)
    block_scale = rows / (len(starts) * length)
    if not weights.all():
        # A block of no weight is no observation. The first stays, since its end gives the blocks' length.
        weighted = np.append(0, np.cumsum(weights > 0))
        starts = starts[(weighted[starts + length] > weighted[starts]) | (starts == 0)]
    return Rows(
        len(starts),
        "blocks",
        weights,
        members=np.arange(rows),
        starts=starts,
        stops=starts + length,
        block_scale=block_scale,
    )


def equal_rows(columns: Sequence[NDArray[Any]]) -> tuple[Integers, Integers] | None:
    """Return the first of each set of equal rows and each row's set, or None if merging would save little.

    Each of ``columns`` is numeric, with one entry for each row.
    """
    rows = len(columns[0])
    # So many rows, all different, rule out a useful amount of repetition at almost no cost.
    sample = np.random.default_rng(0).choice(rows, min(rows, int(10 * rows**0.5)), replace=False)
    if len(np.unique(row_keys([column[sample] for column in columns]))) == len(sample):
        return None
    _, firsts, sets = np.unique(row_keys(columns), return_index=True, return_inverse=True)
    if 4 * len(firsts) > rows or any((column[firsts][sets] != column).any() for column in columns):
        return None
    return firsts, sets


def row_keys(columns: Sequence[NDArray[Any]]) -> NDArray[np.uint64]:
    """Return a hash of each row."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = (keys ^ (column + 0.0).astype(np.float64).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys
