"""Swaps the names that Python cannot read for ones that it can, so that no two columns are confused."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress

_PIECES = re.compile(
    r"""`(?P<name>[^`]*)`
    | (?P<prefix>[bfruBFRU]{0,2})(?P<string>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")
    | (?P<word>[\w.]+)(?P<called>(?=\())?""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"[\d_.]*(?:(?<=[\d.])[eE]\d*)?")
_IN_EXPRESSIONS = {"and", "or", "not", "in", "is", "if", "else", "for", "lambda", "None", "True", "False"}


def _needs_backticks(name: str) -> bool:
    return name in _IN_EXPRESSIONS or bool(_NUMBER.fullmatch(name)) or not re.fullmatch(r"[\w.]+", name)


def _is_plain_name(name: str) -> bool:
    """Say whether Python reads a name as itself. It would turn a micro sign into a mu, for one."""
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)


class Quoted:
    """A formula or code, with a placeholder for each name in backticks and each awkward name of a column.

    ``names`` gives the column for each placeholder. Strings are hidden too on request, since formulaic
    would count the brackets in them.
    """

    def __init__(self, text: str, columns: Collection[str], hide_strings: bool = False) -> None:
        self._columns, self._hide_strings = columns, hide_strings
        self._stem = "_quoted"
        while self._stem in text:
            self._stem += "_"
        self._spellings: dict[str, str] = {}
        self.names: dict[str, str] = {}
        self.text = _PIECES.sub(self._hidden, text).strip()

    def restored(self, text: str) -> str:
        """Return a text with each placeholder as it was written."""
        return re.sub(rf"{self._stem}\d+_", lambda match: self._spellings[match[0]], text)

    def _hidden(self, piece: re.Match[str]) -> str:
        if piece["name"] is not None:
            return f" {self._placeholder(piece[0], piece['name'])} "
        if piece["string"]:
            if self._hide_strings and not piece["prefix"]:
                with suppress(SyntaxError):  # The parser reports it.
                    return f" {self._placeholder(repr(ast.literal_eval(piece[0])))} "
            return piece[0]
        # In Petal.Length.clip(0), the name is the longest start that is a column.
        parts = piece["word"].split(".")
        for end in range(len(parts) - (piece["called"] is not None), 0, -1):
            name = ".".join(parts[:end])
            if name in self._columns and not _needs_backticks(name):
                hidden = name if _is_plain_name(name) else self._placeholder(name, name)
                return ".".join([hidden, *parts[end:]])
        return piece[0]

    def _placeholder(self, spelling: str, name: str | None = None) -> str:
        placeholder = f"{self._stem}{len(self._spellings)}_"
        self._spellings[placeholder] = spelling
        if name is not None:
            self.names[placeholder] = name
        return placeholder


def backtick_hint(text: str, columns: Collection[str]) -> str:
    """Return advice for a message, if a column's name seems to have been read as code."""
    bare = re.sub("`[^`]*`", "``", text)
    awkward = [
        name
        for name in columns
        if name.strip() and _needs_backticks(name) and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", bare)
    ]
    return f" Write a name such as `{max(awkward, key=len)}` in backticks." if awkward else ""
