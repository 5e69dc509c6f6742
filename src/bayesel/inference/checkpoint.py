"""Saves a run as it goes, so that the same call can take it up again, bit for bit."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.struct import restore, snapshot
from bayesel.inference.explorer import Explorer
from bayesel.inference.run import Run
from bayesel.models.evaluator import Tally
from bayesel.models.target import Target
from bayesel.results.archive import read_archive, write_archive

KIND = "checkpoint"
_INTERVAL_SECONDS = 1.0
# Saving waits this many times as long as it took, which keeps its cost to 2.5%.
_PATIENCE = 40


@dataclass(frozen=True)
class CheckpointFile:
    """A path, with JSON values for a caller to store beside the run. They are under "extra" in its header."""

    path: str | os.PathLike[str]
    extra: Mapping[str, Any] = field(default_factory=dict)


class Checkpoint:
    """Reads what an earlier call saved, refusing it unless that call had the same target and settings."""

    def __init__(self, file: Any, target: Target, settings: dict[str, Any]) -> None:
        if not isinstance(file, CheckpointFile | str | os.PathLike):
            raise TypeError(f"checkpoint must be a path, not {file!r}")
        self._file = file if isinstance(file, CheckpointFile) else CheckpointFile(file)
        self._path, self._target = Path(self._file.path).expanduser(), target
        self.settings = settings | {
            "data, names, priors or options": target.fingerprint,
            "initial": target.initial.tolist(),
        }
        self.header: dict[str, Any] = {}
        self._arrays: dict[str, Any] = {}
        self._due = 0.0
        self.probes = np.array([target.initial])
        if self._path.exists():
            self.header, self._arrays = read_archive(self._path, KIND)
            self._require_same_call()
            self._due = time.monotonic() + _INTERVAL_SECONDS
        self._probed: tuple[Array, list[float]] | None = None

    def _require_same_call(self) -> None:
        saved = self.header["settings"]
        if self.settings["seed"] is None:
            self.settings["seed"] = saved["seed"]
        different = [name for name, value in self.settings.items() if saved.get(name) != value]
        # A function cannot be hashed, so it is known by its values.
        if not different and not np.allclose(
            self._probe(self._arrays["probes"]), self._arrays["probed"], rtol=1e-9, atol=1e-9, equal_nan=True
        ):
            different = ["model (its density has other values)"]
        if different:
            raise ValueError(
                f"the checkpoint {self._path} is of a run with different {'; '.join(different)}. "
                "It was left as it is: repeat the earlier call, or give another path"
            )

    def _probe(self, points: Array) -> list[float]:
        evaluator = self._target.evaluator()
        with np.errstate(all="ignore"):
            values = evaluator.values(points).tolist()
            # Outside the hull the density says nothing, but the moments do.
            totals = evaluator.moment_totals(points[0]) if evaluator.term else None
        return values + ([] if totals is None else totals.tolist())

    def journal(self) -> list[list[Array]]:
        flat, shapes = self._arrays.get("journal"), self.header.get("journal", [])
        entries: list[list[Array]] = []
        offset = 0
        for entry in shapes:
            entries.append([])
            for shape in entry:
                size = int(np.prod(shape))
                entries[-1].append(self._arrays["journal"][offset : offset + size].reshape(shape).copy())
                offset += size
        return entries

    def tally(self, name: str) -> Tally:
        counts, points = self.header.get("tallies", {}).get(name, (Tally().counts, []))
        return Tally(np.array(counts), points)

    def resume(self, run: Run) -> None:
        """Put the saved chains and draws into a run that has just been set up."""
        if "draws" not in self._arrays:
            return
        for k, chain in enumerate(run.chains):
            restore(chain.state, self._arrays, f"chain{k}.")
            chain.rng.bit_generator.state = self.header["generators"][k]
        run.done = self.header["done"]
        run.draws[:, : run.kept] = self._arrays.pop("draws")[:, : run.kept]
        run.statistics[:, : run.kept] = self._arrays.pop("statistics")[:, : run.kept]

    def save(
        self,
        explorer: Explorer,
        run: Run | None,
        facts: dict[str, Any],
        tallies: dict[str, Tally],
        now: bool = False,
    ) -> None:
        """Write the file, if it is time to."""
        began = time.monotonic()
        if began < self._due and not now and self._probed is not None and self._probed[0] is self.probes:
            return
        if self.header.get("done", 0) > (
            0 if run is None else min(run.done, run.total) - 1
        ) and self.header.get("done"):
            return
        if self._probed is None or self._probed[0] is not self.probes:
            self._probed = self.probes, self._probe(self.probes)
        header = facts | {
            "settings": self.settings,
            "extra": dict(self._file.extra),
            "journal": [[array.shape for array in entry] for entry in explorer.journal],
            "tallies": {
                name: (tally.counts.tolist(), tally.undefined_points) for name, tally in tallies.items()
            },
        }
        flat = np.concatenate([array.ravel() for entry in explorer.journal for array in entry])
        arrays = {"journal": flat, "probes": self._probed[0], "probed": np.array(self._probed[1])}
        if run is not None:
            header |= {
                "done": run.done,
                "generators": [chain.rng.bit_generator.state for chain in run.chains],
            }
            arrays |= {"draws": run.draws[:, : run.kept], "statistics": run.statistics[:, : run.kept]}
            for k, chain in enumerate(run.chains):
                arrays |= snapshot(chain.state, f"chain{k}.")
        write_archive(self._path, KIND, header, arrays)
        self._due = time.monotonic() + max(_INTERVAL_SECONDS, _PATIENCE * (time.monotonic() - began))
