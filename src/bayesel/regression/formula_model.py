"""`FormulaModel`: what `glm`, `iv` and `quantile_regression` return, and how it is built."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayesel.arguments import Array, one_of, real_array
from bayesel.likelihood.dual import KINDS
from bayesel.limits import require_memory
from bayesel.models.model import Model
from bayesel.models.observations import RowOptions, arrange
from bayesel.models.priors import build_prior, with_jax_if_used
from bayesel.posterior.observations import Observations
from bayesel.posterior.rows import Integers
from bayesel.regression.estimable import estimable_part
from bayesel.regression.families import Family
from bayesel.regression.first_stage import first_stage_statistics
from bayesel.regression.index_source import IndexSource
from bayesel.regression.prediction import Predictor
from bayesel.regression.priors import chosen_prior
from bayesel.regression.quantile_support import quantile_problems
from bayesel.regression.request import Reader, Reading, Request
from bayesel.regression.starts import Problem, Start, find_start
from bayesel.regression.tied_quantiles import allowing_for_ties
from bayesel.signals import relayed_signals
from bayesel.tables.columns import as_pandas, require_column

_NO_ROOT = (
    "No coefficients were found that solve the equations with a valid mean in every row, so the "
    "posterior may press against that limit. Another link may suit the data better."
)

_TIES = (
    "The response has ties, so a quantile is one of its values, and a fitted quantile stands for the value "
    "nearest to it. Each value is spread evenly over the cell around it, so there is no standard error."
)


class FormulaModel(Model):
    """A `Model` built from a formula, which can predict.

    Attributes
    ----------
    used_rows : ndarray
        The positions in the table of the rows that are used.
    moment_names : list of str
        The columns that multiply the residual.
    weighted_units : (ndarray, int)
        The positions of the rows or clusters that were used among all the table's, and the number of those.
    first_stage : dict of str to float
        For `iv`, the robust first-stage F of each endogenous predictor.
    """

    source: IndexSource
    used_rows: Integers
    moment_names: list[str]
    kind: str
    family: Family
    row_options: RowOptions
    weighted_units: tuple[Integers, int]
    first_stage: dict[str, float]
    _predictor: Predictor
    _textbook_prior: Any

    @property
    def description(self) -> dict[str, str]:
        strengths = ", ".join(f"{value:.1f} for {name}" for name, value in self.first_stage.items())
        return super().description | ({"Robust first-stage F": strengths} if strengths else {})

    def textbook(self) -> Self:
        model = super().textbook()
        if self._textbook_prior is None:
            return model
        prior = with_jax_if_used(build_prior(self._textbook_prior, self.names), self.initial)
        return model.replacing(prior=prior, _textbook_prior=None)

    def design_problems(self) -> list[str]:
        is_quantile = self.source.quantile is not None
        return quantile_problems(self.source, self.observations.rows, self.names) if is_quantile else []

    def allowing_for_ties(self) -> Self:
        if self.source.quantile is None:
            return self
        source, start = allowing_for_ties(self.source, self.observations.rows, self.initial)
        if source is self.source:
            return self
        return self.replacing(source=source, initial=start, notes=(*self.notes, _TIES))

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
            Shaped like ``draws``, with the table's rows on the last axis. It is NaN in rows with a
            missing value or a level that was left out, and where a draw gives a mean outside the
            family's range.
        """
        theta, frame = real_array("draws", draws), as_pandas(table)
        if theta.shape[-1:] != (len(self.names),):
            raise ValueError(
                f"draws must have {len(self.names)} parameters on the last axis, not shape {theta.shape}"
            )
        if self.source.offset.size and self._predictor.offset is None:
            raise ValueError(
                "the offset was given as values, so it is unknown for new rows. Give it as a column's name"
            )
        flat = theta.reshape(-1, theta.shape[-1])
        require_memory(8 * len(flat) * len(frame), f"predicting {len(frame):,} rows for {len(flat):,} draws")
        out = np.full((len(flat), len(frame)), np.nan)
        step = max(2**18 // max(len(flat), 1), 1)
        for rows, design, offset in self._predictor.blocks(frame):
            for part in (slice(start, start + step) for start in range(0, len(rows), step)):
                out[:, rows[part]] = self._mean(flat @ design[part].T + offset[part])
        return out.reshape(*theta.shape[:-1], len(frame))

    def _mean(self, index: Array) -> Array:
        mean, (lower, upper) = self.family.mean(index), self.family.bounds
        return np.where((mean < lower) | (mean > upper), np.nan, mean)


@relayed_signals()
def build(
    request: Request,
    table: Any,
    prior: Any,
    likelihood: str,
    calibrate: bool,
    counts: Any,
    survey_weights: Any,
    clusters: Any,
    blocks: Any,
    known_means: Mapping[Any, float] | None,
) -> FormulaModel:
    one_of("likelihood", likelihood, KINDS)
    frame = as_pandas(table)
    if not len(frame):
        raise ValueError("the table has no rows")
    options = RowOptions.resolve(
        lambda name, _: require_column(frame, name), counts, survey_weights, clusters, blocks, known_means
    )
    taken = [name for name in (counts, survey_weights, clusters, request.offset) if isinstance(name, str)]
    data, (source, observations, start) = estimable_part(
        Reader(request, frame, options, taken, clusters if isinstance(clusters, str) else None),
        partial(_started, request.family),
    )
    # Weak instruments can give a likelihood a second peak although its equations have one root.
    has_one_root = request.kind == "glm" and request.family.is_concave and start.converged
    model = FormulaModel.from_source(
        _title(request),
        replace(source, has_one_root=has_one_root),
        observations,
        start.estimate,
        data.names,
        chosen_prior(prior, data.names, start.priors),
        likelihood,
        calibrate,
        notes=(*data.notes, *data.omissions, *([] if start.converged else [_NO_ROOT])),
        used_rows=data.rows.positions,
        moment_names=data.moment_names,
        kind=request.kind,
        family=request.family,
        row_options=data.rows.options,
        weighted_units=data.rows.units,
        _predictor=data.predictor,
        _textbook_prior=start.textbook_priors and chosen_prior(prior, data.names, start.textbook_priors),
        first_stage={data.names[j]: f for j, f in first_stage_statistics(source, observations.rows).items()},
    )
    if not calibrate:
        return model.textbook()
    model.allowing_for_ties()  # refuses now what cannot be fitted
    return model


def _started(family: Family, data: Reading) -> tuple[IndexSource, Observations, Start]:
    """Return the source on merged rows, its observations, and the start that checking its design finds."""
    source, observations = merged(data.source, data.rows.options)
    problem = Problem(
        source,
        family,
        observations.rows,
        observations.known,
        data.response_name,
        data.names,
        data.moment_names,
        replace(data.places, merged_into=observations.merged_into),
    )
    return source, observations, find_start(problem)


def merged(source: IndexSource, options: RowOptions) -> tuple[IndexSource, Observations]:
    """Apply the row options, and merge equal rows."""
    instruments = [] if source.instruments is source.design else list(source.instruments)
    offsets = [source.offset] if source.offset.size else []
    observations = arrange(source.rows, options, [source.response, *source.design, *instruments, *offsets])
    return on_rows(source, observations.kept), observations


def on_rows(source: IndexSource, rows: Integers | None) -> IndexSource:
    if rows is None:
        return source
    matrix = source.design[:, rows]
    return replace(
        source,
        design=matrix,
        instruments=matrix if source.instruments is source.design else source.instruments[:, rows],
        response=source.response[rows],
        offset=source.offset[rows] if source.offset.size else source.offset,
    )


def _title(request: Request) -> str:
    if request.kind == "iv":
        return f"{request.formula}, with instruments {request.instruments}"
    if request.quantile is not None:
        return f"{request.formula}, quantile {request.quantile:g}"
    offset = (
        ""
        if request.offset is None
        else f", offset {request.offset}"
        if isinstance(request.offset, str)
        else ", with an offset"
    )
    return f"{request.formula}, {request.family.name} family, {request.family.link} link{offset}"
