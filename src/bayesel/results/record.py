"""What a run leaves: the draws, and facts about them."""

import platform
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array, real_array, suggestion
from bayesel.wording import counted


@cache
def _installed_versions() -> dict[str, str]:
    from importlib.metadata import version

    return {
        "bayesel": import_module("bayesel").__version__,
        "Python": platform.python_version(),
        **{name: version(name) for name in ("NumPy", "SciPy", "Numba")},
    }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FitRecord:
    """The fields of a `Fit`, which documents them. Summaries, plots and files are made from these alone."""

    draws: Array
    names: list[str]
    statistics: dict[str, NDArray[Any]] = field(default_factory=dict)
    evaluations: int = 0
    method: str = ""
    reason: str = ""
    seed: int | None = None
    warmup: int = 0
    description: dict[str, str] = field(default_factory=dict)
    priors: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    rejections: dict[str, int] = field(default_factory=dict)
    interrupted: bool = False
    tail_indices: Array | None = None
    versions: dict[str, str] = field(default_factory=lambda: dict(_installed_versions()))
    model: Any | None = None
    fingerprint: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "draws", real_array("draws", self.draws))
        object.__setattr__(self, "names", list(self.names))
        for facts in ("description", "priors"):
            object.__setattr__(self, facts, {key: str(text) for key, text in getattr(self, facts).items()})
        shape = self.draws.shape
        if len(shape) != 3:
            raise ValueError(f"draws must have shape (chain, draw, parameter), not {shape}")
        if len(self.names) != shape[2]:
            raise ValueError(f"there are {len(self.names)} names for {shape[2]} parameters")
        if len(set(self.names)) != shape[2]:
            raise ValueError(f"names must all differ, but {max(self.names, key=self.names.count)!r} repeats")
        for name, values in self.statistics.items():
            if np.shape(values) != shape[:2]:
                raise ValueError(f"statistic {name!r} must have shape {shape[:2]}, not {np.shape(values)}")
        if self.tail_indices is not None and np.shape(self.tail_indices) != shape[2:]:
            raise ValueError(f"tail_indices must have shape {shape[2:]}, not {np.shape(self.tail_indices)}")

    def __getitem__(self, name: str) -> Array:
        if name not in self.names:
            raise KeyError(f"There is no parameter {name!r}. {suggestion(name, self.names)}")
        return self.draws[:, :, self.names.index(name)]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    @property
    def acceptance_rate(self) -> float:
        """The mean acceptance over all draws, or NaN where none was recorded."""
        acceptance = self.statistics.get("acceptance", ())
        return float(np.mean(acceptance)) if np.size(acceptance) else np.nan

    @property
    def divergences(self) -> int:
        """The number of trajectories that diverged after warm-up."""
        return int(np.sum(self.statistics.get("diverged", 0)))

    @property
    def hull_exits(self) -> int:
        """The number of trajectories that left the support after warm-up. These are not faults."""
        return int(np.sum(self.statistics.get("left_support", 0)))

    def __repr__(self) -> str:
        chains, draws, parameters = self.draws.shape
        facts = [
            self.method,
            f"{counted(chains, 'chain')} of {counted(draws, 'draw')}",
            counted(parameters, "parameter"),
            "interrupted" if self.interrupted else "",
            counted(len(self.problems), "problem"),
        ]
        return f"<Fit: {', '.join(filter(None, facts))}>"
