"""The groups' effects given the parameters: their best linear predictor, and its error."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_product, cholesky, clear, dot, row_of, solve_cholesky
from bayesel.compiled.jit import entry
from bayesel.compiled.struct import Matrix, Vector, segment
from bayesel.posterior.rows import Mask
from bayesel.posterior.target import digest
from bayesel.regression.mixed_moments import covariance_entries


def label_text(label: Any) -> str:
    """Return a group's name, which is the same whether its number was read as 7, 7.0 or "7"."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


@dataclass(frozen=True)
class Groups:
    """What the rows say of each group's effects. A group's scores are ``products @ (-coefficients, 1)``."""

    places: dict[str, int]  # by name
    grams: Array  # (group, effect, effect): the cross products of the random terms
    products: Array  # (group, effect, column): theirs with the predictors and then the response
    basis: Array  # on which the parameters are the effects' covariance
    may_covary: Mask

    def roots(self, components: Array) -> Array:
        """Return a root of the effects' covariance for each row of variances and covariances.

        Covariances that are too large for their variances are reduced, as to a correlation of 1.
        """
        first, second = covariance_entries(self.may_covary)
        spreads = np.sqrt(np.maximum(components[:, : len(self.basis)], np.finfo(float).tiny))
        correlations = np.zeros((len(components), *self.basis.shape))
        correlations[:, second, first] = components[:, : first.size] / spreads[:, first] / spreads[:, second]
        correlations[:, first[: len(self.basis)], first[: len(self.basis)]] = 1.0
        squares, axes = np.linalg.eigh(correlations)
        roots = axes * np.sqrt(np.maximum(squares, 0.0))[:, None] @ axes.mT
        return self.basis @ (roots * (spreads / np.linalg.norm(roots, axis=2))[:, :, None])

    def effects(self, theta: Array, names: Sequence[str], with_error: bool) -> Iterator[Array]:
        """Yield each named group's (draw, effect) array. An unknown name is a group that has no rows.

        The error's random numbers depend only on the draws and the name, so every call gives the same.
        """
        width, size = self.products.shape[2] - 1, len(self.basis)
        has_error_variance = theta.shape[1] > width + covariance_entries(self.may_covary)[0].size
        error_variances = theta[:, -1].copy() if has_error_variance else np.ones(len(theta))
        roots = self.roots(theta[:, width:]).mT.reshape(len(theta), -1)
        seed = digest([np.ascontiguousarray(theta)])
        for name in names:
            gram, products = np.zeros((size, size)), np.zeros((size, width + 1))
            if name in self.places:
                gram, products = self.grams[self.places[name]], self.products[self.places[name]]
            scores = np.ascontiguousarray(products[:, -1] - theta[:, :width] @ products[:, :-1].T)
            key = int.from_bytes(hashlib.sha256(f"{seed}{name!r}".encode()).digest())
            out = np.random.default_rng(key).standard_normal(scores.shape) if with_error else 0 * scores
            _predict(
                roots, error_variances, gram, scores, out, np.zeros((size, size)), np.zeros((size, size))
            )
            yield out


@entry
def _predict(
    roots: Matrix, variances: Vector, gram: Matrix, scores: Matrix, out: Matrix, system: Matrix, lower: Matrix
) -> None:
    """Replace the standard normals in ``out`` by effects. A row of ``roots`` holds one root's columns."""
    size = len(gram)
    right = np.empty(size)
    for draw in range(len(out)):
        effects = row_of(out, draw)
        for j in range(size):
            clear(right)
            add_product(1 / variances[draw], gram, segment(roots, draw, j * size, size), right)
            for k in range(j + 1):
                system[j, k] = dot(segment(roots, draw, k * size, size), right) + (j == k)
        cholesky(system, lower, 0.0)
        for j in range(size):
            right[j] = dot(segment(roots, draw, j * size, size), row_of(scores, draw)) / variances[draw]
        add_product(1.0, lower, effects, right)
        solve_cholesky(lower, right, right)
        for j in range(size):
            effects[j] = 0.0
            for k in range(size):
                effects[j] += roots[draw, k * size + j] * right[k]
