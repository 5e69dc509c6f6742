"""Bayesian inference from estimating equations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesel.errors import FitWarning as FitWarning
    from bayesel.inference.many.coverage import coverage as coverage
    from bayesel.inference.many.fits import sample_many as sample_many
    from bayesel.integrations.delicatessen import from_delicatessen as from_delicatessen
    from bayesel.models.builtin.means import mean as mean
    from bayesel.models.builtin.regressions import glm as glm
    from bayesel.models.builtin.regressions import iv as iv
    from bayesel.models.builtin.regressions import quantile_regression as quantile_regression
    from bayesel.results.fit import Fit as Fit
    from bayesel.results.storage import load as load
    from bayesel.study.proposals import proposal_study as proposal_study
    from bayesel.tables.reading import read_table as read_table

__version__ = "0.1.0"

# Names load on first use, so that importing the package does not import Numba, SciPy or pandas.
_HOMES = {
    "elhmc": "compat.elhmc",
    "evidence": "inference.evidence",
    "compare": "inference.comparison",
    "free_moments": "inference.doubtful_moments",
    "Model": "models.model",
    "Density": "models.density",
    "sample": "inference.sample",
    "sample_many": "inference.many.fits",
    "coverage": "inference.many.coverage",
    "estimate": "inference.estimation.estimate",
    "EstimationError": "errors",
    "NUTS": "samplers.nuts",
    "HMC": "samplers.hmc",
    "Independence": "samplers.independence",
    "RandomWalk": "samplers.random_walk",
    "AdaptiveMetropolis": "samplers.random_walk",
    "RobustAdaptiveMetropolis": "samplers.random_walk",
    "mean": "models.builtin.means",
    "glm": "models.builtin.regressions",
    "iv": "models.builtin.regressions",
    "quantile_regression": "models.builtin.regressions",
    "proposal_study": "study.proposals",
    "SupportError": "errors",
    "empirical_likelihood": "likelihood.matrix",
    "Fit": "results.fit",
    "FitWarning": "errors",
    "load": "results.storage",
    "read_table": "tables.reading",
    "from_delicatessen": "integrations.delicatessen",
}
_SUBMODULES = {"datasets": "datasets", "diagnostics": "results.diagnostics", "plots": "results.plots"}

__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        value = getattr(import_module(f"bayesel.{_HOMES[name]}"), name)
    elif name in _SUBMODULES:
        value = import_module(f"bayesel.{_SUBMODULES[name]}")
    else:
        raise AttributeError(f"module 'bayesel' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
