"""Vector and triangular algebra on short arrays, where a call to BLAS would cost more than the work."""

import math

from bayesel.compiled.jit import kernel
from bayesel.compiled.struct import Matrix, Vector, segment


@kernel
def copy(source: Vector, out: Vector) -> None:
    for i in range(source.size):
        out[i] = source[i]


@kernel
def clear(out: Vector) -> None:
    for i in range(out.size):
        out[i] = 0.0


@kernel
def dot(left: Vector, right: Vector) -> float:
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@kernel
def add_scaled(factor: float, source: Vector, out: Vector) -> None:
    for i in range(source.size):
        out[i] += factor * source[i]


@kernel
def rescale(factor: float, out: Vector) -> None:
    for i in range(out.size):
        out[i] *= factor


@kernel
def row_of(matrix: Matrix, row: int) -> Vector:
    return segment(matrix, row, 0, matrix.shape[1])


@kernel
def flat(matrix: Matrix) -> Vector:
    return segment(matrix, 0, 0, matrix.size)


@kernel
def add_product(factor: float, matrix: Matrix, vector: Vector, out: Vector) -> None:
    """Add ``factor * matrix @ vector`` to ``out``."""
    for j in range(matrix.shape[0]):
        out[j] += factor * dot(row_of(matrix, j), vector)


@kernel
def transposed_product(matrix: Matrix, vector: Vector, out: Vector) -> None:
    """Set ``out`` to ``matrix.T @ vector``."""
    clear(out)
    for j in range(matrix.shape[0]):
        add_scaled(vector[j], row_of(matrix, j), out)


@kernel
def eliminate(matrix: Matrix, lower: Matrix, row: int) -> float:
    """Fill a row of a Cholesky factor left of its diagonal, and return the square of the diagonal."""
    entries = row_of(lower, row)
    for k in range(row):
        entries[k] = (matrix[row, k] - dot(segment(lower, k, 0, k), entries)) / lower[k, k]
    return matrix[row, row] - dot(segment(lower, row, 0, row), entries)


@kernel
def cholesky(matrix: Matrix, lower: Matrix, tolerance: float) -> bool:
    """Factor a matrix from its lower triangle. Fail if a pivot is below ``tolerance`` times its diagonal."""
    for j in range(matrix.shape[0]):
        pivot = eliminate(matrix, lower, j)
        if not pivot > tolerance * matrix[j, j]:
            return False
        lower[j, j] = math.sqrt(pivot)
    return True


@kernel
def solve_cholesky(lower: Matrix, right: Vector, out: Vector) -> None:
    """Solve ``lower @ lower.T @ out = right``."""
    for j in range(right.size):
        out[j] = (right[j] - dot(segment(lower, j, 0, j), out)) / lower[j, j]
    for j in range(right.size - 1, -1, -1):
        out[j] /= lower[j, j]
        add_scaled(-out[j], segment(lower, j, 0, j), out)
