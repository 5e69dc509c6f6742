"""From the cells of a column to its values: numbers, truth values or labels, with gaps."""

import re
import unicodedata
from dataclasses import dataclass

import pandas as pd

from bayesel.tables.numerals import parse_numbers

# Both sets are in lower case. The second holds words that may also be real categories.
MISSING_ANYWHERE = frozenset(
    {"", ".", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "\\n"}
)
MISSING_AMONG_NUMBERS = MISSING_ANYWHERE | {"none", "missing", "?", "-", "--", "..", "\u2013", "\u2014"}
_INVISIBLE = re.compile("[\u200b\u2060\ufeff]")


@dataclass(frozen=True)
class Spelling:
    """How a file writes its values."""

    decimal: str | None = None
    missing: tuple[str, ...] = ()
    # The decimal marks seen in the file, which settle a column of numbers such as 1,234.
    usual_marks: frozenset[str] = frozenset(".")
    # R quotes all text and leaves NA bare, so its NA is never a code such as Namibia's.
    na_may_be_code: bool = True


def tidy(text: str) -> str:
    """Remove the differences between two texts that nobody can see."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).strip()


def column_values(column: pd.Series, spelling: Spelling, *, find_numbers: bool = True) -> pd.Series:
    """Return what a column of numbers or strings stands for. Text that is not surely numeric stays text."""
    if column.dtype.kind not in "iuf":
        codes, distinct = pd.factorize(column)
        values = _distinct_values(pd.Series(distinct, dtype=str), spelling, find_numbers)
        column = values.reindex(codes).set_axis(column.index)
        if values.isna().all() or (values.dtype.kind == "b" and column.hasnans):
            column = column.astype("float64")
    if spelling.missing and column.dtype.kind in "iuf":
        markers = pd.to_numeric(pd.Series(spelling.missing).str.replace(",", "."), errors="coerce")
        column = column.mask(column.isin(markers.dropna()))
    return column


def _distinct_values(texts: pd.Series, spelling: Spelling, find_numbers: bool) -> pd.Series:
    texts = texts.str.strip()
    unusual = texts.str.contains("[^ -~]")
    if unusual.any():
        texts = texts.mask(unusual, texts[unusual].map(tidy))
    folded = texts.str.lower()
    stated = texts.isin(["", *spelling.missing])
    present = texts[~stated & ~folded.isin(MISSING_AMONG_NUMBERS)]
    if find_numbers and len(present):
        if folded[present.index].isin(["true", "false"]).all():
            truth = folded[present.index] == "true"
            return truth if len(present) == len(texts) else truth.astype("float64").reindex(texts.index)
        # The first few values rule out most text columns cheaply.
        if present.head(50).str.contains("[0-9]|(?i:inf)").all():
            numbers = parse_numbers(present, spelling.decimal, spelling.usual_marks)
            if numbers is not None:
                return numbers.reindex(texts.index)
    if "" in spelling.missing:
        return texts.mask(stated)
    usual = folded.isin(MISSING_ANYWHERE)
    if spelling.na_may_be_code and usual.any() and _are_codes(present):
        usual &= texts != "NA"
    return texts.mask(stated | usual)


def _are_codes(labels: pd.Series) -> bool:
    """Say whether NA would be at home among these labels, as it is among EU, AS and APAC."""
    pairs = labels.str.fullmatch("[A-Z]{2}") & (labels != "NO")
    return bool(pairs.any() and labels.str.fullmatch("[A-Z]{2,5}").all())
