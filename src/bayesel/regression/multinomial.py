"""Unordered categories, by the log odds of each against the first."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_scaled, clear, row_of
from bayesel.compiled.blocks import add_row_products, combine_rows
from bayesel.compiled.elementary import exp
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Indices, Matrix, Struct, Vector, segment
from bayesel.posterior.callbacks import Callbacks
from bayesel.posterior.rows import Integers
from bayesel.posterior.source import MomentBuffers, Source
from bayesel.regression import degeneracy
from bayesel.regression.concave_scores import NoRoot, score_root
from bayesel.regression.design import require_room
from bayesel.regression.formula_model import Equations, FormulaModel
from bayesel.regression.priors import coefficient_priors, unit_intercept
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.responses import categories_of


class _Multinomial(Struct):
    buffers: MomentBuffers
    design: Matrix
    codes: Indices
    probabilities: Matrix  # of each category but the first
    changes: Matrix
    largest: Vector
    totals: Vector


@kernel
def _indices(coefficients: Vector, design: Matrix, out: Matrix) -> None:
    for k in range(len(out)):
        combine_rows(segment(coefficients, 0, k * len(design), len(design)), design, 0, row_of(out, k))


@kernel
def _softmax(indices: Matrix, largest: Vector, totals: Vector) -> None:
    """Replace the indices by probabilities, given that a further category has an index of zero."""
    clear(largest)
    for k in range(len(indices)):
        index = row_of(indices, k)
        for i in range(index.size):
            largest[i] = max(largest[i], index[i])
    for i in range(totals.size):
        totals[i] = exp(-largest[i])
    for k in range(len(indices)):
        index = row_of(indices, k)
        for i in range(index.size):
            index[i] = exp(index[i] - largest[i])
        add_scaled(1.0, index, totals)
    for k in range(len(indices)):
        index = row_of(indices, k)
        for i in range(index.size):
            index[i] /= totals[i]


@routine
def _fill(model: _Multinomial) -> None:
    buffers, design, codes, residuals = model.buffers, model.design, model.codes, model.totals
    _indices(buffers.call.theta, design, model.probabilities)
    _softmax(model.probabilities, model.largest, model.totals)
    for k in range(len(model.probabilities)):
        probabilities = row_of(model.probabilities, k)
        for i in range(codes.size):
            residuals[i] = (1.0 if codes[i] == k + 1 else 0.0) - probabilities[i]
        for j in range(len(design)):
            column, out = row_of(design, j), row_of(buffers.values, k * len(design) + j)
            for i in range(codes.size):
                out[i] = column[i] * residuals[i]


@routine
def _pull_back(model: _Multinomial) -> None:
    buffers, design, means = model.buffers, model.design, model.totals
    for term in range(buffers.terms):
        weights = row_of(buffers.by_observation, term)
        _indices(row_of(buffers.by_moment, term), design, model.changes)
        clear(means)
        for k in range(len(model.changes)):
            changes, probabilities = row_of(model.changes, k), row_of(model.probabilities, k)
            for i in range(means.size):
                means[i] += probabilities[i] * changes[i]
        for k in range(len(model.changes)):
            changes, probabilities = row_of(model.changes, k), row_of(model.probabilities, k)
            for i in range(means.size):
                changes[i] = weights[i] * probabilities[i] * (means[i] - changes[i])
            add_row_products(
                design, 0, changes, segment(buffers.call.gradient, 0, k * len(design), len(design))
            )


@dataclass(eq=False, repr=False)
class MultinomialSource(Source):
    """For each category but the first, the design times that category's indicator less its probability."""

    design: Array
    codes: Integers
    has_gradient = is_smooth = has_one_root = is_defined_everywhere = True

    def __post_init__(self) -> None:
        self.rows, self.moments = len(self.codes), len(self.design) * int(self.codes.max())
        self.response = self.codes  # by which a table that was merely sorted is known

    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        probabilities, changes = np.empty((2, self.moments // len(self.design), self.rows))
        model = _Multinomial(
            buffers=buffers,
            design=self.design,
            codes=self.codes,
            probabilities=probabilities,
            changes=changes,
            largest=np.empty(self.rows),
            totals=np.empty(self.rows),
        )
        return _fill(model), _pull_back(model)

    def identity(self) -> Iterable[Any]:
        return ["multinomial", self.design, self.codes]


class MultinomialModel(FormulaModel):
    """A multinomial logit, which predicts the probability of each of ``categories``."""

    categories: list[Any]

    def equations(self, data: RegressionData) -> Equations:
        if data.offset.size:
            raise ValueError("a multinomial model takes no offset, since each category has its own predictor")
        codes, categories = categories_of(data)
        source, span = MultinomialSource(data.design, codes), data.span
        # A saturated table of counts has about as many parameters as rows, which is no fault.
        require_room(source.moments, max(source.rows, min(int(data.counts.sum()), source.moments + 1)))
        names = [f"{name}[{category}]" for category in categories[1:] for name in data.frame.names]
        shares = np.bincount(codes, data.shares)
        centres = np.outer(np.log(shares[1:] / shares[0]), unit_intercept(span, data.frame.names))
        try:
            axes = linalg.block_diag(*[span.whitener] * len(centres))
            estimate = score_root(source, data.shares, centres.ravel(), axes, names)
        except NoRoot as fault:
            degeneracy.refuse_singleton_row(data)
            raise ValueError(
                f"there is separation: {fault}, as when a category never occurs in some level of a factor. "
                "Remove the predictor, or merge its levels or the response's"
            ) from None
        moves = (estimate.reshape(centres.shape) - centres) @ data.design
        spread = max(*map(span.size_of, moves), 1.0)
        return Equations(
            source,
            estimate,
            [prior for centre in centres for prior in coefficient_priors(span, centre, spread)],
            names,
            (f"The coefficients are log odds against {data.frame.response_name} being {categories[0]!r}.",),
            {"categories": categories, "prediction_shape": (len(categories),)},
        )

    def check_estimate(self, data: RegressionData, equations: Equations) -> None:
        super().check_estimate(data, equations)
        if data.observations.rows.unit == "clusters":
            is_first = data.response == data.response.min()
            probabilities = self.predicted(equations.estimate[None], data.design, data.offset)
            degeneracy.refuse_singleton_cluster(data, is_first - probabilities[0, :, 0])

    def predicted(self, theta: Array, design: Array, offset: Array) -> Array:
        indices = theta.reshape(len(theta), -1, len(design)) @ design
        return special.softmax(np.pad(indices.mT, [(0, 0), (0, 0), (1, 0)]), axis=-1)
