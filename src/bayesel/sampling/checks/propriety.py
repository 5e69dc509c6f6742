"""Whether a posterior has a finite integral."""

from bayesel.optimize.ascent import Mode
from bayesel.optimize.rays import endless_parameter
from bayesel.posterior.moment_target import MomentTarget
from bayesel.posterior.target import Target


def impropriety(target: Target, mode: Mode) -> str | None:
    """Return the problem of an improper posterior. A likelihood ratio is at most 1, so the prior is too."""
    if target.prior.is_normalised:
        return None
    # The calibration gives a likelihood that levels off Cauchy's tails, which come from no data and no prior.
    textbook = target.textbook() if isinstance(target, MomentTarget) else target
    if (j := endless_parameter(textbook.evaluator(unconstrained=True), mode)) is None:
        return None
    cause = f"is improper: along {target.names[j]} its tails fall too slowly to have a finite integral."
    if isinstance(target, MomentTarget):
        return f"The prior times the empirical likelihood {cause} Give a proper prior."
    return f"The density {cause} Mend the function."
