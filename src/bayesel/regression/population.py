"""The population that a model's rows were drawn from, and the error of an average over those rows alone."""

from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.calibration.designs import covariance_of_total
from bayesel.models.observations import arrange
from bayesel.posterior.design import Design
from bayesel.posterior.observations import Observations
from bayesel.posterior.rows import Rows
from bayesel.regression.added_noise import AddedNoise
from bayesel.regression.classical import raked
from bayesel.regression.span import Span, row_shares

# An average whose rows differ by less than this share of its posterior spread is the same in every row.
_SAME = 1e-4
# The moments' slope is fitted to so many draws, and so many more for each parameter.
_DRAWS_FOR_A_SLOPE, _DRAWS_FOR_A_PARAMETER = 20, 3


class Population:
    """A `FormulaModel`'s design, with (draw, parameter) draws from its posterior.

    Attributes
    ----------
    shares : ndarray
        Each used row's share of the population, from its count, its weight and any known means.
    """

    def __init__(self, model: Any, draws: Array) -> None:
        self._model, self._draws = model, draws
        observations = arrange(len(model.used_rows), model.row_options)
        self._design = observations.design or Design(observations.rows)
        self.shares = self._unraked = row_shares(self._design.rows, len(model.used_rows))
        self._present, self._known = self.shares > 0, observations.known[:, :0]
        if len(observations.known) and (shares := raked(observations.known, self.shares)) is not None:
            self.shares, self._known = shares, observations.known[:, self._present]

    def averages(self, in_sample: Array, values: Array) -> Array:
        """Add sampling errors to (draw, average) draws, given the (average, row) values of rows with a share.

        The errors have the design's covariance, with each other and with the parameters, and Student's tails.
        Their random numbers depend only on the draws.
        """
        shares = self.shares[self._present]
        deviations = values - (values @ shares)[:, None]
        if self._known.size:
            deviations -= Span(self._known, shares).regress(deviations) @ self._known
        if not (varies := np.abs(deviations).max(axis=1) > _SAME * in_sample.std(axis=0)).any():
            return in_sample
        influences = deviations[varies] * shares / self._design.rows.copies
        sizes = np.sqrt(influences**2 @ self._design.rows.copies)
        averages = in_sample.copy()
        averages[:, varies] += self._errors(influences / np.where(sizes > 0, sizes, 1.0)[:, None]) * sizes
        return averages

    def _errors(self, influences: Array) -> Array:
        """Return (draw, average) errors. A part follows the parameters, and the rest is drawn afresh."""
        covariance, degrees = covariance_of_total(self._design, influences)
        coordinates, on_coordinates = self._coordinates()
        size = len(on_coordinates)
        joint = covariance_of_total(self._design, np.vstack([on_coordinates, influences]))[0]
        # Where the prior leaves a coordinate less variance than its estimate has, a regression is on that.
        variances, axes = np.linalg.eigh(joint[:size, :size])
        slopes = axes / np.maximum(variances, 1.0) @ axes.T @ joint[:size, size:]
        variances, axes = np.linalg.eigh(covariance - slopes.T @ slopes)
        noise = AddedNoise(self._draws).student(degrees, len(covariance))
        root = axes * np.sqrt(np.maximum(variances, 0.0)) @ axes.T
        return coordinates @ slopes + noise @ root

    def _coordinates(self) -> tuple[Array, Array]:
        """Return the draws with mean zero and unit covariance, and each row's influence on that scale."""
        draws, model, copies = self._draws, self._model, self._design.rows.copies
        centred = (draws - draws.mean(axis=0)).T
        if not centred.any() or not np.array_equal(model.weighted_units["rows"][0], model.used_rows):
            # A mixed model has moments only for groups. Its own assumptions rule out a correlation.
            return np.zeros((len(draws), 0)), np.zeros((0, len(copies)))
        coordinates = (_whitener(centred, np.full(len(draws), 1 / len(draws))) @ centred).T
        merged_into = model.observations.merged_into
        places = np.arange(len(self.shares)) if merged_into is None else merged_into
        weights = np.bincount(places, self._unraked).astype(float)
        observations = Observations(Rows(len(weights), weights=weights), model.observations.known, "")
        evaluator = model.replacing(observations=observations).likelihood_evaluator()
        # Secants between draws stay where the moments are defined, and give step functions a slope too.
        count = _DRAWS_FOR_A_SLOPE + _DRAWS_FOR_A_PARAMETER * draws.shape[1]
        chosen = np.linspace(0, len(draws) - 1, count).astype(np.int64)
        totals = np.array([evaluator.moment_totals(draws[k]) for k in chosen])
        slope = np.linalg.lstsq(np.c_[coordinates[chosen], np.ones(count)], totals)[0][:-1].T
        evaluator.moment_totals(draws.mean(axis=0))
        rows = places[self._present]
        moments = evaluator.multiplied_moments[:, rows]
        moments *= self._unraked[self._present] / (weights[rows] * copies)
        whitener = _whitener(moments, copies)
        return coordinates, -np.linalg.pinv(whitener @ slope) @ whitener @ moments


def _whitener(columns: Array, weights: Array) -> Array:
    """Return the matrix that makes the columns orthonormal, having left out any that are dependent."""
    span = Span(columns, weights)
    independent = span.independent_columns()
    return span.of(independent).whitener @ np.eye(len(columns))[independent]
