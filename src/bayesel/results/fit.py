"""The result of a run."""

import os
import platform
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array, real_array, suggestion

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesel.results.summary import Summary


@cache
def _installed_versions() -> dict[str, str]:
    from importlib.metadata import version

    return {
        "bayesel": import_module("bayesel").__version__,
        "Python": platform.python_version(),
        **{name: version(name) for name in ("NumPy", "SciPy", "Numba")},
    }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """Draws from a posterior, with how they were made and what the checks found.

    ``fit["name"]`` gives one parameter's draws, shaped (chain, draw).

    Attributes
    ----------
    draws : ndarray, shape (chain, draw, parameter)
        The draws after warm-up.
    names : list of str
        One name for each parameter.
    statistics : dict of str to ndarray, each of shape (chain, draw)
        ``log_density`` and ``acceptance``; for HMC and NUTS also ``step_size``, ``steps``, ``energy``,
        ``diverged`` and ``left_support``; for NUTS also ``depth``.
    evaluations : int
        Evaluations of the density, warm-up included.
    method, reason : str
        The sampler, and why it was chosen.
    seed : int or None
        The seed that repeats the run.
    warmup : int
        Warm-up iterations of each chain.
    description : dict of str to str
        Facts about the model.
    priors : dict of str to str
        Each parameter's prior, as text.
    notes : list of str
        Things to know that are not faults.
    problems : list of str
        What is wrong and what to do about it. Empty when every check passed.
    rejections : dict of str to int
        Points rejected, by cause: ``outside_hull``, ``undefined`` or ``not_converged``.
    interrupted : bool
        Whether the run was stopped early.
    tail_indices : ndarray or None
        For each parameter, the order from which moments do not exist: ``inf`` for light tails, and NaN
        (or None for all) where it is left to be estimated from the draws.
    versions : dict of str to str
        The software that made the draws.
    model : Model, Density or None
        The target. It is never saved.
    fingerprint : str
        Identifies the target and its data.
    """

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

    def summary(self, level: float = 0.95) -> "Summary":
        """Tabulate estimates, intervals and diagnostics.

        Parameters
        ----------
        level : float
            The probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        pandas.DataFrame
            A row for each parameter. Printed, it also shows the method, priors, notes and problems.
        """
        from bayesel.results.summary import summarise

        return summarise(self, level)

    def plot(self, kind: str = "overview", **options: Any) -> "Figure":
        """Return a Matplotlib figure. See `bayesel.plots` for the kinds and their options."""
        return import_module("bayesel.results.plots").plot_fit(self, kind, **options)

    def report(self, path: str | os.PathLike[str], level: float = 0.95) -> Any:
        """Write a self-contained HTML report to ``path``, with intervals of probability ``level``."""
        return import_module("bayesel.results.report").write_fit_report(self, path, level)

    def predict(self, table: Any) -> Array:
        """Return the model's prediction for each draw and row of ``table``, as (chain, draw, row)."""
        if self.model is None:
            raise ValueError(
                "This fit has no model to predict with, as a model is code and is never saved. "
                "Build it again and use bayesel.load(path, model=model)."
            )
        if not hasattr(self.model, "predict"):
            raise TypeError(
                f"A {type(self.model).__name__} cannot predict: only models built from a formula can. "
                "Compute predictions from fit.draws instead."
            )
        return self.model.predict(self.draws, table)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything but the model to ``path``, atomically. Read it with `bayesel.load`."""
        from bayesel.results.storage import save

        save(self, path)

    def to_arviz(self) -> Any:
        """Return an ``InferenceData`` under ArviZ 0.23, or a ``DataTree`` under ArviZ 1."""
        from bayesel.results.export import to_arviz

        return to_arviz(self)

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

    def _repr_html_(self) -> str:
        return import_module("bayesel.results.report").fit_html(self)


def counted(number: int, noun: str) -> str:
    """Return, for example, "1 chain" or "4,000 draws"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
