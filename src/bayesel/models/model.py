"""`Model`: estimating equations, a prior, and a likelihood that joins them."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from bayesel.arguments import Array, one_of
from bayesel.functions.data import prepared
from bayesel.functions.derivatives import agree, nearby
from bayesel.functions.per_row.data import each_row, number_of_rows, numeric_columns, spread_rows, take_rows
from bayesel.functions.per_row.source import RowSource
from bayesel.functions.vectorised import FunctionSource
from bayesel.functions.with_jax.detection import uses_jax
from bayesel.likelihood.matrix import require_enough_rows
from bayesel.likelihood.registry import LIKELIHOODS
from bayesel.models.observations import RowKeywords, RowOptions, arrange
from bayesel.models.priors import build_prior, with_jax_if_used
from bayesel.posterior.callbacks import call_at
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.observations import Observations
from bayesel.posterior.source import Source
from bayesel.posterior.target import checked_start, require_function
from bayesel.signals import relayed_signals

_ROWS_REPEATED = 500  # enough to show randomness, and few enough to call a function on each


class Model(MomentTarget):
    """A posterior from estimating equations: the prior times the calibrated empirical likelihood.

    Parameters
    ----------
    moments : function
        ``moments(theta, data)`` returns what must average to zero, shaped (n, q) for n rows and q moments,
        or (n,) when q is 1.
    data : array, data frame, tuple or dict
        It reaches ``moments`` in the same container, as a copy widened to float64 and int64.
    initial : array_like or dict
        A value for each parameter. It is only a start, and need not be a good one.
    prior : distribution, list, dict or function
        A frozen ``scipy.stats`` distribution (for every parameter, or multivariate), a list of
        them, a dict of them by name, or a function giving the log density.
    jacobian : function, optional
        ``jacobian(theta, data)`` returns (n, q, d) for d parameters. It is checked against finite
        differences, which are used without it.
    per_row : bool
        Whether the functions take one row, and return (q,) and (q, d).
    names : sequence of str, optional
        The parameters' names.
    likelihood : {"el", "etel", "adjusted"}
        Empirical likelihood, or its exponentially tilted or adjusted form.
    calibrate : bool
        Whether to correct the likelihood so that intervals cover as often as they say. Without that,
        the posterior is the textbook one.
    counts, survey_weights : array_like or column name, optional
        A count is how often a row occurs, and a survey weight multiplies its moments.
    clusters : array_like or column name, or a list of two, optional
        Rows with the same label may depend on each other.
    strata, fpc : array_like or column name, optional
        A survey's strata, and the number of sampling units in each one's population.
    subset : array_like, column name or condition, optional
        It is true in the rows to use. The others still count in a survey's design.
    blocks : "auto", int or (int, int), optional
        For a time series, this is the least length of the blocks of dependent rows, or ``"auto"`` to let the
        data choose. A second number is the step between blocks when ``calibrate`` is false.
    known_means : dict, optional
        It maps a column to its population mean, or to a dict of its levels' shares. Each adds a moment.
    """

    @relayed_signals()
    def __init__(
        self,
        moments: Callable[..., Any],
        data: Any,
        initial: ArrayLike | dict[str, float],
        *,
        prior: Any,
        jacobian: Callable[..., Any] | None = None,
        per_row: bool = False,
        names: Sequence[str] | None = None,
        likelihood: str = "el",
        calibrate: bool = True,
        **row_options: Unpack[RowKeywords],
    ) -> None:
        require_function("moments", moments)
        require_function("jacobian", jacobian, optional=True)
        start, labels = checked_start(initial, names)
        data = prepared(data, per_row)
        options = RowOptions.of(row_options, data)
        source, observations = function_source(moments, jacobian, data, start, per_row, options)
        title = f"moments from the function {getattr(moments, '__name__', type(moments).__name__)}"
        self._set(title=title, source=source, observations=observations, initial=start, names=labels)
        self._assemble(prior, likelihood, calibrate)

    def _assemble(self, prior: Any, likelihood: str, calibrate: bool) -> None:
        """Complete a model that has its title, source, observations, start and names."""
        if not isinstance(calibrate, bool | np.bool_):
            raise TypeError(f"calibrate must be True or False, not {calibrate!r}")
        initial = self.initial
        self._set(
            prior=with_jax_if_used(build_prior(prior, self.names), initial),
            likelihood=one_of("likelihood", likelihood, LIKELIHOODS),
            calibrate=bool(calibrate),
        )
        if not calibrate:
            self.require_textbook_form()
        elif self.design and self.design.cluster_count <= self.moment_count:
            # The likelihood of so few clusters is zero everywhere, and could not tell one model from another.
            self._set(observations=self.on_calibrated_units().observations)
        self.on_calibrated_units()._require_enough_units()
        self.check(initial)

    def _require_enough_units(self) -> None:
        initial, rows = self.initial, self.observations.rows
        if rows.total_count <= self.moment_count:
            require_enough_rows(self.moment_matrix(initial), rows.total_count, rows.unit)
            # At a root the rows sum to zero, which hides one independent moment.
            nudge = 1e-3 * np.where(initial == 0, 1.0, initial) * np.linspace(0.5, 1, initial.size)
            if np.isfinite(nudged := self.moment_matrix(initial - nudge)).all():
                require_enough_rows(nudged, rows.total_count, rows.unit)

    @classmethod
    def from_source(
        cls,
        title: str,
        source: Source,
        observations: Observations,
        initial: ArrayLike,
        names: Sequence[str] | None,
        prior: Any,
        likelihood: str = "el",
        calibrate: bool = True,
        **attributes: Any,
    ) -> Self:
        """Return a model on any `Source`, with these further attributes."""
        model, (start, labels) = cls.__new__(cls), checked_start(initial, names)
        model._set(title=title, source=source, observations=observations, initial=start, names=labels)
        model._set(**attributes)
        model._assemble(prior, likelihood, calibrate)
        return model

    def _posterior_evaluator(self) -> Evaluator:
        return self._calibrated.evaluator() if self.calibrate else self.evaluator()

    def approximate_densities(self) -> Iterator[Callable[[Array], Array]]:
        """Yield the log posterior, of rows of parameters, with each polynomial that a fit may sample."""
        from bayesel.calibration.approximation import candidates, may_approximate

        for model in candidates(self._calibrated) if may_approximate(self._calibrated) else ():
            yield model.evaluator().values

    @cached_property
    def _calibrated(self) -> "Model":
        # The optimisers are slow to import, and the copy keeps this cache from holding its own model.
        from bayesel.calibration.calibrate import calibrated

        return calibrated(copy.copy(self))


def function_source(
    moments: Callable[..., Any],
    jacobian: Callable[..., Any] | None,
    data: Any,
    initial: Array,
    per_row: bool,
    options: RowOptions,
    labels: tuple[str, str] = ("moments", "jacobian"),
) -> tuple[Source, Observations]:
    """Return the source for a user's function on prepared data, and its observations."""
    if not per_row:
        # The function may depend on the whole table, so equal rows are not merged.
        source = _source_of(moments, jacobian, data, initial, per_row, labels)
        return source, arrange(source.rows, options)
    observations = arrange(number_of_rows(data), options, numeric_columns(data))
    if observations.kept is not None:
        data = take_rows(data, observations.kept)
    return _source_of(moments, jacobian, data, initial, per_row, labels), observations


def _source_of(
    moments: Callable[..., Any],
    jacobian: Callable[..., Any] | None,
    data: Any,
    initial: Array,
    per_row: bool,
    labels: tuple[str, str],
) -> Source:
    argument = next(iter(each_row(data))) if per_row else data
    if any(function and uses_jax(function, initial, argument) for function in (moments, jacobian)):
        from bayesel.functions.with_jax.terms import jax_source

        return jax_source(moments, jacobian, data, initial, per_row, labels)
    source = (RowSource if per_row else FunctionSource)(moments, jacobian, data, initial, labels)
    _require_repeatable(source, initial)
    return source


def _require_repeatable(source: FunctionSource, theta: Array) -> None:
    """Raise if the moments depend on anything but the parameters, as far as three calls can show."""
    rows = spread_rows(source.rows, _ROWS_REPEATED)
    if isinstance(source, RowSource) and rows.size < source.rows:
        source = RowSource(source.function, None, take_rows(source.data, rows), theta, source.labels)
        rows = np.arange(rows.size)
    with np.errstate(all="ignore"):
        first = call_at(source.matrix, theta)[rows]
        # At a start of zero, a function that shifts its data by theta would leave no trace.
        with suppress(Exception):
            source.matrix(nearby(theta) + 0.1)
        is_same = agree(call_at(source.matrix, theta)[rows], first, tolerance=1e-5)
    if not is_same:
        raise ValueError(
            f"{source.labels[0]} gave two different results at theta = {theta.tolist()}. It must not change "
            "its data, and any random numbers must be drawn once, outside it, and passed with the data"
        )
