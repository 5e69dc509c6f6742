"""The terms of a formula such as ``(1 + x | group)``, and their columns on a table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from bayesel.arguments import Array, suggestion
from bayesel.models.observations import ModelKeywords
from bayesel.posterior.rows import Integers, Mask
from bayesel.regression.degeneracy import collinearity
from bayesel.regression.expressions import callers_variables
from bayesel.regression.model_frame import Reader
from bayesel.regression.prediction import PredictionSpec
from bayesel.regression.quoting import Quoted
from bayesel.regression.span import Span

_FORM = "'y ~ x + (1 + x | group)'"


@dataclass(frozen=True)
class RandomTerm:
    effects: str
    are_correlated: bool


@dataclass(frozen=True)
class MixedFormula:
    """A formula without its random terms, those terms, and the column that they are grouped by."""

    fixed: str
    terms: list[RandomTerm]
    group: str


def has_random_terms(formula: str) -> bool:
    """Say whether a formula has a term such as ``(1 | group)``."""
    return any(_bracketed_bars(Quoted(formula, (), hide_strings=True).text))


def split_formula(formula: Any, columns: list[str]) -> MixedFormula:
    if not isinstance(formula, str):
        raise TypeError(f"formula must be a string, not {type(formula).__name__}")
    quoted = Quoted(formula, columns, hide_strings=True)
    fixed, terms, groups = quoted.text, list[RandomTerm](), list[str]()
    for start, bar, end in reversed(list(_bracketed_bars(fixed))):
        before, after = fixed[:start].rstrip(), fixed[end + 1 :].lstrip()
        effects, is_double = fixed[start + 1 : bar].strip(), fixed[bar + 1] == "|"
        if not (effects and before.endswith(("+", "~")) and after[:1] in ("", "+", "-")):
            raise ValueError(f"a random term must be added to the others, as in {_FORM}, not {formula!r}")
        terms.insert(0, RandomTerm(quoted.restored(effects), not is_double))
        group = fixed[bar + 1 + is_double : end].strip()
        groups.insert(0, quoted.names.get(group, quoted.restored(group)))
        fixed = f"{before[:-1] if before.endswith('+') else before + ' 1'} {after}"
    if not terms:
        raise ValueError(
            f"formula {formula!r} has no random term. It must have the form {_FORM}. With a row for each "
            "study or area, the group is a column that names the rows"
        )
    return MixedFormula(quoted.restored(fixed).strip(), terms, _only_group(groups, columns))


def _bracketed_bars(text: str) -> Iterator[tuple[int, int, int]]:
    """Yield the places of an outermost bracket that is no call's, the first bar within it, and its end."""
    depth, start, bar = 0, 0, None
    for place, character in enumerate(text):
        if character in "([{":
            start, bar = (start, bar) if depth else (place, None)
            depth += 1
        elif character == "|" and depth == 1 and bar is None:
            bar = place
        elif character in ")]}":
            depth -= 1
            is_call = re.search(r"[\w)\]]\s*$", text[:start])
            if not depth and bar is not None and text[start] == "(" and not is_call:
                yield start, bar, place


def _only_group(groups: list[str], columns: list[str]) -> str:
    for group in groups:
        if group not in columns and not re.search("[/:+*]", group):
            raise ValueError(f"the group {group!r} is not a column. {suggestion(group, columns)}")
    if len(set(groups)) > 1 or groups[0] not in columns:
        raise ValueError(
            f"random effects can have only one grouping, which is one column, and not "
            f"{' and '.join(map(repr, dict.fromkeys(groups)))}. If the groupings are nested, give the inner "
            "one a column of its own and the outer one as clusters. If they are crossed, write one as a "
            "fixed term, as C(year)"
        )
    return groups[0]


@dataclass(frozen=True)
class RandomDesign:
    """The names of the random effects, which pairs may be correlated, and their columns on a new table."""

    names: list[str]
    may_covary: Mask
    predictions: list[PredictionSpec]

    def on(self, frame: pd.DataFrame) -> Array:
        """Return the (row, effect) matrix, which is NaN where a value is missing."""
        parts = []
        for prediction in self.predictions:
            blocks = list(prediction.blocks(frame))
            if not blocks:
                return np.full((len(frame), len(self.names)), np.nan)
            parts.append(np.full((len(frame), blocks[0][1].shape[1]), np.nan))
            for rows, design, _ in blocks:
                parts[-1][rows] = design
        return np.hstack(parts)


class RandomReader:
    """Reads each random term as a formula's right side. Build it in the function that a user calls."""

    def __init__(self, formula: MixedFormula, frame: pd.DataFrame, options: ModelKeywords) -> None:
        scope, response = callers_variables(), formula.fixed.partition("~")[0]
        self.terms, self.length = formula.terms, len(frame)
        self.readers = [
            Reader(f"{response} ~ {term.effects}", frame, options, scope, None, {}, (), None)
            for term in self.terms
        ]
        self.frames = [reader.read() for reader in self.readers]

    def gaps(self) -> Array:
        """Return NaN in the rows that some term cannot use, and zero in the others."""
        uses = sum(np.bincount(frame.rows.positions, minlength=self.length) for frame in self.frames)
        return np.where(uses == len(self.frames), 0.0, np.nan)

    def read(self, rows: Integers) -> tuple[RandomDesign, Array]:
        """Return the design that is learnt from these rows, and its (row, effect) matrix on them."""
        left_out = np.setdiff1d(np.arange(self.length), rows, assume_unique=True)
        frames = [
            frame if np.array_equal(frame.rows.positions, rows) else reader.read(left_out)
            for reader, frame in zip(self.readers, self.frames, strict=True)
        ]
        if not all(np.array_equal(frame.rows.positions, rows) for frame in frames):
            raise ValueError("which rows the random terms can use depends on the others. Drop the incomplete")
        names = [name for frame in frames for name in frame.names]
        matrix = np.vstack([frame.design for frame in frames])
        if (columns := Span(matrix, np.ones(len(rows))).dependence()) is not None:
            raise ValueError(collinearity(names, columns.tolist(), "random effects"))
        blocks = [
            np.eye(len(frame.names), dtype=bool) | term.are_correlated
            for term, frame in zip(self.terms, frames, strict=True)
        ]
        design = RandomDesign(names, linalg.block_diag(*blocks), [frame.prediction for frame in frames])
        return design, matrix.T
