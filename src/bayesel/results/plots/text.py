"""Names from the data, as plain text that fits."""

import textwrap
from functools import lru_cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font


def plain(text: str = "") -> dict[str, Any]:
    """Return the keywords under which Matplotlib draws ``text`` as it is, and not as TeX."""
    keywords: dict[str, Any] = {"parse_math": False, "usetex": False}
    if not text.isascii():
        usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
        missing = frozenset(letter for letter in text if not usual.get_char_index(ord(letter)))
        if others := _families_with(missing - {"\n"}):
            keywords["family"] = [*matplotlib.rcParams["font.family"], *others]
    return keywords


@lru_cache(256)
def _families_with(letters: frozenset[str]) -> list[str]:
    """Return installed fonts for letters, such as Chinese ones, that the usual font lacks."""
    families = []
    for font in font_manager.fontManager.ttflist:
        if letters and not font.name.startswith(("Last Resort", ".")):
            try:
                face = FT2Font(font.fname)
            except (OSError, RuntimeError):  # Matplotlib's list of fonts can be out of date.
                continue
            if found := {letter for letter in letters if face.get_char_index(ord(letter))}:
                families.append(font.name)
                letters -= found
    return families


def shortened(name: Any, length: int) -> str:
    """Return a name as one line of at most ``length`` characters. It keeps both ends, where names differ."""
    text = "".join(character if character.isprintable() else " " for character in str(name))
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"


def wrapped(name: Any, width: int) -> str:
    """Return a name on at most three lines of ``width`` characters."""
    text = shortened(name, 3 * width)
    lines = textwrap.wrap(text, width)
    return "\n".join(lines if len(lines) <= 3 else (text[i : i + width] for i in range(0, len(text), width)))
