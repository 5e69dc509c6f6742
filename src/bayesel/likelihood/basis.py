"""A change of basis for moments that are dependent, badly scaled, or close to the hull's edge.

Cross products square a matrix's condition number. Applying the inverse of their Cholesky factor
to the data itself, and repeating, recovers the accuracy of a QR factorisation without a copy.
"""

import math

from bayesel.compiled.algebra import (
    add_scaled,
    clear,
    copy,
    dot,
    eliminate,
    flat,
    rescale,
    row_of,
    transposed_product,
)
from bayesel.compiled.jit import kernel
from bayesel.compiled.struct import Vector
from bayesel.likelihood.dual import Dual

# A column is dependent when what is left of it is this small a part of the terms that cancelled.
_DEPENDENT = 1e-11
# A pivot below this part of its diagonal is mostly rounding error.
_UNRELIABLE = 1e-12
# Margins this small a part of their terms have no trustworthy sign.
_ON_FACE = 1e-13


@kernel
def _factor(dual: Dual, observation: int) -> float:
    return dual.factors[observation] if dual.factors.size else 1.0


@kernel
def measure_columns(dual: Dual) -> bool:
    """Store each moment's largest size, and return whether all entries are finite."""
    for j in range(dual.values.shape[0]):
        largest = 0.0
        for i in range(dual.values.shape[1]):
            size = abs(dual.values[j, i] * _factor(dual, i))
            if not size < math.inf:
                return False
            largest = max(largest, size)
        dual.column_sizes[j] = largest if largest > 1e-300 else 1.0
    return True


@kernel
def begin_basis(dual: Dual) -> None:
    """Start from the basis that scales each moment to a largest size of 1."""
    clear(flat(dual.basis))
    for j in range(dual.point.size):
        dual.basis[j, j] = 1.0 / dual.column_sizes[j]
        dual.point[j] *= dual.column_sizes[j]
    dual.rebased = True


@kernel
def whiten(dual: Dual, may_drop: bool) -> None:
    """Change the basis so that the curvature nears the identity, keeping every margin as it is."""
    lower, basis = dual.lower, dual.basis
    for j in range(dual.point.size):
        pivot, floor = eliminate(dual.curvature, lower, j), _UNRELIABLE * dual.curvature[j, j]
        length = math.sqrt(max(pivot, floor))
        for k in range(j):
            add_scaled(-lower[j, k], row_of(basis, k), row_of(basis, j))
            dual.point[k] += lower[j, k] * dual.point[j]
        is_small = length <= _DEPENDENT * _margin_bound(dual, row_of(basis, j))
        if may_drop and is_small and _cancels_in_most_rows(dual, row_of(basis, j)):
            clear(row_of(basis, j))
            length = 1.0
        elif not length > 0.0:
            length = 1.0
        rescale(1.0 / length, row_of(basis, j))
        dual.point[j] *= length
        # An infinite diagonal keeps later columns from being reduced by an unreliable one.
        lower[j, j] = length if pivot > floor else math.inf


@kernel
def _cancels_in_most_rows(dual: Dual, direction: Vector) -> bool:
    """Judge each row by its own size: beside one huge row, independent moments look dependent."""
    allowance, votes = math.sqrt(_DEPENDENT) * _margin_bound(dual, direction), 0
    for i in range(dual.values.shape[1]):
        margin, size = _margin_and_size(dual, direction, i)
        if size > 0.0:
            votes += 1 if abs(margin) <= allowance * size else -1
    return votes >= 0


@kernel
def _margin_and_size(dual: Dual, direction: Vector, observation: int) -> tuple[float, float]:
    margin = size = 0.0
    for j in range(direction.size):
        moment = dual.values[j, observation] * _factor(dual, observation)
        margin += direction[j] * moment
        size = max(size, abs(moment) / dual.column_sizes[j])
    return margin, size


@kernel
def pad_dropped(dual: Dual) -> None:
    """Give dropped moments a unit curvature, so that steps leave them alone, and count the others."""
    dual.rank = dual.point.size
    for j in range(dual.point.size if dual.rebased else 0):
        if _margin_bound(dual, row_of(dual.basis, j)) == 0.0:
            dual.curvature[j, j] = 1.0
            dual.rank -= 1


@kernel
def _margin_bound(dual: Dual, direction: Vector) -> float:
    """Return a bound on any observation's product with a direction in the original basis."""
    total = 0.0
    for j in range(direction.size):
        total += abs(direction[j]) * dual.column_sizes[j]
    return total


@kernel
def to_original(dual: Dual, direction: Vector, out: Vector) -> None:
    if dual.rebased:
        transposed_product(dual.basis, direction, out)
    else:
        copy(direction, out)


@kernel
def to_working(dual: Dual, moments: Vector, out: Vector) -> None:
    for j in range(moments.size):
        out[j] = dot(row_of(dual.basis, j), moments) if dual.rebased else moments[j]


@kernel
def touches_face(dual: Dual) -> bool:
    """Return whether ``point`` separates zero from the observations, up to rounding error."""
    measure_columns(dual)
    direction = dual.spare
    to_original(dual, dual.point, direction)
    allowance = _ON_FACE * _margin_bound(dual, direction)
    for i in range(dual.values.shape[1]):
        margin, size = _margin_and_size(dual, direction, i)
        if margin < -allowance * size:
            return False
    return True
