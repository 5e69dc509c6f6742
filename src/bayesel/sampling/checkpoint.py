"""Saves a run as it goes, so that the same call can take it up again, bit for bit.

A checkpoint is a saved fit of the draws so far, with the explorer's journal and the chains' states.
"""

import math
import os
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import bayesel
from bayesel import costs
from bayesel.arguments import Array
from bayesel.compiled.struct import restore, snapshot
from bayesel.errors import FitWarning
from bayesel.posterior.evaluator import Tally
from bayesel.posterior.target import Target
from bayesel.results.archive import read_archive, write_archive
from bayesel.results.fit import Fit
from bayesel.results.loading import rows_to_compare
from bayesel.results.storage import STATISTIC, packed
from bayesel.sampling.run import Run
from bayesel.signals import raise_pending

KIND = "checkpoint"
# Points scattered beyond the posterior, where a change to the support shows, and the largest
# multiple of its spread at which they are drawn.
_OUTER_PROBES, _WIDEST_SCATTER = 32, 8
_OTHER_DENSITY = "model: its density has other values"


@dataclass(frozen=True)
class CheckpointFile:
    """A path, with JSON values for a caller to store beside the run, under "extra" in its header."""

    path: str | os.PathLike[str]
    extra: Mapping[str, Any] = field(default_factory=dict)


def _checked_file(file: Any) -> CheckpointFile:
    if not isinstance(file, CheckpointFile | str | os.PathLike):
        raise TypeError(f"checkpoint must be a path, not {file!r}")
    return file if isinstance(file, CheckpointFile) else CheckpointFile(file)


@contextmanager
def reserved(file: Any) -> Iterator[None]:
    """Refuse other runs the use of a checkpoint, if there is one. The system lifts a killed run's lock."""
    if file is None:
        yield
        return
    from filelock import FileLock, Timeout

    path = Path(_checked_file(file).path).expanduser().resolve()
    lock = FileLock(path.parent / f".{path.name[:200]}.lock", timeout=0)
    try:
        if path.parent.is_dir():  # The lock would make a folder that was mistyped.
            lock.acquire()
    except Timeout:
        raise ValueError(
            f"the checkpoint {path} is in use by another run. Wait for that to end, or give another path"
        ) from None
    except (OSError, NotImplementedError):
        pass  # Some file systems have no locks, and saving explains a folder that cannot be written.
    try:
        yield
    finally:
        if lock.is_locked:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()


class Checkpoint:
    """Reads what an earlier call saved, refusing it unless that call had the same target and settings.

    A seed of None in ``settings`` is replaced by the saved one.
    """

    def __init__(self, file: Any, target: Target, settings: dict[str, Any]) -> None:
        self._file = _checked_file(file)
        self._path, self._target = Path(self._file.path).expanduser(), target
        self.settings: dict[str, Any] = settings | {
            "data, names, priors or options": target.fingerprint,
            "initial": target.initial.tolist(),
        }
        self.header: dict[str, Any] = {}
        self._arrays: dict[str, Any] = {}
        self._done_in_file = -1
        self._due, self._is_hurried, self._has_warned = 0.0, False, False
        if self._path.exists():
            self.header, self._arrays = read_archive(self._path, KIND)
            self._require_same_call()
            self._due = time.monotonic() + costs.CHECKPOINT_SECONDS
            self._probes = {name: self._arrays[name] for name in ("probes", "probed")}
        else:
            self.probe_at(target.initial[None])

    def _require_same_call(self) -> None:
        saved = self.header["settings"]
        if self.settings["seed"] is None:
            self.settings["seed"] = saved["seed"]
        if (version := self.header["versions"].get("bayesel")) != bayesel.__version__:
            raise self._other_software(f"bayesel {version}")
        # A built-in model computes its start, whose last bits depend on the processor.
        if _are_close(np.array(self.settings["initial"]), np.array(saved["initial"]), 0.0):
            self.settings["initial"] = saved["initial"]
        if different := [name for name, value in self.settings.items() if saved.get(name) != value]:
            raise self._other_run("; ".join(different))
        if not _are_close(self._probed(self._arrays["probes"]), self._arrays["probed"]):
            raise self._other_run(_OTHER_DENSITY)

    def _other_run(self, difference: str) -> ValueError:
        return ValueError(
            f"the checkpoint {self._path} is of a run with different {difference}. "
            "It was left as it is: repeat the earlier call, or give another path"
        )

    def _other_software(self, software: Any) -> ValueError:
        return ValueError(
            f"the checkpoint {self._path} was made by other software ({software}), and cannot be resumed "
            "by this. It was left as it is, and bayesel.load opens its draws"
        )

    def probe_at(self, thetas: Array) -> None:
        """A function cannot be hashed, so it is known by its values at these points and around them."""
        if len(thetas) > 1:
            noise = np.random.default_rng(0).standard_normal((_OUTER_PROBES // 2, thetas.shape[1]))
            offsets = noise * np.geomspace(1, _WIDEST_SCATTER, len(noise))[:, None] * thetas.std(axis=0)
            thetas = np.vstack([thetas, thetas[0] + offsets, thetas[0] - offsets])
        self._probes = {"probes": thetas, "probed": self._probed(thetas)}

    def _probed(self, thetas: Array) -> Array:
        evaluator = self._target.evaluator()
        with np.errstate(all="ignore"):
            values = evaluator.tolerant_values(thetas)
            if values[0] == -math.inf:
                # Outside the hull the density says nothing, but its quadratic approximation does.
                values = np.append(values, evaluator.rough_values(thetas[:1]))
        raise_pending()
        return values

    def _require_same_density(self, run: Run) -> None:
        draws, saved = self._arrays["draws"], self._arrays[STATISTIC + "log_density"].ravel()
        if not saved.size:
            return
        draws, evaluator = draws.reshape(saved.size, -1), run.workers.new_evaluator(unconstrained=False)
        for rows in rows_to_compare(draws, saved, costs.CHECKPOINT_VERIFYING_SECONDS):
            with np.errstate(all="ignore"):
                if not _are_close(evaluator.values(draws[rows]), saved[rows]):
                    raise self._other_run(_OTHER_DENSITY)

    def forget_run(self) -> None:
        """Begin again. The file keeps the old draws until the new run has as many."""
        self._done_in_file = self.header.pop("done", -1)
        self.header["journal"], self.header["tallies"] = [], {}

    def journal(self) -> list[list[Array]]:
        shapes = self.header.get("journal", [])
        ends = np.cumsum([math.prod(shape) for entry in shapes for shape in entry], dtype=int)
        pieces = iter(np.split(self._arrays.get("journal", np.zeros(0)), ends))
        return [[next(pieces).reshape(shape).copy() for shape in entry] for entry in shapes]

    def tally(self, name: str) -> Tally:
        counts, *points = self.header.get("tallies", {}).get(name, (Tally().counts, []))
        return Tally(np.array(counts), *points)

    def resume(self, run: Run) -> None:
        """Put the saved chains and draws into a run that has just been set up."""
        if "done" not in self.header:
            return
        try:
            for k, chain in enumerate(run.chains):
                restore(chain.state, self._arrays, f"chain{k}.")
                chain.rng.bit_generator.state = self.header["generators"][k]
        except (KeyError, ValueError) as error:
            raise self._other_software(self.header["versions"]) from error
        self._require_same_density(run)
        run.done = self.header["done"]
        run.draws[:, : run.kept] = self._arrays.pop("draws")[:, : run.kept]
        for column, name in enumerate(run.chains[0].statistics):
            run.statistics[:, : run.kept, column] = self._arrays.pop(STATISTIC + name)[:, : run.kept]

    def is_due(self, run: Run | None, hurried: bool) -> bool:
        """Return whether to save now: never a run that is behind the file."""
        is_ahead = (0 if run is None else run.done) > self.header.get("done", self._done_in_file)
        self._is_hurried = hurried
        return is_ahead and (hurried or time.monotonic() >= self._due)

    def save(
        self, fit: Fit, journal: list[list[Array]], run: Run | None, tallies: dict[str, Tally], **facts: Any
    ) -> None:
        raise_pending()  # The steps since a signal handler raised cannot be trusted.
        began = time.monotonic()
        header, arrays = packed(fit)
        header |= facts | {
            "settings": self.settings,
            "extra": dict(self._file.extra),
            "journal": [[array.shape for array in entry] for entry in journal],
            "tallies": {
                name: (tally.counts.tolist(), tally.undefined_points, tally.unsolved_points)
                for name, tally in tallies.items()
            },
        }
        arrays |= self._probes | {"journal": np.concatenate([a.ravel() for entry in journal for a in entry])}
        if run is not None:
            header |= {
                "done": run.done,
                "generators": [chain.rng.bit_generator.state for chain in run.chains],
            }
            for k, chain in enumerate(run.chains):
                arrays |= snapshot(chain.state, f"chain{k}.")
        try:
            write_archive(self._path, KIND, header, arrays)
        except PermissionError as error:
            # On Windows a file cannot be replaced while another program has it open. The next save may work.
            if self._is_hurried or not self._path.exists():
                raise
            if not self._has_warned:
                self._has_warned = True
                text = f"A checkpoint was not saved, and the run goes on: {error}"
                warnings.warn(text, FitWarning, stacklevel=2)
        ended = time.monotonic()
        self._due = ended + max(costs.CHECKPOINT_SECONDS, costs.CHECKPOINT_PATIENCE * (ended - began))


def _are_close(now: Array, then: Array, absolute: float = 1e-5) -> bool:
    """Allow for the solver's tolerance, and for rounding on another processor."""
    return now.shape == then.shape and np.allclose(now, then, rtol=1e-8, atol=absolute)
