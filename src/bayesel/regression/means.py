"""`mean`: the means of one or more columns, and their variances if wanted."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from bayesel.arguments import Array, finite_array, real_array
from bayesel.functions.data import require_aligned
from bayesel.likelihood.dual import MAX_MOMENTS
from bayesel.models.model import Model
from bayesel.models.observations import ModelKeywords, RowOptions, arrange, checked_subset
from bayesel.posterior.marginals import Marginal
from bayesel.regression.mean_source import MeanSource
from bayesel.regression.priors import normal_priors, with_default_priors
from bayesel.regression.span import Span, quoted_names, row_shares

_LOG_VARIANCE_SD = 5.0  # so a standard deviation may be a hundred times the sample's


def mean(x: Any, *, variances: bool = False, names: Any = None, **options: Unpack[ModelKeywords]) -> Model:
    """Return a model of means, whose moments are ``x - mean``.

    Parameters
    ----------
    x : array_like, series, data frame or dict
        Shaped (n,) or (n, k). Columns that the options name are left out of the means.
    variances : bool
        Whether to add each column's variance, with the moment ``(x - mean)**2 - variance``.
    names : sequence of str, optional
        The parameters' names, means first. By default, the columns'.
    **options
        Those of `Model`: ``prior``, ``likelihood``, ``calibrate``, and ``clusters`` and the others about
        rows. A dict of priors replaces only the defaults that it names.
    """
    data = _as_data(x)
    row_options = RowOptions.of(options, data)
    for option, values in options.items():
        require_aligned(option, values, x)
    taken = [*row_options.column_names.values(), *(options.get("known_means") or ())]
    if "subset" in row_options.columns:
        data = _filled_outside(data, checked_subset(row_options.columns["subset"], len(data)) > 0)
    columns, labels = _columns(data, taken, variances)
    observations = arrange(columns.shape[1], row_options, list(columns))
    if observations.kept is not None:
        columns = np.ascontiguousarray(columns[:, observations.kept])
    initial, defaults = _estimates(
        columns, row_shares(observations.rows, columns.shape[1]), labels, variances
    )
    labels = labels if names is None else [names] if isinstance(names, str) else list(names)
    if len(labels) != len(initial):
        raise ValueError(f"there are {len(labels)} names, but {len(initial)} parameters")
    title = "means and variances" if variances else "means"
    settings = with_default_priors(options, labels, defaults)
    return Model.from_source(title, MeanSource(columns, variances), observations, initial, labels, **settings)


def _as_data(x: Any) -> Any:
    """Return a pandas frame if the columns have names, and otherwise an array."""
    is_table = (
        isinstance(x, Mapping) or hasattr(x, "columns") or getattr(getattr(x, "dtype", None), "names", None)
    )
    is_named = isinstance(getattr(x, "name", None), str) and x.name
    if is_table or is_named:
        from bayesel.tables.columns import as_pandas

        return as_pandas(x if is_table else {x.name: np.asarray(x)})
    array = real_array("x", x)
    if array.ndim not in (1, 2):
        raise ValueError(f"x must be shaped (n,) or (n, k), not {array.shape}")
    return array


def _filled_outside(data: Any, is_inside: Any) -> Any:
    """Put a row of the subset in place of each one outside it, where values may be missing."""
    return data.take(np.where(is_inside, np.arange(len(data)), is_inside.argmax()), axis=0)


def _columns(data: Any, taken: list[Any], variances: bool) -> tuple[Array, list[str]]:
    """Return a copy of the columns to average, one a row, and the parameters' names."""
    if isinstance(data, np.ndarray):
        matrix = finite_array("x", data)
        matrix = matrix[:, None] if data.ndim == 1 else matrix
        keys = [j for j in range(matrix.shape[1]) if j not in taken]
        columns = [matrix[:, j] for j in keys]
        marks = [f"[{j}]" if matrix.shape[1] > 1 else "" for j in keys]
        labels = [f"mean{mark}" for mark in marks]
    else:
        keys = [key for key in data.columns if key not in taken]
        columns = [finite_array(f"column {key!r}", data[key]) for key in keys]
        marks, labels = [f"[{key}]" for key in keys], [str(key) for key in keys]
    labels += [f"variance{mark}" for mark in marks] if variances else []
    if not columns or not len(data):
        raise ValueError("x has no values to average")
    if len(labels) > MAX_MOMENTS:
        raise ValueError(
            f"there are {len(labels):,} parameters, and the limit is {MAX_MOMENTS:,}. "
            "x needs a row for each observation"
        )
    if len(data) <= len(labels):
        raise ValueError(
            f"there must be more rows than moments, but there are {len(data)} rows and {len(labels)} moments"
        )
    return np.array(columns), labels


def _estimates(
    columns: Array, shares: Array, labels: list[str], variances: bool
) -> tuple[Array, list[Marginal]]:
    """Return the root and the default priors, having refused moments that are dependent there."""
    for column, label in zip(columns, labels, strict=False):
        if np.ptp(column[shares > 0]) == 0:
            raise ValueError(
                f"the values for {label!r} are all the same, so the likelihood is zero at any other"
            )
    means = columns @ shares
    deviations = columns - means[:, None]
    spreads = np.array([shares @ deviation**2 for deviation in deviations])
    moments = np.vstack([np.ones(len(shares)), deviations, *([deviations**2] if variances else [])])
    if (dependent := Span(moments, shares).dependence()) is not None:
        raise ValueError(
            f"the moments for {quoted_names(labels, dependent[dependent > 0] - 1)} are collinear, as with "
            "shares that sum to 1 or the variance of a two-valued column, so the likelihood is zero almost "
            "everywhere. Leave one out"
        )
    priors = normal_priors(means, np.sqrt(spreads))
    if not variances:
        return means, priors
    return np.append(means, spreads), priors + [
        Marginal.lognormal(v, _LOG_VARIANCE_SD) for v in spreads.tolist()
    ]
