"""The container for saved fits and checkpoints: a ZIP file of a JSON header and ``.npy`` arrays."""

import json
import math
import os
import re
import secrets
import shutil
import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from bayesel.signals import relayed_signals

FORMAT = "bayesel"
VERSION = 1
HEADER = "header.json"

_RENAME_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0)  # seconds
# No write pauses this long, so an older temporary file has no writer.
_ABANDONED_SECONDS = 600

FilePath = str | os.PathLike[str]

# What zipfile, json and NumPy's header parser raise on corrupt bytes.
_DAMAGE = (zipfile.BadZipFile, EOFError, KeyError, OSError, RuntimeError, SyntaxError, TokenError, ValueError)


@contextmanager
def atomic_file(path: FilePath) -> Iterator[BinaryIO]:
    """Open a binary file that replaces ``path`` only once it is wholly on disk.

    On any error the old file stays as it was. Its permissions are kept, and a symbolic link is followed.
    """
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder")
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {path}: it is not a regular file")
    prefix = f".{target.name[:50]}."
    _remove_abandoned(target.parent, prefix)
    temporary = target.with_name(f"{prefix}{os.getpid()}-{secrets.token_hex(4)}.partial")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(target, temporary)
    except OSError as error:
        if error.errno and error.filename is None:  # as when the disk is full
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def _replace(target: Path, temporary: Path) -> None:
    """On Windows a rename fails while a virus scanner or an indexer has either file open."""
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            temporary.replace(target)
            return
        time.sleep(pause)
    temporary.replace(target)


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Delete the temporary files that killed writers of the same path left behind."""
    pattern = re.compile(re.escape(prefix) + r"(\d{1,9})-[0-9a-f]{8}\.partial")
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            match = pattern.fullmatch(entry.name)
            # A process number can be in use again, as it is in every new container.
            if match and (
                not _is_running(int(match[1])) or time.time() - entry.stat().st_mtime > _ABANDONED_SECONDS
            ):
                Path(entry).unlink(missing_ok=True)


def _is_running(process: int) -> bool:
    if os.name != "posix":  # Elsewhere signal 0 is not a harmless question.
        return True
    try:
        os.kill(process, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


@relayed_signals()
def write_archive(path: FilePath, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write a header of JSON values and some named arrays to ``path``, atomically."""
    envelope = {"format": FORMAT, "version": VERSION, "kind": kind, "arrays": list(arrays), "header": header}
    text = json.dumps(envelope, indent=1, default=_plain)
    with atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array), version=(1, 0), allow_pickle=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be saved in a header")


@relayed_signals()
def archive_kind(path: FilePath) -> str:
    """Return what the file holds, such as "fit" or "checkpoint"."""
    with _opened(path) as (_, envelope):
        return envelope["kind"]


@relayed_signals()
def read_archive(path: FilePath, kind: str) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the header and arrays of a file of the given kind. No code in the file is run."""
    with _opened(path) as (archive, envelope):
        if envelope["kind"] != kind:
            raise ValueError(f"{path} holds a {envelope['kind']}, not a {kind}")
        with _reporting_damage(path):
            names = dict.fromkeys(map(str, envelope["arrays"]))
            return envelope["header"], {name: _read_array(archive, name) for name in names}


@contextmanager
def _reporting_damage(path: FilePath) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged, or is not a bayesel file ({error})") from error


@contextmanager
def _opened(path: FilePath) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    with Path(path).expanduser().open("rb") as file:
        with _reporting_damage(path):
            archive = zipfile.ZipFile(file)
            envelope = _read_envelope(archive, os.fstat(file.fileno()).st_size)
        if envelope["version"] > VERSION:
            raise ValueError(
                f"{path} was written by a newer bayesel, in format version {envelope['version']}; "
                f"this one reads up to version {VERSION}. Upgrade bayesel to open it."
            )
        yield archive, envelope


def _read_envelope(archive: zipfile.ZipFile, file_size: int) -> dict[str, Any]:
    # With these two checks, reading never takes much more memory than the file takes on disk.
    if sum(member.file_size for member in archive.infolist()) > file_size:
        raise ValueError("its contents claim to be larger than the file")
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("its contents are compressed")
    envelope = json.loads(archive.read(HEADER))
    if not isinstance(envelope, dict) or envelope.get("format") != FORMAT:
        raise ValueError("its header names another format")
    if not isinstance(envelope.get("version"), int) or envelope["version"] < 1:
        raise ValueError("its header has no valid version")
    if envelope["version"] <= VERSION:
        for key, expected in (("kind", str), ("arrays", list), ("header", dict)):
            if not isinstance(envelope.get(key), expected):
                raise ValueError(f"its header has no valid {key!r}")
    return envelope


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    entry = archive.getinfo(f"{name}.npy")
    with archive.open(entry) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        if dtype.hasobject:
            raise ValueError(f"{name} holds Python objects")
        if math.prod(shape) * dtype.itemsize != entry.file_size - member.tell():
            raise ValueError(f"{name} claims shape {shape}, which does not match its size")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)
