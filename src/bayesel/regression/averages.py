"""How a formula model's average prediction changes with one predictor, in each draw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesel.arguments import Array, one_of
from bayesel.posterior.rows import equal_rows
from bayesel.regression.classical import raked
from bayesel.regression.fitted_table import FittedTable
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
    """A weighted sum over rows. There is one outcome unless the model predicts several chances."""

    draws: Array  # (draw, outcome)
    terms: Array  # (row, outcome), at the posterior mean

    def __sub__(self, other: "Average") -> "Average":
        return Average(self.draws - other.draws, self.terms - other.terms)


class Averages:
    """Averages over a `FormulaModel`'s fitted rows, or those of ``table``, for (draw, parameter) draws."""

    def __init__(self, model: Any, prediction: PredictionSpec, draws: Array, table: Any, scale: str) -> None:
        self._model, self._prediction, self._draws = model, prediction, draws
        self._fitted: FittedTable = model.fitted_table
        self._used = self._fitted.frame.iloc[model.used_rows]
        self._is_on_link = one_of("scale", scale, ("response", "link")) == "link"
        self._coefficients, self._is_fitted = self._design_coefficients(), table is None
        self._check_scale()
        if table is None:
            self._take_fitted_rows()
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

    def _take_fitted_rows(self) -> None:
        fitted, used = self._fitted, self._model.used_rows
        has_lags = any("lag" in term.functions for term in self._prediction.states)
        rows = slice(None) if has_lags else used
        weights = np.zeros(len(fitted.frame))
        weights[used] = _row_weights(self._model)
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

    def effects(self, name: str) -> dict[str, Average]:
        """Return a measurement's average slope, or each level's difference from the reference, by name."""
        predictor = Predictor(name, self._prediction, self._used)
        if not predictor.levels:
            return {name: self._slope(predictor)}
        reference = predictor.reference
        means = {level: self._mean_at(predictor, level) for level in predictor.levels}
        base = means.pop(reference)
        if predictor.is_binary and not reference:
            return {name: means[1] - base}
        return {f"{name}[{level} - {reference}]": mean - base for level, mean in means.items()}

    def means(self, name: str, levels: Sequence[Any] | None) -> dict[Any, Array]:
        """Return (draw, outcome) averages with every row at each level. Only differences have a meaning."""
        predictor = Predictor(name, self._prediction, self._used)
        return {level: self._mean_at(predictor, level).draws for level in predictor.checked_levels(levels)}

    def population_widening(self, average: Average) -> Array:
        """Return roughly how much wider each interval would be if the fitted rows were drawn afresh too."""
        if not self._is_fitted:
            return np.ones(average.draws.shape[1])
        columns, weights = self._model.row_options.columns, self._weights[self._weights > 0]
        deviations = average.terms - np.outer(weights, average.terms.sum(axis=0))
        if "clusters" in columns:
            added = np.array(
                [np.square(np.bincount(columns["clusters"], each)).sum() for each in deviations.T]
            )
        else:
            added = (np.square(deviations.T) / columns.get("counts", 1.0)).sum(axis=1)
        variances = average.draws.var(axis=0)
        return np.sqrt(1 + added / np.where(variances > 0, variances, np.inf))

    def _mean_at(self, predictor: Predictor, level: Any) -> Average:
        column = predictor.filled(level, len(self._frame))
        return self._total(predictor.name, column, self._weights, f"is {level!r}")

    def _slope(self, predictor: Predictor) -> Average:
        predictor.require_slope()
        name, values = predictor.name, Table(self._frame).widened(predictor.name)
        if not isinstance(values, np.ndarray):
            raise ValueError(f"{name!r} held numbers when the model was built, but the table holds text")
        with np.errstate(invalid="ignore"):
            lower, upper = predictor.steps(values)
        weights = np.where(self._weights > 0, self._weights / (upper - lower), 0.0)
        return self._total(name, upper, weights, "changes", lower)

    def _total(self, name: str, column: Any, weights: Array, event: str, base: Any = None) -> Average:
        """Return the weighted sum of the predictions with this column, less those with the ``base`` one."""
        designs = [self._design(name, each, event) for each in (column, base) if each is not None]
        weights = weights[self._weights > 0]
        if self._is_on_link or self._is_linear(designs[0]):
            assert self._coefficients is not None
            design = designs[0] if base is None else designs[0] - designs[1]
            totals = design @ weights
            terms = weights * (self._coefficients.mean(axis=0) @ design[:-1] + design[-1])
            return Average((self._coefficients @ totals[:-1] + totals[-1])[:, None], terms[:, None])
        if self._prediction.effects is not None:
            raise ValueError(
                "an average of the response would need the uncertainty of the absorbed effects, which have "
                f"no posterior. {_ON_LINK_SCALE}"
            )
        terms = weights[:, None] * self._changes(self._draws.mean(axis=0)[None], designs, slice(None))[0]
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
        return Average(total, terms)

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


def _row_weights(model: Any) -> Array:
    """Return each used row's share of the population, from its count, its weight and any known means."""
    columns, observations = model.row_options.columns, model.observations
    weights = np.ones(len(model.used_rows)) * columns.get("counts", 1.0) * columns.get("survey_weights", 1.0)
    weights /= weights.sum()
    if not len(observations.known):
        return weights
    merged_into = slice(None) if observations.merged_into is None else observations.merged_into
    shares = raked(observations.known[:, merged_into], weights)
    return weights if shares is None else shares
