"""Finds where an independence proposal is too light, by probing: a chain cannot show what it never reached.

An independence chain stays at a point for a time in proportion to its weight, the target's density
over the proposal's. So where the weight is huge the chain almost never goes, and then it sticks.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import Array
from bayesel.optimize.ascent import Mode, conditional_widths
from bayesel.posterior.evaluator import Evaluator
from bayesel.samplers.distribution import Proposal
from bayesel.sampling.lines import HalfLine, follow

# A point is starved of proposals if its weight is this many times the median weight.
_STARVED = 100.0
_SELDOM = 1e-5  # a share of the proposals
_MASS_THAT_MATTERS = 1e-3
# Less mass than that still matters if it holds most of the variance, down to this much.
_LEAST_MASS = 1e-6
_MOST_AXES, _RAYS = 6, 8


@dataclass(frozen=True)
class Shortfall:
    """A part of the target that a proposal all but misses."""

    mass: float
    where: str
    is_unreachable: bool  # the proposal has no density there at all
    is_at_edge: bool  # of the target's support

    def __str__(self) -> str:
        percent = np.format_float_positional(100 * self.mass, 2, fractional=False, trim="-")
        place = f"{self.where}, where roughly {percent}% of the target's mass lies"
        default = "the default sampler"
        if self.is_unreachable:
            return (
                f"The proposal's tails are too light: it has no density {place}. No run can reach that part. "
                f"Use a proposal that covers the target's whole support, or {default}."
            )
        remedy = (
            "a proposal whose density rises at that bound at least as steeply as the target's"
            if self.is_at_edge
            else "a wider proposal with heavier tails, such as stats.cauchy or a Student t"
        )
        return (
            f"The proposal's tails are too light {place}. A chain seldom gets there and sticks when it does, "
            f"so the draws can look settled and still be wrong. Use {remedy}, or {default}."
        )


@dataclass(frozen=True)
class _Line:
    """The target's distribution on a line or a ray, and where the proposal starves it."""

    thetas: Array
    shares: Array
    log_weights: Array
    starved: NDArray[np.bool_]
    spreads: Array  # each point's share of the mean squared distance

    @property
    def _spread(self) -> float:
        return float(self.spreads @ self.starved)

    @property
    def mass(self) -> float:
        """The starved mass, or zero if it is too little to matter even when several axes have as much."""
        mass = float(self.shares @ self.starved)
        return mass if mass > (_LEAST_MASS if self._spread > 0.5 else 0.1 * _MASS_THAT_MATTERS) else 0.0

    @property
    def matters(self) -> bool:
        return self.mass > _MASS_THAT_MATTERS or (self.mass > 0 and self._spread > 0.5)


class TailProbe:
    """The target along lines through a mode, to compare proposals with.

    The axes find a parameter with heavy tails of its own, the longest principal axes find a
    correlation that the proposal lacks, and rays in random directions find tails that all share.
    ``evaluator`` must be in free coordinates, in which going far out also closes in on any bound.
    """

    def __init__(self, evaluator: Evaluator, mode: Mode, names: list[str]) -> None:
        self._evaluator, self._mode, self._names = evaluator, mode, names
        self._widths = conditional_widths(mode.factor)

    def shortfall(self, proposal: Proposal) -> Shortfall | None:
        """Return the worst part of the target that ``proposal`` starves, if any matters."""
        with np.errstate(all="ignore"):
            axes = {j: self._line(proposal, self._axis(j)) for j in self._suspect_axes(proposal)}
            found = []
            worst = max(axes, key=lambda j: (axes[j].matters, axes[j].mass))
            total = 1 - math.prod(1 - line.mass for line in axes.values())
            if axes[worst].matters or total > _MASS_THAT_MATTERS:
                found.append(self._described(axes[worst], total, worst))
            for lines in self._oblique_lines(proposal):
                line, mass = max(lines, key=lambda line: line.mass), np.mean([line.mass for line in lines])
                if mass > _MASS_THAT_MATTERS or all(line.matters for line in lines):
                    found.append(self._described(line, float(mass), None))
        # An axis is the easiest to act on, so it is reported unless another direction is far worse.
        worst_mass = max((shortfall.mass for shortfall in found), default=0.0)
        return next((shortfall for shortfall in found if shortfall.mass > worst_mass / 3), None)

    def _axis(self, j: int) -> Array:
        return np.eye(1, self._widths.size, j)[0] * self._widths[j]

    def _suspect_axes(self, proposal: Proposal) -> list[int]:
        """Return the axes on which the weight is highest some way out, or all if they are few."""
        if self._widths.size <= _MOST_AXES:
            return list(range(self._widths.size))
        scores = []
        for j in range(self._widths.size):
            points = self._mode.point + np.outer([-300, -20, -3, 3, 20, 300], self._axis(j))
            values = self._evaluator.tolerant_values(points, np.full(6, self._mode.value - _STARVED))
            log_weights = self._weigh(proposal, points, values)[1]
            scores.append(log_weights[values > self._mode.value - 30].max(initial=-math.inf))
        return np.argsort(scores)[-_MOST_AXES:].tolist()

    def _oblique_lines(self, proposal: Proposal) -> Iterator[list[_Line]]:
        """Yield groups of lines, each of which gives one estimate of the starved mass."""
        factor, rng = self._mode.factor, np.random.default_rng(0)
        if len(factor) == 1:
            return
        sizes = np.linalg.norm(factor, axis=1)
        for direction in np.linalg.svd(factor / sizes[:, None])[2][:2]:
            yield [self._line(proposal, factor @ direction)]
        directions = rng.standard_normal((_RAYS // 2, len(factor)))
        steps = (directions / np.linalg.norm(directions, axis=1)[:, None]) @ factor.T
        rays = [follow(self._evaluator, self._mode.point, step, len(factor)) for step in (*steps, *-steps)]
        yield [self._compared(proposal, [ray]) for ray in rays]

    def _line(self, proposal: Proposal, step: Array) -> _Line:
        return self._compared(
            proposal, [follow(self._evaluator, self._mode.point, s * step) for s in (-1, 1)]
        )

    def _weigh(self, proposal: Proposal, points: Array, values: Array) -> tuple[Array, Array]:
        """Return the parameters at free points, and the log weights there."""
        thetas, inside = points.copy(), values > -math.inf
        natural = values - self._evaluator.constrain_in_place(thetas)
        log_weights = np.full(len(points), -math.inf)
        if inside.any():
            log_weights[inside] = natural[inside] - np.fmax(
                _log_proposal(proposal, thetas[inside]), -math.inf
            )
        return thetas, log_weights

    def _compared(self, proposal: Proposal, halves: list[HalfLine]) -> _Line:
        points = np.concatenate([half.points for half in halves])
        thetas, log_weights = self._weigh(proposal, points, np.concatenate([half.values for half in halves]))
        log_masses = np.concatenate([half.log_masses for half in halves])
        shares = np.nan_to_num(np.exp(log_masses - np.logaddexp.reduce(log_masses)))
        starved = _starved(shares, log_weights)
        if len(halves) == 1:
            # In many dimensions a proposal that is too wide has great weights too, but at the centre.
            starved &= log_weights > log_weights[0]
        spreads = shares * np.square(self._mode.distances(points))
        return _Line(thetas, shares, log_weights, starved, np.nan_to_num(spreads / spreads.sum()))

    def _described(self, line: _Line, mass: float, axis: int | None) -> Shortfall:
        is_unreachable = bool((line.log_weights[line.starved] == math.inf).all())
        if axis is not None:
            place, is_at_edge = _place_on_axis(line, line.thetas[:, axis])
            return Shortfall(mass, f"for {self._names[axis]} {place}", is_unreachable, is_at_edge)
        heaviest = np.array2string(
            line.thetas[np.argmax(line.shares * line.starved)], precision=3, threshold=10
        )
        return Shortfall(mass, f"around and beyond {heaviest}", is_unreachable, False)


def _starved(shares: Array, log_weights: Array) -> NDArray[np.bool_]:
    order = np.argsort(log_weights)
    median = log_weights[order[np.argmax(np.cumsum(shares[order]) >= 0.5)]]
    starved = (log_weights > median + math.log(_STARVED)) | (log_weights == math.inf)
    if shares @ starved > 0.1:
        # The proposal may miss the median too. So add the heaviest weights that it all but never draws.
        proposed = np.logaddexp.accumulate(np.fmax(np.log(shares) - log_weights, -math.inf)[order[::-1]])
        starved[order[::-1]] |= proposed < proposed[-1] + math.log(_SELDOM)
    return starved & (shares > 0)


def _place_on_axis(line: _Line, values: Array) -> tuple[str, bool]:
    """Return where on an axis the starved points lie, and whether that is a sliver at a pole."""
    has_mass = line.shares > 0
    fed, starved, shares = values[has_mass & ~line.starved], values[line.starved], line.shares[line.starved]
    if not fed.size:
        return "anywhere near the mode", False
    middle, bulk = np.median(fed), np.ptp(values[line.shares >= 0.2 * line.shares.max()])

    def rounded(value: float) -> str:
        return f"{round(value, 2 - math.floor(math.log10(max(abs(value - middle), bulk, 1e-300)))):z.15g}"

    places, is_at_edge = [], True
    for word, sign in (("below", -1), ("above", 1)):
        side = sign * (starved - middle) > 0
        if shares[side].sum() > 0.02 * shares.sum():
            first = sign * np.min(sign * starved[side])
            last_fed = sign * np.max(sign * fed, where=sign * fed < sign * first, initial=sign * middle)
            is_sliver = np.ptp(starved[side]) < 0.01 * bulk
            places.append(
                f"very near {rounded(first)}" if is_sliver else f"{word} {rounded((first + last_fed) / 2)}"
            )
            is_at_edge &= bool(is_sliver)
    return " and ".join(places), is_at_edge


def _log_proposal(proposal: Proposal, thetas: Array) -> Array:
    """Return the log density, and NaN where it raises, as ``math.log`` does once a density underflows."""
    try:
        return proposal.log_density(thetas)
    except (ArithmeticError, ValueError):
        if len(thetas) == 1:
            return np.array([math.nan])
        return np.concatenate([_log_proposal(proposal, theta[None]) for theta in thetas])
