"""Checks of a run that need its target, and not only its draws."""

import math
from dataclasses import dataclass, field

import numpy as np

from bayesel.arguments import Array
from bayesel.models.model import Model
from bayesel.optimize.ascent import Mode
from bayesel.posterior.evaluator import Evaluator, Tally, prior_evaluator
from bayesel.wording import listed

_DRAWS_EXAMINED = 200
_FEW_OBSERVATIONS = 30
# Missed or spurious mass above this share would move the end of a 95% interval.
_SHARE_THAT_MATTERS = 0.025
# A rejected point is near the draws within this many times their central 68% range. It must also be
# within so many standard deviations of one of them, beyond their own distances apart.
_NEAR, _BEYOND_DRAWS = 5.0, 2.0
# A mode stands apart if the log density dips this far on the way to each of so many nearest draws.
_VALLEY_DEPTH, _PATHS = 1.0, 8


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def spaced(draws: Array, count: int) -> Array:
    """Return up to about ``count`` draws, evenly spaced along every chain, as rows."""
    stride = max(1, draws.shape[0] * draws.shape[1] // count)
    return draws[:, ::stride].reshape(-1, draws.shape[2])


def report_rejections(findings: Findings, tally: Tally, draws: Array) -> None:
    """Report the points at which the chains could not evaluate the density."""

    def report(text: str, remedy: str, points: list[list[float]]) -> None:
        if near := _near_draws(points, draws):
            findings.problems.append(f"{text}; one was theta = {near[0]}. {remedy}")
        else:
            findings.notes.append(f"{text}; the first was theta = {points[0]}. They lie far from the draws.")

    counts = tally.by_outcome()
    if counts["not_converged"]:
        report(
            f"The solver did not converge at {counts['not_converged']:,} points, which were rejected",
            "The posterior may be cut short. Rescale the data, or drop moments that are nearly dependent.",
            tally.unsolved_points,
        )
    if counts["undefined"]:
        report(
            f"The function gave NaN or infinity at {counts['undefined']:,} points, which were rejected",
            "If such values are impossible, give a prior that rules them out; if not, mend the function.",
            tally.undefined_points,
        )


def _near_draws(points: list[list[float]], draws: Array) -> list[list[float]]:
    """Return the points that are near the draws in each parameter, and also in all of them together."""
    if not draws.size:
        return points
    rows = spaced(draws, 4000)
    low, middle, high = np.quantile(rows, [0.16, 0.5, 0.84], axis=0)
    near = [point for point in points if (np.abs(point - middle) <= _NEAR * (high - low)).all()]
    if not near or len(rows) < _DRAWS_EXAMINED or not (high > low).all():
        return near
    correlation = np.corrcoef(rows.T) + 1e-10 * np.eye(middle.size)
    whitening = np.linalg.inv(np.linalg.cholesky(correlation)).T / rows.std(axis=0)[:, None]
    # Two draws are typically the root of twice the dimension apart.
    reach = math.sqrt(2 * middle.size) + _BEYOND_DRAWS
    return [point for point in near if np.linalg.norm((rows - point) @ whitening, axis=1).min() < reach]


def report_unused_parameters(
    findings: Findings, model: Model, evaluator: Evaluator, draws: Array, slopes: Array
) -> None:
    """Report parameters that the moments ignore. Only those with no ``slopes`` at the mode are suspects."""
    points = evaluator.to_free(spaced(draws, _DRAWS_EXAMINED))
    unused = [j for j in np.flatnonzero(~slopes.any(axis=0)).tolist() if _is_unused(evaluator, points, j)]
    tied = [j for j in unused if _is_tied_by_prior(model, points[0], points.std(axis=0), j)]
    if tied:
        findings.notes.append(
            f"The moments do not use {listed([model.names[j] for j in tied])}; "
            "only the prior ties it to the other parameters."
        )
    if loose := [model.names[j] for j in unused if j not in tied]:
        findings.problems.append(
            f"The moments never use {listed(loose)}, so its draws just follow its prior. "
            "Check the function, or drop the parameter."
        )


def _is_unused(evaluator: Evaluator, points: Array, j: int) -> bool:
    """Say whether some draws keep their moments when parameter j takes the extremes of all the draws."""
    for point in points[:: max(1, len(points) // 3)]:
        moved = np.where(np.arange(point.size) == j, np.quantile(points[:, j], [[0], [0.5], [1]]), point)
        totals = [total for each in moved if (total := evaluator.moment_totals(each)) is not None]
        if not all(np.array_equal(total, totals[0]) for total in totals):
            return False
    return True


def _is_tied_by_prior(model: Model, point: Array, widths: Array, j: int) -> bool:
    """Return whether the prior makes parameter j depend on the others, as in a hierarchical model."""
    own = np.eye(1, point.size, j)[0] * widths[j] * 0.3
    others = np.where(own == 0, widths * np.linspace(0.1, 0.3, point.size), 0.0)
    prior = prior_evaluator(model.prior, unconstrained=True)
    corners = prior.values(point + np.array([0 * own, own, others, own + others]))
    return not abs(corners @ [1, -1, -1, 1]) < 1e-9 * (1 + abs(corners[0]))


def note_few_observations(findings: Findings, model: Model) -> None:
    """The textbook posterior is computed rightly at any size, but its intervals cover only at large ones."""
    if not model.calibrate and model.unit_count < _FEW_OBSERVATIONS:
        findings.notes.append(
            f"With only about {model.unit_count:.0f} independent {model.observations.rows.unit}, "
            "intervals may cover the truth much less often than their level says."
        )


def report_swamping(findings: Findings, model: Model, draws: Array, mode: Mode) -> bool:
    """Report, and say, whether an adjusted likelihood's floor times a wide prior outweighs the data."""
    floor = model.likelihood_floor
    power = model.calibration.power if model.calibration else 1.0
    values = model.likelihood_evaluator().values(spaced(draws, _DRAWS_EXAMINED))
    # Far from the data the log likelihood is near its floor. Near them it is about minus half a chi-squared.
    share = float(np.mean(values < min(0.85 * floor, values.max() - 2)))
    if model.prior.is_normalised:
        share = max(share, 1 / (1 + math.exp(min(mode.log_mass - power * floor, 500.0))))
    if is_swamped := share > _SHARE_THAT_MATTERS:
        findings.problems.append(
            f"The adjusted likelihood never falls below its floor of {floor:.1f}, so the prior swamps it: "
            f"about {share:.0%} of the posterior lies where the data say nothing. "
            "Narrow the prior, or use the default likelihood, 'el'."
        )
    return is_swamped


def report_missed_modes(
    findings: Findings, modes: list[Mode], evaluator: Evaluator, draws: Array, was_named: bool
) -> None:
    """Report modes that hold a fair part of the mass, and that the draws all but miss."""
    masses = np.exp([mode.log_mass - modes[0].log_mass for mode in modes])
    points = evaluator.to_free(spaced(draws, 20_000))
    missed = [
        (share, mode)
        for share, mode in zip(masses / masses.sum(), modes, strict=True)
        if len(modes) > 1 and _is_missed(mode, share, points, evaluator)
    ]
    if (share := sum(share for share, _ in missed)) > _SHARE_THAT_MATTERS:
        place = np.array2string(evaluator.to_parameters(missed[0][1].point), precision=4, threshold=10)
        remedy = "Leave the sampler to be chosen for you, or fit" if was_named else "Fit"
        findings.problems.append(
            f"The chains missed another mode, near {place}; what they missed holds roughly {share:.0%} "
            f"of the mass. {remedy} each mode with a prior that keeps to it."
        )


def _is_missed(mode: Mode, share: float, points: Array, evaluator: Evaluator) -> bool:
    """Say whether few draws are near a mode, and a valley parts it from the nearest ones.

    Without a valley it is a point on a ridge, where Laplace's method misjudges the mass.
    """
    distances = mode.distances(points)
    if np.mean(distances < math.sqrt(points.shape[1]) + 2) >= 0.2 * share:
        return False
    nearest = points[np.argsort(distances)[:_PATHS]]
    paths = mode.point + np.linspace(0, 1, 12)[:, None, None] * (nearest - mode.point)
    values = evaluator.tolerant_values(paths.reshape(-1, points.shape[1])).reshape(paths.shape[:2])
    return bool((values.min(axis=0) < np.minimum(values[0], values[-1]) - _VALLEY_DEPTH).all())
