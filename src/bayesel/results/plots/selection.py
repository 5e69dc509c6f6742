"""Which parameters a plot shows, and their known distributions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.arguments import Array, one_of, whole_number
from bayesel.results.diagnostics.draws import named_draws

Names = Sequence[str] | None
Parameters = str | int | Iterable[str | int] | None

SHOWN_BY_DEFAULT = 36
SHOWN_AT_MOST = 120


@dataclass(frozen=True)
class Selection:
    """Draws, shaped (chain, draw, parameter), and the parameters to show."""

    draws: Array
    names: list[str]
    shown: list[int]
    remark: str = ""

    @property
    def titles(self) -> list[str]:
        return [self.names[i] for i in self.shown]

    @property
    def chains(self) -> list[Array]:
        return [self.draws[:, :, i] for i in self.shown]

    def each_known(self, distribution: Any) -> list[Any]:
        """Return each shown parameter's distribution or None, from one for all, a list, or a dict by name."""
        if isinstance(distribution, Mapping):
            for name in distribution:
                one_of("a key of distribution", name, self.names)
            return [distribution.get(name) for name in self.titles]
        if not isinstance(distribution, list | tuple):
            return [distribution] * len(self.shown)
        if len(distribution) != len(self.names):
            raise ValueError(f"there are {len(distribution)} distributions for {len(self.names)} parameters")
        return [distribution[i] for i in self.shown]


def select(draws: Any, names: Names, parameters: Parameters, most: int = SHOWN_AT_MOST) -> Selection:
    """Check the arguments that every plot of draws takes."""
    if hasattr(draws, "columns"):
        draws, names = np.asarray(draws)[None], list(draws.columns) if names is None else names
    array, names = named_draws(draws, names)
    if parameters is None:
        remark = f"The first {SHOWN_BY_DEFAULT} of {len(names)} parameters; parameters= picks others."
        shown = list(range(len(names)))[:SHOWN_BY_DEFAULT]
        return Selection(array, names, shown, remark if len(shown) < len(names) else "")
    return Selection(array, names, positions("parameters", parameters, names, most))


def positions(argument: str, chosen: Any, names: list[str], most: int = SHOWN_AT_MOST) -> list[int]:
    """Return the positions of parameters given by name or by position."""
    several = isinstance(chosen, Iterable) and not isinstance(chosen, str)
    found = []
    for item in chosen if several else [chosen]:
        if isinstance(item, str):
            found.append(names.index(one_of(argument, item, names)))
        elif whole_number(f"a position in {argument}", item, minimum=0) < len(names):
            found.append(int(item))
        else:
            raise ValueError(f"{argument} holds {item}, but positions run from 0 to {len(names) - 1}")
    if not 1 <= len(found) <= most:
        raise ValueError(f"{argument} must name from 1 to {most} parameters for this plot, not {len(found)}")
    return found
