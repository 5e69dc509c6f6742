"""Numbers as people write them, with a decimal point or a decimal comma."""

import re
from collections.abc import Collection, Iterable

import pandas as pd

_GAPS = " '\u2019\u00a0\u2009\u202f"
_OTHER_MARK = {".": ",", ",": "."}
PLAIN = {
    mark: rf"[+-]?(?:(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
    for mark in _OTHER_MARK
}
_GROUPED = {
    mark: rf"[+-]?[1-9][0-9]{{0,2}}(?:[{other}{_GAPS}][0-9]{{3}})+(?:[{mark}][0-9]*)?"
    for mark, other in _OTHER_MARK.items()
}
# 1,234 and 1.234: the mark may be a decimal mark or may separate thousands.
AMBIGUOUS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
# An identifier this long would lose its last digits as a float.
LONG_INTEGER = "[0-9]{16,}"

_DIGITS = r"(?:\d{1,3}(?:[,.'\u2019\s]\d{2,3})*[,.'\u2019\s]\d{3}(?:[.,]\d*)?|\d+(?:[.,]\d*)?|[.,]\d+)"
_SIGNS = r"[-+\u2212\u2013\s$\u00a2-\u00a5\u20a0-\u20bf%\u2030()'\"=*]*"
_WRITTEN = re.compile(rf"{_SIGNS}{_DIGITS}(?:[eEdD][+-]?\d+)?{_SIGNS}")
_MEASUREMENT = re.compile(rf"(?:[<>~\u2264\u2265]|[A-Z]{{3}}\s|R\$)?{_WRITTEN.pattern}\D{{0,8}}")
_LONGEST = 60


def looks_like_number(text: str) -> bool:
    """Say whether a person would read ``text`` as a number, such as ``1,5``, ``$5`` or ``12%``."""
    return len(text) <= _LONGEST and _WRITTEN.fullmatch(text) is not None


def looks_like_measurement(text: str) -> bool:
    """Say whether ``text`` is a number with a unit or a bound, such as ``5 mg`` or ``<0.1``."""
    return len(text) <= _LONGEST and _MEASUREMENT.fullmatch(text) is not None


def proven_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that some cell can only be read with."""
    marked = {cell for cell in cells if "." in cell or "," in cell}
    return {
        mark
        for mark, plain in PLAIN.items()
        if any(re.fullmatch(plain, cell) and not re.fullmatch(AMBIGUOUS, cell) for cell in marked)
    }


def parse_numbers(texts: pd.Series, decimal: str | None, usual_marks: Collection[str]) -> pd.Series | None:
    """Return ``texts`` as numbers, or None unless every one is a number with a single possible reading.

    Without ``decimal``, the column must prove its own mark or use the only one of ``usual_marks``.
    """
    texts = texts.str.replace("\u2212", "-")
    if texts.str.fullmatch("[0-9]+").all() and texts.str.fullmatch(LONG_INTEGER).any():
        return None
    for mark in decimal or PLAIN:
        plain = texts.str.fullmatch(PLAIN[mark])
        grouped = texts[~plain]
        if not grouped.str.fullmatch(_GROUPED[mark]).all():
            continue
        if decimal is None and not _is_proven(texts, grouped, mark, usual_marks):
            continue
        if len(grouped):
            texts = texts.str.replace(f"[{_OTHER_MARK[mark]}{_GAPS}]", "", regex=True)
        return texts.str.replace(mark, ".").astype("float64")
    return None


def _is_proven(texts: pd.Series, grouped: pd.Series, mark: str, usual_marks: Collection[str]) -> bool:
    if len(grouped):
        # 1,234 among numbers with points may be a slip of the finger; 1,234.5 or 1,234,567 cannot be.
        unsure = grouped.str.fullmatch(AMBIGUOUS)
        return not unsure.any() or grouped[~unsure].str.contains(_OTHER_MARK[mark], regex=False).any()
    marked = texts[texts.str.contains(mark, regex=False)]
    return set(usual_marks) == {mark} or marked.empty or not marked.str.fullmatch(AMBIGUOUS).all()
