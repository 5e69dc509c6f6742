"""A product of one-dimensional mixtures. With k peaks on each of d axes it has k to the power d modes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_scaled, clear, dot, row_of
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.struct import Matrix, Struct, Vector


class Margins(Struct):
    """A product as compiled code reads it. Row j of ``moves`` changes coordinate j by one, and no other."""

    weights: Matrix
    centres: Matrix
    widths: Matrix
    shear: Matrix
    moves: Matrix


@dataclass(frozen=True)
class Product:
    """The coordinates ``shear @ point`` are independent. The shear has a determinant of one.

    Coordinate j is a mixture of Student t's on two degrees of freedom, given by row j of the other arrays.
    """

    weights: Array
    centres: Array
    widths: Array
    shear: Array

    @staticmethod
    def of(centres: Array, widths: Array) -> "Product":
        """Return a product with no shear, whose components have equal weights."""
        centres, widths = np.broadcast_arrays(centres, widths)
        return Product(np.full(widths.shape, 1 / widths.shape[1]), centres, widths, np.eye(len(widths)))

    def joined(self, other: "Product", share: float) -> "Product":
        """Return this product with a share of each margin given to the other's components."""
        weights = np.hstack([(1 - share) * self.weights, share * other.weights])
        centres, widths = np.hstack([self.centres, other.centres]), np.hstack([self.widths, other.widths])
        return Product(weights, centres, widths, self.shear)

    @cached_property
    def _moves(self) -> Array:
        return np.array(np.linalg.inv(self.shear).T, dtype=float)

    def compiled(self) -> Margins:
        arrays = {name: getattr(self, name) for name in ("weights", "centres", "widths", "shear")}
        return Margins(**{name: array.copy() for name, array in (arrays | {"moves": self._moves}).items()})

    def draw(self, count: int, rng: Generator) -> Array:
        points = np.empty((count, len(self.shear)))
        _draw_many(self.compiled(), rng, points)
        return points

    def log_density(self, points: Array) -> Array:
        values = np.empty(len(points))
        _log_densities(self.compiled(), np.ascontiguousarray(points), values)
        return values


@kernel
def draw_margin(product: Margins, j: int, rng: Generator) -> float:
    k, share = 0, rng.random() - product.weights[j, 0]
    while share > 0.0 and k + 1 < product.weights.shape[1]:
        k += 1
        share -= product.weights[j, k]
    level = rng.random()
    deviate = (2.0 * level - 1.0) / math.sqrt(2.0 * level * (1.0 - level))
    return product.centres[j, k] + product.widths[j, k] * deviate


@kernel
def log_margin(product: Margins, j: int, coordinate: float) -> float:
    total = 0.0
    for k in range(product.weights.shape[1]):
        base = 2.0 + ((coordinate - product.centres[j, k]) / product.widths[j, k]) ** 2
        total += product.weights[j, k] / (product.widths[j, k] * base * math.sqrt(base))
    return math.log(total)


@kernel
def log_product(product: Margins, point: Vector) -> float:
    total = 0.0
    for j in range(point.size):
        total += log_margin(product, j, dot(row_of(product.shear, j), point))
    return total


@entry
def _draw_many(product: Margins, rng: Generator, points: Matrix) -> None:
    for i in range(len(points)):
        clear(row_of(points, i))
        for j in range(points.shape[1]):
            add_scaled(draw_margin(product, j, rng), row_of(product.moves, j), row_of(points, i))


@entry
def _log_densities(product: Margins, points: Matrix, out: Vector) -> None:
    for i in range(len(points)):
        out[i] = log_product(product, row_of(points, i))
