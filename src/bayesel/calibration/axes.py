"""Uncorrelated combinations of the parameters, each with its own spread and degrees of freedom."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayesel.arguments import Array
from bayesel.calibration.jackknife import Jackknife, Uncertainty
from bayesel.calibration.variance import DesignVariance
from bayesel.profiles.sandwich import positive_triangle

_ROUNDING = 1e-12  # of an eigenvalue, as a share of the largest


@dataclass(frozen=True)
class Axes:
    """The coordinates ``functions @ x`` have unit variance, and ``directions`` is the inverse matrix."""

    functions: Array
    directions: Array
    uncertainty: Uncertainty
    textbook_covariance: Array  # of the coordinates


def uncorrelated(covariance: Array, functions: Array) -> Array:
    """Return each function less its regression on those before it, scaled to unit variance."""
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(np.maximum(values, _ROUNDING * values[-1]))
    sizes = np.linalg.norm(functions @ root, axis=1, keepdims=True)
    triangle = positive_triangle((functions @ root / sizes).T)
    return linalg.solve_triangular(triangle.T, functions / sizes, lower=True)


def symmetric_root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.abs(values))) @ vectors.T


def axes_of(spread: Jackknife | DesignVariance, functions: Array, textbook_covariance: Array) -> Axes:
    """Return axes whose first is the first of these functions, and so on.

    A parameter that rests on few units should come early. It then has an axis to itself, and
    its heavy tails reach only the combinations that involve it.
    """
    functions = uncorrelated(spread.covariance, functions)
    uncertainty = spread.uncertainty(functions)
    functions = functions / np.sqrt(uncertainty.variance)[:, None]
    return Axes(functions, linalg.pinv(functions), uncertainty, functions @ textbook_covariance @ functions.T)
