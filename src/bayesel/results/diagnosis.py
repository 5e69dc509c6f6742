"""`diagnose`: a checked fit from anyone's draws."""

from collections.abc import Sequence
from typing import Any

from bayesel.results.checks import convergence_problems
from bayesel.results.diagnostics.interface import checked_draws
from bayesel.results.fit import Fit


def diagnose(draws: Any, names: Sequence[str] | None = None) -> Fit:
    """Check draws made elsewhere, and wrap them so that they can be summarised, plotted and saved.

    Parameters
    ----------
    draws : Fit or array_like
    names : sequence of str, optional
        One for each parameter. By default a fit's own, or ``theta[0]``, ``theta[1]`` and so on.

    Returns
    -------
    Fit
        Its ``problems`` are those of convergence alone.
    """
    cube, _ = checked_draws(draws)
    if names is None:
        names = draws.names if isinstance(draws, Fit) else [f"theta[{j}]" for j in range(cube.shape[2])]
    fit = Fit(
        draws=cube.copy(),
        names=[names] if isinstance(names, str) else [str(name) for name in names],
        statistics=draws.statistics if isinstance(draws, Fit) else {},
    )
    fit.problems.extend(convergence_problems(fit.draws, fit.names, fit.statistics))
    return fit
