"""Reads a survey's strata and population sizes from its whole sample, before any row is left out."""

from typing import Any

import numpy as np
import pandas as pd

from bayesel.arguments import Array
from bayesel.posterior.rows import Integers, Mask
from bayesel.wording import listed


def survey_columns(columns: dict[str, Any], is_used: Mask) -> dict[str, Any]:
    """Return the columns of the row options, changed so that any part of them holds the whole design.

    Clusters are numbered across strata. Each row gains the number of units ``sampled`` in its stratum, and
    its ``fpc`` becomes the fraction that those are. A row that lacks its stratum or cluster is in no stratum.
    """
    count = is_used.size
    strata, labels = pd.factorize(pd.Series(columns.get("strata", np.zeros(count))))
    names = [f"stratum {label!r}" if "strata" in columns else "the sample" for label in labels.tolist()]
    copies = np.nan_to_num(columns.get("counts", np.ones(count)), posinf=0.0)
    is_sampled, changes = (strata >= 0) & (copies > 0), {"strata": pd.Series(strata)}
    if "clusters" in columns:
        clusters = pd.factorize(pd.Series(columns["clusters"]))[0]
        is_sampled &= clusters >= 0
        changes["clusters"] = units = pd.Series(clusters * len(names) + strata)
        copies = ~units.where(is_sampled, -1).duplicated().to_numpy()
    sampled = np.bincount(strata[is_sampled], copies[is_sampled], len(names)).astype(float)
    fractions = np.zeros(len(names))
    if "fpc" in columns:
        fractions = _fractions(columns["fpc"][is_sampled], strata[is_sampled], sampled, names)
        if "survey_weights" not in columns:
            changes["survey_weights"] = 1 / np.where(fractions > 0, fractions, 1.0)[strata]
    is_lone = (sampled == 1) & (fractions < 1) & (np.bincount(strata[is_used], minlength=len(names)) > 0)
    if lone := [names[h] for h in np.flatnonzero(is_lone)]:
        raise ValueError(
            f"there is only one {'cluster' if 'clusters' in columns else 'row'} in {listed(lone)}, so its "
            "variance cannot be estimated. Merge it with a similar stratum or, if that unit was certain to "
            "be chosen, give it an fpc of 1. If the table is part of a larger sample, pass the whole sample, "
            "and choose the part with subset="
        )
    return columns | changes | {"sampled": sampled[strata], "fpc": fractions[strata]}


def _fractions(fpc: Array, strata: Integers, sampled: Array, names: list[str]) -> Array:
    """Return each stratum's sampling fraction. Values that are all at most 1 are fractions already."""
    by_stratum = pd.Series(np.where(np.isfinite(fpc), fpc, np.nan)).groupby(strata)
    least, most = (end.reindex(range(len(names))).to_numpy() for end in (by_stratum.min(), by_stratum.max()))
    for h in np.flatnonzero((least < most) | (least <= 0)):
        found = f"runs from {least[h]:g} to {most[h]:g}" if least[h] < most[h] else f"is {least[h]:g}"
        raise ValueError(f"fpc must be one positive number for each stratum, but in {names[h]} it {found}")
    if not (most > 1).any():
        return np.nan_to_num(most)
    for h in np.flatnonzero(most < sampled):
        raise ValueError(
            f"fpc says that {names[h]} has a population of {most[h]:g} units, but {sampled[h]:g} were "
            "sampled. It must count the sampling units: clusters if there are any, and otherwise rows"
        )
    return np.nan_to_num(sampled / most)
