"""What a saved fit holds."""

from typing import Any

from bayesel.results.archive import FilePath, write_archive
from bayesel.results.record import FitRecord

STATISTIC = "statistics/"

# The header's fields: each one's type, and the type of its entries where it has any.
FIELDS: dict[str, tuple[Any, type | None]] = {
    "names": (list, str),
    "evaluations": (int, None),
    "method": (str, None),
    "reason": (str, None),
    "seed": (int | None, None),
    "warmup": (int, None),
    "description": (dict, str),
    "priors": (dict, str),
    "notes": (list, str),
    "problems": (list, str),
    "rejections": (dict, int),
    "interrupted": (bool, None),
    "versions": (dict, str),
    "fingerprint": (str, None),
}


def save(fit: FitRecord, path: FilePath) -> None:
    write_archive(path, "fit", *packed(fit))


def packed(fit: FitRecord) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the header and arrays that hold everything in ``fit`` but its model."""
    arrays = {"draws": fit.draws, **{STATISTIC + name: values for name, values in fit.statistics.items()}}
    if fit.tail_indices is not None:
        arrays["tail_indices"] = fit.tail_indices
    return {name: getattr(fit, name) for name in FIELDS}, arrays
