"""Runs the Python examples of the README and of each page of the manual."""

import re
import runpy
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from support import OUTSIDE_DATA

import bayesel

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pytestmark = pytest.mark.filterwarnings("ignore")


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def provide(need, folder):
    """A page's first line may name the packages and data files that it needs."""
    if not need.endswith(".csv"):
        pytest.importorskip(need)
    elif (OUTSIDE_DATA / need).exists():
        shutil.copy(OUTSIDE_DATA / need, folder)
    else:
        pytest.skip(f"{need} is not distributed with the project")


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    if needs := re.match(r"<!-- needs: (.*) -->", page.read_text(encoding="utf-8")):
        for need in needs[1].split(", "):
            provide(need, tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, example in enumerate(examples(page), 1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)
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
