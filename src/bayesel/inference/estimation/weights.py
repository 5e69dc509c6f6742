"""The implied weights, given back to the rows, clusters or blocks that the user knows."""

import numpy as np

from bayesel.arguments import Array
from bayesel.inference.estimation.surface import Surface
from bayesel.likelihood.dual import WEIGHTS
from bayesel.likelihood.sweep import adjustment
from bayesel.models.builtin.formula_model import FormulaModel
from bayesel.models.model import Model


def implied_weights(model: Model, theta: Array) -> Array:
    """Return weights that sum to one and meet the moments at ``theta``. A row's copies count together."""
    surface, observations = Surface(model), model.observations
    dual, rows = surface.term.dual, observations.rows
    surface.evaluator.inspect(theta, WEIGHTS)
    ratios = dual.by_observation[0].copy()
    if model.likelihood == "adjusted":
        # The added row is a multiple of the sum of the others, so its weight can be shared among them.
        ratios += adjustment.py_func(dual) * dual.added_ratio  # type: ignore[attr-defined]
    if observations.merged_into is not None:
        weights = ratios[observations.merged_into] * observations.original_counts
    elif rows.unit == "clusters":
        weights = np.zeros(rows.cluster_sizes.size)
        weights[rows.cluster_sizes > 0] = ratios
    elif rows.unit == "rows" and rows.members.size:
        weights = np.zeros(model.source.rows)
        weights[rows.members] = ratios * rows.counts
    else:
        weights = ratios * rows.counts if rows.counts.size else ratios
    if rows.unit == "rows" and rows.weights.size:
        weights *= (
            rows.weights if observations.merged_into is None else rows.weights[observations.merged_into]
        )
    if isinstance(model, FormulaModel) and rows.unit != "blocks":
        places, count = model.weighted_units
        weights = np.bincount(places, weights, count).astype(float)
    return weights / weights.sum()
