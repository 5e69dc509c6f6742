"""`FormulaModel`: what a regression must supply, and how a model is built from that."""

import math
from abc import abstractmethod
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayesel import costs
from bayesel.arguments import Array, real_array
from bayesel.limits import require_memory
from bayesel.models.model import Model
from bayesel.models.observations import ModelKeywords, RowOptions
from bayesel.parallel.blas import one_blas_thread
from bayesel.posterior.marginals import Marginal
from bayesel.posterior.rows import Integers
from bayesel.posterior.source import Source
from bayesel.regression import degeneracy
from bayesel.regression.absorption import partialled_out
from bayesel.regression.averages import Averages
from bayesel.regression.classical import raked
from bayesel.regression.effect_errors import EffectErrors
from bayesel.regression.estimable import estimable_part
from bayesel.regression.expressions import callers_variables
from bayesel.regression.families import Family
from bayesel.regression.fitted_table import FittedTable
from bayesel.regression.index_source import IndexSource
from bayesel.regression.model_frame import ModelFrame, Reader
from bayesel.regression.prediction import PredictionSpec
from bayesel.regression.priors import with_default_priors
from bayesel.regression.regression_data import RegressionData
from bayesel.signals import relayed_signals
from bayesel.tables.columns import as_pandas

_PREDICTIONS_AT_ONCE = 2**18  # so that a link's temporary arrays stay small


@dataclass(frozen=True)
class Equations:
    """A regression's moments on some data, with their classical estimate and default priors."""

    source: Source
    estimate: Array
    priors: list[Marginal]
    names: list[str] | None = None  # of the parameters, if they are not the design's columns
    notes: tuple[str, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)  # for the model to keep


def refuse_row_options(model: str, options: Mapping[str, Any], reasons: Mapping[str, str]) -> None:
    """Raise if an option is given that does not suit a model, for one of these reasons."""
    for name, reason in reasons.items():
        if options.get(name) is not None:
            raise ValueError(f"{model} cannot take {name}, since {reason}")


class FormulaModel(Model):
    """A `Model` built from a formula, which can predict.

    A subclass defines `equations`, and `predicted` unless that is the linear predictor.

    Attributes
    ----------
    used_rows : ndarray
        The positions in the table of the rows that are used.
    moment_names : list of str
        The columns that multiply the residual.
    weighted_units : dict
        For "rows" and any "clusters": the positions of those used among the table's, and their number.
    """

    used_rows: Integers
    moment_names: list[str]
    weighted_units: dict[str, tuple[Integers, int]]
    row_options: RowOptions
    may_be_labels: Collection[str] = ()  # "response", or the roles of further variables
    prediction_shape: tuple[int, ...] = ()  # of one row's prediction
    predicts_response = True  # If not, effects and contrasts are given only on the linear predictor.
    fitted_table: FittedTable
    _prediction: PredictionSpec

    @abstractmethod
    def equations(self, data: RegressionData) -> Equations:
        """Return the equations on data whose design is known to have full rank."""

    @property
    def absorbs_in(self) -> Family | None:
        """The family in which effects after a bar are absorbed, or None if those are refused."""
        return None

    def predicted(self, theta: Array, design: Array, offset: Array) -> Array:
        """Return the (draw, row) predictions from (draw, parameter) draws and a (column, row) design."""
        return theta @ design + offset

    def check_estimate(self, data: RegressionData, equations: Equations) -> None:
        """Raise if some moment cannot vary around zero. The rows of a `DegenerateRows` may be left out."""
        degeneracy.refuse_singleton_row(data)

    @classmethod
    def from_formula(
        cls,
        title: str,
        formula: str,
        table: Any,
        options: ModelKeywords,
        instruments: str | None = None,
        variables: Mapping[str, Any] | None = None,
        **attributes: Any,
    ) -> Self:
        """Return the model, with these further attributes. Call this from the function that a user calls.

        ``variables`` are what else it needs of each row, such as an offset, by role. Each is a column's name,
        an expression, values or None.
        """
        scope, model = callers_variables(), cls.__new__(cls)
        model._set(**attributes)
        with relayed_signals():
            reader = Reader(
                formula,
                table,
                options,
                scope,
                instruments,
                variables or {},
                model.may_be_labels,
                model.absorbs_in,
            )
            # This builds the equations again whenever it leaves out rows or levels that cannot be estimated.
            frame, (data, equations) = estimable_part(reader, model._checked_equations)
            names = equations.names or data.frame.names
            return cls.from_source(
                title,
                equations.source,
                data.observations,
                equations.estimate,
                names,
                **with_default_priors(options, names, equations.priors),
                notes=(*data.frame.rows.notes, *equations.notes, *frame.omissions),
                absorbed_parameters=data.absorbed_parameters,
                fitted_table=FittedTable.of(reader, data.frame),
                used_rows=frame.rows.positions,
                moment_names=equations.names or data.frame.moment_names,
                row_options=frame.rows.options,
                weighted_units=frame.rows.units,
                _prediction=replace(frame.prediction, effects=data.effects),
                **attributes | equations.attributes,
            )

    def _checked_equations(self, frame: ModelFrame) -> tuple[RegressionData, Equations]:
        # A long table takes thousands of small products, and on a busy machine BLAS's threads stall each one.
        with one_blas_thread() if frame.design.size >= costs.WORK_THAT_BLAS_SHARES else nullcontext():
            if frame.absorbed and self.absorbs_in:
                data = partialled_out(frame, frame.absorbed, self.absorbs_in)
            else:
                data = RegressionData.of(frame)
            degeneracy.refuse_collinear(data)
            equations = self.equations(data)
            self.check_estimate(data, equations)
            known = data.observations.known
            if len(known) and (shares := raked(known, data.shares)) is not None:
                estimate = self.equations(replace(data, shares=shares)).estimate
                equations = replace(equations, estimate=estimate)
        return data, equations

    @property
    def has_effects(self) -> bool:
        return self._prediction.effects is not None

    @property
    def description(self) -> dict[str, str]:
        effects = self._prediction.effects
        return super().description | ({"Absorbed effects": str(effects.levels)} if effects else {})

    @cached_property
    def _effect_errors(self) -> EffectErrors:
        effects, source = self._prediction.effects, self.source
        assert effects is not None and isinstance(source, IndexSource)
        return EffectErrors(
            effects.fit, (source.response - self.initial @ source.design) / effects.fit.scales
        )

    def averages(self, draws: Array, table: Any, scale: str) -> Averages:
        """Return what `Fit.effects` and `Fit.contrasts` are made from."""
        return Averages(self, self._prediction, draws, table, scale)

    def predict(self, draws: ArrayLike, table: Any) -> Array:
        """Return the conditional mean, or quantile, of the response.

        Parameters
        ----------
        draws : array_like
            Coefficients along the last axis, such as (chain, draw, parameter).
        table : data frame or dict
            The predictors, and the offset if it was given by name.

        Returns
        -------
        ndarray
            Shaped like ``draws``, with the table's rows on the last axis, or before an axis of
            categories. It is NaN in rows with a missing value or a level that was left out, and where a
            draw gives a mean outside the family's range. The draws include the error of any absorbed
            effects, which rows of the same level share, and which is the same in every call. If the levels
            lie within clusters, it assumes that their fitted rows are a first-order autoregression, in the
            table's order. One vector of coefficients gives the effects' estimates alone.
        """
        theta, frame = real_array("draws", draws), as_pandas(table)
        if theta.shape[-1:] != (len(self.names),):
            raise ValueError(
                f"draws must have {len(self.names)} parameters on the last axis, not shape {theta.shape}"
            )
        flat = theta.reshape(-1, theta.shape[-1])
        size = 8 * len(flat) * len(frame) * math.prod(self.prediction_shape)
        require_memory(size, f"predicting {len(frame):,} rows for {len(flat):,} draws")
        out = np.full((len(flat), len(frame), *self.prediction_shape), np.nan)
        step = max(_PREDICTIONS_AT_ONCE // max(len(flat), 1), 1)
        errors = self._effect_errors.sampler(flat) if self.has_effects and theta.ndim > 1 else None
        for rows, design, offset, places in self._prediction.blocks_with_places(frame):
            for part in (slice(start, start + step) for start in range(0, len(rows), step)):
                offsets = offset[part] + errors(places[:, part]) if errors else offset[part]
                out[:, rows[part]] = self.predicted(flat, design[part].T, offsets)
        return out.reshape(*theta.shape[:-1], *out.shape[1:])
