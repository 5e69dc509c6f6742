"""Runs the Python examples of the README and of each page of the manual."""

import re
import runpy
import warnings
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import pytest
from support import outside_table

import bayesel
from bayesel.likelihood.registry import LIKELIHOODS

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pytestmark = pytest.mark.filterwarnings("ignore")


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def provide(need, folder):
    """A page's first line may name the packages and data files that it needs."""
    if need.endswith(".csv"):
        outside_table(need.removesuffix(".csv")).to_csv(folder / need, index=False)
    else:
        pytest.importorskip(need)


def run_example(example, label, namespace):
    """An example declares each FitWarning by a comment, "# Warns: " and words of its text."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        exec(compile(example, label, "exec"), namespace)
    texts = [str(warning.message) for warning in caught if warning.category is bayesel.FitWarning]
    declared = re.findall(r"# Warns: (.*)", example)
    for text in texts:
        assert any(words in text for words in declared), f"{label} warns: {text}"
    for words in declared:
        assert any(words in text for text in texts), f"{label} does not warn: {words}"


@pytest.mark.parametrize(
    ("example", "message"),
    [("warn('stuck', FitWarning)", "warns: stuck"), ("# Warns: stuck", "does not warn")],
)
def test_an_example_fails_unless_its_warnings_are_those_declared(example, message):
    with pytest.raises(AssertionError, match=message):
        run_example(example, "it", {"warn": warnings.warn, "FitWarning": bayesel.FitWarning})


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
@mock.patch.dict(LIKELIHOODS)  # An example may register one.
def test_examples_run(page, tmp_path, monkeypatch):
    if needs := re.match(r"<!-- needs: (.*) -->", page.read_text(encoding="utf-8")):
        for need in needs[1].split(", "):
            provide(need, tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, example in enumerate(examples(page), 1):
        run_example(example, f"{page.name}, example {number}", namespace)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+\.\w+)[^)]*\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_api_reference_is_current_and_complete():
    builder = runpy.run_path(ROOT / "docs" / "build_api.py")
    assert builder["PAGE"].read_text(encoding="utf-8") == builder["page"](), "run python docs/build_api.py"
    documented = {name.split(".")[0] for names in builder["TOPICS"].values() for name in names.split()}
    assert documented == set(bayesel.__all__)
