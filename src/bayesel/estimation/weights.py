"""The implied weights, given back to the rows, clusters or blocks that the user knows."""

import numpy as np

from bayesel.arguments import Array
from bayesel.errors import EstimationError
from bayesel.posterior.moment_target import MomentTarget
from bayesel.profiles.objective import Objective
from bayesel.regression.formula_model import FormulaModel


def implied_weights(model: MomentTarget, theta: Array) -> Array:
    """Return weights that sum to one and meet the moments at ``theta``. A row's copies count together."""
    rows, merged_into = model.observations.rows, model.observations.merged_into
    evaluator = Objective(model).evaluator
    # The adjusted likelihood's added row is a multiple of the sum of the others, so they share its weight.
    ratios = np.add(*evaluator.weights(theta))
    if evaluator.outcome == "outside_hull":
        raise EstimationError(f"the {rows.unit} are too few for any weights on them to meet the moments")
    if merged_into is not None:
        weights = ratios[merged_into] * model.observations.original_counts
    elif rows.unit == "clusters":
        weights = np.zeros(rows.cluster_sizes.size)
        weights[rows.cluster_sizes > 0] = ratios
    elif rows.unit == "rows" and rows.members.size:
        weights = np.zeros(model.source.rows)
        weights[rows.members] = ratios * rows.counts
    else:
        weights = ratios * rows.counts if rows.counts.size else ratios
    if rows.unit == "rows" and rows.weights.size:
        weights *= rows.weights if merged_into is None else rows.weights[merged_into]
    if isinstance(model, FormulaModel) and rows.unit != "blocks":
        places, count = model.weighted_units[rows.unit]
        weights = np.bincount(places, weights, count).astype(float)
    return weights / weights.sum()
