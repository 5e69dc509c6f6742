"""Gives doubtful moments a free mean, so that `compare` can test them (Chib, Shin and Simoni 2018)."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayesel.arguments import Array, suggestion, whole_number
from bayesel.errors import EstimationError
from bayesel.functions.log_density import FunctionJoint
from bayesel.functions.vectorised import FunctionSource
from bayesel.models.density import Density
from bayesel.models.model import Model
from bayesel.models.priors import build_prior
from bayesel.optimize.explorer import Explorer
from bayesel.optimize.initialisation import initialise
from bayesel.parallel.workers import Workers
from bayesel.posterior.marginals import Marginal
from bayesel.posterior.observations import Observations
from bayesel.posterior.prior import Prior
from bayesel.posterior.rows import Rows
from bayesel.profiles.feasible_point import find_feasible_point
from bayesel.profiles.objective import Objective
from bayesel.sampling.seeds import stream


class FreedModel(Model):
    """A model with the parameters of ``original``, and then the means of some of its moments."""

    original: Model

    def _identity(self) -> Iterable[Any]:
        return [self.original.fingerprint]


def free_moments(model: Model, moments: int | str | Sequence[int | str], *, prior: Any = None) -> Model:
    """Return a model in which these moments need not average to zero.

    It has the same moments as the original, so `compare` can weigh the two.

    Parameters
    ----------
    model : Model
        The model whose moments are in doubt.
    moments : int, str or a sequence of them
        Columns of the moment matrix, counted from 0, or entries of a formula model's ``moment_names``.
    prior : distribution, list or dict, optional
        The prior of the moments' means, which are named ``mean[moment]``. By default it is normal about zero
        with the standard deviation of one observation's moment, so that it is worth one observation.
    """
    if not isinstance(model, Model):
        raise TypeError(f"free_moments takes a Model, not {type(model).__name__}")
    labels: list[Any] = list(moments) if isinstance(moments, list | tuple | range | np.ndarray) else [moments]
    columns = [_column(model, label) for label in labels]
    if not columns or len(set(columns)) < len(columns):
        raise ValueError(f"moments must name each moment to free once, not {labels}")
    original, model = model, model.on_calibrated_units()
    names, rows = [f"mean[{label}]" for label in labels], model.observations.rows
    units = Rows(rows.observations, rows.unit, counts=rows.counts, block_scale=rows.block_scale)
    design = model.design and replace(model.design, rows=units)
    counts = rows.counts if rows.counts.size else None
    freed = model.moment_matrix(typical_parameters(model))[:, columns]
    means = np.average(freed, axis=0, weights=counts)
    if prior is None:
        prior = [
            Marginal.normal(0, sd) for sd in np.sqrt(np.average((freed - means) ** 2, axis=0, weights=counts))
        ]
    initial = np.append(model.initial, means)
    return FreedModel.from_source(
        f"{model.title}, with the mean of moment {', '.join(map(str, labels))} left free",
        FunctionSource(_Shifted(model, columns), None, None, initial),
        Observations(units, np.zeros((0, rows.observations)), model.observations.text, design=design),
        initial,
        [*model.names, *names],
        _joined(model, build_prior(prior, names), means, names),
        model.likelihood,
        model.calibrate,
        original=original,
        notes=model.notes,
    )


def _column(model: Model, label: int | str) -> int:
    names = list(getattr(model, "moment_names", ()))
    if isinstance(label, str):
        if label not in names:
            raise ValueError(
                f"there is no moment {label!r}. {suggestion(label, names or range(model.moment_count))}"
            )
        return names.index(label)
    if (column := whole_number("a moment's position", label, minimum=0)) >= model.moment_count:
        raise ValueError(f"there is no moment {column}: the {model.moment_count} moments count from 0")
    return column


def typical_parameters(model: Model) -> Array:
    """Return a mode. The adjusted likelihood has one even if the doubtful moments cannot hold."""
    adjusted = model.without_hull()
    # An invalid instrument can put the mode far out on a plateau, where Gauss-Newton does not go.
    with suppress(EstimationError), np.errstate(all="ignore"):
        if model.calibrate and model.moment_count >= len(model.names):
            find_feasible_point(objective := Objective(adjusted), ())
            return objective.estimate.point
    workers = Workers(adjusted)
    return workers.evaluator.to_parameters(initialise(Explorer(workers, stream(0, 0))).mode.point)


class _Shifted:
    def __init__(self, model: Model, columns: list[int]) -> None:
        self.model, self.columns = model, columns

    def __call__(self, theta: Array, data: None) -> Array:
        matrix = self.model.moment_matrix(theta[: -len(self.columns)])
        matrix[:, self.columns] -= theta[-len(self.columns) :]
        return matrix


class _ProductOfPriors:
    def __init__(self, first: Density, second: Density) -> None:
        self.first, self.second = first, second

    def __call__(self, theta: Array) -> float:
        split = len(self.first.names)
        return self.first.log_density(theta[:split]) + self.second.log_density(theta[split:])


def _joined(model: Model, added: Prior, means: Array, names: list[str]) -> Prior:
    """Return the model's prior times an independent one on further parameters."""
    prior, shift = model.prior, np.eye(1, 7, 6) * len(model.names)
    has_quantiles = prior.quantiles is not None and added.quantiles is not None
    joined = Prior(
        texts=prior.texts + added.texts,
        bounds=np.hstack([prior.bounds, added.bounds]),
        quantiles=np.hstack([prior.quantiles, added.quantiles]) if has_quantiles else None,  # type: ignore[list-item]
        table=np.vstack([prior.table, added.table + shift]),
        joint=None,
        is_normalised=prior.is_normalised and added.is_normalised,
    )
    if prior.joint is None and added.joint is None:
        return joined
    first = Density.of_prior(prior, model.initial, model.names)
    product = FunctionJoint("prior", _ProductOfPriors(first, Density.of_prior(added, means, names)))
    return replace(joined, table=np.zeros((0, 7)), joint=product)
