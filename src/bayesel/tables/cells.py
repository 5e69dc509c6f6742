"""From the cells of a column to its values: numbers, truth values or labels, with gaps."""

import re
import warnings
from contextlib import suppress
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# In lower case. Among labels, the words that the second set adds may be real categories.
MISSING_ANYWHERE = {"", ".", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "\\n"}
MISSING_AMONG_NUMBERS = MISSING_ANYWHERE | {"none", "missing", "?", "-", "--", "..", "\u2013", "\u2014"}
INEXACT = 2**53  # From here on, a float cannot hold every whole number.
_SIGN, _GAPS = "[-+\u2212]?", " '\u2019\u00a0\u2009\u202f"
_PLAIN = r"(\d+([{0}]\d*)?|[{0}]\d+)([eE][+-]?\d+)?|(?i:inf|infinity)"
_GROUPED = r"[1-9]\d?\d?([{1}]\d\d\d)+([{0}]\d*)?"
NUMBER = {m[0]: re.compile(f"{_SIGN}({_PLAIN}|{_GROUPED})".format(m[0], m[1] + _GAPS)) for m in (".,", ",.")}
# 1,234 and 1.234: the mark may be a decimal mark or may separate thousands.
AMBIGUOUS = re.compile(rf"{_SIGN}[1-9]\d?\d?[.,]\d\d\d")
# What a person reads as a number, such as $5 or 12%, and as a measurement, such as 5 mg or <0.1.
_DIGITS = r"(\d{1,3}([,.'\u2019\s]\d{2,3})*[,.'\u2019\s]\d{3}([.,]\d*)?|\d+([.,]\d*)?|[.,]\d+)"
_SYMBOLS = r"[-+\u2212\u2013\s$\u00a2-\u00a5\u20a0-\u20bf%\u2030()'\"=*]{0,20}"
NUMERAL = re.compile(rf"{_SYMBOLS}{_DIGITS}([eEdD][+-]?\d+)?{_SYMBOLS}")
MEASUREMENT = re.compile(rf"([<>~\u2264\u2265]|[A-Z]{{3}}\s|R\$)?{NUMERAL.pattern}\D{{0,8}}")
_NON_ANSWER = re.compile(r"(?i)missing|refus|know|applicable|no answer|^(dk|na|n/a)$")


class Dialect(NamedTuple):
    delimiter: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    usual_mark: str = "."  # the one decimal mark that the file shows, which settles 1,234
    quotes_text: bool = False  # as R does, whose bare NA is never a code such as Namibia's


def tidy(text: str) -> str:
    """Remove the differences between two texts that nobody can see."""
    return (text if text.isascii() else normalize("NFC", re.sub("[\u200b\u2060\ufeff]", "", text))).strip()


def column_values(cells: pa.Array, dialect: Dialect, *, find_numbers: bool = True) -> pd.Series:
    """Return what the cells of a column stand for. Text that is not surely numeric stays text."""
    if find_numbers and dialect.usual_mark in NUMBER:
        # Most columns are plain numbers, which Arrow reads exactly and many times faster.
        gaps = pa.nulls(len(cells), pa.string())  # With a scalar null, older Arrow corrupts a sliced array.
        plain = pc.ascii_trim_whitespace(pc.if_else(pc.is_in(cells, pa.array(["", "NA"])), gaps, cells))
        if dialect.usual_mark == ",":
            plain = pc.replace_substring(pc.replace_substring(plain, ".", "?"), ",", ".")
        with suppress(pa.ArrowInvalid):
            numbers = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
            if not (abs(numbers) >= INEXACT).any():
                return _numeric_values(numbers, dialect)
    texts, positions = list(map(tidy, cells.unique().to_pylist())), pc.index_in(cells, cells.unique())
    kept = set(texts) - set(dialect.missing)
    present = {text for text in kept if text.lower() not in MISSING_AMONG_NUMBERS}
    truths = {text: text.lower() == "true" for text in present if text.lower() in ("true", "false")}
    if find_numbers and (meanings := truths if len(truths) == len(present) else _numbers(present, dialect)):
        values = np.array([meanings.get(text, np.nan) for text in texts])[positions]
        return pd.Series(values) if values.dtype == bool else _numeric_values(values, dialect)
    labels = {text for text in kept if "" in dialect.missing or text.lower() not in MISSING_ANYWHERE}
    # NA is at home among codes such as EU and APAC, but not beside YES and NO.
    are_codes = all(re.fullmatch("[A-Z]{2,5}", text) for text in labels)
    if are_codes and any(len(text) == 2 for text in labels - {"NO"}) and not dialect.quotes_text:
        labels |= kept & {"NA"}
    return pd.Series(np.array([text if text in labels else np.nan for text in texts], object)[positions])


def _numbers(texts: set[str], dialect: Dialect) -> dict[str, float]:
    """Return the number for each text, or nothing unless every one has a single possible reading."""
    doubtful = set(filter(AMBIGUOUS.fullmatch, texts))
    unproven = {text[-4] for text in doubtful} - set("".join(texts - doubtful))
    for mark in dialect.decimal or [m for m in unproven or NUMBER if unproven <= {dialect.usual_mark}]:
        if all(map(NUMBER[mark].fullmatch, texts)):
            plain = str.maketrans(dict.fromkeys(f",.{_GAPS}") | {mark: ".", "\u2212": "-"})
            are_identifiers = all(text.lstrip("-").isdigit() for text in texts) and max(map(len, texts)) > 15
            return {} if are_identifiers else {text: float(text.translate(plain)) for text in texts}
    return {}


def _numeric_values(numbers: np.ndarray, dialect: Dialect) -> pd.Series:
    """Return floats with gaps for the listed codes, or integers if all are whole."""
    codes = [code for text in dialect.missing for code in _numbers({text}, Dialect(None, ".,")).values()]
    # The codes take the column's precision: as a float32, -99.9 is another number.
    values = np.where(np.isin(numbers, np.array(codes, numbers.dtype)), np.nan, numbers.astype(float))
    is_whole = (abs(values) < INEXACT).all() and (values == values.round()).all()
    return pd.Series(values.astype(np.int64) if is_whole else values)


def typed_values(name: str, column: pd.Series, dialect: Dialect) -> pd.Series:
    """Return a column whose file records its type. Its ``attrs`` hold the labels of any codes."""
    codebook, kind, column = column.attrs, pd.api.types.infer_dtype(column), pd.Series(column.array)
    if kind == "categorical":
        return column.cat.remove_categories([c for c in column.cat.categories if c in dialect.missing])
    if kind == "string":
        # Digits were stored as text on purpose, unless the caller says how the file writes numbers.
        cells = pa.array(column.fillna("").tolist(), pa.string())
        column = column_values(cells, dialect, find_numbers=bool(dialect.decimal or dialect.missing))
    is_exact = kind in ("integer", "decimal") and (column.dropna().abs() < INEXACT).all()
    if is_exact or kind in ("floating", "empty", "boolean"):
        precision = "float32" if str(column.dtype).lower() == "float32" else "float64"
        read = _numeric_values(column.to_numpy(precision, na_value=np.nan), dialect)
        column = read.astype(float if read.hasnans else {"integer": int, "boolean": bool}.get(kind, float))
    return _labelled(name, column, codebook, dialect) if codebook else column


def _labelled(name: str, codes: pd.Series, codebook: dict, dialect: Dialect) -> pd.Series:
    """Return a factor if most of the codes have labels, and otherwise the numbers."""
    codes = codes.mask(codes.map(codebook).isin(dialect.missing))
    levels = {c: codebook.get(c, str(c).removesuffix(".0")) for c in sorted(codes.dropna().unique())}
    non_answers = {code: label for code, label in levels.items() if _NON_ANSWER.search(label)}
    is_labelled = [code in codebook for code in levels if code not in non_answers]
    if 2 * sum(is_labelled) > len(is_labelled):
        return codes.map(levels).astype(pd.CategoricalDtype(list(dict.fromkeys(levels.values()))))
    if any(is_labelled):
        warnings.warn(f"{name!r} is read as numbers, though some of them have labels.", stacklevel=2)
    # An age of 99 labelled "refused" is no age. As text, it is reported if a model uses the column.
    return codes.map({code: str(code) for code in levels} | non_answers) if non_answers else codes
