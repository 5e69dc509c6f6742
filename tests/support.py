"""Data and reference answers that tests in several folders use."""

import json
from pathlib import Path

import pandas as pd
import pytest

TESTS = Path(__file__).resolve().parent
OUTSIDE_DATA = TESTS.parent.parent / "shared" / "data"


def outside_table(name):
    """Return a data set that may not be redistributed, or skip the test when it is absent."""
    path = OUTSIDE_DATA / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"{name}.csv is not distributed with the project")
    # R wrote these files, so only NA is missing; thiamethoxam has a treatment called "None".
    return pd.read_csv(path, keep_default_na=False, na_values=["NA", ""])


def reference(name):
    """Return the parsed contents of tests/reference/<name>.json."""
    return json.loads((TESTS / "reference" / f"{name}.json").read_text(encoding="utf-8"))
