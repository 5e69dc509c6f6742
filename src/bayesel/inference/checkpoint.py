"""Saves a run as it goes, so that the same call can take it up again, bit for bit.

A checkpoint is a saved fit of the draws so far, with the explorer's journal and the chains' states.
"""

import math
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.struct import restore, snapshot
from bayesel.inference.run import Run
from bayesel.models.evaluator import Tally
from bayesel.models.target import Target
from bayesel.results.archive import read_archive, write_archive
from bayesel.results.fit import Fit
from bayesel.results.storage import STATISTIC, packed

KIND = "checkpoint"
_INTERVAL_SECONDS = 1.0
# Saving waits this many times as long as it took, which keeps its cost to 2.5%.
_PATIENCE = 40


@dataclass(frozen=True)
class CheckpointFile:
    """A path, with JSON values for a caller to store beside the run, under "extra" in its header."""

    path: str | os.PathLike[str]
    extra: Mapping[str, Any] = field(default_factory=dict)


class Checkpoint:
    """Reads what an earlier call saved, refusing it unless that call had the same target and settings.

    A seed of None in ``settings`` is replaced by the saved one.
    """

    def __init__(self, file: Any, target: Target, settings: dict[str, Any]) -> None:
        if not isinstance(file, CheckpointFile | str | os.PathLike):
            raise TypeError(f"checkpoint must be a path, not {file!r}")
        self._file = file if isinstance(file, CheckpointFile) else CheckpointFile(file)
        self._path, self._target = Path(self._file.path).expanduser(), target
        self.settings: dict[str, Any] = settings | {
            "data, names, priors or options": target.fingerprint,
            "initial": target.initial.tolist(),
        }
        self.header: dict[str, Any] = {}
        self._arrays: dict[str, Any] = {}
        self._due = 0.0
        if self._path.exists():
            self.header, self._arrays = read_archive(self._path, KIND)
            self._require_same_call()
            self._due = time.monotonic() + _INTERVAL_SECONDS
        self.probe_at(self._arrays.get("probes", target.initial[None]))

    def _require_same_call(self) -> None:
        saved = self.header["settings"]
        if self.settings["seed"] is None:
            self.settings["seed"] = saved["seed"]
        different = [name for name, value in self.settings.items() if saved.get(name) != value]
        if not different:
            now, then = self._probed(self._arrays["probes"]), self._arrays["probed"]
            if now.shape != then.shape or not np.allclose(now, then, rtol=1e-9, atol=1e-9):
                different = ["model: its density has other values"]
        if different:
            raise ValueError(
                f"the checkpoint {self._path} is of a run with different {'; '.join(different)}. "
                "It was left as it is: repeat the earlier call, or give another path"
            )

    def probe_at(self, thetas: Array) -> None:
        """A function cannot be hashed, so it is known by its values at these points."""
        self._probes = {"probes": thetas, "probed": self._probed(thetas)}

    def _probed(self, thetas: Array) -> Array:
        evaluator = self._target.evaluator()
        with np.errstate(all="ignore"):
            # Outside the hull the density says nothing, but its quadratic approximation does.
            return np.concatenate([evaluator.values(thetas), evaluator.rough_values(thetas)])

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
            raise ValueError(
                f"the checkpoint {self._path} was made by other software ({self.header['versions']}), and "
                "cannot be resumed by this. It was left as it is, and bayesel.load opens its draws"
            ) from error
        run.done = self.header["done"]
        run.draws[:, : run.kept] = self._arrays.pop("draws")[:, : run.kept]
        for column, name in enumerate(run.chains[0].statistics):
            run.statistics[:, : run.kept, column] = self._arrays.pop(STATISTIC + name)[:, : run.kept]

    def is_due(self, run: Run | None, hurried: bool) -> bool:
        """Return whether to save now: never a run that is behind the file."""
        is_ahead = (0 if run is None else run.done) > self.header.get("done", -1)
        return is_ahead and (hurried or time.monotonic() >= self._due)

    def save(
        self, fit: Fit, journal: list[list[Array]], run: Run | None, tallies: dict[str, Tally], **facts: Any
    ) -> None:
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
        write_archive(self._path, KIND, header, arrays)
        self._due = time.monotonic() + max(_INTERVAL_SECONDS, _PATIENCE * (time.monotonic() - began))
