"""`mixed` and `group_effects`."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from bayesel.arguments import suggestion
from bayesel.limits import require_memory
from bayesel.models.observations import ModelKeywords
from bayesel.regression.formula_model import refuse_row_options
from bayesel.regression.group_effects import label_text
from bayesel.regression.mixed_model import MixedModel, require_groups
from bayesel.regression.random_terms import RandomReader, split_formula
from bayesel.regression.table import with_text_names
from bayesel.results.fit import Fit
from bayesel.tables.columns import as_pandas

_OF_SURVEYS = (
    "a design does not say how to weigh the rows within a group. Estimate each area's mean under the design, "
    "and give those with their standard_errors"
)
_REFUSED = dict.fromkeys(("survey_weights", "strata", "fpc"), _OF_SURVEYS) | {
    "blocks": "its observations are whole groups, within which rows may already depend on each other",
    "known_means": "its observations are whole groups, and not rows",
}


def mixed(
    formula: str, table: Any, standard_errors: Any = None, **options: Unpack[ModelKeywords]
) -> MixedModel:
    """Return a linear model with random intercepts and slopes, which assumes no distribution for them.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + (1 + x | group)"``, with one grouping. Effects are uncorrelated if they are in
        separate terms, or before ``||``.
    table : data frame or dict
        Incomplete rows are dropped, and ``notes`` says how many.
    standard_errors : array_like, column name or expression, optional
        The known standard error of each row's response, as in small-area estimation and meta-analysis.
        Without them, the errors' variance is a parameter.
    **options
        ``prior``, ``likelihood``, ``calibrate``, ``counts``, ``subset`` and ``clusters`` are as for `glm`.
        Each cluster must hold whole groups, and by default each group is one.
    """
    frame = with_text_names(as_pandas(table))
    parts = split_formula(formula, list(frame.columns))
    refuse_row_options("mixed", options, _REFUSED)
    if options.get("clusters") is None:
        options["clusters"] = parts.group
    reader = RandomReader(parts, frame, options)
    codes, labels = pd.factorize(frame[parts.group])
    require_groups(parts.group, len(labels))
    variables = {
        "group": np.where(codes < 0, np.nan, codes),
        "response or random terms": reader.gaps(),
        "standard errors": standard_errors,
    }
    title = formula if standard_errors is None else f"{formula}, with known standard errors"
    model = MixedModel.from_formula(
        title, parts.fixed, frame, options, None, variables, group=parts.group, _reader=reader, _labels=labels
    )
    return model.completed()


def group_effects(fit: Fit, groups: Sequence[Any] | None = None) -> Fit:
    """Return draws of how far each group's coefficients lie from the overall ones.

    Parameters
    ----------
    fit : Fit
        A fit of a `mixed` model.
    groups : sequence of labels, optional
        The groups that are wanted, or by default all of them.

    Returns
    -------
    Fit
        Its names are such as ``"Days[308]"``. Its draws are paired with those of ``fit``, and are the ones
        that ``fit.predict`` uses.
    """
    if not isinstance(model := getattr(fit, "model", None), MixedModel):
        raise TypeError(
            "group_effects needs a fit of mixed(...). If it was saved, use bayesel.load(path, model=model)"
        )
    known = model.groups.places
    chosen = known if groups is None else [groups] if np.ndim(groups) == 0 else groups
    labels, terms = list(map(label_text, chosen)), model.random.names
    for label in labels:
        if label not in known:
            raise ValueError(f"{model.group} {label!r} is not among the groups. {suggestion(label, known)}")
    theta = model.sampled(fit.draws).reshape(-1, len(model.names))
    require_memory(8 * len(theta) * len(labels) * len(terms), f"the effects of {len(labels):,} groups")
    draws = np.empty((len(theta), len(terms), len(labels)))
    for place, effects in enumerate(model.groups.effects(theta, labels, with_error=True)):
        draws[:, :, place] = effects
    names = [f"{term}[{label}]" for term in terms for label in labels]
    return Fit(
        draws=draws.reshape(*fit.draws.shape[:2], len(names)),
        names=names,
        seed=fit.seed,
        description=fit.description,
        problems=fit.problems,
        interrupted=fit.interrupted,
    )
