"""A mixture of multivariate Student t distributions: the default sampler's proposal."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.arguments import Array
from bayesel.compiled.algebra import dot, row_of
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.struct import Matrix, Struct, Vector


class Components(Struct):
    """A mixture as compiled code reads it. The square matrices of the components are stacked."""

    cumulative_weights: Vector
    log_constants: Vector
    degrees: Vector
    centres: Matrix
    factors: Matrix
    inverses: Matrix
    scratch: Vector
    log_terms: Vector  # each component's part of the latest density


@dataclass(frozen=True)
class Mixture:
    """Component k has weight ``weights[k]`` and scale matrix ``factors[k] @ factors[k].T``."""

    weights: Array
    centres: Array
    factors: Array
    degrees: Array

    def __len__(self) -> int:
        return len(self.weights)

    @staticmethod
    def join(*parts: "tuple[float, Mixture]") -> "Mixture":
        """Return a mixture of mixtures, given with their shares."""
        weights = np.concatenate([share * part.weights for share, part in parts])
        fields = (
            np.concatenate([getattr(part, name) for _, part in parts])
            for name in ("centres", "factors", "degrees")
        )
        return Mixture(weights / weights.sum(), *fields)

    @cached_property
    def inverses(self) -> Array:
        # Scaling the rows first keeps parameters of very different sizes from costing accuracy.
        sizes = np.abs(self.factors).max(axis=2, keepdims=True)
        return np.linalg.inv(self.factors / sizes) / sizes.transpose(0, 2, 1)

    @cached_property
    def log_scales(self) -> Array:
        """Return each component's log weight less the log determinant of its factor."""
        return np.log(self.weights) - np.linalg.slogdet(self.factors)[1]

    @cached_property
    def log_constants(self) -> Array:
        """Return each component's weighted log density at its centre."""
        return self.log_scales + [log_t_constant(degrees, self.centres.shape[1]) for degrees in self.degrees]

    def whitened(self, points: Array) -> Array:
        """Return the points in each component's coordinates, shaped (component, coordinate, point)."""
        return self.inverses @ (np.ascontiguousarray(points.T) - self.centres[:, :, None])

    def nearest(self, points: Array) -> Any:
        """Return the component that each point is fewest standard deviations from."""
        return np.square(self.whitened(points)).sum(axis=1).argmin(axis=0)

    def compiled(self) -> Components:
        dimension = self.centres.shape[1]
        return Components(
            cumulative_weights=np.cumsum(self.weights),
            log_constants=self.log_constants.copy(),
            degrees=self.degrees.copy(),
            centres=self.centres.copy(),
            factors=self.factors.reshape(-1, dimension).copy(),
            inverses=self.inverses.reshape(-1, dimension).copy(),
            scratch=np.zeros(dimension),
            log_terms=np.zeros(len(self)),
        )

    def draw(self, count: int, rng: Generator) -> Array:
        points = np.empty((count, self.centres.shape[1]))
        _draw_many(self.compiled(), rng, points)
        return points

    def log_density(self, points: Array) -> Array:
        values = np.empty(len(points))
        _log_densities(self.compiled(), np.ascontiguousarray(points), values)
        return values


def log_t_constant(degrees: float, dimension: int) -> float:
    """Return the log density of a standard multivariate t at its centre."""
    half = 0.5 * degrees
    return (
        math.lgamma(half + 0.5 * dimension)
        - math.lgamma(half)
        - 0.5 * dimension * math.log(degrees * math.pi)
    )


@kernel
def choose_component(mixture: Components, rng: Generator) -> int:
    share, last = rng.random(), mixture.degrees.size - 1
    for k in range(last):
        if share < mixture.cumulative_weights[k]:
            return k
    return last


@kernel
def perturb(mixture: Components, k: int, size: float, origin: Vector, rng: Generator, out: Vector) -> None:
    """Set ``out`` to ``origin`` plus a normal step with component k's shape."""
    noise = mixture.scratch
    for j in range(noise.size):
        noise[j] = size * rng.standard_normal()
    for j in range(out.size):
        out[j] = origin[j] + dot(row_of(mixture.factors, k * out.size + j), noise)


@kernel
def draw(mixture: Components, rng: Generator, out: Vector) -> None:
    k = choose_component(mixture, rng)
    half = 0.5 * mixture.degrees[k]
    perturb(mixture, k, math.sqrt(half / rng.standard_gamma(half)), row_of(mixture.centres, k), rng, out)


@kernel
def log_density(mixture: Components, point: Vector) -> float:
    largest, total, offset = -math.inf, 0.0, mixture.scratch
    for k in range(mixture.degrees.size):
        squared = 0.0
        for j in range(point.size):
            offset[j] = point[j] - mixture.centres[k, j]
        for j in range(point.size):
            squared += dot(row_of(mixture.inverses, k * point.size + j), offset) ** 2
        degrees = mixture.degrees[k]
        term = mixture.log_constants[k] - 0.5 * (degrees + point.size) * math.log(1.0 + squared / degrees)
        mixture.log_terms[k] = term
        if term > largest:
            largest, total = term, 1.0 + total * math.exp(largest - term)
        elif term > largest - 40.0:  # Smaller terms are lost to rounding.
            total += math.exp(term - largest)
    return largest + math.log(total)


@entry
def _draw_many(mixture: Components, rng: Generator, points: Matrix) -> None:
    for i in range(len(points)):
        draw(mixture, rng, row_of(points, i))


@entry
def _log_densities(mixture: Components, points: Matrix, out: Vector) -> None:
    for i in range(len(points)):
        out[i] = log_density(mixture, row_of(points, i))
