"""Bayes factors and model probabilities."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesel.comparison.comparability import require_comparable
from bayesel.comparison.evidence import evidence
from bayesel.models.model import Model
from bayesel.regression.formula_model import FormulaModel
from bayesel.regression.index_source import IndexSource
from bayesel.regression.shared_moments import on_shared_moments
from bayesel.sampling.seeds import chosen_seed, stream

if TYPE_CHECKING:
    from pandas import DataFrame


def compare(models: Mapping[Any, Model], *, seed: Any = None, cores: int | None = None) -> "DataFrame":
    """Compare models by their evidence, giving them equal prior probabilities.

    Evidence is comparable only on the same moments. Models from `glm`, `iv` and `quantile_regression` are
    rebuilt on the union of their moments, with omitted coefficients fixed at zero. Any others, and those of
    categories, must already share theirs.

    Parameters
    ----------
    models : dict
        Two or more models by name, with the same rows, weights, clusters and likelihood.
    seed, cores : int, optional
        These are as for `evidence`.

    Returns
    -------
    pandas.DataFrame
        Each model's row has its ``log_evidence``, the ``standard_error`` of that, the ``bayes_factor``
        against the best model, and the posterior ``probability``.
    """
    import pandas as pd

    if not isinstance(models, Mapping) or not all(isinstance(model, Model) for model in models.values()):
        raise TypeError("compare takes a dict of models by name; for a fit, pass fit.model")
    if len(models) < 2:
        raise ValueError(f"compare needs at least two models, not {len(models)}")
    seeds = stream(chosen_seed(seed), 0).integers(2**62, size=len(models))
    if all(
        isinstance(model, FormulaModel) and isinstance(model.source, IndexSource) for model in models.values()
    ):
        compared = on_shared_moments(models.values())
    else:
        _refuse_other_formulas(list(models.values()))
        require_comparable(models)
        compared = list(models.values())
    found = [evidence(model, seed=own, cores=cores) for model, own in zip(compared, seeds, strict=True)]
    logs = np.array([each.log_value for each in found])
    factors = np.exp(logs - logs.max())
    columns = {
        "log_evidence": logs,
        "standard_error": [each.standard_error for each in found],
        "bayes_factor": factors,
        "probability": factors / factors.sum(),
    }
    return pd.DataFrame(columns, index=pd.Index(list(models), name="model", tupleize_cols=False))


def _refuse_other_formulas(models: list[Model]) -> None:
    """Such models share their moments only if they differ in nothing but their priors."""
    are_formulas = all(isinstance(model, FormulaModel) for model in models)
    if are_formulas and any(model.names != models[0].names for model in models):
        raise ValueError(
            "cox, mixed, ordinal and multinomial models cannot be put on the same moments as others, so "
            "their evidence cannot be compared. Test the larger one's extra terms with estimate(model).test"
        )
