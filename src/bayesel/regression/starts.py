"""Checks a regression's design, and finds its classical estimate and default priors."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from bayesel.arguments import Array
from bayesel.parallel.blas import WORK_THAT_BLAS_SHARES, one_blas_thread
from bayesel.posterior.marginals import Marginal
from bayesel.posterior.rows import Rows
from bayesel.regression import degeneracy
from bayesel.regression.classical import calibrated, newton, quantile_fit
from bayesel.regression.families import LINKS, Family
from bayesel.regression.index_source import IndexSource
from bayesel.regression.places import Places
from bayesel.regression.priors import normal_priors
from bayesel.regression.separation import refuse_separation
from bayesel.regression.span import Span, listed, row_shares

# Newton's method needs fewer steps than this unless the data are separated, or nearly so.
_USUAL_STEPS, _MOST_STEPS = 20, 100


@dataclass(frozen=True)
class Problem:
    """A regression on its merged rows, with what messages need to name things."""

    source: IndexSource
    family: Family
    rows: Rows
    known: Array
    response_name: str
    names: Sequence[str]
    moment_names: Sequence[str]
    places: Places


@dataclass(frozen=True)
class Start:
    estimate: Array
    priors: list[Marginal]
    converged: bool = True
    textbook_priors: list[Marginal] | None = None  # where they differ


def find_start(problem: Problem) -> Start:
    # A long table takes thousands of small products, and on a busy machine BLAS's threads stall each one.
    with one_blas_thread() if problem.source.design.size >= WORK_THAT_BLAS_SHARES else nullcontext():
        return _checked_start(problem)


def _checked_start(problem: Problem) -> Start:
    source = problem.source
    span = moment_span = Span(source.design, row_shares(problem.rows, source.rows))
    degeneracy.refuse_collinear(span, problem.names, "predictors")
    if source.instruments is not source.design:
        moment_span = Span(source.instruments, span.weights)
        degeneracy.refuse_collinear(moment_span, problem.moment_names, "instruments")
    if not source.offset.size and np.ptp(source.response[span.weights > 0]) == 0:
        raise ValueError(f"the response {problem.response_name!r} is the same in every row that is used")
    start = _start(problem, span, moment_span)
    degeneracy.refuse_lone_row(moment_span, problem.moment_names, problem.rows, problem.places)
    if start.converged and source.quantile is None:
        _check_residuals(problem, moment_span, start.estimate)
    if len(problem.known) and (weights := calibrated(problem.known, span.weights)) is not None:
        spans = [Span(matrix, weights) for matrix in (span.matrix, moment_span.matrix)]
        return replace(start, estimate=_start(problem, *spans).estimate)
    return start


@np.errstate(all="ignore")
def _start(problem: Problem, span: Span, moment_span: Span) -> Start:
    source = problem.source
    if source.quantile is not None:
        return _quantile_start(problem, span, source.quantile)
    if source.instruments is source.design:
        return _glm_start(problem, span)
    return _iv_start(problem, span, moment_span)


def _check_residuals(problem: Problem, span: Span, estimate: Array) -> None:
    source, y = problem.source, problem.source.response
    index = estimate @ source.design + (source.offset if source.offset.size else 0.0)
    rounding = (
        1e-14 * np.abs(y) + 1e-11 * span.size_of(y - span.weights @ y)
        if problem.family.is_linear
        else 1e-10 * np.abs(y)
    )
    degeneracy.refuse_exact_fit(
        span, problem.moment_names, np.abs(y - problem.family.mean(index)) <= rounding, problem.places
    )
    if problem.rows.unit == "clusters":
        degeneracy.refuse_lone_cluster(
            span, problem.moment_names, problem.rows, source.residuals_at(index)[0], problem.places
        )


def _constant(span: Span, names: Sequence[str]) -> Array:
    """Return coefficients that make the index 1 in every row, or zeros if there are none."""
    if "Intercept" in names and (span.matrix[names.index("Intercept")] == 1).all():
        return np.array([float(name == "Intercept") for name in names])
    theta = span.regress(np.ones(len(span.weights)))
    return np.where(np.abs(theta) * span.sizes > 1e-9, theta, 0.0) * (
        span.size_of(theta @ span.matrix - 1) < 1e-9
    )


def _priors(span: Span, centre: Array, spread: float) -> list[Marginal]:
    """Scale each prior by how far its coefficient can move while the index moves by ``spread``."""
    if not spread > 0:
        raise ValueError("the offset fits the response exactly, so there is nothing to estimate")
    return normal_priors(centre, spread * np.linalg.norm(span.whitener, axis=0))


def _quantile_start(problem: Problem, span: Span, quantile: float) -> Start:
    y = problem.source.response
    count = problem.rows.total_count if problem.rows.unit == "rows" else len(y)
    estimate = quantile_fit(span, y, quantile, count)
    centre = _constant(span, problem.names) * (span.weights @ y)
    spread = max(span.size_of(y - centre @ span.matrix), span.size_of((estimate - centre) @ span.matrix))
    return Start(estimate, _priors(span, centre, spread))


def _iv_start(problem: Problem, span: Span, instruments: Span) -> Start:
    """Use two-stage least squares. Only the textbook priors widen as the instruments weaken."""
    y, names = problem.source.response, problem.names
    if len(problem.moment_names) < len(names):
        raise ValueError(
            f"there are {len(names)} coefficients but only {len(problem.moment_names)} instruments, counting "
            "the intercept. The instruments must list the exogenous predictors too"
        )
    fitted = instruments.coordinates(span.matrix)
    _, strengths, directions = np.linalg.svd(fitted @ span.whitener.T)
    if strengths[-1] < 1e-9:
        parts = np.abs(directions[-1] @ span.whitener) * span.sizes
        unidentified = listed(names, np.flatnonzero(parts > 1e-6 * parts.max()))
        raise ValueError(
            f"the instruments are uncorrelated with a combination of {unidentified}, so cannot identify it"
        )
    first_stage = Span(fitted.T, np.ones(len(fitted)))
    centre = _constant(span, names) * (span.weights @ y)
    deviations = y - centre @ span.matrix
    estimate = centre + first_stage.regress(instruments.coordinates(deviations))
    priors, textbook_priors = (
        _priors(each, centre, span.size_of(deviations)) for each in (span, first_stage)
    )
    return Start(estimate, priors, textbook_priors=textbook_priors)


def _glm_start(problem: Problem, span: Span) -> Start:
    source, family, link = problem.source, problem.family, LINKS[problem.family.link]
    y, offset = source.response, source.offset if source.offset.size else 0.0
    average = span.weights @ y
    if not family.bounds[0] < average < family.bounds[1] or not np.isfinite(link.index(average)):
        raise ValueError(
            f"the response {problem.response_name!r} averages {average:g}, which a {family.name} model "
            f"with the {family.link} link cannot fit"
        )
    # Halfway to the average, every response is a valid mean.
    rough = link.index(y if family.is_linear else average * (1 + np.maximum(y / average, 0)) / 2) - offset
    constant = _constant(span, problem.names)
    centre = constant * (link.index(average) - np.sum(span.weights * offset))
    spread = max(span.size_of(rough - centre @ span.matrix), float(link.is_unitless))
    guesses = [centre + span.regress(rough - centre @ span.matrix)]
    guesses += [constant * (link.index(average) - shift) for shift in (np.min(offset), np.max(offset))]
    del rough
    estimate, converged = _solve(problem, span, guesses, 1e-6 * spread)
    spread = max(spread, span.size_of((estimate - centre) @ span.matrix))
    return Start(estimate, _priors(span, centre, spread), converged)


def _solve(problem: Problem, span: Span, guesses: list[Array], tolerance: float) -> tuple[Array, bool]:
    source = problem.source
    offset = source.offset if source.offset.size else 0.0
    valid = (g for g in guesses if np.isfinite(source.residuals_at(g @ span.matrix + offset)[0]).all())
    theta, converged = newton(
        span, source.residuals_at, offset, next(valid, guesses[0]), tolerance, _USUAL_STEPS
    )
    if converged:
        return theta, True
    refuse_separation(span, problem.names, source.response, problem.family.bounds, problem.places)
    return newton(span, source.residuals_at, offset, theta, tolerance, _MOST_STEPS)
