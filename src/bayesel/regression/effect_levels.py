"""The levels of absorbed effects: in the fitted table, and in a new one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesel.arguments import Array
from bayesel.posterior.rows import Integers, Mask
from bayesel.regression.design import Values, level_codes
from bayesel.regression.effects import Effects
from bayesel.regression.expressions import Expression
from bayesel.regression.parsing import EffectTerms, expressions_in
from bayesel.regression.transforms import parts_of
from bayesel.wording import counted

# A demeaned column is zero if it is below this share of its spread, which is well above the solver's error.
ABSORBED = 1e-7
CARRIED_ERROR = 100 * ABSORBED  # the same for one row, or one term of a combination


def crossed(codes: Sequence[Integers]) -> Integers:
    """Return a code for each combination that occurs, counting from 0 with no gaps."""
    cells = pd.factorize(codes[0])[0]
    for factor in codes[1:]:
        cells = pd.factorize(cells * (factor.max() + 1) + factor)[0]
    return cells


def owners_of(inner: Integers, outer: NDArray[Any]) -> NDArray[Any]:
    """Return, for each level of ``inner``, the value of ``outer`` in one of its rows."""
    owners = np.zeros(inner.max() + 1, outer.dtype)
    owners[inner] = outer
    return owners


def is_nested(inner: Integers, outer: Integers) -> bool:
    """Say whether each level of ``inner`` lies within one level of ``outer``."""
    return bool((owners_of(inner, outer)[inner] == outer).all())


@dataclass(frozen=True)
class Levels:
    """What each level of each term stands for."""

    terms: EffectTerms
    labels: dict[Expression, pd.Index]  # all that the table holds
    cells: list[Integers]  # for each term, its expressions' labels in each level, shaped (expression, level)

    @staticmethod
    def of(terms: EffectTerms, values: Values, rows: Integers) -> tuple["Levels", Effects]:
        labels, codes = {}, {}
        for expression in expressions_in(terms):
            found, labels[expression] = pd.factorize(parts_of(values[expression])[0])
            codes[expression] = found[rows]
        factors, cells = [crossed([codes[expression] for expression in term]) for term in terms], []
        for term, factor in zip(terms, factors, strict=True):
            cells.append(np.array([owners_of(factor, codes[expression]) for expression in term]))
        return Levels(terms, labels, cells), Effects(factors)

    @property
    def names(self) -> list[str]:
        return [":".join(expression.text for expression in term) for term in self.terms]

    def __str__(self) -> str:
        sizes = [counted(cells.shape[1], "level") for cells in self.cells]
        return ", ".join(f"{name} ({size})" for name, size in zip(self.names, sizes, strict=True))

    def in_rows(self, values: Values, rows: Integers) -> Integers:
        """Return the (term, row) levels of a new table's rows, with -1 for any that has no effect."""
        codes = {
            expression: level_codes(expression.text, parts_of(values[expression])[0].iloc[rows], labels)
            for expression, labels in self.labels.items()
        }
        return np.array(
            [
                pd.MultiIndex.from_arrays(cells).get_indexer(
                    pd.MultiIndex.from_arrays([codes[e] for e in term])
                )
                for term, cells in zip(self.terms, self.cells, strict=True)
            ]
        )


@dataclass(frozen=True)
class EffectFit:
    """What weighted least squares on the effects was given. Each array has an entry for each row."""

    effects: Effects
    response: Array
    shares: Array  # from counts and survey weights
    weights: Array  # the shares times any working weights
    counts: Array
    clusters: list[Integers]  # for each way

    @property
    def scales(self) -> Array:
        """The roots of the working weights, by which the demeaned columns are multiplied."""
        return np.sqrt(self.weights / self.shares)


@dataclass(frozen=True)
class FittedEffects:
    """The effects as linear functions of the coefficients, for prediction.

    At the coefficients theta they are ``of_response - theta @ of_design[kept]``.
    """

    levels: Levels
    fit: EffectFit
    of_response: Array
    of_design: Array  # a row for each of the design's columns but the intercept
    spreads: Array  # of those columns
    kept: Mask  # those that have a coefficient

    def places(self, values: Values, rows: Integers) -> Integers:
        """Return where each row's effects are, with -1 throughout if their sum is not determined."""
        levels = self.levels.in_rows(values, rows)
        places = levels + self.fit.effects.starts[:-1, None]
        is_known = (levels >= 0).all(axis=0)
        for (first, second), roots in self.fit.effects.components.items():
            is_known &= roots[places[first]] == roots[places[second]]
        return np.where(is_known, places, -1)

    def applied(self, places: Integers, design: Array) -> tuple[Mask, Array, Array]:
        """Return which rows of a (row, column) design can be predicted, their new design, and an offset."""
        demeaned = design[:, 1:] - self.of_design[:, places].sum(axis=1).T
        # A row that departs from what was absorbed would need that column's coefficient.
        is_known = (np.abs(demeaned) <= CARRIED_ERROR * self.spreads)[:, ~self.kept].all(axis=1)
        return is_known & (places[0] >= 0), demeaned[:, self.kept], self.of_response[places].sum(axis=0)
