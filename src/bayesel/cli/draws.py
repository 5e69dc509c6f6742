"""``bayesel diagnose``: tables of draws from other programs, as chains."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from bayesel.arguments import dropped
from bayesel.cli.paths import Layout, located
from bayesel.diagnostics import diagnose
from bayesel.results.fit import Fit
from bayesel.tables.columns import refuse_numbers_as_text, require_column
from bayesel.wording import counted

_CHAIN = re.compile(r"\.?chain(_?id|__)?", re.IGNORECASE)
_DRAW = re.compile(r"\.?(draw|iter|iteration)(__)?", re.IGNORECASE)
_UNNAMED = ("(column 1)", "Unnamed: 0")
_DIVERGENT = "divergent__"
_SAVED_WARMUP = re.compile(rb"#\s*save_warmup\s*=\s*(1|true)")


@dataclass(frozen=True)
class DrawColumns:
    """What the user said of the columns. The rest is read from their names."""

    chain: str | None
    draw: str | None
    parameters: list[str]


def diagnosed(files: Sequence[str], layout: Layout, columns: DrawColumns, burn_in: float) -> Fit:
    """Return the checked draws of all the files' chains."""
    chains: list[pd.DataFrame] = []
    notes: list[str] = []
    for k, file in enumerate(files):
        if any(located(file).samefile(located(earlier)) for earlier in files[:k]):
            raise ValueError(f"{file} is given twice, and would agree with itself")
        frame = layout.read(file)
        if warmup := _stan_warmup(located(file)):
            notes.append(f"Dropped Stan's {counted(warmup, 'warm-up draw')} from {file}.")
        try:
            chains += _chains(frame.iloc[warmup:], columns)
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None
        if different := set(chains[0].columns) ^ set(chains[-1].columns):
            raise ValueError(f"only one of {files[0]} and {file} has the column {min(different)!r}")
    lengths = [len(chain) for chain in chains]
    if min(lengths) < max(lengths):
        raise ValueError(
            f"the chains must be equally long, but have {min(lengths):,} to {max(lengths):,} draws"
        )
    if first := dropped(burn_in, lengths[0]):
        notes.append(f"Dropped the first {counted(first, 'draw')} of each chain.")
    return _checked([chain.iloc[first:] for chain in chains], columns, notes, files)


def _checked(chains: list[pd.DataFrame], columns: DrawColumns, notes: list[str], files: Sequence[str]) -> Fit:
    names = list(dict.fromkeys(columns.parameters)) or [n for n in chains[0] if not n.endswith("__")]
    statistics = {}
    if _DIVERGENT in chains[0]:
        statistics["diverged"] = np.stack([chain[_DIVERGENT].to_numpy() == 1 for chain in chains])
    fit = Fit(
        draws=np.stack([chain[names].to_numpy(float) for chain in chains]),
        names=names,
        statistics=statistics,
    )
    return replace(diagnose(fit), notes=notes, description={"Files": ", ".join(files)})


def _stan_warmup(path: Path) -> int:
    """Return how many rows are warm-up. Stan marks its end with nothing but a comment."""
    if not path.is_file():
        return 0
    with path.open("rb") as file:
        # This also takes the line after the comments, which holds the column names.
        comments = list(takewhile(lambda line: line.startswith(b"#"), file))
        if not any(map(_SAVED_WARMUP.match, comments)):
            return 0
        rows = 0
        for line in file:
            if line.startswith(b"# Adaptation terminated"):
                return rows
            rows += bool(line.strip()) and not line.startswith(b"#")
    return 0


def _chains(frame: pd.DataFrame, columns: DrawColumns) -> list[pd.DataFrame]:
    """Split a table into chains, each in the order of its draws, without the columns that count them."""
    if frame.empty:
        raise ValueError("there are no draws after warm-up")
    chain, draw = (
        _counters(frame, given, pattern, columns.parameters)
        for given, pattern in ((columns.chain, _CHAIN), (columns.draw, _DRAW))
    )
    index = [name for name in _UNNAMED if name in frame and frame[name].dtype.kind != "f"]
    kept = [name for name in columns.parameters or frame if name not in (*chain, *draw, *index)]
    parameters = columns.parameters or [name for name in kept if not name.endswith("__")]
    if not parameters or not set(parameters) <= set(kept):
        raise ValueError("the parameters must be columns other than those of the chain and the draw")
    for name in parameters:
        _require_draws(name, require_column(frame, name))
    kept = [name for name in frame if name in (*parameters, _DIVERGENT)]
    parts = [part for _, part in frame.groupby(chain[0], observed=True)] if chain else [frame]
    for name in draw[:1] or index:
        if any(part[name].duplicated().any() for part in parts):
            raise ValueError(
                f"column {name!r} repeats within a chain. Name the column of chains with --chain-column"
            )
    return [(part.sort_values(draw[0]) if draw else part)[kept] for part in parts]


def _counters(
    frame: pd.DataFrame, given: str | None, pattern: re.Pattern[str], spared: list[str]
) -> list[str]:
    """Return the columns that number the chains, or the draws. One with fractions is a parameter."""
    names = [name for name in frame if pattern.fullmatch(name) and name not in (*spared, given)]
    names = [name for name in names if frame[name].dtype.kind != "f" or (frame[name].dropna() % 1 == 0).all()]
    names = names if given is None else [given, *names]
    for name in names:
        if require_column(frame, name).hasnans:
            raise ValueError(f"column {name!r} has a missing value in row {frame[name].isna().argmax() + 1}")
        if pattern is _DRAW:
            _require_draws(name, frame[name])
    return names


def _require_draws(name: str, column: pd.Series) -> None:
    if column.dtype.kind not in "biuf":
        refuse_numbers_as_text(name, column)
        raise ValueError(
            f"column {name!r} is not numeric. Each row must be a draw, with a column for each parameter; "
            "choose columns with --parameter, or name this one with --chain-column"
        )
    finite = np.isfinite(column.to_numpy(float, na_value=np.nan))
    if not finite.all():
        raise ValueError(
            f"column {name!r} is missing or infinite in row {column.index[finite.argmin()] + 1}. "
            "Choose other columns with --parameter"
        )
