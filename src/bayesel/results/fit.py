"""`Fit`: the result of a run, and all that can be made of it."""

import os
from typing import TYPE_CHECKING, Any

from bayesel.arguments import Array
from bayesel.results.export import to_arviz
from bayesel.results.record import FitRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesel.results.summary import Summary


class Fit(FitRecord):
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
        from bayesel.results.plots import plot_fit

        return plot_fit(self, kind, **options)

    def report(self, path: str | os.PathLike[str], level: float = 0.95) -> Any:
        """Write a self-contained HTML report to ``path``, with intervals of probability ``level``."""
        from bayesel.results.report import write_fit_report

        return write_fit_report(self, path, level)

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
        return to_arviz(self)

    def _repr_html_(self) -> str:
        from bayesel.results.report import fit_html

        return fit_html(self)
