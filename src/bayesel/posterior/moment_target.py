"""A target whose likelihood comes from moments. `Model` builds one from what the user gives."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayesel.arguments import Array
from bayesel.likelihood.record import Likelihood
from bayesel.likelihood.registry import LIKELIHOODS
from bayesel.posterior.design import Design
from bayesel.posterior.evaluator import Evaluator, new_callbacks
from bayesel.posterior.likelihood_term import new_likelihood_term
from bayesel.posterior.observations import Observations
from bayesel.posterior.polynomial import Polynomial, Spline
from bayesel.posterior.prior import Prior, flat_prior
from bayesel.posterior.projected_source import ProjectedSource
from bayesel.posterior.source import Source
from bayesel.posterior.target import Target

# With no more than this, the clusters' hull is so thin that their likelihood's shape is mostly noise.
_CLUSTERS_FOR_A_MOMENT = 2


class MomentTarget(Target):
    """A prior times the likelihood of a source's moments."""

    source: Source
    observations: Observations
    likelihood: str
    title: str
    calibrate: bool
    absorbed_parameters = 0  # nuisance parameters that were partialled out of the moments
    has_ties = False  # set on the model that is calibrated

    def replacing(self, **attributes: Any) -> Self:
        """Return a copy with these attributes changed. They are not checked."""
        model = copy.copy(self)
        vars(model).pop("fingerprint", None)
        model._set(**attributes)
        return model

    def textbook(self) -> Self:
        """Return the model that the same call builds with ``calibrate=False``."""
        self.require_textbook_form()
        return self.replacing(calibrate=False, calibration=None)

    def require_textbook_form(self) -> None:
        if self.beyond_textbook:
            raise ValueError(
                f"the textbook likelihood cannot allow for {self.beyond_textbook}, so this model needs "
                "calibrate=True"
            )

    @property
    def beyond_textbook(self) -> str | None:
        """What only the calibration can allow for, if anything."""
        if (design := self.observations.design) is None:
            return None
        if design.beyond_textbook or not self.calibrate:
            return design.beyond_textbook
        if design.cluster_count <= self.moment_count:
            return f"{design.cluster_count} clusters with {self.moment_count} moments"
        return (
            "the clusters or blocks of the original model" if self.observations.rows.unit == "rows" else None
        )

    @property
    def design(self) -> Design | None:
        """The design to calibrate to, unless the textbook's own units can be left out in turn."""
        if (design := self.observations.design) is None or not self.calibrate:
            return None
        has_few_clusters = design.cluster_count <= _CLUSTERS_FOR_A_MOMENT * self.moment_count
        return design if design.beyond_textbook or design.least_block or has_few_clusters else None

    def on_calibrated_units(self) -> Self:
        """Return the model whose likelihood has the units that calibration takes its shape from."""
        if self.design is None:
            return self
        return self.replacing(observations=replace(self.observations, rows=self.design.rows))

    def to_calibrate(self) -> Self:
        """Return the model whose textbook likelihood is calibrated."""
        model = self.on_calibrated_units().allowing_for_ties()
        return model if model.source is self.source else model.replacing(has_ties=True)

    def without_hull(self) -> Self:
        """Return the model with a likelihood that is positive even where the moments cannot hold."""
        return self.replacing(likelihood="adjusted")

    def allowing_for_ties(self) -> Self:
        """Return the model to calibrate. Only a built-in quantile can know of ties in its response."""
        return self

    def design_problems(self) -> list[str]:
        """Return what the design alone shows to be wrong, for moments that the jackknife cannot take."""
        return []

    @property
    def likelihood_record(self) -> Likelihood:
        """The textbook likelihood, at the temperature that allows for the overlap of blocks."""
        record, scale = LIKELIHOODS[self.likelihood], self.observations.rows.block_scale
        return replace(record, inverse_temperature=scale * record.inverse_temperature)

    @property
    def likelihood_floor(self) -> float:
        """The textbook log likelihood's limit far from the data, which is minus infinity if it has a hull."""
        return self.likelihood_record.floor(self.observations.rows.total_count)

    @property
    def unit_count(self) -> float:
        """The number of independent rows, clusters or blocks."""
        return self.observations.rows.total_count * self.observations.rows.block_scale

    @property
    def moment_count(self) -> int:
        return self.source.moments + len(self.observations.known)

    @property
    def description(self) -> dict[str, str]:
        return {
            "Model": self.title,
            "Likelihood": self.likelihood_record.title,
            **({"Calibration": self.calibration.text} if self.calibration else {}),
            "Rows": self.observations.text,
            "Moments": str(self.moment_count),
        }

    @property
    def priors(self) -> dict[str, str]:
        return dict(zip(self.names, self.prior.texts, strict=True))

    @property
    def stand_in(self) -> Polynomial | Spline | None:
        return self.calibration.stand_in if self.calibration else None

    @property
    def calls_python(self) -> bool:
        has_factor = bool(self.calibration and self.calibration.volume_factor)
        return super().calls_python or has_factor or (self.source.calls_python and not self.stand_in)

    @property
    def releases_gil(self) -> bool:
        return self.source.releases_gil and not self.stand_in

    @property
    def has_gradient(self) -> bool:
        return super().has_gradient and (self.source.has_gradient or bool(self.stand_in))

    @property
    def work(self) -> int:
        return self.stand_in.work if self.stand_in else self.source.rows * self.source.work_per_row

    @property
    def solved_source(self) -> Source:
        """The moments that reach the solver, from which the calibration may have partialled some out."""
        weak = self.stretch and self.stretch.weak
        return ProjectedSource(self.source, weak.projection) if weak else self.source

    def evaluator(self, unconstrained: bool = False, prior: Prior | None = None) -> Evaluator:
        """Join the prior, the source, the solver and any calibration into one compiled density."""
        callbacks, observations, source = (
            new_callbacks(len(self.names)),
            self.observations,
            self.solved_source,
        )
        term = new_likelihood_term(
            source, observations.rows, observations.known, self.likelihood_record, callbacks
        )
        log_factor = None
        if self.calibration and self.calibration.volume_factor:
            log_factor = partial(
                self.calibration.volume_factor.log_value, self.likelihood_evaluator(self.prior.bounds)
            )
        return Evaluator(prior or self.prior, callbacks, term, unconstrained, self.calibration, log_factor)

    def likelihood_evaluator(self, bounds: Array | None = None) -> Evaluator:
        """Return a new workspace for the textbook likelihood alone, which keeps within any bounds."""
        flat = flat_prior(len(self.names))
        return self.replacing(calibration=None).evaluator(
            prior=flat if bounds is None else replace(flat, bounds=bounds)
        )

    def for_run(self, evaluations: int, theta: Array) -> Self:
        source = self.source if self.stand_in else self.source.for_run(evaluations, theta)
        prior = self.prior.for_run(evaluations, theta)
        return (
            self
            if source is self.source and prior is self.prior
            else self.replacing(source=source, prior=prior)
        )

    def check(self, theta: Array) -> None:
        super().check(theta)
        self.source.check(theta)

    def log_likelihood(self, theta: ArrayLike) -> float:
        """Return the textbook sum of ``log(n * w)``: minus infinity outside the hull or at NaN moments."""
        return self._value(self._workspace("likelihood", self.likelihood_evaluator), theta)

    def moment_matrix(self, theta: ArrayLike) -> Array:
        """Return the matrix that the likelihood is given, after weights, clusters, blocks and merging."""
        evaluator = self._workspace("likelihood", self.likelihood_evaluator)
        with np.errstate(all="ignore"):
            evaluator.moment_totals(self._point(theta))
        return np.array(evaluator.multiplied_moments).T

    def _identity(self) -> Iterable[Any]:
        kind = f"calibrated {self.likelihood}" if self.calibrate else self.likelihood
        return [kind, *self.observations.identity(), *self.source.identity()]
