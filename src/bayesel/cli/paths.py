"""The files that a command reads and writes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from bayesel import datasets
from bayesel.arguments import one_of

if TYPE_CHECKING:
    import pandas as pd

EXAMPLE = "example:"


def located(file: str) -> Path:
    """Return the absolute path of a file, or of a data set such as ``example:cars``."""
    if file.startswith(EXAMPLE):
        return datasets.path(one_of("the example", file.removeprefix(EXAMPLE), datasets.NAMES))
    return Path(file).expanduser().absolute()


@dataclass(frozen=True)
class Layout:
    """The options of `read_table`."""

    delimiter: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    encoding: str | None = None
    missing: list[str] = field(default_factory=list)
    last_row: int | None = None

    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value not in (None, [])]

    def read(self, file: str) -> "pd.DataFrame":
        from bayesel.tables.reading import read_table

        return read_table(located(file), **{name: getattr(self, name) for name in self.given()})


def check_outputs(outputs: Mapping[str, str | None], inputs: list[tuple[str, str | None]]) -> None:
    """Refuse, before any work is done, a path that cannot be written or that has another use.

    Each path comes with what a message should call it.
    """
    taken = [(role, located(file)) for role, file in inputs if file is not None]
    for option, file in outputs.items():
        if file is None:
            continue
        if file == "-" or file.startswith(EXAMPLE):
            raise ValueError(f"{option} must be the path of a file, not {file!r}")
        path = Path(os.path.realpath(located(file)))
        for role, other in taken:
            if _is_same(path, other):
                raise ValueError(f"{option} {file} would overwrite {role}; give another path")
        if obstacle := _obstacle(file, path):
            raise ValueError(f"{option} {file} cannot be written: {obstacle}")
        taken.append((f"the file of {option}", path))


def _is_same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return str(path) == os.path.realpath(other)


def _obstacle(file: str, path: Path) -> str | None:
    if path.is_dir() or file.endswith(("/", os.sep)):
        return "it names a folder"
    if not path.parent.is_dir():
        return f"there is no folder {path.parent}"
    if path.exists() and not path.is_file():
        return "it is not a regular file"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only"
    if not os.access(path.parent, os.W_OK | os.X_OK):
        return f"the folder {path.parent} is read-only"
    return None
