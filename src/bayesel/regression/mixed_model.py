"""`MixedModel`: from a table's groups to their moments, and from draws to spreads and predictions."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesel.arguments import Array, real_array
from bayesel.models.observations import RowOptions, arrange
from bayesel.posterior.rows import Integers
from bayesel.regression import degeneracy
from bayesel.regression.design import in_order
from bayesel.regression.families import Family
from bayesel.regression.formula_model import Equations, FormulaModel
from bayesel.regression.group_effects import Groups, label_text
from bayesel.regression.grouped_rows import GroupedRows, cross_products
from bayesel.regression.mixed_moments import MixedMoments, covariance_entries
from bayesel.regression.mixed_parameters import component_names, component_notes, default_priors
from bayesel.regression.model_frame import ModelFrame
from bayesel.regression.random_terms import RandomDesign, RandomReader
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.reml import reml
from bayesel.regression.responses import check_response
from bayesel.regression.span import Span
from bayesel.regression.table import with_text_names
from bayesel.tables.columns import as_pandas
from bayesel.wording import counted

_FEWEST_GROUPS = 3
# Few groups are split into about so many parts for each moment, whose likelihood gives only a shape.
_PARTS_FOR_A_MOMENT = 10


class MixedModel(FormulaModel):
    """The parameters are the coefficients and variance components. A fit adds spreads and correlations."""

    group: str
    groups: Groups
    random: RandomDesign
    _reader: RandomReader  # These two are kept only until the equations are built.
    _labels: pd.Index
    _clusters: Integers  # of each of the source's rows

    def _checked_equations(self, frame: ModelFrame) -> tuple[RegressionData, Equations]:
        data, equations = super()._checked_equations(frame)
        clusters = equations.attributes["_clusters"]
        observations = arrange(len(clusters), RowOptions({"clusters": clusters}))
        text = f"{data.counts.sum():,.0f}, in {clusters.max() + 1:,} clusters"
        return replace(data, observations=replace(observations, text=text)), equations

    def equations(self, data: RegressionData) -> Equations:
        notes, errors = check_response(Family(), data.frame), _known_errors(data)
        codes, labels = self._group_codes(data)
        by_row = _clusters_of_groups(data, codes)
        degeneracy.refuse_singleton_row(data)
        random, terms = self._reader.read(data.frame.rows.positions)
        scales = np.sqrt(data.counts) / (1.0 if errors is None else errors)
        span = Span(data.design, scales**2)
        start = span.regress(data.response)
        # Orthonormal predictors and a response with no trend keep the sums of squares exact.
        columns = np.vstack([span.whitener @ data.design, data.response - start @ data.design])
        rows = GroupedRows.of(codes, data.counts, terms * scales[:, None], (columns * scales).T)
        if errors is None and not rows.has_residuals():
            raise ValueError(
                f"nothing is left of the response within each {self.group}, so the errors cannot be told "
                "from the random effects. With one row for each group, give standard_errors; otherwise "
                "remove a random slope"
            )
        found = reml(rows, random.may_covary, errors is not None)
        moments = MixedMoments(found, random.may_covary, errors is not None)
        degeneracy.refuse_singleton_cluster(data, moments.weighted_residuals() * scales / data.shares)
        parts = _parts_of_groups(codes, len(start) + len(moments.components))
        clusters = by_row[np.unique(parts, return_index=True)[1]]
        source = moments.source(start + found.working.coefficients @ span.whitener, span.triangle, parts)
        weighted, places = terms * scales[:, None] ** 2, {label: k for k, label in enumerate(labels)}
        products = cross_products(codes, weighted, np.vstack([data.design, data.response]).T)
        grams = cross_products(codes, weighted, terms)
        groups = Groups(places, grams, products, found.basis, random.may_covary)
        names = component_names(random, errors is None)
        return Equations(
            source,
            source.root,
            default_priors(data, moments, random),
            [*data.frame.names, *names],
            (*notes, *component_notes(random, found.basis, np.compress(moments.is_zero, names).tolist())),
            {"groups": groups, "random": random, "_clusters": clusters, "_reader": None, "_labels": None},
        )

    def _group_codes(self, data: RegressionData) -> tuple[Integers, list[str]]:
        """Return each row's group, and the groups' names in order."""
        labels = self._labels[data.variables["group"].astype(np.int64)]
        found = in_order(labels.unique())
        merged, names = pd.factorize(pd.Series(list(map(label_text, found.tolist()))))
        require_groups(self.group, len(names))
        return merged[found.get_indexer(labels)], list(names)

    def completed(self) -> "MixedModel":
        """Return the model with what only the whole of it shows, having checked the variances' priors."""
        for name, bound, end in zip(self.names, self.prior.bounds[0], self.source.lower_ends, strict=True):  # type: ignore[attr-defined]
            if math.isfinite(end) and bound < 0:
                raise ValueError(
                    f"the prior of {name!r} must be a distribution on positive numbers, since it is a "
                    "variance. Give the priors as a dict by name, and leave out any that are to be default"
                )
        places, count = self.weighted_units["clusters"]
        # However the groups were split, `estimate` gives a weight to each cluster.
        units = {
            "clusters": (places[pd.unique(self._clusters)], count),
            "rows": (places[self._clusters], count),
        }
        return self.replacing(weighted_units=units)

    @property
    def description(self) -> dict[str, str]:
        return super().description | {"Groups": f"{self.group} ({len(self.groups.places):,} levels)"}

    @property
    def _width(self) -> int:
        return self.groups.products.shape[2] - 1

    def reported(self, draws: Array) -> tuple[list[str], Array]:
        flat, width, terms = draws.reshape(-1, draws.shape[-1]), self._width, self.random.names
        roots = self.groups.roots(flat[:, width:])
        spreads = np.linalg.norm(roots, axis=2)
        first, second = (places[len(terms) :] for places in covariance_entries(self.random.may_covary))
        units = roots / spreads[:, :, None]
        correlations = np.clip((units[:, first] * units[:, second]).sum(axis=2), -1.0, 1.0)
        residual = np.sqrt(flat[:, width + len(terms) + len(first) :])
        names = [
            *(f"sd({term})" for term in terms),
            *(f"cor({terms[j]}, {terms[k]})" for j, k in zip(first, second, strict=True)),
            *["sd(residual)"] * residual.shape[1],
        ]
        values = np.hstack([flat[:, :width], spreads, correlations, residual, flat[:, width:]])
        names = [*self.names[:width], *names, *self.names[width:]]
        return names, values.reshape(*draws.shape[:-1], len(names))

    def sampled(self, draws: ArrayLike) -> Array:
        """Return the model's own parameters from draws that may also hold what a fit adds."""
        theta, size = real_array("draws", draws), len(self.names)
        if theta.shape[-1:] == (2 * size - self._width,):
            return np.delete(theta, slice(self._width, size), axis=-1)
        if theta.shape[-1:] != (size,):
            raise ValueError(f"draws must have {size} parameters on the last axis, not shape {theta.shape}")
        return theta

    def predicted(self, theta: Array, design: Array, offset: Array) -> Array:
        return theta[:, : self._width] @ design

    def predict(self, draws: ArrayLike, table: Any) -> Array:
        """Return the mean of the response in each row's group, as `FormulaModel.predict` does.

        A group that was not fitted has an effect drawn from the spread between groups. Without the groups'
        column, the mean is over all groups. One vector of parameters gives the best linear predictor alone.
        """
        theta, frame = self.sampled(draws), with_text_names(as_pandas(table))
        out = super().predict(theta, frame)
        if self.group not in frame.columns or not out.size:
            return out
        flat, terms = out.reshape(-1, len(frame)), self.random.on(frame)
        codes, labels = pd.factorize(frame[self.group])
        missing, *members = np.split(np.argsort(codes), np.bincount(codes + 1).cumsum()[:-1])
        flat[:, missing] = np.nan
        names = list(map(label_text, labels.tolist()))
        drawn = self.groups.effects(theta.reshape(len(flat), -1), names, with_error=theta.ndim > 1)
        for rows, effects in zip(members, drawn, strict=True):
            flat[:, rows] += effects @ terms[rows].T
        return flat.reshape(out.shape)


def require_groups(column: str, count: int) -> None:
    if count < _FEWEST_GROUPS:
        raise ValueError(
            f"{column!r} has {counted(count, 'group')}, and a spread between groups needs at least "
            f"{_FEWEST_GROUPS}. Use glm, with the group as a factor if there are two"
        )


def _known_errors(data: RegressionData) -> Array | None:
    if (errors := data.variables.get("standard errors")) is not None and not (errors > 0).all():
        row = data.frame.rows.positions[errors.argmin()]
        raise ValueError(f"standard_errors must be positive, but is {errors.min():g} at row {row}")
    return errors


def _clusters_of_groups(data: RegressionData, codes: Integers) -> Integers:
    columns = data.frame.rows.options.columns
    if "second_clusters" in columns:
        raise ValueError("mixed cannot take two-way clusters, since each cluster must hold whole groups")
    of_group = np.empty(codes.max() + 1, np.int64)
    of_group[codes] = clusters = columns["clusters"]
    if (of_group[codes] != clusters).any():
        row = data.frame.rows.positions[(of_group[codes] != clusters).argmax()]
        raise ValueError(f"each cluster must hold whole groups, but the group of row {row} lies in several")
    return clusters


def _parts_of_groups(codes: Integers, moments: int) -> Integers:
    """Return the row of the source that each row goes to. Unless groups are few, that is its group."""
    count = codes.max() + 1
    each = 1 if count > 2 * moments else math.ceil(_PARTS_FOR_A_MOMENT * moments / count)
    ranks = pd.Series(codes).groupby(codes).cumcount().to_numpy() if each > 1 else 0
    return np.unique(codes * each + ranks % each, return_inverse=True)[1]
