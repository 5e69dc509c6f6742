"""``bayesel resume``: the job in a checkpoint, trusted no further than any file from elsewhere."""

from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from bayesel.cli.console import Console
from bayesel.cli.fitting import Job, options_of
from bayesel.cli.output import Output
from bayesel.cli.paths import EXAMPLE, located
from bayesel.results.archive import archive_kind, read_archive


def resumed_job(checkpoint: str, given: dict[str, Any], console: Console) -> Job:
    """Return the stored job, changed by the options that were ``given``."""
    stored = _stored_job(checkpoint)
    changes, output = options_of(Job, given), options_of(Output, given)
    for name in changes:
        if name not in ("draws", "cores", "progress") and getattr(stored, name) is None:
            raise ValueError(f"the run in {checkpoint} had no {name}, so it cannot be given one")
    if stored.code().keys() - changes:
        raise ValueError(
            "the model holds code, and code is never run on a checkpoint's word. "
            f"If it is yours, give it again:\n  {stored.resume_command(checkpoint)}"
        )
    job = replace(stored, checkpoint=checkpoint, **changes)
    if "file" not in changes and job.file and not (job.file.startswith(EXAMPLE) or Path(job.file).is_file()):
        raise ValueError(f"the data file {job.file} is no longer there; say where it is with --data")
    for name in ("out", "report"):
        file = getattr(stored.output, name)
        if name not in output and file is not None and not _may_write(name, Path(file), stored, checkpoint):
            console.tell(f"Warning: {file} will not be written unless you name it with --{name}.")
            output[name] = None
    return replace(job, output=replace(stored.output, **output))


def _stored_job(checkpoint: str) -> Job:
    if archive_kind(located(checkpoint)) == "fit":
        raise ValueError(f"{checkpoint} is a saved fit. Only a file made with --checkpoint can be resumed")
    extra = read_archive(located(checkpoint), "checkpoint")[0].get("extra")
    if not isinstance(extra, dict) or "command" not in extra:
        raise ValueError(
            f"{checkpoint} was made from Python, so it does not say how to build its model. "
            "To resume it, make the same call of bayesel.sample again"
        )
    try:
        return _rebuilt(Job, extra["command"])
    except (TypeError, KeyError):
        raise ValueError(
            f"the options in {checkpoint} are damaged, or are from another version. "
            "Repeat the original bayesel fit command instead"
        ) from None


def _rebuilt(kind: Any, value: Any) -> Any:
    """Return JSON values as the dataclass that they were made from, having checked their types."""
    if is_dataclass(kind) and isinstance(kind, type):
        # An option that is newer than the checkpoint keeps its default.
        stored = [field for field in fields(kind) if field.name in _rebuilt(dict, value)]
        return kind(**{field.name: _rebuilt(field.type, value[field.name]) for field in stored})
    if kind == list[str]:
        return [_rebuilt(str, entry) for entry in _rebuilt(list, value)]
    if not isinstance(value, kind):
        raise TypeError
    return value


def _may_write(name: str, path: Path, stored: Job, checkpoint: str) -> bool:
    """Keep a copied or borrowed checkpoint from writing over the original's results, or anything else."""
    here, path = located(checkpoint).resolve(), path.resolve()
    if stored.checkpoint is None or Path(stored.checkpoint).resolve() != here or path.name.startswith("."):
        return False
    if not (path.is_relative_to(here.parent) or path.is_relative_to(Path.cwd())):
        return False
    if name == "report":
        return path.suffix.lower() in (".html", ".htm")
    try:
        return not path.exists() or archive_kind(path) == "fit"
    except (ValueError, OSError):
        return False
