"""Products on a block of a long matrix, stored with one variable a row and one observation a column.

Each loop handles four variables at once, so that it is bound by arithmetic and not by loads.
"""

from bayesel.compiled.algebra import add_scaled, dot
from bayesel.compiled.jit import inlined, kernel
from bayesel.compiled.struct import Matrix, Vector, segment

BLOCK = 512


@inlined
def _four_rows(matrix: Matrix, first: int, start: int, size: int) -> tuple[Vector, Vector, Vector, Vector]:
    return (
        segment(matrix, first, start, size),
        segment(matrix, first + 1, start, size),
        segment(matrix, first + 2, start, size),
        segment(matrix, first + 3, start, size),
    )


@kernel
def combine_rows(coefficients: Vector, matrix: Matrix, start: int, out: Vector) -> None:
    """Set ``out`` to ``coefficients @ matrix[:, start:start + out.size]``."""
    first, coefficient = segment(matrix, 0, start, out.size), coefficients[0]
    for i in range(out.size):
        out[i] = coefficient * first[i]
    grouped = 1 + (coefficients.size - 1) // 4 * 4
    for j in range(1, grouped, 4):
        a, b, c, d = _four_rows(matrix, j, start, out.size)
        ka, kb, kc, kd = coefficients[j], coefficients[j + 1], coefficients[j + 2], coefficients[j + 3]
        for i in range(out.size):
            out[i] += ka * a[i] + kb * b[i] + kc * c[i] + kd * d[i]
    for j in range(grouped, coefficients.size):
        add_scaled(coefficients[j], segment(matrix, j, start, out.size), out)


@kernel
def add_row_products(matrix: Matrix, start: int, weights: Vector, out: Vector) -> None:
    """Add ``matrix[:out.size, start:start + weights.size] @ weights`` to ``out``."""
    grouped = out.size // 4 * 4
    for j in range(0, grouped, 4):
        a, b, c, d = _four_rows(matrix, j, start, weights.size)
        sums = (0.0, 0.0, 0.0, 0.0)
        for i in range(weights.size):
            sums = _add_four(sums, weights[i], a[i], b[i], c[i], d[i])
        _store_four(sums, segment(out, 0, j, 4))
    for j in range(grouped, out.size):
        out[j] += dot(segment(matrix, j, start, weights.size), weights)


@kernel
def add_gram(matrix: Matrix, start: int, weights: Vector, scratch: Matrix, out: Matrix) -> None:
    """Add the block's weighted cross products to the lower triangle of ``out``. ``scratch`` has 4 rows."""
    count, size = out.shape[0], weights.size
    grouped = count // 4 * 4
    for j in range(count):
        source, scaled = segment(matrix, j, start, size), segment(scratch, j % 4, 0, size)
        for i in range(size):
            scaled[i] = source[i] * weights[i]
        if j >= grouped:
            add_row_products(matrix, start, scaled, segment(out, j, 0, j + 1))
        elif j % 4 == 3:
            for k in range(0, j, 4):
                _add_tile(scratch, matrix, start, size, j - 3, k, out)


@kernel
def _add_tile(
    scaled: Matrix, matrix: Matrix, start: int, size: int, top: int, left: int, out: Matrix
) -> None:
    s, t, u, v = _four_rows(scaled, 0, 0, size)
    a, b, c, d = _four_rows(matrix, left, start, size)
    first = second = third = fourth = (0.0, 0.0, 0.0, 0.0)
    for i in range(size):
        first = _add_four(first, s[i], a[i], b[i], c[i], d[i])
        second = _add_four(second, t[i], a[i], b[i], c[i], d[i])
        third = _add_four(third, u[i], a[i], b[i], c[i], d[i])
        fourth = _add_four(fourth, v[i], a[i], b[i], c[i], d[i])
    _store_four(first, segment(out, top, left, 4))
    _store_four(second, segment(out, top + 1, left, 4))
    _store_four(third, segment(out, top + 2, left, 4))
    _store_four(fourth, segment(out, top + 3, left, 4))


Four = tuple[float, float, float, float]


@kernel
def _add_four(sums: Four, weight: float, a: float, b: float, c: float, d: float) -> Four:
    return sums[0] + weight * a, sums[1] + weight * b, sums[2] + weight * c, sums[3] + weight * d


@kernel
def _store_four(sums: Four, out: Vector) -> None:
    out[0] += sums[0]
    out[1] += sums[1]
    out[2] += sums[2]
    out[3] += sums[3]
