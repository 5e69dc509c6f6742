"""The user's own model, from the Python file that ``--model`` names."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from bayesel.cli.priors import Priors
from bayesel.models.model import Model
from bayesel.models.observations import RowKeywords
from bayesel.models.priors import marginals_by_parameter
from bayesel.posterior.target import Target, checked_start

_MODULE = "user_model"


def run_file(path: Path) -> dict[str, Any]:
    """Return what the file defines. It may import the files beside it."""
    code = path.read_bytes()
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = str(path)
    # Last, so that a neighbour called random.py cannot stand in for the library of that name.
    sys.path.append(str(path.parent))
    # An import would cache bytecode, and miss an edit made within the same second.
    exec(compile(code, str(path), "exec"), vars(module))
    return vars(module)


def model_from(path: Path, table: Any, priors: Priors, options: dict[str, Any], flags: list[str]) -> Target:
    """Build the file's model. ``options`` are for `Model`, and ``flags`` names those that were given."""
    defined = run_file(path)
    form = _form(path, defined)
    if form == "model" and table is not None:
        raise ValueError(
            f"the model in {path.name} has its own data, so the data file would be ignored. "
            "Leave that out, or define build(table)"
        )
    if form != "model" and table is None:
        raise ValueError(f"{path.name} defines {form}, which needs a data file")
    if form == "moments":
        return _from_parts(path, defined, table, priors, options)
    if flags:
        raise ValueError(f"{flags[0]} cannot change the finished model in {path.name}; set it in that file")
    model = defined["build"](table) if form == "build" else defined["model"]
    if not isinstance(model, Target):
        raise TypeError(f"build in {path.name} must return a Model or a Density, not {type(model).__name__}")
    return model


def _form(path: Path, defined: dict[str, Any]) -> str:
    if callable(defined.get("build")):
        return "build"
    if isinstance(defined.get("model"), Target):
        return "model"
    if "moments" in defined:
        return "moments"
    raise ValueError(
        f"{path.name} must define moments, initial and prior; or build(table); or a Model called model"
    )


def _from_parts(
    path: Path, defined: dict[str, Any], table: Any, priors: Priors, options: dict[str, Any]
) -> Model:
    if "initial" not in defined:
        raise ValueError(f"{path.name} must define initial, with a value for each parameter")
    # These would look as if they took effect.
    for name in ("likelihood", "calibrate", *RowKeywords.__annotations__):
        value = defined.get(name)
        is_names = isinstance(value, list) and all(isinstance(each, str) for each in value)
        if isinstance(value, str | dict | int) or (name == "clusters" and is_names):
            raise ValueError(f"{path.name} sets {name}, which is not read there; give it as an option")
    names = checked_start(defined["initial"], defined.get("names"))[1]
    prior, given = defined.get("prior"), priors.by_name(lambda: names)
    if prior is None and not given:
        raise ValueError(f"{path.name} defines no prior; define one, or give --prior")
    if given:
        prior = _replaceable(path, prior, names) | given if set(names) - set(given) else given
    optional = {name: defined[name] for name in ("jacobian", "names", "per_row") if name in defined}
    return Model(defined["moments"], table, defined["initial"], prior=prior, **optional, **options)


def _replaceable(path: Path, prior: Any, names: list[str]) -> dict[str, Any]:
    if prior is None or isinstance(prior, dict):
        return prior or {}
    try:
        return dict(zip(names, marginals_by_parameter(prior, names), strict=True))
    except TypeError:
        raise ValueError(f"--prior cannot replace a part of the joint prior in {path.name}") from None


@contextmanager
def own_tracebacks(path: Path | None) -> Iterator[None]:
    """Report an exception from the user's code as bad input, with their lines of the traceback alone."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if path is None:
            raise
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).parent == path.parent]
        if not own and not isinstance(error, SyntaxError):
            raise
        lines = [*traceback.format_list(own), *traceback.format_exception_only(error)]
        raise ValueError(f"{path.name} raised an exception:\n{''.join(lines).rstrip()}") from error
