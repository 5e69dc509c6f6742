"""`load`: a saved fit, checked, and matched with its model."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.results.archive import FilePath, archive_kind, read_archive
from bayesel.results.checks import convergence_problems
from bayesel.results.fit import Fit
from bayesel.results.storage import FIELDS, STATISTIC

_DRAWS_IN_A_BATCH = 8
# Relative and absolute. A run solves the dual problem less exactly than `log_posterior` does.
_TOLERANCES = 1e-6, 1e-3


def load(path: FilePath, model: Any = None) -> Fit:
    """Read a fit written by `Fit.save`, or the draws so far in a checkpoint. No code in the file is run.

    Parameters
    ----------
    path : str or path
    model : Model, optional
        The model that was fitted, built again from the same data. Only predictions, effects and contrasts
        need it.

    Returns
    -------
    Fit

    Raises
    ------
    ValueError
        If the file is damaged, is not a fit or has a newer format, or if ``model`` is another model.
    """
    is_checkpoint = archive_kind(path) == "checkpoint"
    header, arrays = read_archive(path, "checkpoint" if is_checkpoint else "fit")
    try:
        fit = Fit(**_checked_fields(header), **_checked_arrays(arrays), model=model)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged ({error})") from error
    if model is not None:
        if not hasattr(model, "fingerprint"):
            raise TypeError(f"model must be a Model or a Density, not a {type(model).__name__}")
        # The same call once built the textbook model, and fits from then say nothing of calibration.
        is_textbook = hasattr(model, "textbook") and "Calibration" not in fit.description
        fit = replace(fit, model=model.textbook()) if is_textbook and fit.draws.size else fit
        if not is_model_of(fit, fit.model):
            raise ValueError(
                f"{path} was fitted with a different model, prior or data. "
                "Build the model as it was for the fit, or load without model=."
            )
    if is_checkpoint and fit.draws.size:
        # A checkpoint is written before the checks, and has no model for those that need one.
        problems = [*fit.problems, *convergence_problems(fit.draws, fit.names, fit.statistics)]
        note = "These draws come from a checkpoint. Resume it for the checks that need the model."
        return replace(fit, problems=problems, notes=[*fit.notes, note])
    return fit


def is_model_of(fit: Fit, model: Any) -> bool:
    """Return whether ``model`` gave ``fit``. A function cannot be hashed, so it is known by its values.

    So is a formula's design, since processors differ in the last digit of a computed column.
    """
    is_identical = model.fingerprint == fit.fingerprint
    saved = np.ravel(fit.statistics.get("log_density", ()))
    if not saved.size or not (is_identical or _is_described_alike(fit, model)):
        return is_identical
    draws = fit.draws[..., [fit.names.index(name) for name in model.names]].reshape(saved.size, -1)
    rows = np.concatenate(list(rows_to_compare(draws, saved, seconds=0.0)))
    if "Approximation" in fit.description:
        densities = model.approximate_densities() if hasattr(model, "approximate_densities") else ()
        return any(np.allclose(density(draws[rows]), saved[rows], *_TOLERANCES) for density in densities)
    return np.allclose([model.log_posterior(theta) for theta in draws[rows]], saved[rows], *_TOLERANCES)


def rows_to_compare(draws: Array, log_densities: Array, seconds: float) -> Iterator[Any]:
    """Yield batches of draws at which to test a density: the most extreme, then others while time allows.

    A change may touch only a few draws, and a bound that was added to a prior shows at the extremes.
    """
    deadline = time.monotonic() + seconds
    yield np.unique([*draws.argmin(axis=0), *draws.argmax(axis=0), log_densities.argmin()])
    order = np.random.default_rng(0).permutation(len(draws))
    for start in range(0, len(draws), _DRAWS_IN_A_BATCH):
        yield order[start : start + _DRAWS_IN_A_BATCH]
        if time.monotonic() >= deadline:
            return


def _is_described_alike(fit: Fit, model: Any) -> bool:
    is_same = all(
        fit.description.get(fact) == model.description.get(fact) for fact in ("Model", "Likelihood")
    )
    return is_same and hasattr(model, "predict") and (fit.names, fit.priors) == (model.names, model.priors)


def _checked_fields(header: dict[str, Any]) -> dict[str, Any]:
    for name, (expected, entry_type) in FIELDS.items():
        value = header.get(name, ...)
        entries = value.values() if isinstance(value, dict) else value
        if not isinstance(value, expected) or (
            entry_type and not all(isinstance(entry, entry_type) for entry in entries)
        ):
            raise ValueError(f"its header has no valid {name!r}")
    return {name: header[name] for name in FIELDS}


def _checked_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise ValueError(f"{name} does not hold real numbers")
    statistics = {key.removeprefix(STATISTIC): arrays[key] for key in arrays if key.startswith(STATISTIC)}
    return {
        "draws": arrays.get("draws"),
        "statistics": statistics,
        "tail_indices": arrays.get("tail_indices"),
    }
