"""What a proposal study found."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from bayesel.arguments import Array
from bayesel.results.archive import FilePath
from bayesel.sampling.checks.findings import Findings
from bayesel.simulation.experiment import Experiment

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SCALE_TOLERANCE = 0.05  # in the logarithm; a loss is too flat at its minimum for finer steps to tell
_NOISE = 1.5  # A parabola that misses the losses by fewer standard errors than this is taken to fit.
_DEFAULT_LOSS = "the tail-weighted error in a chain's quantiles"


class ProposalStudy:
    """The result of `proposal_study`.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each ``scale`` and ``length``. The other columns are means over the replicates,
        each followed by its standard error, ``<name>_se``: ``rejection_rate`` and the estimated
        ``burn_in``, of the whole run; ``lag1_autocorrelation``, bulk ``ess`` and ``loss``, after
        burn-in; and for a SciPy target ``ks_distance`` and ``tail_mass``. With several parameters
        each is the worst parameter's, except that ``tail_mass`` is their mean.
    problems : list of str
        What is wrong and what to do about it. Each is also a warning.
    notes : list of str
        Things to know that are not faults.
    seed : int
        Repeats the study.
    """

    def __init__(
        self,
        experiment: Experiment,
        scales: Array,
        columns: Sequence[str],
        values: Array,
        criterion: str,
        findings: Findings,
    ) -> None:
        self._experiment, self._scales, self._criterion = experiment, scales, criterion
        self.seed, self.notes = experiment.seed, findings.notes
        self.table = _table(scales, list(experiment.dropped), columns, values)
        self._on_grid = self._mean_losses(values[:, :, -1, columns.index(criterion)])
        self.problems = [*findings.problems, *self._grid_problems()]

    def _mean_losses(self, values: Array) -> Array:
        """Return the mean loss and its standard error, in a row for each row of replicates."""
        means, errors = _means_and_errors(-values if self._criterion == "ess" else values)
        return np.column_stack([np.where(np.isnan(means), math.inf, means), errors])

    def _grid_problems(self) -> list[str]:
        best, count = self._on_grid[:, 0].argmin(), self._scales.size
        if self._on_grid[best, 0] == math.inf:
            return ["The loss is NaN or infinite at every scale, so none is the best."]
        # One or two scales are a comparison, not a search.
        if count < 3 or 0 < best < count - 1:
            return []
        return [
            f"The best scale on the grid, {self._scales[best]:g}, is at its edge, so the best of all may lie "
            f"beyond it. Add {'larger' if best else 'smaller'} scales."
        ]

    @cached_property
    def best_scale(self) -> float:
        """The scale with the least mean loss over the longest runs, within the range that was tried.

        On first use, Brent's method refines the best scale of the grid between its neighbours, with
        the same random numbers at every scale.
        """
        best = int(self._on_grid[:, 0].argmin())
        if self._on_grid[best, 0] == math.inf:
            return math.nan
        near = slice(max(best - 1, 0), best + 2)
        tried = dict(zip(self._scales[near].tolist(), self._on_grid[near], strict=True))

        def loss_at(log_scale: float) -> float:
            scale = math.exp(log_scale)
            values, _ = self._experiment.measure([scale], [self._criterion])
            tried[scale] = self._mean_losses(values[:, :, -1, 0])[0]
            return tried[scale][0]

        if len(tried) > 1:
            bounds = math.log(min(tried)), math.log(max(tried))
            with np.errstate(invalid="ignore"):
                minimize_scalar(loss_at, bounds=bounds, method="bounded", options={"xatol": _SCALE_TOLERANCE})
        return _lowest(np.array(list(tried)), *np.transpose(list(tried.values())))

    @property
    def loss(self) -> str:
        """What `best_scale` minimises, in words."""
        if self._criterion != "loss":
            return "minus ess" if self._criterion == "ess" else self._criterion
        return "the given loss function" if self._experiment.own_loss else _DEFAULT_LOSS

    def plot(self) -> "Figure":
        """Plot each measure against scale and, if there are several lengths, against length."""
        from bayesel.results.plots.study import measures

        tail_mass = self._experiment.truth.tail_probability
        return measures(self.table, {"tail_mass": tail_mass} if tail_mass else {})

    def report(self, path: FilePath) -> Path:
        """Write the verdict, the table and the plot as one HTML file, and return its path."""
        from bayesel.results.plots.style import detached
        from bayesel.results.report import Report

        with detached():
            figure = self.plot()
        return Report(
            title="Proposal study",
            verdict=f"The best scale is about {self.best_scale:.3g}, by {self.loss}.",
            problems=self.problems,
            tables={"Means over the replicates, with standard errors": self._formatted()},
            notes=self.notes,
            figures={"Against scale and length": figure},
            facts={"Target": self._experiment.target.description, "Study": self._settings()},
        ).write(path)

    def record(self) -> dict[str, Any]:
        """Return the study as JSON values, with None for NaN and infinity."""
        table = self.table.astype(object).where(np.isfinite(self.table), None)
        return {
            "target": dict(self._experiment.target.description),
            **self._settings(),
            "best_scale": None if math.isnan(self.best_scale) else self.best_scale,
            "problems": list(self.problems),
            "notes": list(self.notes),
            "table": table.to_dict("records"),
        }

    def _settings(self) -> dict[str, Any]:
        experiment = self._experiment
        return {
            "kind": experiment.kind,
            "proposal": experiment.family.name,
            "replicates": experiment.replicates,
            "dropped": list(experiment.dropped.values()),
            "loss": self.loss,
            "seed": self.seed,
        }

    def _formatted(self) -> pd.DataFrame:
        table = self.table
        text = {
            name: list(map(_with_error, table[name], table[f"{name}_se"])) for name in table.columns[2::2]
        }
        return pd.DataFrame({"scale": table["scale"].map("{:g}".format), "length": table["length"], **text})

    def __repr__(self) -> str:
        experiment = self._experiment
        return "\n".join(
            [
                f"Proposal study: {experiment.kind.replace('_', ' ')}, {experiment.family.name} proposal. "
                f"Means (standard errors) of {experiment.replicates:,} replicates, seed {self.seed}.",
                self._formatted().to_string(index=False),
                *(f"Note: {note}" for note in self.notes),
                *(f"Problem: {problem}" for problem in self.problems),
            ]
        )


def _lowest(scales: Array, losses: Array, errors: Array) -> float:
    """Return the scale of least loss. Where a parabola explains all but noise, its minimum is used."""
    if scales.size > 4 and np.isfinite(losses).all() and (errors > 0).all():
        parabola = np.polynomial.Polynomial.fit(np.log(scales), losses, 2, w=1 / errors)
        misfit = np.sqrt(np.mean(np.square((parabola(np.log(scales)) - losses) / errors)))
        if misfit < _NOISE and parabola.coef[2] > 0:
            return float(np.clip(np.exp(min(parabola.deriv().roots()[0], 700)), scales.min(), scales.max()))
    return float(scales[losses.argmin()])


def _means_and_errors(values: Array) -> tuple[Array, Array]:
    """Summarise the replicates, which are along the second axis."""
    count = values.shape[1]
    with np.errstate(invalid="ignore"):
        means = values.mean(axis=1)
        return means, values.std(axis=1, ddof=1) / math.sqrt(count) if count > 1 else means * math.nan


def _table(scales: Array, lengths: list[int], columns: Sequence[str], values: Array) -> pd.DataFrame:
    means, errors = _means_and_errors(values)
    table = {"scale": np.repeat(scales, len(lengths)), "length": np.tile(lengths, scales.size)}
    for j, name in enumerate(columns):
        table |= {name: means[..., j].ravel(), f"{name}_se": errors[..., j].ravel()}
    return pd.DataFrame(table)


def _with_error(mean: float, error: float) -> str:
    """Write a mean to the second digit of its standard error."""
    if not 0 < error < math.inf:
        return f"{mean:.4g}"
    places = max(1 - math.floor(math.log10(error)), 0)
    return f"{mean:.{places}f} ({error:.{places}f})"
