"""`Fit`: the result of a run, and all that can be made of it."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesel.arguments import Array
from bayesel.results.export import to_arviz
from bayesel.results.prior_sensitivity import sensitivity_table
from bayesel.results.quantities import derived_fit, effects_fit, formula_model_of
from bayesel.results.record import FitRecord
from bayesel.results.tabulated import Tabulated

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from bayesel.results.summary import Summary


class Fit(FitRecord, Tabulated):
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
        ``diverged`` and ``left_support``; for NUTS also ``depth``; for a checked model, ``log_prior``.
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

    def summary(
        self, level: float = 0.95, *, exponentiate: bool = False, prob_positive: bool = False
    ) -> "Summary":
        """Tabulate estimates, intervals and diagnostics.

        Parameters
        ----------
        level : float
            The probability of the equal-tailed interval from ``lower`` to ``upper``.
        exponentiate : bool
            Whether to show odds, rate or hazard ratios in place of their logarithms.
        prob_positive : bool
            Whether to add the probability that each parameter is above 0, and so its ratio above 1.

        Returns
        -------
        pandas.DataFrame
            A row for each parameter. Printed, it also shows the method, priors, notes and problems.
        """
        from bayesel.results.summary import summarise

        return summarise(self, level, exponentiate, prob_positive)

    def derive(self, quantities: Mapping[str, str | Callable[..., Any]]) -> "Fit":
        """Return a fit of functions of the parameters.

        Parameters
        ----------
        quantities : dict
            From each new name to an expression, such as ``"-x / (2 * I(x ** 2))"``, or to a function of a
            dict from names to draws. Each may use the quantities before it.
        """
        return derived_fit(self, quantities)

    def effects(
        self, predictors: str | Sequence[str] | None = None, *, table: Any = None, scale: str = "response"
    ) -> "Fit":
        """Return a fit of average slopes, or of average differences for factors and 0/1 predictors.

        Parameters
        ----------
        predictors : str or list of str, optional
            Columns of the table, whatever transforms and interactions they enter. By default, all.
        table : data frame or dict, optional
            Rows to average over, which count equally and are taken as given. By default the average is
            over the population that the fitted rows were drawn from. The draws then include the error of
            averaging over a sample, under the model's weights, clusters, strata or blocks. That error is
            drawn jointly for the effects of one call, and is the same in every such call.
        scale : {"response", "link"}
            Whether the effect is on the prediction or on the linear predictor.
        """
        return effects_fit(self, predictors, table, scale)

    def contrasts(
        self,
        factor: str,
        level: float = 0.95,
        *,
        levels: Sequence[Any] | None = None,
        table: Any = None,
        scale: str = "response",
    ) -> "Summary":
        """Tabulate the average difference between each pair of a factor's levels, with joint intervals.

        Parameters
        ----------
        factor : str
            A column of the table.
        level : float
            The probability that all the intervals hold at once.
        levels : list, optional
            The levels to compare, or values of a numeric column. By default, all the levels.
        table, scale
            As in `effects`.
        """
        from bayesel.results.contrasts import contrasts

        return contrasts(self, factor, level, levels, table, scale)

    def prior_sensitivity(self) -> "pd.DataFrame":
        """Tabulate each parameter's sensitivity to the prior and the likelihood. Above 0.05 is sensitive."""
        return sensitivity_table(self)

    def plot(self, kind: str = "overview", **options: Any) -> "Figure":
        """Return a Matplotlib figure. See `bayesel.plots` for the kinds and their options."""
        from bayesel.results.plots import plot_fit

        return plot_fit(self, kind, **options)

    def report(self, path: str | os.PathLike[str], level: float = 0.95, *, exponentiate: bool = False) -> Any:
        """Write a self-contained HTML report to ``path``, whose estimates are as in `summary`."""
        from bayesel.results.report import write_fit_report

        return write_fit_report(self, path, level, exponentiate)

    def predict(self, table: Any) -> Array:
        """Return the model's prediction for each draw and row of ``table``, as (chain, draw, row).

        These are draws of the conditional mean or quantile, not of new responses. They include the error of
        any absorbed effects.
        """
        return formula_model_of(self, "predict", "predict").predict(self.draws, table)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything but the model to ``path``, atomically. Read it with `bayesel.load`."""
        from bayesel.results.storage import save

        save(self, path)

    def to_arviz(self) -> Any:
        """Return an ``InferenceData`` under ArviZ 0.23, or a ``DataTree`` under ArviZ 1."""
        return to_arviz(self)

    def _pooled(self) -> Array:
        if not self.draws.size:
            raise ValueError("a fit with no draws has nothing to tabulate")
        return self.draws.reshape(-1, len(self.names))

    def _centres_and_errors(self) -> tuple[Array, Array]:
        return np.median(self._pooled(), axis=0), self._pooled().std(axis=0, ddof=1)

    def _intervals(self, level: float, names: list[str]) -> Array:
        draws = self._pooled()[:, [self.names.index(name) for name in names]]
        return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0).T

    def _p_values(self) -> Array:
        # One more draw on the far side keeps a tail that was never reached from showing as zero.
        draws = self._pooled()
        beyond = np.minimum((draws <= 0).sum(axis=0), (draws >= 0).sum(axis=0))
        return np.minimum(2 * (beyond + 1) / (len(draws) + 1), 1.0)

    def _repr_html_(self) -> str:
        from bayesel.results.report import fit_html

        return fit_html(self)
