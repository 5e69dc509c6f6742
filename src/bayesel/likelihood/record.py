"""What defines a likelihood: its dual objective, its hull, its floor and its temperature."""

import math
from dataclasses import dataclass

from bayesel.compiled.routine import routine


@dataclass(frozen=True)
class DualObjective:
    """The sum of rho(margin) over the observations, as routines of a `Dual`.

    A margin is an observation's product with the multiplier, and rho is concave and increasing, with
    rho(0) = 0 and rho'(0) = 1 (Newey and Smith 2004). So one test of the convex hull serves every rho.

    Attributes
    ----------
    add_block : routine
        Adds the `current_block` to ``objective_value``, and stores ``counts * factors * rho'`` in
        ``first_derivatives`` and ``-counts * factors**2 * rho''`` in ``second_derivatives``.
    finish : routine
        Runs at the maximum, where ``log_ratio`` is minus the objective unless it sets another. For any task
        but VALUE, it turns the margins in ``by_observation[0]`` into that task's result for one copy.
    extreme_margin : float
        Beyond this a weight is so small that zero may lie on a face of the hull.
    review : routine, optional
        For a log ratio that is the sum of ``log(n * w)`` and not minus the objective. It sets ``upper_bound``
        and ``is_accurate`` at each of Newton's steps, and may read ``totals``.
    is_self_concordant : bool
        Whether a small Newton decrement proves that a maximum exists.
    multiplier_sign : float
        What turns the maximiser into the multiplier that the literature reports.
    """

    add_block: routine
    finish: routine
    extreme_margin: float
    review: routine | None = None
    is_self_concordant: bool = False
    multiplier_sign: float = 1.0


@dataclass(frozen=True)
class Likelihood:
    """A likelihood of moments, whose log is ``inverse_temperature`` times the solver's log ratio.

    One with no hull has an added row, which puts zero inside it (Chen, Variyath and Abraham 2008).
    """

    title: str
    objective: DualObjective
    has_hull: bool = True
    inverse_temperature: float = 1.0

    def adjustment(self, count: float) -> float:
        """Return what multiplies the sum of ``count`` observations to give the added row."""
        return 0.0 if self.has_hull else -max(1.0, 0.5 * math.log(count)) / count

    def floor(self, count: float) -> float:
        """Return the log likelihood's limit far from the data, where the observations look alike."""
        if self.has_hull:
            return -math.inf
        distance = -count * self.adjustment(count)
        added_weight = 1 / (1 + distance)
        other_weight = (1 - added_weight) / count
        log_ratio = count * math.log((count + 1) * other_weight) + math.log((count + 1) * added_weight)
        return self.inverse_temperature * log_ratio
