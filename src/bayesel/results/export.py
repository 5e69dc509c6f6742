"""Handing a fit to ArviZ."""

from typing import Any

import numpy as np

from bayesel.results.record import FitRecord

CONVENTIONAL_NAMES = {
    "log_density": "lp",
    "acceptance": "acceptance_rate",
    "steps": "n_steps",
    "diverged": "diverging",
    "depth": "tree_depth",
}
TYPES = {"diverged": bool, "left_support": bool, "steps": np.int64, "depth": np.int64}


def to_arviz(fit: FitRecord) -> Any:
    """Return the draws and sampler statistics in the container of the installed ArviZ."""
    try:
        import arviz
        import xarray
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("to_arviz needs ArviZ: pip install 'bayesel[arviz]'") from error

    statistics = {
        CONVENTIONAL_NAMES.get(name, name): np.asarray(values, dtype=TYPES.get(name))
        for name, values in fit.statistics.items()
    }
    variables = {
        "posterior": {name: fit.draws[:, :, j] for j, name in enumerate(_variable_names(fit.names))},
        "sample_stats": statistics,
    }
    coordinates = {"chain": np.arange(fit.draws.shape[0]), "draw": np.arange(fit.draws.shape[1])}
    attributes = {
        "inference_library": "bayesel",
        "inference_library_version": fit.versions.get("bayesel", ""),
        "sampler": fit.method,
        "tuning_steps": fit.warmup,
    }
    groups: dict[str, Any] = {
        group: xarray.Dataset(
            {name: (("chain", "draw"), values.copy()) for name, values in arrays.items()},
            coords=coordinates,
            attrs=attributes,
        )
        for group, arrays in variables.items()
        if arrays
    }
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xarray.DataTree.from_dict(groups)


def _variable_names(names: list[str]) -> list[str]:
    """Rename only what xarray cannot hold: a slash marks a path, and two names belong to the axes."""
    taken = {"chain", "draw", *names}
    result = []
    for name in names:
        if "/" in name or name in ("chain", "draw"):
            name = name.replace("/", "\N{DIVISION SLASH}")
            while name in taken:
                name += "_"
            taken.add(name)
        result.append(name)
    return result
