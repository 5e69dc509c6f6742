"""The statements of ``--prior``, such as ``x, z ~ normal(0, 1)``."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from bayesel.cli.calls import parse_call

# A name may hold a semicolon, but not directly after a distribution.
_BETWEEN_STATEMENTS = re.compile(r"(?<=\))\s*;")


class Priors:
    """Distributions by parameter. A statement without a name is for every parameter that has no other."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._named: list[tuple[str, Any]] = []
        self._general = None
        for statement in (part for text in texts for part in _BETWEEN_STATEMENTS.split(text.rstrip("; "))):
            names, tilde, right = statement.rpartition("~")
            if not tilde and not re.match(r"\s*[\w-]+\s*\(", right):
                raise ValueError(f"--prior must look like 'x ~ normal(0, 1)', not {statement!r}")
            try:
                frozen = _distribution(right)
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


def _distribution(text: str) -> Any:
    """Return the prior that ``text`` names. The usual one does without scipy.stats, a slow import."""
    from bayesel.posterior.marginals import Marginal

    call = parse_call(text, "normal(0, 1)")
    if call.name == "normal" and len(call.values) == 2 and not call.keywords:
        mean, sd = call.values
        if abs(mean) < 1e100 and 1e-100 < sd < 1e100 and mean - sd < mean + sd:
            return replace(Marginal.normal(mean, sd), text=f"normal({mean:.6g}, {sd:.6g})")
    from bayesel.cli.distributions import distribution

    return distribution(text)


def _separated(text: str, known: list[str]) -> list[str]:
    """Split a list of names at the commas that are not part of one, as that of ``poly(x, 2)[1]`` is."""
    pieces, names = text.split(","), []
    while pieces:
        joined = {count: ",".join(pieces[:count]).strip() for count in range(len(pieces), 0, -1)}
        count = next((count for count, name in joined.items() if name in known), len(pieces))
        names.append(re.sub(r"^`([^`]*)`$", r"\1", joined[count]))
        pieces = pieces[count:]
    return names
