"""The statements of ``--prior``, such as ``x, z ~ normal(0, 1)``."""

import re
from collections.abc import Callable, Sequence
from typing import Any

# A name may hold a semicolon, but not directly after a distribution.
_BETWEEN_STATEMENTS = re.compile(r"(?<=\))\s*;")


class Priors:
    """Distributions by parameter. A statement without a name is for every parameter that has no other."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._named: list[tuple[str, Any]] = []
        self._general = None
        for statement in (part for text in texts for part in _BETWEEN_STATEMENTS.split(text.rstrip("; "))):
            from bayesel.cli.distributions import distribution

            names, tilde, right = statement.rpartition("~")
            if not tilde and not re.match(r"\s*[\w-]+\s*\(", right):
                raise ValueError(f"--prior must look like 'x ~ normal(0, 1)', not {statement!r}")
            try:
                frozen = distribution(right)
            except ValueError as error:
                raise ValueError(f"--prior: {error}") from None
            if tilde:
                self._named.append((names.strip(), frozen))
            elif self._general is None:
                self._general = frozen
            else:
                raise ValueError("only one --prior can be without a name")

    def by_name(self, find_names: Callable[[], list[str]]) -> dict[str, Any]:
        """Return the priors as a dict. Finding the names can take time, so it is done only if needed."""
        is_plain = self._general is None and not any("," in names for names, _ in self._named)
        known = [] if is_plain else find_names()
        priors: dict[str, Any] = {}
        for names, frozen in self._named:
            for name in _separated(names, known):
                if name in priors:
                    raise ValueError(f"--prior is given twice for {name!r}")
                priors[name] = frozen
        return priors if self._general is None else dict.fromkeys(known, self._general) | priors


def _separated(text: str, known: list[str]) -> list[str]:
    """Split a list of names at the commas that are not part of one, as that of ``poly(x, 2)[1]`` is."""
    pieces, names = text.split(","), []
    while pieces:
        joined = {count: ",".join(pieces[:count]).strip() for count in range(len(pieces), 0, -1)}
        count = next((count for count, name in joined.items() if name in known), len(pieces))
        names.append(re.sub(r"^`([^`]*)`$", r"\1", joined[count]))
        pieces = pieces[count:]
    return names
