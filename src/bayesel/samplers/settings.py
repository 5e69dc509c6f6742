"""Checks of the numbers, vectors and matrices that samplers take."""

from typing import Any

import numpy as np

from bayesel.arguments import Array, finite_array


def frozen_scale(name: str, value: Any, max_dimensions: int = 2) -> Any:
    """Return a positive number, a positive vector or a square matrix as floats in tuples, or None."""
    if value is None:
        return None
    array = finite_array(name, value)
    if array.ndim > max_dimensions or array.size == 0 or len(set(array.shape)) > 1:
        forms = "a number, a vector or a square matrix" if max_dimensions == 2 else "a number or a vector"
        raise ValueError(f"{name} must be {forms}, not of shape {array.shape}")
    if array.ndim < 2 and (array <= 0).any():
        raise ValueError(f"{name} must be positive, not {array.tolist()}")
    if array.ndim == 0:
        return float(array)
    return tuple(array.tolist()) if array.ndim == 1 else tuple(map(tuple, array.tolist()))


def is_symmetric(matrix: Array) -> bool:
    size = np.sqrt(np.abs(np.diag(matrix)))
    return bool((np.abs(matrix - matrix.T) <= 1e-8 * np.outer(size, size)).all())


def cholesky_of(name: str, matrix: Array) -> Array:
    """Return the Cholesky factor of a setting that must be a covariance."""
    if not is_symmetric(matrix):
        raise ValueError(f"{name} must be symmetric and positive definite, but it is not symmetric")
    try:
        return np.asarray(np.linalg.cholesky(matrix), float)
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be positive definite") from None


def as_matrix(name: str, setting: Any, dimension: int) -> Array:
    """Return a matrix setting as it is, and a number or vector as a diagonal matrix."""
    array = np.array(setting, dtype=float)
    if array.size == 1 and array.ndim < 2:
        return np.eye(dimension) * array
    if len(array) != dimension:
        raise ValueError(f"{name} has shape {array.shape}, but there are {dimension} parameters")
    return np.diag(array) if array.ndim == 1 else array
