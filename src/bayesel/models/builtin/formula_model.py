"""`FormulaModel`: what `glm`, `iv` and `quantile_regression` return, and how it is built."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesel.arguments import Array, one_of, real_array
from bayesel.likelihood.dual import KINDS
from bayesel.limits import require_memory
from bayesel.models.builtin import design
from bayesel.models.builtin.degeneracy import Places
from bayesel.models.builtin.design import Recipe
from bayesel.models.builtin.expressions import Expression
from bayesel.models.builtin.families import Family
from bayesel.models.builtin.index_source import IndexSource
from bayesel.models.builtin.priors import chosen_prior
from bayesel.models.builtin.request import Request, numeric, read
from bayesel.models.builtin.starts import Problem, find_start
from bayesel.models.builtin.witness import Witness
from bayesel.models.model import Model
from bayesel.models.observations import Observations, RowOptions, arrange
from bayesel.models.rows import Integers
from bayesel.tables.columns import as_pandas, require_column

_NO_ROOT = (
    "No coefficients were found that solve the equations with a valid mean in every row, so the "
    "posterior may press against that limit. Another link may suit the data better."
)


class FormulaModel(Model):
    """A `Model` built from a formula, which can predict.

    Attributes
    ----------
    used_rows : ndarray
        The positions in the table of the rows that were complete.
    moment_names : list of str
        The columns that multiply the residual.
    weighted_units : (ndarray, int)
        The positions of the rows or clusters that were used among all the table's, and the number of those.
    """

    source: IndexSource
    used_rows: Integers
    moment_names: list[str]
    kind: str
    family: Family
    row_options: RowOptions
    weighted_units: tuple[Integers, int]
    _recipe: Recipe
    _state: dict[str, Any]
    _offset: Expression | None
    _witnesses: tuple[Witness, ...]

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
            missing value, and where a draw gives a mean outside the family's range.
        """
        theta, frame = real_array("draws", draws), as_pandas(table)
        if theta.shape[-1:] != (len(self.names),):
            raise ValueError(
                f"draws must have {len(self.names)} parameters on the last axis, not shape {theta.shape}"
            )
        if self.source.offset.size and self._offset is None:
            raise ValueError(
                "the offset was given as values, so it is unknown for new rows. Give it as a column's name"
            )
        for witness in self._witnesses:
            witness.require_repeatable(self._state)
        flat = theta.reshape(-1, theta.shape[-1])
        require_memory(8 * len(flat) * len(frame), f"predicting {len(frame):,} rows for {len(flat):,} draws")
        expressions = [*self._recipe.expressions, *([self._offset] if self._offset else [])]
        values, rows = design.evaluate_again(expressions, frame, self._state)
        offset = numeric("the offset", values[self._offset.text]) if self._offset and rows.size else None
        out = np.full((len(flat), len(frame)), np.nan)
        done, step = 0, max(2**18 // max(len(flat), 1), 1)
        for block, _ in self._recipe.blocks(values, rows):
            for start in range(0, len(block), step):
                part = block[start : start + step]
                places = rows[done : done + len(part)]
                out[:, places] = self._mean(flat @ part.T + (0.0 if offset is None else offset[places]))
                done += len(part)
        return out.reshape(*theta.shape[:-1], len(frame))

    def _mean(self, index: Array) -> Array:
        mean, (lower, upper) = self.family.mean(index), self.family.bounds
        return np.where((mean < lower) | (mean > upper), np.nan, mean)


def build(
    request: Request,
    table: Any,
    prior: Any,
    likelihood: str,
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
    data = read(request, frame, options, [name for name in frame.columns if name not in taken])
    source, observations = merged(data.source, data.rows.options)
    positions = data.rows.positions if observations.kept is None else data.rows.positions[observations.kept]
    start = find_start(
        Problem(
            source,
            request.family,
            observations.rows,
            observations.known,
            data.response_name,
            data.names,
            data.moment_names,
            Places(positions, data.labels),
        )
    )
    # Weak instruments can give a likelihood a second peak although its equations have one root.
    has_one_root = request.kind == "glm" and request.family.is_concave and start.converged
    return FormulaModel.from_source(
        _title(request),
        replace(source, has_one_root=has_one_root),
        observations,
        start.estimate,
        data.names,
        chosen_prior(prior, data.names, start.priors),
        likelihood,
        notes=(*data.notes, *([] if start.converged else [_NO_ROOT])),
        used_rows=data.rows.positions,
        moment_names=data.moment_names,
        kind=request.kind,
        family=request.family,
        row_options=data.rows.options,
        weighted_units=data.rows.units,
        _recipe=data.recipe,
        _state=data.rows.state,
        _offset=data.offset,
        _witnesses=data.witnesses,
    )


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
