"""Where a table ends. A row is left out only if it holds no measurement, or is shown to be a total."""

import re
import warnings

import numpy as np
import pandas as pd

from bayesel.tables.cells import NUMERAL
from bayesel.tables.rows import Row

_TAIL = 30  # the rows in which totals are looked for
_NOTE = re.compile(r"(?i)(source|note)s?( ?:.*)?|[*`\u2020].*")
_PROSE = re.compile(r"\w+: .*|(\S+ ){5,}.*|(\S+ ){2,}\S+\.")
_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?(\W.*)?|(sum|summe|gesamt|insgesamt|totale|totaal)\W*")
_MEAN = re.compile(r"(?i)(mean|average|avg|mittelwert|moyenne)\W*")


def _doubt(row: Row, resemblance: str) -> ValueError:
    remedy = f"Give the last line of data: last_row={row.line - 1} (--last-row) ends the table above it"
    return ValueError(f"{row} looks like {resemblance}. {remedy}, and a later line keeps it")


def before_notes(header: Row, rows: list[Row]) -> int:
    """Return how many rows come before any closing notes, and refuse a second table."""
    end = len(rows)
    for k in range(len(rows) - 1, 0, -1):
        if not _is_note(rows[k], rows[0], is_apart=True):
            break
        end = k if _is_note(rows[k], rows[0], is_apart=rows[k].line > rows[k - 1].line + 1) else end
    for above, row, below in zip(rows, rows[1:], rows[2:end], strict=False):
        is_apart = row.line > above.line + 1 or len(above.cells) - above.cells.count("") == 1 < len(row.cells)
        repeats = row.cells == header.cells or (is_apart and row.cells[0] == header.cells[0] != "")
        if repeats or not any(map(NUMERAL.fullmatch, row.cells)):
            names = {row.cells[i] for i in row.words() & below.numbers()}
            if repeats or len(names) > 1 or (names and is_apart and len(row.filled()) > 1):
                raise _doubt(row, "the header of a second table, which header_row= (--header-row) selects")
            if _NOTE.fullmatch(row.cells[0]) and len(row.filled()) <= 2:
                raise _doubt(row, "a closing note, but data seem to follow it")
    return end


def _is_note(row: Row, first: Row, *, is_apart: bool) -> bool:
    """Tell a note from a case whose measurements are missing, by comparing it with the first case."""
    texts = list(row.filled().values()) or [""]
    is_caption = texts[0].endswith((":", "=")) and not first.cells[0].endswith((":", "="))
    if len(texts) > 2 or len(row.words()) < len(texts):
        return is_caption and len(texts) <= 2
    is_odd = is_apart or row.words() <= first.numbers() or any(map(_PROSE.fullmatch, texts))
    is_unlike = len(texts) < len(first.filled()) or (len(texts) == 2 and bool(row.words() & first.numbers()))
    return (is_odd and is_unlike) or is_caption or bool(_NOTE.fullmatch(texts[0]))


@np.errstate(all="ignore")
def before_totals(frame: pd.DataFrame, rows: list[Row]) -> int:
    """Return how many rows come before a labelled total that adds up. Refuse what only may be a summary."""
    numbers, last = frame.select_dtypes("number").to_numpy(float), len(rows) - 1
    if _is_labelled(rows[0], rows, _TOTAL) and _is_sum(numbers[0], numbers[1:], 1e-4).all():
        raise ValueError(f"{rows[0]} is a total. Delete it or, if it is data, pass last_row= (--last-row)")
    for k in range(max(len(rows) - _TAIL, 1), len(rows)):
        row, above = numbers[k], numbers[:k]
        if _is_labelled(rows[k], rows, _TOTAL):
            closes = all(_is_labelled(below, rows, _TOTAL, _MEAN) for below in rows[k:])
            if closes and _is_sum(row, above, 1e-4).all():
                return k
            # A firm called Total has numbers where the others have them.
            if _is_sum(row, above, 0.01).any() or (closes and rows[k].numbers() < rows[k - 1].numbers()):
                raise _doubt(rows[k], "a total, but is not the closing sum of every column")
            if closes and (row > np.fmax.reduce(above)).any():
                warnings.warn(f"Kept {rows[k]}. If it is a total, pass last_row= (--last-row).", stacklevel=5)
        if _is_labelled(rows[k], rows, _MEAN) and _is_sum(row * np.isfinite(above).sum(0), above, 0.01).any():
            raise _doubt(rows[k], "the mean of the rows above, which may be chance")
    # Without a label, a sum must agree to several digits: 1, 2, 1, 3 and 2 make 9 by chance.
    digits = sum(len(re.sub(r"\D", "", cell).strip("0")) for cell in rows[last].cells)
    is_telling = digits > 2 or rows[last].words() < rows[last - 1].words()
    if last > 2 and is_telling and _is_sum(numbers[last], numbers[:last], 1e-6).all():
        raise _doubt(rows[last], "a total of the rows above")
    return len(rows)


def _is_labelled(row: Row, rows: list[Row], *patterns: re.Pattern[str]) -> bool:
    """Say whether a row has such a word, other than as a category that other rows share."""
    found = [cell for cell in row.cells for pattern in patterns if pattern.fullmatch(cell.strip())]
    return any(word.lower().startswith("sub") or sum(word in r.cells for r in rows) == 1 for word in found)


def _is_sum(row: np.ndarray, others: np.ndarray, tolerance: float) -> np.ndarray:
    """Say, for each number in a row but zeros, whether it is the sum of the others in its column."""
    matches = np.isclose(np.nansum(others, axis=0), row, rtol=tolerance, atol=0)
    return matches[stated] if (stated := np.isfinite(row) & (row != 0)).any() else np.array([False])
