"""Builds a `Model` from the arguments of `elhmc`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bayesel.arguments import Array, real_array
from bayesel.functions.data import prepared
from bayesel.functions.derivatives import check_derivative
from bayesel.functions.log_density import FunctionJoint
from bayesel.functions.per_row.calls import on_rows
from bayesel.models.model import Model, function_source
from bayesel.models.observations import RowOptions
from bayesel.models.priors import build_prior, function_prior
from bayesel.posterior.evaluator import prior_evaluator
from bayesel.posterior.target import checked_start, require_function

Function = Callable[..., Any] | None


def build_model(
    initial: Any,
    data: Any,
    fun: Function,
    dfun: Function,
    prior: Any,
    dprior: Function,
    FUN: Function,
    DFUN: Function,
) -> Model:
    for name, function in {"fun": fun, "dfun": dfun, "dprior": dprior, "FUN": FUN, "DFUN": DFUN}.items():
        require_function(name, function, optional=True)
    if fun is None and FUN is None:
        raise ValueError("elhmc needs the estimating function: fun for one row, or FUN for all rows")
    if prior is None:
        raise ValueError("elhmc needs prior, a function giving the joint log prior density")
    start, names = checked_start(initial, None)
    matrix = real_array("data", data)
    if matrix.ndim not in (1, 2) or matrix.size == 0:
        raise ValueError(
            f"data must be a matrix with a row for each observation, not of shape {matrix.shape}"
        )

    per_row = FUN is None and DFUN is None
    labels = "fun" if FUN is None else "FUN", "dfun" if DFUN is None else "DFUN"
    moments, jacobian = fun, dfun
    if not per_row:  # A function of one row may go with one of all rows.
        moments = partial(on_rows, fun, label="fun") if fun and not FUN else FUN
        jacobian = partial(_rows_first, DFUN) if DFUN else dfun and partial(on_rows, dfun, label="dfun")
    assert moments is not None
    rows = prepared(matrix.reshape(len(matrix), -1), per_row)
    source, observations = function_source(moments, jacobian, rows, start, per_row, RowOptions(), labels)
    if dprior is None or hasattr(prior, "logpdf"):
        prior = build_prior(prior, names)
        if dprior is not None:
            # A distribution has its own gradient, but one that disagrees shows that another prior was meant.
            density = prior_evaluator(prior)
            given = FunctionJoint("prior", density.value, dprior, "dprior")
            check_derivative("dprior", given.value, given.gradient, start, ())
    else:
        require_function("prior", prior)
        prior = function_prior(FunctionJoint("prior", prior, dprior, "dprior"), start.size)
    return Model.from_source(
        f"moments from {labels[0]}", source, observations, start, names, prior, calibrate=False
    )


def _rows_first(function: Callable[..., Any], theta: Array, matrix: Array) -> Array:
    """Turn R's (q, d, n) array of derivatives into (n, q, d)."""
    values = real_array("what DFUN returns", function(theta, matrix))
    if values.shape[-1:] != (len(matrix),) or (values.ndim == 3 and values.shape[1] != len(theta)):
        raise ValueError(
            f"DFUN must return shape (q, d, n) = (q, {len(theta)}, {len(matrix)}), "
            f"but returned shape {values.shape}"
        )
    return values.transpose(2, 0, 1) if values.ndim == 3 else values.T
