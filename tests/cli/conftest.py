import json
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from bayesel.cli.app import app


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def record(self):
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))

    def refused(self, message):
        assert (self.code, self.out) == (2, "")
        assert message in self.err


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Return a function that runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            app([str(word) for word in words], prog_name="bayesel")
        return Outcome(stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def table(tmp_path):
    """Write data.csv, and return its table."""
    rng, n = np.random.default_rng(0), 120
    z = rng.normal(size=n)
    x = z + rng.normal(size=n)
    frame = pd.DataFrame(
        {
            "y": 1 + 2 * x + rng.normal(size=n),
            "x": x,
            "z": z,
            "events": rng.poisson(3, n),
            "t": rng.uniform(1, 2, n),
            "group": rng.integers(1, 4, n),
            "site": np.arange(n) // 2,
        }
    )
    frame.to_csv(tmp_path / "data.csv", index=False)
    return frame
