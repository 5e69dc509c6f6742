"""`empirical_likelihood`: one solve on a matrix."""

import threading
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesel.arguments import Array, finite_array, one_of, real_array
from bayesel.compiled.algebra import clear, copy, rescale, row_of
from bayesel.compiled.blocks import BLOCK
from bayesel.compiled.jit import entry, kernel
from bayesel.compiled.routine import Routine, run
from bayesel.compiled.struct import Matrix, Struct, Vector, segment
from bayesel.likelihood.dual import COTANGENT, SOLVED, UNDEFINED, WEIGHTS, Dual
from bayesel.likelihood.record import DualObjective
from bayesel.likelihood.registry import LIKELIHOODS
from bayesel.likelihood.solve import new_dual, solver
from bayesel.likelihood.sweep import sweep_rows

# On the squared Newton decrement. The last step then leaves only rounding error.
EXACT_TOLERANCE = 1e-18
_NO_COUNTS = np.empty(0)


class Status(StrEnum):
    """How a solve ended."""

    SOLVED = "solved"
    OUTSIDE_HULL = "outside_hull"
    NOT_CONVERGED = "not_converged"


_STATUSES = tuple(Status)


class Solution(NamedTuple):
    """The result of `empirical_likelihood`.

    Attributes
    ----------
    log_ratio : float
        The sum of ``log(n * w)``: minus infinity outside the hull, and NaN if not converged.
    weights : ndarray
        One weight a row, summing to 1; NaN unless solved. With ``counts``, a row's weight is that
        of all its copies together. The adjusted likelihood's added row comes last.
    multiplier : ndarray
        The Lagrange multiplier; NaN unless solved.
    status : Status
        ``"solved"``, ``"outside_hull"`` or ``"not_converged"``.
    """

    log_ratio: float
    weights: Array
    multiplier: Array
    status: Status


def empirical_likelihood(g: ArrayLike, *, kind: str = "el", counts: ArrayLike | None = None) -> Solution:
    """Return the empirical likelihood ratio of the claim that the rows of ``g`` have mean zero.

    Parameters
    ----------
    g : array_like
        The moments, shaped (n, q), or (n,) when there is one. Dependent columns are ignored.
    kind : {"el", "etel", "adjusted"}
        Empirical likelihood (Owen 2001), its exponentially tilted form (Schennach 2005), or its
        adjusted form (Chen, Variyath and Abraham 2008).
    counts : array_like, optional
        How many times each row occurs.
    """
    return _solve(g, kind, counts, WEIGHTS)[0]


def log_ratio_and_derivative(
    g: ArrayLike, *, kind: str = "el", counts: ArrayLike | None = None
) -> tuple[float, Array]:
    """Return the log ratio and its (n, q) derivative in ``g``, which is zero where it is not solved."""
    solution, derivative = _solve(g, kind, counts, COTANGENT)
    return solution.log_ratio, derivative


def checked_counts(counts: Any, rows: int) -> Array:
    """Return frequencies as floats, one for each of ``rows``."""
    counts = finite_array("counts", counts)
    if counts.shape != (rows,):
        raise ValueError(f"counts must have one entry for each of the {rows} rows, not shape {counts.shape}")
    wrong = (counts < 0) | (counts != np.floor(counts))
    if wrong.any():
        row = int(np.argmax(wrong))
        raise ValueError(
            f"counts must be whole and not negative, but is {counts[row]} at row {row}. "
            "Sampling weights belong in survey_weights"
        )
    if not counts.any():
        raise ValueError("counts are all zero")
    return counts.copy()


def require_enough_rows(g: Array, observations: float, unit: str = "rows") -> None:
    """Refuse a matrix with as many independent columns as observations, whose hull cannot hold zero."""
    if observations > g.shape[1]:
        return
    sizes = np.abs(finite_array("the moments", g)).max(axis=0)
    rank = np.linalg.matrix_rank(g / np.where(sizes > 0, sizes, 1.0))
    if observations <= rank:
        raise ValueError(
            f"there must be more {unit} than independent moments, but there are {observations:g} {unit} "
            f"and {g.shape[1]} moments, of which {rank} are independent"
        )


def _solve(g: ArrayLike, kind: str, counts: ArrayLike | None, task: int) -> tuple[Solution, Any]:
    likelihood = LIKELIHOODS[
        kind if isinstance(kind, str) and kind in LIKELIHOODS else one_of("kind", kind, LIKELIHOODS)
    ]
    whole = _as_matrix(g)
    matrix, frequencies, total, present = whole, _NO_COUNTS, float(len(whole)), None
    if counts is not None:
        frequencies = checked_counts(counts, len(whole))
        total = frequencies.sum()
        if not frequencies.all():
            present = frequencies > 0
            matrix, frequencies = whole[present], frequencies[present]
    rows, moments = matrix.shape
    require_enough_rows(matrix, total)

    workspace, adjustment = _workspace(moments, likelihood.objective), likelihood.adjustment(total)
    by_observation, multiplier = np.empty((2 if task == COTANGENT else 1, rows)), np.empty(moments)
    status, log_ratio = _run(
        workspace, transposed(matrix), frequencies, total, adjustment, task, by_observation, multiplier
    )
    if status == UNDEFINED:
        finite_array("g", whole)
    weights, derivative = by_observation[0], None
    if task == COTANGENT:
        terms = workspace.dual.terms if status == SOLVED else 0
        derivative = _with_absent_rows(by_observation[:terms].T @ workspace.dual.by_moment[:terms], present)
    weights = _with_absent_rows(weights, present)
    if likelihood.objective.multiplier_sign < 0:
        multiplier = -multiplier
    if adjustment:
        weights = np.append(weights, workspace.dual.added_ratio / (total + 1))
    if status != SOLVED:
        weights[:] = multiplier[:] = np.nan
        log_ratio = -np.inf if _STATUSES[status] is Status.OUTSIDE_HULL else np.nan
    return Solution(log_ratio, weights, multiplier, _STATUSES[status]), derivative


def _as_matrix(g: ArrayLike) -> Array:
    matrix = real_array("g", g)
    if matrix.ndim not in (1, 2) or matrix.size == 0:
        raise ValueError(f"g must be shaped (n, q) or (n,), with at least one entry, not {matrix.shape}")
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _with_absent_rows(values: Array, present: Any) -> Array:
    if present is None:
        return values
    whole = np.zeros((len(present), *values.shape[1:]))
    whole[present] = values
    return whole


class _Workspace(Struct):
    dual: Dual
    solve: Routine


_of_this_thread = threading.local()


def _workspace(moments: int, objective: DualObjective) -> _Workspace:
    """Reuse the last workspace, which takes longer to build than a small problem takes to solve."""
    workspace = getattr(_of_this_thread, "workspace", None)
    if (
        workspace is None
        or workspace.dual.point.size != moments
        or _of_this_thread.objective is not objective
    ):
        dual = new_dual(moments, objective)
        dual.tolerance, dual.sweep_rows = EXACT_TOLERANCE, sweep_rows(dual).borrowed()
        workspace = _of_this_thread.workspace = _Workspace(dual=dual, solve=solver(dual))
        _of_this_thread.objective = objective
    return workspace


def transposed(matrix: Array) -> Array:
    """Return the moments as the solver reads them, one a row. They are copied only if need be."""
    flags = matrix.flags
    if flags.f_contiguous and flags.writeable and flags.aligned:
        return matrix.T
    out = np.empty(matrix.shape[::-1])
    _transpose(np.ascontiguousarray(matrix), out)
    return out


@entry
def _transpose(matrix: Matrix, out: Matrix) -> None:
    """Copy a block at a time, since NumPy would stride over the whole matrix for each column."""
    for start in range(0, matrix.shape[0], BLOCK):
        block = matrix[start : start + BLOCK]
        for j in range(matrix.shape[1]):
            row = segment(out, j, start, len(block))
            for i in range(row.size):
                row[i] = block[i, j]


@entry
def _run(
    workspace: _Workspace,
    values: Matrix,
    counts: Vector,
    total: float,
    adjustment: float,
    task: int,
    by_observation: Matrix,
    multiplier: Vector,
) -> tuple[int, float]:
    dual = workspace.dual
    dual.values, dual.counts, dual.by_observation = values, counts, by_observation
    dual.total_count, dual.adjustment, dual.task = total, adjustment, task
    clear(dual.multiplier)
    run(workspace.solve)
    copy(dual.multiplier, multiplier)
    if task == WEIGHTS:
        _normalise(row_of(by_observation, 0), counts, total + (adjustment != 0.0))
    return dual.status, dual.log_ratio


@kernel
def _normalise(ratios: Vector, counts: Vector, total: float) -> None:
    rescale(1.0 / total, ratios)
    for i in range(counts.size):
        ratios[i] *= counts[i]
