"""How a formula model's average prediction changes with one predictor, in each draw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesel.arguments import Array, one_of
from bayesel.posterior.rows import equal_rows
from bayesel.regression.fitted_table import FittedTable
from bayesel.regression.population import Population
from bayesel.regression.prediction import PredictionSpec
from bayesel.regression.predictors import Predictor, predictor_names, with_column
from bayesel.regression.table import Table, with_text_names
from bayesel.tables.columns import as_pandas
from bayesel.wording import listed

_PREDICTIONS_AT_ONCE = 2**16  # so that a link's temporary arrays stay in the processor's cache
_TRIAL_SIZE = 16  # draws and rows, on which a prediction is compared with the linear predictor
_ON_LINK_SCALE = 'Give scale="link" for the change in the linear predictor'


@dataclass(frozen=True)
class Average:
    """An average over rows. There is one outcome unless the model predicts several chances."""

    draws: Array  # (draw, outcome)
    values: Array  # (row, outcome): what is averaged, at the posterior mean

    def __sub__(self, other: "Average") -> "Average":
        return Average(self.draws - other.draws, self.values - other.values)


class Averages:
    """Averages over a `FormulaModel`'s population, or the rows of ``table``, at (draw, parameter) draws."""

    def __init__(self, model: Any, prediction: PredictionSpec, draws: Array, table: Any, scale: str) -> None:
        self._model, self._prediction, self._draws = model, prediction, draws
        self._fitted: FittedTable = model.fitted_table
        self._used = self._fitted.frame.iloc[model.used_rows]
        self._is_on_link = one_of("scale", scale, ("response", "link")) == "link"
        self._coefficients = self._design_coefficients()
        self._check_scale()
        self._population = Population(model, draws) if table is None else None
        if self._population:
            self._take_fitted_rows(self._population.shares)
        else:
            self._take_rows_of(table)

    def _check_scale(self) -> None:
        model, has_link = self._model, self._coefficients is not None
        if not model.predicts_response and not has_link:
            raise ValueError(
                f"this model samples only {listed(model.names)}, and no coefficients to take effects from"
            )
        if self._is_on_link and not has_link:
            raise ValueError('scale cannot be "link", since this model has no single linear predictor')
        if not self._is_on_link and not model.predicts_response:
            raise ValueError(f"this model does not predict the response itself. {_ON_LINK_SCALE}")

    def _take_fitted_rows(self, shares: Array) -> None:
        fitted, used = self._fitted, self._model.used_rows
        has_lags = any("lag" in term.functions for term in self._prediction.states)
        rows = slice(None) if has_lags else used
        weights = np.zeros(len(fitted.frame))
        weights[used] = shares
        offset = np.zeros(len(weights)) if fitted.offset is None else fitted.offset
        self._frame, self._weights, self._offset = fitted.frame.iloc[rows], weights[rows], offset[rows]
        self._prediction = replace(self._prediction, has_unnamed_offset=False)

    def _take_rows_of(self, table: Any) -> None:
        self._frame = frame = with_text_names(as_pandas(table))
        if not len(frame):
            raise ValueError("the table has no rows to average over")
        self._weights, self._offset = np.full(len(frame), 1 / len(frame)), np.zeros(len(frame))

    def _design_coefficients(self) -> Array | None:
        """Return the draws for each of the design's columns, if the model has one linear predictor."""
        names, columns = self._model.names, self._fitted.design_names
        # A model may have no use for the intercept, which cancels from every difference.
        if not set(columns) <= {*names, "Intercept"}:
            return None
        draws = dict(zip(names, self._draws.T, strict=True))
        return np.column_stack([draws.get(name, np.zeros(len(self._draws))) for name in columns])

    @property
    def predictors(self) -> list[str]:
        return predictor_names(self._prediction)

    @property
    def outcomes(self) -> list[str]:
        """What to add to a quantity's name for each outcome."""
        if self._is_on_link or not self._model.prediction_shape:
            return [""]
        return [f": {label}" for label in self._model.categories]

    def effects(self, names: Sequence[str]) -> dict[str, Array]:
        """Return (draw, outcome) average slopes, and each level's difference from the reference, by name."""
        found: dict[str, Average] = {}
        for name in names:
            predictor = Predictor(name, self._prediction, self._used)
            if not predictor.levels:
                found[name] = self._slope(predictor)
                continue
            reference = predictor.reference
            is_dummy = predictor.is_binary and not reference
            for level, difference in self._differences(predictor, predictor.levels, reference).items():
                found[name if is_dummy else f"{name}[{level} - {reference}]"] = difference
        return self._draws_of(found)

    def means(self, name: str, levels: Sequence[Any] | None) -> dict[Any, Array]:
        """Return (draw, outcome) averages with every row at each level, less that at the first."""
        predictor = Predictor(name, self._prediction, self._used)
        first, *others = predictor.checked_levels(levels)
        differences = self._draws_of(self._differences(predictor, others, first))
        return {first: np.zeros_like(differences[others[0]]), **differences}

    def _draws_of(self, averages: dict[Any, Average]) -> dict[Any, Array]:
        """The averages are taken together, since their sampling errors come from the same rows."""
        draws = np.hstack([average.draws for average in averages.values()])
        if self._population:
            draws = self._population.averages(draws, np.vstack([each.values.T for each in averages.values()]))
        return dict(zip(averages, np.hsplit(draws, len(averages)), strict=True))

    def _differences(self, predictor: Predictor, levels: Sequence[Any], reference: Any) -> dict[Any, Average]:
        def mean_at(level: Any) -> Average:
            return self._average(predictor.name, predictor.filled(level, len(self._frame)), f"is {level!r}")

        base = mean_at(reference)
        return {level: mean_at(level) - base for level in levels if level != reference}

    def _slope(self, predictor: Predictor) -> Average:
        predictor.require_slope()
        name, values = predictor.name, Table(self._frame).widened(predictor.name)
        if not isinstance(values, np.ndarray):
            raise ValueError(f"{name!r} held numbers when the model was built, but the table holds text")
        with np.errstate(invalid="ignore"):
            lower, upper = predictor.steps(values)
        return self._average(name, upper, "changes", lower)

    def _average(self, name: str, column: Any, event: str, base: Any = None) -> Average:
        """Return the average prediction with this column, or its average slope from the ``base`` one."""
        designs = [self._design(name, each, event) for each in (column, base) if each is not None]
        counts = self._weights > 0
        steps = np.ones(counts.sum()) if base is None else column[counts] - base[counts]
        weights = self._weights[counts] / steps
        if self._is_on_link or self._is_linear(designs[0]):
            assert self._coefficients is not None
            design = designs[0] if base is None else designs[0] - designs[1]
            totals = design @ weights
            values = (self._coefficients.mean(axis=0) @ design[:-1] + design[-1]) / steps
            return Average((self._coefficients @ totals[:-1] + totals[-1])[:, None], values[:, None])
        if self._prediction.effects is not None:
            raise ValueError(
                "an average of the response would need the uncertainty of the absorbed effects, which have "
                f"no posterior. {_ON_LINK_SCALE}"
            )
        values = self._changes(self._draws.mean(axis=0)[None], designs, slice(None))[0] / steps[:, None]
        if equal := equal_rows([row for design in designs for row in design]):
            designs = [design[:, equal[0]] for design in designs]
            weights = np.bincount(equal[1], weights).astype(float)
        total = np.zeros((len(self._draws), len(self.outcomes)))
        step = max(_PREDICTIONS_AT_ONCE // len(self._draws), 1)
        for start in range(0, len(weights), step):
            rows = slice(start, start + step)
            total += weights[rows] @ self._changes(self._draws, designs, rows)
        if not np.isfinite(total).all():
            raise ValueError(
                f"when {name!r} {event}, some draws give a mean outside the family's range. {_ON_LINK_SCALE}"
            )
        return Average(total, values)

    def _changes(self, draws: Array, designs: list[Array], rows: slice) -> Array:
        """Return the predictions for the first design, less those for any second."""
        first, *others = (self._predicted(draws, design[:, rows]) for design in designs)
        return first - others[0] if others else first

    def _design(self, name: str, column: Any, event: str) -> Array:
        """Return the (column, row) design of the rows that count, with the offset as a last column."""
        counts = self._weights > 0
        design = np.full((len(self._fitted.design_names) + 1, len(counts)), np.nan)
        for rows, block, offset in self._prediction.blocks(with_column(self._frame, name, column)):
            design[:-1, rows], design[-1, rows] = block.T, offset + self._offset[rows]
        design = design[:, counts]
        if unknown := np.count_nonzero(np.isnan(design[-1])):
            raise ValueError(
                f"{unknown:,} of the {design.shape[1]:,} rows cannot be predicted when {name!r} {event}: a "
                "value is missing, or the coefficient that they need was left out or absorbed"
            )
        return design

    def _predicted(self, draws: Array, design: Array) -> Array:
        """Return predictions shaped (draw, row, outcome)."""
        return np.atleast_3d(self._model.predicted(draws, design[:-1], design[-1]))

    def _is_linear(self, design: Array) -> bool:
        """Say whether predictions are the linear predictor, so that one average row stands for them all."""
        if self._coefficients is None or self._model.prediction_shape:
            return False
        trial = design[:, :_TRIAL_SIZE]
        index = self._coefficients[:_TRIAL_SIZE] @ trial[:-1] + trial[-1]
        predicted = self._predicted(self._draws[:_TRIAL_SIZE], trial)[..., 0]
        return bool(np.isclose(predicted, index, rtol=1e-10, atol=1e-12 * np.abs(index).max()).all())
